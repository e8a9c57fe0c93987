"""Related images stay in the same split."""

from dataclasses import replace
from datetime import datetime, timedelta

import cv2
import numpy as np
import PIL.Image
import pytest
from synthetic_data import make_photo, transform_image

from yolo_edu.datasets.split import split_train_val
from yolo_edu.ops.letterbox import letterbox

PHOTOS = [make_photo(seed) for seed in range(40)]


def assert_groups_are_not_split(groups):
    for fraction in (0.2, 0.35, 0.5):
        train, val = split_train_val([image for group in groups for image in group], fraction=fraction)
        assert train and val
        assert all(set(group) <= set(val) or set(group) <= set(train) for group in groups)


@pytest.mark.parametrize("pattern", ["p{}_jpg.rf.{}f3a.jpg", "p{}.aug{}.jpg"])
def test_copies_are_grouped_by_name(pattern):
    assert_groups_are_not_split(
        [
            [make_photo(3 * index + copy, pattern.format(index, copy)) for copy in range(3)]
            for index in range(12)
        ]
    )


@pytest.mark.parametrize(
    "transform",
    [
        np.fliplr,
        np.rot90,
        lambda pixels: cv2.resize(pixels, (128, 128)),
        lambda pixels: pixels // 2 + 30,
        lambda pixels: pixels[3:, 3:],
        lambda pixels: letterbox(pixels, 320).image,
    ],
)
def test_copies_are_grouped_by_pixels(transform):
    assert_groups_are_not_split(
        [[image, transform_image(image, transform, f"other-{image.path}")] for image in PHOTOS[:16]]
    )


def test_large_near_duplicates_are_grouped():
    def scale_to_phone_size(image, scale_offset):  # only the recorded size is large, not the pixels
        return replace(image, width=12_000, height=9000, boxes_xyxy=image.boxes_xyxy * (50 + scale_offset))

    assert_groups_are_not_split(
        [
            [
                scale_to_phone_size(image, 0),
                scale_to_phone_size(transform_image(image, np.copy, f"again-{image.path}"), 1),
            ]
            for image in PHOTOS[:16]
        ]
    )


def test_repeated_name_is_grouped_per_directory():
    assert_groups_are_not_split(
        [
            [
                make_photo(2 * index, f"{index}/image.png"),
                make_photo(2 * index + 1, f"{index}/image.aug1.png"),
            ]
            for index in range(16)
        ]
    )


@pytest.mark.parametrize("by_exif", [False, True])
def test_burst_shots_are_grouped(tmp_path, by_exif):
    def make_shot(index):  # three shots two seconds apart, every ten minutes, the first across midnight
        time = datetime(2023, 12, 31, 23, 59, 58) + timedelta(minutes=index // 3 * 10, seconds=index % 3 * 2)
        if not by_exif:
            return make_photo(index, f"IMG_{time:%Y%m%d_%H%M%S}.jpg")
        exif = PIL.Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"{time:%Y:%m:%d %H:%M:%S}"
        PIL.Image.fromarray(PHOTOS[index].pixels).save(path := tmp_path / f"DSC{index}.jpg", exif=exif)
        return replace(PHOTOS[index], path=path, pixels=None)

    assert_groups_are_not_split([[make_shot(3 * burst + index) for index in range(3)] for burst in range(12)])


def test_long_chain_is_cut_with_warning(caplog):
    frames = [
        make_photo(index, f"VID_20240131_09{index // 60:02}{index % 60:02}.jpg") for index in range(100)
    ]
    val = split_train_val(frames[:96]).val
    in_val = np.isin(np.arange(96), [frames.index(frame) for frame in val]).reshape(12, 8)
    assert val and (in_val.any(axis=1) == in_val.all(axis=1)).all()  # whole runs of 8 frames
    assert set(split_train_val(frames).val) - set(frames[96:]) == set(val)
    assert "mAP will be too high" in caplog.text
