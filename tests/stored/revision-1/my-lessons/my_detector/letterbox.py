"""My letterbox. Its exercise writes this file whenever it passes."""

from yolo_edu.ops.letterbox import LetterboxTransform
from yolo_edu.ops.letterbox import resize_image
import numpy as np


def fitted_size(height, width, size):
    """Return (new_height, new_width), as whole numbers."""
    r = min(size / height, size / width)
    return round(height * r), round(width * r)


def my_letterbox(image, size):
    """Return (canvas, placement), for a canvas of `size` by `size` pixels."""
    h, w = fitted_size(*image.shape[:2], size)
    top, left = (size - h) // 2, (size - w) // 2
    canvas = np.full((size, size, 3), 114, np.uint8)
    canvas[top:top + h, left:left + w] = resize_image(image, (h, w))
    return canvas, LetterboxTransform(image.shape[:2], (h, w), (size, size), top, left)


answer = my_letterbox
# yolo_edu revision: 1
