"""The solutions of lessons 02 to 04 against outside references."""

import albumentations as A
import cv2
import numpy as np
import pytest
import torch

from yolo_edu.course.checker.compare import describe_difference
from yolo_edu.course.exercises import augmentation, batches, letterbox
from yolo_edu.course.project.reference import boxes as reference

PHOTO = np.zeros((400, 600, 3), np.uint8)


def test_flip_and_crop_match_albumentations():
    for _, (boxes, class_ids, window, min_visibility) in augmentation.CROP.build_cases():
        bbox_params = A.BboxParams("pascal_voc", label_fields=["ids"], min_visibility=min_visibility)
        expected = A.Compose([A.Crop(*window.tolist()), A.HorizontalFlip(p=1)], bbox_params)(
            image=PHOTO, bboxes=boxes, ids=class_ids
        )
        cropped, cropped_ids = augmentation.crop_labels(boxes, class_ids, window, min_visibility)
        flipped = augmentation.flip_boxes(cropped, window[2] - window[0])
        assert flipped == pytest.approx(expected["bboxes"], abs=0.01)
        assert cropped_ids.tolist() == list(expected["ids"])


def test_rotate_box_is_counterclockwise():
    box_xyxy = np.array([60.0, 40, 90, 50])
    assert augmentation.rotate_box(box_xyxy, 90, (50, 50)) == pytest.approx([40, 10, 50, 40])


def test_rows_exercise_accepts_any_empty_shape():
    def augment_with_lists(pipeline, image, rows):
        result = pipeline(image=image, bboxes=rows[:, 1:].tolist(), class_ids=rows[:, 0].tolist())
        return np.column_stack([result["class_ids"], result["bboxes"]])

    assert augmentation.ROWS.grade(augment_with_lists).status == "passed"


def test_dataset_and_collate_match_hand_computed_targets():
    images, size, _ = batches.DATASET.worked[0].arguments  # (16, 8, 64, 40) in 128×64, and a background
    dataset = batches.PhotoDataset(images, size)
    stacked, targets = batches.collate_items([dataset[1], dataset[0]])
    assert stacked.shape == (2, 3, 64, 64)
    torch.testing.assert_close(targets, torch.tensor([[1, 2, 20 / 64, 28 / 64, 24 / 64, 16 / 64]]))


@pytest.mark.parametrize("exercise", [letterbox.LETTERBOX, batches.DATASET], ids=["letterbox", "dataset"])
def test_letterbox_with_plain_opencv_resize_passes(exercise, monkeypatch):
    def run_cases():
        return [exercise.run(exercise.solution, *arguments) for _, arguments in exercise.build_cases()]

    expected = run_cases()
    monkeypatch.setattr(reference, "resize_image", lambda image, size_hw: cv2.resize(image, size_hw[::-1]))
    assert describe_difference(run_cases(), expected, tolerance=0) is None
