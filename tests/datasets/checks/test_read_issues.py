"""Unreadable and missing files, repaired boxes, and the suggested fixes."""

import json
from pathlib import Path
from typing import get_args

import cv2
import pytest
from check_helpers import find_problems, run_checks, write_label_file
from synthetic_data import NAMES, make_clean_dataset, make_photo

from yolo_edu.formats import read_dataset, write_dataset
from yolo_edu.structures import AnnotatedDataset, DatasetIssue, IssueKind


def test_one_pixel_overhang_is_not_reported(data_directory):
    for index in range(10):
        write_label_file(data_directory, f"p{index}", "0 0.5 0.5 1.004 0.9\n1 0.45 0.5 0.8 0.8\n")
    assert find_problems(data_directory) == {}


def test_all_bad_files_are_reported_together(data_directory):
    images = data_directory / "images/train"
    (images / "p0.png").write_bytes(b"not an image")
    (images / "p1.png").write_bytes((images / "p1.png").read_bytes()[:3000])
    (images / "p2.png").unlink()
    (data_directory / "labels/train/p3.txt").unlink()
    write_label_file(data_directory, "p4", "0 0.5 0.5\n")
    write_label_file(data_directory, "p5", "0 0.95 0.5 0.3 0.2\n")
    write_label_file(data_directory, "p6", "0 1.3 0.5 0.1 0.1\n")
    write_label_file(data_directory, "p7", "")  # a true background
    assert find_problems(data_directory) == {
        "unreadable-image": ("error", ["p0.png", "p1.png"]),
        "orphan-labels": ("warning", ["p2.txt"]),
        "no-label-file": ("warning", ["p3.png"]),
        "unreadable-labels": ("error", ["p4.txt"]),
        "box-clipped": ("warning", ["p5.txt"]),
        "box-dropped": ("warning", ["p6.txt"]),
    }
    [clipped] = [problem for problem in run_checks(data_directory).problems if problem.code == "box-clipped"]
    assert clipped.suspects[0].marked_xyxy.tolist() == [[192, 72, 264, 108]]


def test_truncated_jpeg_is_reported(tmp_path):
    write_dataset(
        AnnotatedDataset(NAMES, {"train": [make_photo(0, "a.jpg"), make_photo(1, "b.jpg")]}),
        tmp_path / "data",
        "voc",
    )
    [file] = tmp_path.rglob("a.jpg")
    file.write_bytes(file.read_bytes()[:2000])
    assert find_problems(tmp_path / "data") == {"unreadable-image": ("error", ["a.jpg"])}


@pytest.mark.parametrize("kind", get_args(IssueKind))
def test_every_issue_kind_is_reported(kind):
    dataset = AnnotatedDataset(
        NAMES,
        {"train": [make_photo(0)], "val": [make_photo(1)]},
        findings=[DatasetIssue(kind, Path("a.txt"), "why")],
    )
    [problem] = run_checks(dataset).problems
    assert "a.txt: why" in str(problem)


@pytest.mark.parametrize(("format", "suffix"), [("yolo", ".txt"), ("voc", ".xml")])
def test_empty_label_file_marks_background(tmp_path, format, suffix):
    write_dataset(make_clean_dataset(6, 1, 0), directory := tmp_path / "data", format)
    [label_file] = directory.rglob(f"p3{suffix}")
    label_file.unlink()
    [problem] = run_checks(directory).problems
    assert "empty label file" in problem.fix
    label_file.touch()
    assert find_problems(directory) == {}
    assert [len(image.class_ids) for image in read_dataset(directory).split("train")] == [2, 2, 2, 0, 2, 2]


@pytest.mark.parametrize("format", ["createml", "labelme"])
def test_empty_json_file_marks_background(tmp_path, format):
    for image in make_clean_dataset(6, 0, 0).split("train"):
        cv2.imwrite(tmp_path / image.path, image.pixels)
        box = {"label": "nut", "coordinates": {"x": 50, "y": 50, "width": 20, "height": 20}}
        shape = {"label": "nut", "points": [[40, 40], [60, 60]], "shape_type": "rectangle"}
        documents = {
            "createml": [{"image": image.path.name, "annotations": [box]}],
            "labelme": {
                "imagePath": image.path.name,
                "shapes": [shape],
                "imageWidth": 240,
                "imageHeight": 180,
            },
        }
        (tmp_path / image.path).with_suffix(".json").write_text(json.dumps(documents[format]), "utf-8")
    (label_file := tmp_path / "p0.json").unlink()
    [problem] = run_checks(tmp_path).problems
    assert "empty label file" in problem.fix
    label_file.touch()
    assert find_problems(tmp_path) == {}


def test_empty_createml_entry_marks_background(tmp_path):
    write_dataset(make_clean_dataset(6, 0, 0), directory := tmp_path / "data", "createml")
    [label_file] = directory.rglob("*.json")
    entries = json.loads(label_file.read_bytes())
    label_file.write_text(json.dumps(entries[1:]), "utf-8")
    [problem] = run_checks(directory).problems
    assert "with no boxes" in problem.fix
    label_file.write_text(json.dumps([entries[0] | {"annotations": []}, *entries[1:]]), "utf-8")
    assert find_problems(directory) == {}


def test_val_pointing_at_train_is_error(data_directory):
    (data_directory / "data.yaml").write_text(
        "{train: images/train, val: images/train, names: [a, b]}", "utf-8"
    )
    assert find_problems(data_directory)["val-is-train"][0] == "error"
