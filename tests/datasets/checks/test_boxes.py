"""Duplicate boxes and small objects."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from check_helpers import find_problems, write_label_file
from hypothesis import given
from hypothesis import strategies as st
from synthetic_data import make_photo

from yolo_edu.datasets.checks.boxes import check_duplicate_boxes
from yolo_edu.ops.box_table import BoxTable
from yolo_edu.ops.iou import compute_iou


def test_duplicate_boxes(data_directory):
    write_label_file(data_directory, "p0", "0 0.5 0.5 0.4 0.4\n1 0.1 0.1 0.1 0.1\n0 0.501 0.5 0.4 0.4\n")
    write_label_file(data_directory, "p1", "0 0.5 0.5 0.4 0.4\n1 0.5 0.5 0.4 0.4\n")
    write_label_file(
        data_directory, "p2", "0 0.5 0.5 0.4 0.4\n0 0.55 0.5 0.4 0.4\n"
    )  # two objects close together
    assert find_problems(data_directory) == {
        "duplicate-boxes": ("warning", ["p0.png"]),
        "one-box-two-classes": ("warning", ["p1.png"]),
    }


@given(st.lists(st.lists(st.tuples(*[st.sampled_from([0, 1, 3, 9])] * 4), max_size=6), max_size=4))
def test_duplicate_boxes_match_brute_force(offsets):
    base, images, expected = make_photo(0), [], []
    for index, rows in enumerate(offsets):
        boxes = np.reshape(rows, (-1, 4)) + np.array([0.0, 0, 100, 100])
        images.append(
            replace(base, path=Path(str(index)), boxes_xyxy=boxes, class_ids=np.zeros(len(rows), int))
        )
        expected += [str(index)] * bool(np.triu(compute_iou(boxes[:, None], boxes[None]) >= 0.95, 1).any())
    assert [
        str(suspect.path)
        for problem in check_duplicate_boxes(BoxTable.from_images(images))
        for suspect in problem.suspects
    ] == expected


def test_too_small_depends_on_input_size(data_directory):
    write_label_file(data_directory, "p0", "0 0.5 0.5 0.02 0.02\n")  # 12.8 px long at 640, and 6.4 px at 320
    assert find_problems(data_directory) == {}
    assert find_problems(data_directory, input_size=320) == {"too-small": ("warning", ["p0.png"])}
