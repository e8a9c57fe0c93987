"""`yolo-edu convert` and `yolo-edu data`."""

import json

import pytest
from formats.samples import (
    BOLT_ROW,
    DEEPPCB_FILES,
    IMAGE,
    NUT,
    NUT_ROW,
    collect_boxes,
    create_files,
    make_voc,
    read_files,
)

from yolo_edu.formats import convert_dataset, read_dataset
from yolo_edu.utils.errors import InputError


def test_convert_prints_only_json_and_imports_no_slow_library(run_command, run_cli, tmp_path):
    create_files(
        tmp_path / "写真", {"a.jpg": IMAGE, "a.xml": make_voc(("nut", 80, 90, 20, 30)), "a.txt": BOLT_ROW}
    )
    arguments = tmp_path / "写真", tmp_path / "out", "--to", "coco", "--from", "voc", "--json"
    process = run_command("convert", *arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    result = json.loads(process.stdout)
    assert (result["images"], result["findings"][0]["kind"]) == ({"train": 1}, "box_swapped")
    assert "a.xml, line 2" in process.stderr
    imported_modules = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert imported_modules & {"numpy", "torch", "cv2", "matplotlib"} == {"numpy"}
    assert "--overwrite" in run_cli("convert", *arguments, status=1).stderr
    run_cli("convert", *arguments, "--overwrite", "--labels-only")
    assert [path.suffix for path in read_files(tmp_path / "out") if not path.name.startswith(".")] == [
        ".json"
    ]


@pytest.mark.parametrize(
    ("source", "destination"),
    [
        ("in", "in"),
        ("in", "in/out"),
        ("in", "."),
        ("in/data.yaml", "in/labels"),
        ("in/data.yaml", "in/images"),
        ("in/data.yaml", "in/images/out"),
    ],
)
def test_convert_never_changes_its_source(tmp_path, source, destination):
    files = {"data.yaml": "train: images\nnames: [nut]", "images/a.jpg": IMAGE, "labels/a.txt": NUT_ROW}
    before = read_files(create_files(tmp_path / "in", files))
    with pytest.raises(InputError, match="would"):
        convert_dataset(tmp_path / source, tmp_path / destination, "voc", overwrite=True)
    assert read_files(tmp_path) == before


def test_output_name_can_be_prefix_of_source_name(tmp_path):
    create_files(
        tmp_path, {"photos-raw/a.jpg": IMAGE, "photos-raw/a.xml": make_voc(NUT), "photos/old.txt": ""}
    )
    convert_dataset(tmp_path / "photos-raw", tmp_path / "photos", "coco", overwrite=True)
    assert collect_boxes(read_dataset(tmp_path / "photos")) == {"train/a": [NUT]}


@pytest.mark.parametrize("name", ["convert", "augment", "boards"])
def test_overwrite_keeps_user_files(run_cli, tmp_path, name):
    create_files(tmp_path, {"in/a.jpg": IMAGE, "in/a.xml": make_voc(NUT), "Documents/thesis.docx": "thesis"})
    command = {
        "convert": ["convert", "in", "Documents", "--to", "voc"],
        "augment": ["augment", "in", "Documents", "--copies", 1],
        "boards": ["data", "boards", "Documents", "--count", 3],
    }[name]
    assert "--overwrite" not in run_cli(*command, cwd=tmp_path, status=1).stderr
    for _ in range(2):
        run_cli(*command, "--overwrite", cwd=tmp_path)
        assert (tmp_path / "Documents/thesis.docx").read_text() == "thesis"


def test_data_boards_writes_dataset(run_cli, tmp_path):
    run_cli("data", "boards", tmp_path / "out", "--count", 3)
    dataset = read_dataset(tmp_path / "out")
    assert (len(collect_boxes(dataset)), len(dataset.names), dataset.flips, dataset.findings) == (
        3,
        6,
        "all",
        [],
    )


def test_data_deeppcb_reads_local_source(run_cli, tmp_path):
    process = run_cli(
        "data", "deeppcb", tmp_path / "out", "--source", create_files(tmp_path / "raw", DEEPPCB_FILES)
    )
    assert "research use only" in process.stderr
    assert collect_boxes(read_dataset(tmp_path / "out")) == {"train/10_test": [("open", *NUT[1:])]}
