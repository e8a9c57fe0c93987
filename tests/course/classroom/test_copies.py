"""The learner's copies, across upgrades of the course."""

import json
from itertools import count

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from yolo_edu.course import paths
from yolo_edu.course.classroom import copies
from yolo_edu.course.classroom.copies import copy_course
from yolo_edu.course.migration import renames
from yolo_edu.utils.errors import InputError

NAMES = ["01_a.ipynb", "02_b.ipynb"]
ANSWER = "def solve():\n    return 42\nexercises.A.check(solve)"
STUB = ANSWER.replace("return 42", "raise NotImplementedError")


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Return a function that releases two lessons and a glossary, which contain `word`, and any renames."""
    monkeypatch.setattr(copies, "ROOT", course := tmp_path / "course")
    monkeypatch.setattr(paths, "ROOT", course)
    monkeypatch.setattr(paths, "NOTEBOOKS", course / "notebooks")
    monkeypatch.setattr(renames, "DATA_DIRECTORY", course)
    for name in ("notebooks", "docs"):
        (course / name).mkdir(parents=True)

    def publish_edition(word, rename_table=None, names=NAMES):
        cells = [
            new_markdown_cell(f"[词](../docs/glossary.md) {word}"),
            new_code_cell(STUB, execution_count=1),
        ]
        for path in (course / "notebooks").iterdir():
            path.unlink()
        for name in names:
            nbformat.write(new_notebook(cells=cells), course / "notebooks" / name)
        (course / "docs/glossary.md").write_text(f"[{word}](../notebooks/01_a.ipynb)", encoding="utf-8")
        if rename_table:
            (course / f"renames-{renames.get_current_revision() + 1}.toml").write_text(rename_table, "utf-8")

    publish_edition("old")
    return publish_edition


@pytest.fixture
def directory(tmp_path, publish):
    copy_course(directory := tmp_path / "我的 课程")
    return directory


def read_lesson(path):
    """Return the edition's word, and the exercise's source."""
    text, code = nbformat.read(path, 4).cells
    return text.source.split()[-1], code.source


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def save_notebook(path, **cell_changes):
    """Save as JupyterLab does, with its own JSON layout and metadata."""
    notebook = json.loads(path.read_bytes())
    notebook["metadata"]["language_info"] = {"name": "python", "version": "3.14.8"}
    notebook["cells"][1] |= cell_changes
    path.write_text(json.dumps(notebook), encoding="utf-8")


def test_copies_are_unexecuted_and_link_to_each_other(directory):
    link, code = nbformat.read(directory / NAMES[0], 4).cells
    assert (link.source, code.execution_count) == ("[词](docs/glossary.md) old", None)
    assert (directory / "docs/glossary.md").read_bytes() == b"[old](../01_a.ipynb)"


@pytest.mark.parametrize(
    ("change", "expected"), [({"source": ANSWER}, ANSWER), ({"execution_count": 1}, STUB)]
)
def test_upgrade_updates_every_lesson_and_backs_up_the_modified(directory, publish, caplog, change, expected):
    save_notebook(directory / NAMES[0])
    save_notebook(directory / NAMES[1], **change)
    before = read_files(directory)
    copy_course(directory)
    assert read_files(directory) == before and not caplog.text

    publish("new")
    copy_course(directory)
    assert [read_lesson(directory / name) for name in NAMES] == [("new", STUB), ("new", expected)]
    (backup,) = directory.glob("*.old-*")
    assert backup.read_bytes() == before[backup.with_name(NAMES[1]).relative_to(directory)]
    assert b"[new]" in (directory / "docs/glossary.md").read_bytes()

    after = read_files(directory)
    copy_course(directory)
    assert read_files(directory) == after
    assert len(caplog.messages) == 1 and "02_b.old-1.ipynb" in caplog.text


@pytest.mark.parametrize("skips_a_release", [False, True])
def test_work_survives_successive_renames(directory, publish, skips_a_release):
    code = "from yolo_edu.a import {0}\n{0}()\n".format
    save_notebook(directory / NAMES[1], source=code("first") + ANSWER)
    (directory / "my_detector").mkdir()
    (directory / "my_detector/nms.py").write_text(code("first"), encoding="utf-8")
    publish(
        "new",
        'names."yolo_edu.a.first" = "yolo_edu.a.second"\nlessons."02_b.ipynb" = "02_c.ipynb"',
        ["02_c.ipynb"],
    )
    if not skips_a_release:
        copy_course(directory)
    publish(
        "newest",
        'names."yolo_edu.a.second" = "yolo_edu.a.first"\nlessons."02_c.ipynb" = "03_d.ipynb"',
        ["03_d.ipynb"],
    )
    copy_course(directory)
    publish("last", 'names."yolo_edu.a.first" = "yolo_edu.a.third"', ["03_d.ipynb"])
    copy_course(directory)
    assert read_lesson(directory / "03_d.ipynb") == ("last", code("third") + ANSWER)
    assert (directory / "my_detector/nms.py").read_text("utf-8") == code("third") + "# yolo_edu revision: 3\n"
    assert (directory / "my_detector/nms.old-1.py").read_text("utf-8") == code("first")
    assert not (directory / NAMES[1]).exists()


@pytest.mark.parametrize("write_count", range(5))
def test_crash_at_any_write_loses_nothing(directory, publish, monkeypatch, write_count):
    save_notebook(directory / NAMES[1], source=ANSWER)
    before = (directory / NAMES[1]).read_bytes()
    publish("new")
    write_file, indices = copies._write_file, count()

    def write_until_crash(path, content):
        if next(indices) == write_count:
            raise KeyboardInterrupt
        write_file(path, content)

    monkeypatch.setattr(copies, "_write_file", write_until_crash)
    with pytest.raises(KeyboardInterrupt):
        copy_course(directory)
    assert before in read_files(directory).values()
    copy_course(directory)
    assert [read_lesson(directory / name) for name in NAMES] == [("new", STUB), ("new", ANSWER)]
    assert [path.read_bytes() for path in directory.glob("*.old-*")] == [before]


@pytest.mark.parametrize("fingerprints", [None, b"", b"[1]", b"\xff"])
def test_work_is_migrated_without_valid_fingerprints(directory, publish, fingerprints):
    save_notebook(directory / NAMES[1], source=ANSWER)
    (directory / "docs/glossary.md").write_bytes(b"my notes")
    (directory / copies.FINGERPRINT_FILE_NAME).unlink()
    if fingerprints is not None:
        (directory / copies.FINGERPRINT_FILE_NAME).write_bytes(fingerprints)
    publish("new")
    copy_course(directory)
    assert read_lesson(directory / NAMES[1]) == ("new", ANSWER)
    assert (directory / "docs/glossary.md").read_bytes() == b"my notes"


@pytest.mark.parametrize("content", [b'{"cells": [ my answ', b"", b"[]", b'{"cells": [1]}', b"\xff\xff"])
def test_corrupt_notebook_is_reported_and_unchanged(directory, publish, caplog, content):
    (directory / NAMES[0]).write_bytes(content)
    publish("new")
    copy_course(directory)
    assert (directory / NAMES[0]).read_bytes() == content
    assert "01_a.ipynb" in caplog.text and "--reset 01" in caplog.text
    assert read_lesson(directory / NAMES[1]) == ("new", STUB)


def test_every_reset_keeps_the_old_copy(directory):
    for answer in ("first", "second"):
        save_notebook(directory / NAMES[1], source=answer)
        copy_course(directory, reset=["2"])
    sources = {path.name: read_lesson(path)[1] for path in directory.glob("02_*")}
    assert sources == {"02_b.ipynb": STUB, "02_b.old-1.ipynb": "first", "02_b.old-2.ipynb": "second"}


def test_invalid_lesson_or_directory_changes_nothing(directory):
    with pytest.raises(InputError, match=r"no lesson 99\. Choose from 01, 02"):
        copy_course(directory, reset=["01", "99"])
    assert not list(directory.glob("*.old-*"))
    with pytest.raises(InputError, match="the course itself"):
        copy_course(paths.NOTEBOOKS)
