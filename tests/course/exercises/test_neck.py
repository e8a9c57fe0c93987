"""Lesson 06's solutions against the package and against hand-computed values."""

import torch
from torch.testing import assert_close

from yolo_edu.course.exercises import neck
from yolo_edu.model import head
from yolo_edu.model.description import describe
from yolo_edu.model.network import Yolo


def test_merge_maps_matches_upsample_and_concat():
    network = Yolo(describe("n"))
    assert network.sources[12] == [11, 6]  # the upsampled map first
    for _, (coarse, fine) in neck.MERGE.build_cases():
        assert_close(neck.merge_maps(coarse, fine), network.model[12]([network.model[11](coarse), fine]))


def test_reshape_head_output_matches_detect():
    detect = head.Detect([4], class_count=2, anchors_pixels=torch.ones(1, 3, 2), strides=[8])
    features = torch.randn(2, 4, 3, 5)
    assert_close(neck.reshape_head_output(detect.m[0](features), 3), detect([features])[0])


def test_decode_level_matches_the_worked_example():
    logits = torch.zeros(1, 1, 3, 6, 6)
    logits[0, 0, 2, 5, :4] = torch.tensor([0.4, -0.4, 1.1, 0])
    prediction = neck.decode_level(logits, torch.tensor([[2, 3.75]]), 8)[0, 0, 2, 5]
    assert_close(prediction, torch.tensor([45.6, 18.4, 36, 30, 0.5, 0.5]), atol=0.05, rtol=0)


def test_network_exercise_accepts_the_package_network():
    assert neck.NETWORK.grade(lambda class_count: Yolo(describe("n", class_count))).status == "passed"


def test_decode_exercise_accepts_the_package_decode():
    assert neck.DECODE.grade(head.decode).status == "passed"


def test_decode_cases_cover_non_square_grids_batch_sizes_and_level_counts():
    pyramids = [case.arguments[0] for case in neck.DECODE.build_cases()]
    assert {len(levels) for levels in pyramids} == {len(levels[0]) for levels in pyramids} == {1, 2, 3}
    assert {levels[0].shape[2] > levels[0].shape[3] for levels in pyramids} == {True, False}
    assert all(logits.shape[2] != logits.shape[3] for levels in pyramids for logits in levels)
