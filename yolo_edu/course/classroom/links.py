"""The links in the learner's copies, which must open in JupyterLab wherever the copies are."""

import posixpath
import re
from pathlib import Path

from yolo_edu.course import paths

REFERENCE_DIRECTORY_NAME = "reference"  # for copies of linked files other than lessons and the manual
_LINK = re.compile(
    r"(```.*?```|`[^`\n]*`)|(!?)\[((?:[^\[\]`]|`[^`\n]*`)*)\]\(([^\s():#]*)(#[^\s)]*)?\)", re.DOTALL
)


def find_source(name: str) -> Path:
    """Return the path of `name`, which is relative to the repository. A wheel bundles only some files."""
    return (paths.PACKAGE.parent if name.startswith("yolo_edu/") else paths.ROOT) / name


def get_copy_name(name: str) -> str:
    """Return the path of the copy of the repository's file `name`, relative to the learner's directory."""
    if name.startswith("notebooks/") and name.endswith(".ipynb"):
        return name.removeprefix("notebooks/")
    return name if name.startswith("docs/") else f"{REFERENCE_DIRECTORY_NAME}/{name}"


def rewrite_links(markdown: str, name: str, linked_names: set[str]) -> str:
    """Return `markdown`, from the file `name`, with links to copies. Their sources go in `linked_names`.

    A link to a directory, or to a file that this installation lacks, becomes plain text.
    """

    def rewrite_link(link: re.Match[str]) -> str:
        code, image_mark, text, path, fragment = link.groups("")
        if code:
            return code
        target = posixpath.normpath(posixpath.join(posixpath.dirname(name), path)) if path else name
        if not (source := find_source(target)).is_file():
            return text
        linked_names.add(target)
        if path:
            path = posixpath.relpath(
                f"/{get_copy_name(target)}", posixpath.dirname(f"/{get_copy_name(name)}")
            )
        if fragment and source.suffix == ".md":
            fragment = _convert_fragment(fragment, source)
        return f"{image_mark}[{text}]({path}{fragment})"

    return _LINK.sub(rewrite_link, markdown)


def _convert_fragment(fragment: str, page: Path) -> str:
    """Return JupyterLab's form of GitHub's `fragment`: "#Your-copies" for "#your-copies"."""
    for heading in re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE):
        identifier = heading.replace("`", "").replace(" ", "-")
        if re.sub(r"[^\w-]", "", identifier).lower() == fragment[1:]:
            return f"#{identifier}"
    return fragment
