"""Original stems and capture times from file names."""

from datetime import datetime
from pathlib import Path

import pytest
from synthetic_data import make_photo

from yolo_edu.datasets.origins import format_copy_stem, get_original_stem, read_capture_time


@pytest.mark.parametrize(
    ("name", "original"),
    [
        ("cat_jpg.rf.0123abcd.jpg", "cat"),
        ("cat_jpeg_jpg.rf.0123abcd.jpg", "cat_jpeg"),
        ("cat_png.rf.0123abcd.aug2.jpg", "cat"),
        (format_copy_stem("a.v1", 12) + ".jpg", "a.v1"),
        ("cat_aug_3.png", "cat"),
        ("a.v2.jpg", "a.v2"),
        ("12_aug_2024.jpg", "12_aug_2024"),
    ],
)
def test_get_original_stem(name, original):
    assert get_original_stem(Path(name)) == original


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("PXL_20240131_093005123.jpg", datetime(2024, 1, 31, 9, 30, 5)),
        ("WhatsApp Image 2024-01-31 at 09.30.05.jpeg", datetime(2024, 1, 31, 9, 30, 5)),
        ("20999999999999.jpg", None),
        ("20085156_test.jpg", None),
    ],
)
def test_read_capture_time_from_name(name, time):
    assert read_capture_time(make_photo(0, name)) == time
