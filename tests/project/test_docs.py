"""The Python blocks of the user docs run: today's, and those of the released version."""

import re
import shutil
from dataclasses import replace

import pytest
from paths import ROOT

from yolo_edu.datasets.boards import defect_board
from yolo_edu.export import export_onnx
from yolo_edu.images import write_image
from yolo_edu.model.checkpoint import load_model

FORMAT_1 = ROOT / "tests/stored/format-1"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), FORMAT_1 / "documented-programs.md"]
FRAGMENT_PAGES = {"writing-lessons.md"}  # its blocks are parts of a lesson, not programs
BLOCKS = {
    f"{page.stem}-{index}": source
    for page in PAGES
    if page.name not in FRAGMENT_PAGES
    for index, source in enumerate(re.findall(r"(?ms)^```python\n(.*?)^```$", page.read_text("utf-8")))
}


@pytest.fixture(scope="module")
def user_directory(tmp_path_factory, shipped_model):
    """The files that the docs assume: two small datasets, two photos and three ONNX exports."""
    directory = tmp_path_factory.mktemp("user")
    for name in ("photos", "my-photos"):
        shutil.copytree(FORMAT_1 / "runs/split", directory / name)
    shutil.copytree(ROOT / "data/photos", directory / "data/photos")
    shutil.copy(ROOT / "data/photos/images/train/cat.jpg", directory / "photo.jpg")
    model = load_model(FORMAT_1 / "finest-level/model.pt")
    export_onnx(model, directory / "model.onnx")
    export_onnx(model, directory / "whole.onnx", nms=True)
    write_image(directory / "new.jpg", defect_board(0).read())
    export_onnx(
        replace(shipped_model, names=["raccoon", *shipped_model.names[1:]]), directory / "raccoon.onnx"
    )
    return directory


@pytest.mark.parametrize("name", BLOCKS)
def test_python_block_runs(name, user_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(user_directory, tmp_path / "user"))
    source = re.sub(r"\bminutes=[\d.]+", "epochs=1", BLOCKS[name])
    source = source.replace("generate_boards(500", "generate_boards(10")
    source = source.replace('weights="yolov5n", ', "").replace('classes=["raccoon"]', 'classes=["nut"]')
    exec(compile(source, name, "exec"), {"__name__": "__main__"})


def test_blocks_are_found():
    assert sum(name.startswith("documented-programs") for name in BLOCKS) == 9
    assert {"training-0", "detecting-0", "model-0"} <= BLOCKS.keys()


def test_reading_path_has_at_most_2500_lines():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    paths = re.findall(r"(?m)^\| \[[\w/.]+\]\(\.\./([\w/]+\.py)\)", page)
    assert paths[0] == "yolo_edu/structures.py" and paths[-1] == "yolo_edu/export/onnx_file.py"
    assert sum(len((ROOT / path).read_bytes().splitlines()) for path in paths) <= 2500
