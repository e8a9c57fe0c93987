"""Image files that the Python and C++ tests share."""

import io

import cv2
import numpy as np
import PIL.Image

# name: (suffix, dtype, scale, offset, channel count), applied to 8-bit pixels
HIGH_BIT_DEPTH_CASES = {
    "thermal png": (".png", np.uint16, 1, 7700, 1),
    "thermal tiff": (".tif", np.uint16, 1, 7700, 1),
    "thermal pgm": (".pgm", np.uint16, 1, 7700, 1),
    "12-bit gray png": (".png", np.uint16, 16, 0, 1),
    "12-bit color png": (".png", np.uint16, 16, 0, 3),
    "12-bit color tiff": (".tif", np.uint16, 16, 0, 3),
    "12-bit color ppm": (".ppm", np.uint16, 16, 0, 3),
    "12-bit color jp2": (".jp2", np.uint16, 16, 0, 3),
    "12-bit png with alpha": (".png", np.uint16, 16, 0, 4),
    "full-range png": (".png", np.uint16, 257, 0, 3),
    "signed tiff": (".tif", np.int16, 4, -500, 1),
    "32-bit tiff": (".tif", np.int32, 4096, 0, 1),
    "celsius tiff": (".tif", np.float32, 0.05, 21.3, 1),
    "float color tiff": (".tif", np.float32, 1 / 255, 0, 3),
    "double tiff": (".tif", np.float64, 0.1, 273.15, 1),
}


def write_high_bit_depth_image(directory, name, rgb):
    """Write `rgb` as the case `name`. Returns the path, and the 8-bit RGB pixels that the file represents."""
    suffix, dtype, scale, offset, channel_count = HIGH_BIT_DEPTH_CASES[name]
    stored = ((rgb[..., 0] if channel_count == 1 else rgb[..., ::-1]) * float(scale) + offset).astype(dtype)
    if channel_count == 4:
        stored = np.dstack([stored, np.full(rgb.shape[:2], 65535, dtype)])
    lossless_options = {
        ".tif": [cv2.IMWRITE_TIFF_COMPRESSION, 1],
        ".jp2": [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000],
    }
    (path := directory / f"{name}{suffix}").write_bytes(
        cv2.imencode(suffix, stored, lossless_options.get(suffix, []))[1]
    )
    return path, rgb[..., [0, 0, 0]] if channel_count == 1 else rgb


def encode_jpeg(rgb, **options):
    PIL.Image.fromarray(rgb).save(buffer := io.BytesIO(), "JPEG", **options)
    return buffer.getvalue()


def write_animation(path, frames, **options):
    first, *others = map(PIL.Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, duration=100, lossless=True, **options)
    return path
