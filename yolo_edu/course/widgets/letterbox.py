"""The letterbox widget: how a photo of any shape becomes the network's input."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from yolo_edu.course.widgets.canvas import configure_image_axes, paste_image
from yolo_edu.course.widgets.interactive import (
    InteractiveWidget,
    create_checkbox,
    create_dropdown,
    create_slider,
    format_paragraphs,
)
from yolo_edu.course.widgets.samples import load_photo
from yolo_edu.images import Image
from yolo_edu.ops.boxes import clip_boxes, xyxy_to_cxcywh
from yolo_edu.ops.letterbox import LetterboxMode, LetterboxTransform, letterbox, resize_image
from yolo_edu.plots.style import plot_box, subplots
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.palette import GRAY, SKY

INPUT_SIZES = (320, 416, 640)
MODES = {
    "full: pad to a square": "full",
    "minimal: pad to a multiple of 32": "minimal",
    "stretch: scale each side alone": "stretch",
}


def show_letterbox_widget() -> None:
    """Show the scale, the padding and a transformed box for a chosen photo size and letterbox mode."""
    build_letterbox_widget().show()


def build_letterbox_widget() -> InteractiveWidget:
    figure, (photo_axes, canvas_axes) = subplots(1, 2, size=(8, 3.9))
    configure_image_axes(photo_axes, 1, "photo")
    configure_image_axes(canvas_axes, max(INPUT_SIZES), "canvas")
    controls = {
        "width": create_slider("Photo width (px)", 1920, 20, 2000),
        "height": create_slider("Photo height (px)", 1080, 20, 2000),
        "mode": create_dropdown("Mode", MODES, "full"),
        "size": create_dropdown("Input size (px)", INPUT_SIZES, 640),
        "upscale": create_checkbox("Upscale a small photo", True),
    }
    alt = "A wide photo of a cup with its box, and the same photo and box between two gray bars on a square."
    return InteractiveWidget(
        "letterbox",
        figure,
        partial(draw_frame, photo_axes, canvas_axes, load_photo("coffee")[0]),
        controls,
        alt=alt,
    )


def crop_to_size(photo: LabelledImage, height: int, width: int) -> tuple[Image, Floats]:
    """Crop `photo` around its first box and resize it uniformly to `height`×`width`.

    Returns the image and that box, in xyxy pixels.
    """
    source_wh, output_wh = np.array([photo.width, photo.height]), np.array([width, height])
    window_wh = (output_wh * (source_wh / output_wh).min()).round().astype(int)
    center = xyxy_to_cxcywh(photo.boxes_xyxy[0])[:2]
    corner = (center - window_wh / 2).clip(0, source_wh - window_wh).astype(int)
    (left, top), (right, bottom) = corner, corner + window_wh
    box = (photo.boxes_xyxy[0] - np.tile(corner, 2)) * np.tile(output_wh / window_wh, 2)
    image = resize_image(photo.read()[top:bottom, left:right], (height, width))
    return image, clip_boxes(box.round(), width=width, height=height)


def draw_frame(
    photo_axes: Axes,
    canvas_axes: Axes,
    photo: LabelledImage,
    width: int,
    height: int,
    mode: LetterboxMode,
    size: int,
    upscale: bool,
) -> str:
    image, box = crop_to_size(photo, height, width)
    canvas, transform = letterbox(image, size, mode=mode, upscale=upscale)

    longest_side = max(width, height)
    paste_image(photo_axes, image, (0, 0, width / longest_side, height / longest_side))
    plot_box(photo_axes, box / longest_side, color=SKY)
    photo_axes.set_title(f"the photo: {width}×{height}")
    paste_image(canvas_axes, canvas)
    plot_box(canvas_axes, (1, 1, size - 1, size - 1), color=GRAY, linestyle=":", linewidth=1)
    plot_box(canvas_axes, transform.to_canvas(box), color=SKY)
    canvas_axes.set_title(f"the network's input: {canvas.shape[1]}×{canvas.shape[0]}")
    return describe_transform(transform, box)


def describe_transform(transform: LetterboxTransform, box: Floats) -> str:
    (height, width), (canvas_height, canvas_width) = transform.resized_hw, transform.canvas_hw
    top, left = transform.top, transform.left
    bottom, right = canvas_height - height - top, canvas_width - width - left
    padding_fraction = 1 - height * width / (canvas_height * canvas_width)
    scale_x, scale_y = transform.scale_xy
    return format_paragraphs(
        f"<b>Scale</b> by {scale_x:.3f} in x and {scale_y:.3f} in y, to {width}×{height}.",
        f"<b>Pad</b> with top {top}, bottom {bottom}, left {left} and right {right}, "
        f"to {canvas_width}×{canvas_height}. That is {padding_fraction:.0%} padding.",
        "<b>The cup's box</b> goes from ({:g}, {:g}, {:g}, {:g})".format(*box)
        + " to ({:.1f}, {:.1f}, {:.1f}, {:.1f}).".format(*transform.to_canvas(box)),
    )
