"""Reading an image at a reduced resolution, for plots and fingerprints."""

import numpy as np
import PIL.Image

from yolo_edu.images import Image
from yolo_edu.structures import LabelledImage


def read_thumbnail(image: LabelledImage, min_size: int) -> Image:
    """Decode `image`, downscaled by an integer factor that keeps its shorter side at least `min_size` px."""
    pixels = image.read(min_size=min_size)
    factor = min(pixels.shape[:2]) // min_size
    return np.asarray(PIL.Image.fromarray(pixels).reduce(factor)) if factor > 1 else pixels
