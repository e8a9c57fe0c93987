"""EXIF orientation and unusual pixel formats are handled consistently in reading and converting."""

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
from formats.samples import (
    NUT_ROW,
    create_files,
    encode_image,
    make_voc,
)

from yolo_edu.formats import read_dataset, write_dataset
from yolo_edu.images import read_header, read_image
from yolo_edu.images.search import find_images
from yolo_edu.utils.errors import InputError

SUFFIXES = {"JPEG": "jpg", "PNG": "png", "WEBP": "webp", "TIFF": "tif", "HEIF": "heic", "AVIF": "avif"}


def make_oriented_photo(orientation, format="JPEG"):
    """Return an encoded image with a white box, and Pillow's upright version of it."""
    stored = PIL.Image.new("RGB", (200, 120))
    stored.paste("white", (20, 10, 80, 50))
    stored.getexif()[0x0112] = orientation
    return encode_image(stored, format, exif=stored.getexif().tobytes()), PIL.ImageOps.exif_transpose(stored)


def find_white_box(pixels):
    return PIL.Image.fromarray(np.asarray(pixels)[..., 1] > 127).getbbox()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", SUFFIXES)
def test_header_and_pixels_are_upright(tmp_path, format, orientation):
    content, upright = make_oriented_photo(orientation, format)
    (path := tmp_path / f"写真.{SUFFIXES[format]}").write_bytes(content)
    assert read_header(path)[:3] == (*upright.size, orientation)
    assert find_white_box(read_image(path)) == upright.getbbox()


@pytest.mark.parametrize("tool_applies_exif", [True, False])
@pytest.mark.parametrize("format", ["JPEG", "HEIF"])
def test_boxes_follow_exif_orientation(tmp_path, format, tool_applies_exif):
    for orientation in range(1, 9):
        content, upright = make_oriented_photo(orientation, format)
        box, size = (upright.getbbox(), upright.size) if tool_applies_exif else ((20, 10, 80, 50), (200, 120))
        create_files(
            tmp_path / "in",
            {
                f"{orientation}.{SUFFIXES[format]}": content,
                f"{orientation}.xml": make_voc(("nut", *box), size=size),
            },
        )
    dataset = read_dataset(tmp_path / "in")
    assert [issue.kind for issue in dataset.findings] == ["boxes_turned"] * (0 if tool_applies_exif else 7)
    write_dataset(dataset, tmp_path / "out", "coco")
    images = read_dataset(tmp_path / "out").splits["train"]
    assert len(images) == 8
    for image in images:
        with PIL.Image.open(image.path) as written:  # as a loader that ignores EXIF reads it
            assert (written.format, written.getexif().get(0x0112, 1)) == ("JPEG", 1)
            assert find_white_box(written) == pytest.approx(image.boxes_xyxy[0].tolist())


@pytest.mark.parametrize(
    ("image", "rgb"),
    [
        (PIL.Image.new("L", (9, 9), 100), [100] * 3),
        (PIL.Image.new("I;16", (9, 9), 100 * 257), [100] * 3),
        (PIL.Image.new("RGBA", (9, 9), (1, 2, 3, 0)), [255] * 3),
        (PIL.Image.new("RGBA", (9, 9), (1, 2, 3, 255)), [1, 2, 3]),
    ],
)
def test_pixel_formats_convert_to_rgb(tmp_path, image, rgb):
    create_files(tmp_path / "in", {"a.png": encode_image(image, "PNG"), "a.txt": NUT_ROW})
    assert read_image(tmp_path / "in/a.png")[0, 0].tolist() == rgb
    write_dataset(read_dataset(tmp_path / "in"), tmp_path / "out")
    with PIL.Image.open(tmp_path / "out/images/train/a.png") as written:
        assert list(written.convert("RGB").getpixel((0, 0))) == rgb


@pytest.mark.parametrize("size", [(1, 1), (700, 301), (70_000, 3)])
def test_read_image_is_exact_and_writeable(tmp_path, size):
    pixels = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    PIL.Image.fromarray(pixels).save(tmp_path / "a.bmp")
    image = read_image(tmp_path / "a.bmp")
    assert np.array_equal(image, pixels) and image.flags.writeable


def test_upright_jpeg_is_copied_unchanged(tmp_path):
    content, _ = make_oriented_photo(1)
    write_dataset(
        read_dataset(create_files(tmp_path / "in", {"a.JPG": content, "a.txt": NUT_ROW})), tmp_path / "out"
    )
    assert (tmp_path / "out/images/train/a.JPG").read_bytes() == content


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_corrupt_exif_is_ignored(tmp_path, format):
    (path := tmp_path / "a.jpg").write_bytes(encode_image(format=format, exif=b"Exif\0\0corrupt!!"))
    assert read_image(path).shape == (120, 200, 3)


def test_postscript_is_not_opened(tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(encode_image(format="EPS"))
    with pytest.raises(InputError, match="is not one"):
        read_header(path)


def test_find_images_skips_hidden_files_and_logs_unsupported_formats(tmp_path, caplog):
    create_files(
        tmp_path,
        {"b/a.HEIC": "", "a.jpg": "", "._a.jpg": "", ".cache/c.jpg": "", "Thumbs.db": "", "raw.CR2": ""},
    )
    assert find_images(tmp_path) == [tmp_path / "a.jpg", tmp_path / "b/a.HEIC"]
    assert "raw.CR2" in caplog.text
