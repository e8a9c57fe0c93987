"""Drawing boxes and their captions on a copy of an image."""

import re
from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np
from PIL.ImageColor import getrgb

from yolo_edu.images import Image
from yolo_edu.utils.arrays import Floats, Ints
from yolo_edu.utils.palette import get_class_color

# OpenCV's font covers Latin and Cyrillic, and draws "?" for other characters.
DRAWABLE_TEXT = re.compile("[ -\u017f\u0400-\u045f]*")


def draw_boxes(
    image: Image, boxes_xyxy: Floats, class_ids: Ints, names: Sequence[str], scores: Floats | None = None
) -> Image:
    """Return a copy of `image` with the boxes drawn, the first on top, and captions if there are `names`."""
    class_list, captions = [int(class_id) for class_id in class_ids], []
    for index, class_id in enumerate(class_list if len(names) else ()):
        name = names[class_id] if DRAWABLE_TEXT.fullmatch(names[class_id]) else f"class {class_id}"
        captions.append(name if scores is None else f"{name} {scores[index]:.2f}")
    return draw_captioned_boxes(image, boxes_xyxy, captions, [*map(get_class_color, class_list)])


def draw_captioned_boxes(
    image: Image, boxes_xyxy: Floats, captions: Sequence[str], colors: Sequence[str]
) -> Image:
    """Like `draw_boxes`, with a hex color for each box, and `captions` for the first boxes."""
    canvas = np.array(image, order="C")  # a copy, since `image` may be saved as training data
    thickness = max(2, round(max(image.shape[:2]) / 400))
    font, font_scale, colors_rgb = cv2.FONT_HERSHEY_SIMPLEX, thickness / 4, [*map(getrgb, colors)]
    corners = np.round(boxes_xyxy).astype(int).reshape(-1, 4)
    for box, color in zip(corners[::-1].tolist(), colors_rgb[::-1], strict=True):
        cv2.rectangle(canvas, box[:2], box[2:], color, thickness)

    text_sizes = {caption: cv2.getTextSize(caption, font, font_scale, 1) for caption in set(captions)}
    sizes_wh = [
        (width + 4, height + descent + 2) if caption else (0, 0)
        for caption in captions
        for (width, height), descent in [text_sizes[caption]]
    ]
    outlines = corners[: len(captions)] + np.array([-1, 0, 1, 0]) * (thickness // 2)
    for index, (left, top) in place_captions(outlines.tolist(), sizes_wh, canvas.shape[:2]).items():
        (width, height), caption = sizes_wh[index], captions[index]
        cv2.rectangle(canvas, (left, top, width, height), colors_rgb[index], cv2.FILLED)
        origin = (left + 2, top + height - text_sizes[caption][1] - 1)
        cv2.putText(canvas, caption, origin, font, font_scale, (0, 0, 0), 1, cv2.LINE_AA)
    return canvas


def place_captions(
    boxes_xyxy: Sequence[Sequence[int]], sizes_wh: Sequence[Sequence[int]], canvas_hw: Sequence[int]
) -> dict[int, tuple[int, int]]:
    """Map the index of each box to the (left, top) of its caption, such that no two captions overlap.

    A caption takes the first free corner of its box, so earlier boxes have priority. It is omitted if no
    corner is free, if its size is 0, or if the box is outside the canvas.
    """
    (canvas_height, canvas_width), positions = canvas_hw, {}
    is_covered = np.zeros(canvas_hw, bool)
    for index, (box, (width, height)) in enumerate(zip(boxes_xyxy, sizes_wh, strict=True)):
        left, top, right, bottom = box
        if not width or right < 0 or bottom < 0 or left > canvas_width or top > canvas_height:
            continue
        for x, y in product((left, right - width), (top - height, bottom, top, bottom - height)):
            x, y = max(0, min(x, canvas_width - width)), max(0, min(y, canvas_height - height))
            area = is_covered[y : y + height, x : x + width]
            if not np.count_nonzero(area):
                area[:], positions[index] = True, (x, y)
                break
    return positions
