"""Corners that were saved as a position and a size."""

import json

import numpy as np
import pytest
from check_helpers import find_problems, run_checks, write_label_file
from synthetic_data import make_clean_dataset

from yolo_edu.datasets.checks import check_before_training
from yolo_edu.formats import read_dataset, write_dataset
from yolo_edu.utils.errors import InputError


def save_corners_as_yolo(images):
    for image in images:
        rows = zip(image.class_ids, image.boxes_xyxy / np.tile((image.width, image.height), 2), strict=True)
        image.label_file.write_text(
            "".join(f"{class_id} {' '.join(map(str, box))}\n" for class_id, box in rows), "utf-8"
        )


def test_corners_saved_as_center_and_size(data_directory):
    splits = read_dataset(data_directory).splits
    save_corners_as_yolo(image for images in splits.values() for image in images)
    [problem] = run_checks(data_directory).errors
    assert problem.code == "corners-as-centre-and-size"
    assert "box-clipped" not in find_problems(data_directory)
    _, reinterpreted = problem.suspects[0].images
    [original] = [image for image in splits["train"] if image.path == reinterpreted.path]
    np.testing.assert_allclose(reinterpreted.boxes_xyxy, original.boxes_xyxy, atol=0.01)
    with pytest.raises(InputError, match="center and size"):
        check_before_training(read_dataset(data_directory))


def test_corners_in_only_some_files(data_directory):
    save_corners_as_yolo(read_dataset(data_directory).splits["train"][:5])
    severity, files = find_problems(data_directory)["corners-as-centre-and-size"]
    assert severity == "error"
    assert files and set(files) <= {f"p{index}.txt" for index in range(5)}


def test_corners_saved_as_coco_corner_and_size(tmp_path):
    write_dataset(make_clean_dataset(val=0, test=0), tmp_path / "data", "coco")
    [file] = tmp_path.rglob("*.json")
    coco = json.loads(file.read_bytes())
    for annotation in coco["annotations"]:
        x, y, width, height = annotation["bbox"]
        annotation["bbox"] = [x, y, x + width, y + height]
    file.write_text(json.dumps(coco), encoding="utf-8")
    [problem] = run_checks(tmp_path / "data").errors
    assert "a corner and size" in problem.message


def test_truncated_objects_are_not_reported_as_corners(data_directory):
    for index in range(10):
        write_label_file(
            data_directory, f"p{index}", f"0 {index % 2} 0.5 0.4 {0.3 + index / 15}\n1 0.5 0.5 0.1 0.1\n"
        )
    assert find_problems(data_directory).keys() == {"box-clipped"}
