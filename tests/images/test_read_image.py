"""Images with more than 8 bits keep their contrast, and JPEGs are rejected only if image data is missing."""

import re
import struct

import cv2
import numpy as np
import PIL.Image
import pytest
from image_samples import HIGH_BIT_DEPTH_CASES, encode_jpeg, write_high_bit_depth_image
from numpy.testing import assert_allclose, assert_array_equal

from yolo_edu.formats import read_dataset, write_dataset
from yolo_edu.images import read_header, read_image
from yolo_edu.images.bit_depth import convert_to_uint8
from yolo_edu.inference.sources import convert_to_frame
from yolo_edu.utils.errors import InputError

RGB = np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8)  # each channel spans 0 to 255
JPEG_OPTIONS = {
    "baseline": {},
    "progressive": {"progressive": True},
    "restart markers": {"restart_marker_blocks": 2},
}


@pytest.mark.parametrize("name", HIGH_BIT_DEPTH_CASES)
def test_high_bit_depth_file_matches_its_8_bit_source(tmp_path, name):
    (source_directory := tmp_path / "in").mkdir()
    path, expected = write_high_bit_depth_image(source_directory, name, RGB)
    path.with_suffix(".txt").write_text("0 0.5 0.5 0.5 0.5")
    assert read_header(path) == (56, 40, 1, False)
    assert_array_equal(read_image(path), expected)
    with PIL.Image.open(path) as pil_image:
        assert_array_equal(convert_to_frame(pil_image).read(), expected)
    assert_array_equal(
        convert_to_frame(cv2.imread(str(path), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR), "bgr").read(),
        expected,
    )
    write_dataset(read_dataset(source_directory), tmp_path / "out")
    (converted,) = (tmp_path / "out/images").rglob("*.png")
    assert_array_equal(cv2.imread(str(converted), cv2.IMREAD_COLOR_RGB), expected)


@pytest.mark.parametrize("seed", range(20))
def test_narrow_range_matches_opencv_min_max_normalization(seed):
    rng = np.random.default_rng(seed)
    low = rng.integers(300, 30_000)
    pixels = rng.integers(low, low + rng.integers(20, 20_000), (30, 30)).astype(np.uint16)
    expected = cv2.normalize(pixels, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    assert_allclose(convert_to_uint8(pixels).astype(int), expected, atol=1)


@pytest.mark.parametrize(("dtype", "scale"), [(np.uint16, 257), (np.float32, 1 / 255), (np.int64, 1)])
def test_8_bit_values_in_a_wider_dtype_are_unchanged(dtype, scale):
    dim = RGB // 8 + 50
    assert_array_equal(convert_to_uint8((dim * float(scale)).astype(dtype)), dim)


def test_full_range_photo_keeps_its_brightness():
    pixels = np.linspace(10_000, 50_000, 900).astype(np.uint16).reshape(30, 30)
    assert_allclose(convert_to_uint8(pixels), pixels / 257, atol=0.5)


def test_defective_pixels_do_not_reduce_contrast():
    pixels = np.full((200, 200), 7700, np.float32)
    pixels[10:14, 10:14], pixels[50:90, 50:90] = 7955, 7800  # a small hot object, and a warm one
    pixels[:, 150], pixels[100, 100], pixels[120, 120] = 0, 65535, np.nan
    image = convert_to_uint8(pixels)
    assert [image[index, index] for index in (0, 11, 60, 100, 120)] == [0, 255, 100, 255, 0]


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_16_bit_image_is_exif_rotated(tmp_path, suffix):
    (tags := PIL.Image.Exif())[0x0112] = 6
    stored = np.rot90(RGB[..., 0]).astype(np.uint16) + 7700
    PIL.Image.fromarray(stored).save(path := tmp_path / f"a{suffix}", exif=tags)
    assert_array_equal(read_image(path)[..., 0], RGB[..., 0])


@pytest.mark.parametrize("options", JPEG_OPTIONS.values(), ids=JPEG_OPTIONS)
@pytest.mark.parametrize("missing_byte_count", [1, 2])
def test_jpeg_without_end_marker_is_read(tmp_path, options, missing_byte_count):
    (tags := PIL.Image.Exif())[0x0112] = 6
    encoded = encode_jpeg(RGB, exif=tags, comment=encode_jpeg(RGB[:8, :8]), **options)  # like a thumbnail
    (tmp_path / "complete.jpg").write_bytes(encoded)
    (tmp_path / "a.jpg").write_bytes(encoded[:-missing_byte_count])
    assert_array_equal(read_image(tmp_path / "a.jpg"), read_image(tmp_path / "complete.jpg"))


@pytest.mark.parametrize("interval_count", range(2, 11))
def test_jpeg_without_its_last_restart_interval_is_rejected(tmp_path, interval_count):
    encoded = encode_jpeg(np.resize(RGB, (16 * interval_count, 16, 3)), restart_marker_rows=1)
    *_, last_marker = re.finditer(rb"\xff[\xd0-\xd7]", encoded)
    (path := tmp_path / "a.jpg").write_bytes(encoded[: last_marker.start()])
    with pytest.raises(InputError, match="truncated"):
        read_image(path)


@pytest.mark.parametrize("options", JPEG_OPTIONS.values(), ids=JPEG_OPTIONS)
def test_truncated_jpeg_is_rejected(tmp_path, options):
    encoded = encode_jpeg(RGB, **options)
    marker_offsets = [match.start() for match in re.finditer(rb"\xff[\xc4\xd0-\xd7\xda]", encoded)]
    for length in [
        *range(1, len(encoded) - 4, 17),
        *marker_offsets,
        *(offset + 2 for offset in marker_offsets),
    ]:
        (path := tmp_path / "a.jpg").write_bytes(encoded[:length])
        with pytest.raises(InputError, match=r"a\.jpg cannot be read"):
            read_image(path)


def test_malformed_exif_tag_does_not_prevent_rotation(tmp_path):
    orientation = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")  # the standard requires a rational
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    (path := tmp_path / "a.jpg").write_bytes(encode_jpeg(RGB, exif=exif))
    (tmp_path / "untagged.jpg").write_bytes(encode_jpeg(RGB))
    assert_array_equal(read_image(path), np.rot90(read_image(tmp_path / "untagged.jpg"), -1))
