"""Duplicates and near-duplicates across splits."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from check_helpers import find_problems, run_checks
from synthetic_data import NAMES, make_clean_dataset, make_photo, transform_image

from yolo_edu.datasets.duplicates import find_leaked_images
from yolo_edu.datasets.fingerprints import compute_fingerprint
from yolo_edu.formats import write_dataset
from yolo_edu.ops.letterbox import letterbox
from yolo_edu.structures import AnnotatedDataset, LabelledImage


def test_fixed_camera_is_not_leak():
    images = [make_photo(seed, scene=0) for seed in range(12)]
    assert find_problems(AnnotatedDataset(NAMES, {"train": images[:8], "val": images[8:]})) == {}


def test_fixed_camera_with_tiny_objects_is_not_leak():
    def make_image_with_tiny_object(index):
        image = transform_image(
            make_photo(0), lambda pixels: cv2.resize(pixels, (1600, 1200)), f"{index}.png"
        )
        image.pixels[600:610, 100 * index : 100 * index + 10] = 255
        box = np.array([[100.0 * index, 600, 100 * index + 10, 610]])
        return replace(image, boxes_xyxy=box, class_ids=np.array([0]))

    assert (
        find_problems(
            AnnotatedDataset(
                NAMES, {"train": [make_image_with_tiny_object(1)], "val": [make_image_with_tiny_object(2)]}
            ),
            input_size=1600,
        )
        == {}
    )


def test_equal_file_names_are_not_leak():
    train = [make_photo(0, "1.aug1.png", scene=0), make_photo(0, "1.png", scene=0)]
    assert (
        find_problems(AnnotatedDataset(NAMES, {"train": train, "val": [make_photo(1, "1.png", scene=0)]}))
        == {}
    )


def draw_square(seed, side, is_textured):
    """Return a bright square at a random position, on a dim background of its own or a plain one."""
    rng = np.random.default_rng(seed)
    texture = rng.integers(20, 110 if is_textured else 21, (6, 6, 3), np.uint8)
    pixels = cv2.resize(texture, (160, 160))
    left, top = rng.integers(0, 161 - side, 2)
    pixels[top : top + side, left : left + side] = 250
    box = np.array([[left, top, left + side, top + side]], float)
    return LabelledImage(Path(f"{seed}.png"), 160, 160, box, np.zeros(1, int), pixels=pixels)


@pytest.mark.parametrize(("side", "is_textured"), [(30, True), (90, True), (130, True), (30, False)])
def test_independent_drawings_are_not_duplicates_but_a_copy_is(side, is_textured):
    images = [draw_square(seed, side, is_textured) for seed in range(40)]
    copy = transform_image(images[0], lambda pixels: pixels // 2 + 30, "copy.png")
    dataset = AnnotatedDataset(["square"], {"train": images[:30], "val": [*images[30:], copy]})
    assert find_problems(dataset) == {"same-image-in-two-splits": ("error", ["copy.png"])}
    fingerprints = {image: compute_fingerprint(image.pixels) for image in [*images, copy]}
    assert find_leaked_images(*dataset.splits.values(), fingerprints) == {copy}


@pytest.mark.parametrize(
    "transform",
    [
        np.fliplr,
        np.rot90,
        lambda pixels: cv2.resize(pixels, (160, 160)),
        lambda pixels: cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 40])[1], 1),
        lambda pixels: pixels // 2 + 30,
        lambda pixels: pixels[5:, 5:],
        lambda pixels: letterbox(pixels, 320).image,
    ],
)
def test_transformed_copy_is_duplicate(transform):
    dataset = make_clean_dataset()
    dataset.splits["test"].append(transform_image(dataset.splits["train"][3], transform, "other.png"))
    assert find_problems(dataset) == {"same-image-in-two-splits": ("error", ["other.png"])}
    assert run_checks(dataset).problems[0].suspects[0].detail == "in test, and in train as p3.png"


def test_next_frame_is_near_duplicate():
    dataset = make_clean_dataset()
    frame = transform_image(dataset.splits["train"][3], np.copy, "next.png")
    frame.pixels[80:92, 114:126] = 255  # a new object
    dataset.splits["val"].append(frame)
    assert find_problems(dataset) == {"similar-image-in-two-splits": ("warning", ["next.png"])}


def test_copy_within_split_is_not_leak():
    dataset = make_clean_dataset()
    dataset.splits["train"].append(make_photo(3, "again.png"))
    assert find_problems(dataset) == {}


def test_identical_blank_files_are_duplicates(tmp_path):
    dataset = make_clean_dataset(2, 1, 0)
    for split in ("train", "val"):
        dataset.splits[split].append(transform_image(make_photo(0), np.zeros_like, f"{split}-blank.png"))
    write_dataset(dataset, tmp_path / "data")
    assert find_problems(tmp_path / "data") == {"same-image-in-two-splits": ("error", ["val-blank.png"])}
