"""The links in the learner's copies."""

import re
from urllib.parse import unquote

import jupytext
import pytest
from markdown_it import MarkdownIt

from yolo_edu.course.classroom.copies import copy_course
from yolo_edu.course.classroom.links import rewrite_links


def read_markdown(path):
    if path.suffix == ".md":
        return path.read_text(encoding="utf-8")
    return "\n\n".join(cell.source for cell in jupytext.read(path).cells if cell.cell_type == "markdown")


def test_every_link_in_the_copies_opens(tmp_path):
    copy_course(directory := tmp_path / "my course")
    link_count = 0
    for page in [*directory.glob("*.ipynb"), *directory.rglob("*.md")]:
        for url in re.findall(
            r'(?:href|src)="([^":]+)"', MarkdownIt("js-default").render(read_markdown(page))
        ):
            path, _, fragment = unquote(url).partition("#")
            target = (page.parent / path).resolve() if path else page
            assert target.is_file() and target.is_relative_to(directory), (page.name, url)
            if fragment and target.suffix == ".md":
                headings = re.findall(r"^#+ (.+)", read_markdown(target).replace("`", ""), re.MULTILINE)
                assert fragment in [heading.replace(" ", "-") for heading in headings], (page.name, url)
            link_count += 1
    assert link_count > 200


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("[`iou.py`](../yolo_edu/ops/iou.py)", "[`iou.py`](../reference/yolo_edu/ops/iou.py)"),
        ("[02](../notebooks/02_letterbox.ipynb#Objectives)", "[02](../02_letterbox.ipynb#Objectives)"),
        ("[work](install.md#your-work)", "[work](install.md#Your-work)"),
        ("[absent](../absent.py), [a directory](../cpp)", "absent, a directory"),
        ("`layer[5](x)` [web](https://example.org)", "`layer[5](x)` [web](https://example.org)"),
    ],
)
def test_link_in_the_manual_is_rewritten(markdown, expected):
    assert rewrite_links(markdown, "docs/glossary.md", set()) == expected
