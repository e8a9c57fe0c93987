"""Decoding a JPEG that lacks its end marker, as some cameras write it, while rejecting truncated ones."""

import io
import re

import PIL.Image


def open_unterminated_jpeg(encoded: bytes) -> PIL.Image.Image:
    """Decode a JPEG that lacks only its end marker. Raises OSError if image data is missing too.

    The decoder accepts any truncated file once the marker is appended. So append two different paddings,
    with restart markers so that a new interval also reads one. If the pixels are equal, neither was needed.
    """
    pil_images = []
    for padding, markers in ((b"\x55" * 64, b"\xd0\xd1\xd2\xd9"), (b"\xaa" * 64, b"\xd4\xd5\xd6\xd9")):
        padded = encoded.rstrip(b"\xff") + b"".join(padding + bytes([0xFF, marker]) for marker in markers)
        pil_images.append(PIL.Image.open(io.BytesIO(padded), formats=["JPEG"]))
    if not _has_all_scans(encoded) or pil_images[0].tobytes() != pil_images[1].tobytes():
        raise OSError("the file is truncated. Copy or download it again.")
    return pil_images[0]


def _has_all_scans(encoded: bytes) -> bool:
    """Return whether a JPEG's scan headers cover the last bit of all 64 coefficients of each component."""
    position, missing_count = 0, 0
    while marker := re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL).search(encoded, position):
        position = marker.start(2) + int.from_bytes(marker[2])
        segment = encoded[marker.end() : position]
        if position > len(encoded):
            return False
        if marker[1] in b"\xc0\xc1\xc2" and len(segment) > 5:  # start of frame
            missing_count = 64 * segment[5]
        elif marker[1] == b"\xda" and len(segment) > 3 and segment[-1] & 0x0F == 0:  # start of scan
            missing_count -= segment[0] * (segment[-2] - segment[-3] + 1)
    return missing_count == 0
