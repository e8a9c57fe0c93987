"""The augmentation widget: flip, rotate and crop a photo, and see which boxes are kept."""

from functools import partial

import albumentations as A
import numpy as np
from matplotlib.axes import Axes

from yolo_edu.augment import Augmenter
from yolo_edu.course.widgets.canvas import configure_image_axes, paste_image
from yolo_edu.course.widgets.interactive import (
    InteractiveWidget,
    create_checkbox,
    create_slider,
    format_paragraphs,
    format_table,
)
from yolo_edu.course.widgets.samples import load_photo
from yolo_edu.ops.boxes import clip_boxes, compute_area
from yolo_edu.ops.letterbox import PAD_COLOR
from yolo_edu.plots.style import plot_box, plot_boxes, subplots
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.palette import get_class_color


def show_augmentation_widget() -> None:
    """Show which boxes `min_visibility` and `min_area` drop from a movable crop."""
    build_augmentation_widget().show()


def build_augmentation_widget() -> InteractiveWidget:
    photo, names = load_photo("astronaut")
    figure, (source_axes, crop_axes) = subplots(1, 2, size=(8, 3.9))
    configure_image_axes(source_axes, 1, "the whole photo, dimmed outside the crop")
    configure_image_axes(crop_axes, 1, "crop")
    controls = {
        "x_percent": create_slider("Crop left to right (%)", 40, 0, 100),
        "y_percent": create_slider("Crop top to bottom (%)", 35, 0, 100),
        "crop_size": create_slider("Crop size (px)", 320, 64, photo.width, 8),
        "angle": create_slider("Rotation (degrees)", 0, -45, 45),
        # The maximum is below 1, at which rounding errors drop fully visible boxes.
        "min_visibility": create_slider("min_visibility", 0.2, 0, 0.95, 0.05),
        "min_area": create_slider("min_area (px²)", 0, 0, 20_000, 100),
        "flip": create_checkbox("Horizontal flip", False),
    }
    alt = "An astronaut with three labelled boxes, and a crop in which a mostly hidden box is dropped."
    return InteractiveWidget(
        "augmentation", figure, partial(draw_frame, source_axes, crop_axes, photo, names), controls, alt=alt
    )


def draw_frame(
    source_axes: Axes,
    crop_axes: Axes,
    photo: LabelledImage,
    names: list[str],
    *,
    x_percent: int,
    y_percent: int,
    crop_size: int,
    angle: int,
    min_visibility: float,
    min_area: int,
    flip: bool,
) -> str:
    # The canvas grows to hold the rotated photo, so that only the crop truncates boxes.
    rotation = A.Affine(rotate=(angle, angle), fit_output=True, fill=PAD_COLOR, p=float(angle != 0))
    transformed, boxes, _ = Augmenter([A.HorizontalFlip(p=float(flip)), rotation])(
        photo.read(), photo.boxes_xyxy, sample=0
    )
    left, top = (round((len(transformed) - crop_size) * percent / 100) for percent in (x_percent, y_percent))
    window = np.array([left, top, left + crop_size, top + crop_size])
    crop = Augmenter([A.Crop(*window.tolist())], min_visibility=min_visibility, min_area=min_area)
    cropped = crop(transformed, boxes, sample=0, index=np.arange(len(boxes)))

    dimmed = transformed // 3
    dimmed[top : top + crop_size, left : left + crop_size] = cropped.image
    paste_image(source_axes, dimmed, (0, 0, 1, 1))
    plot_boxes(source_axes, boxes / len(transformed), photo.class_ids)
    paste_image(crop_axes, cropped.image, (0, 0, 1, 1))
    crop_axes.set_title(f"the crop: {len(cropped.boxes)} of {len(boxes)} boxes kept")

    rows = []
    clipped_boxes = clip_boxes(boxes - np.tile(window[:2], 2), width=crop_size, height=crop_size)
    for index, (box, class_id) in enumerate(zip(clipped_boxes, photo.class_ids, strict=True)):
        name, is_kept = names[class_id], index in cropped.labels["index"]
        area, visibility = compute_area(box), compute_area(box) / compute_area(boxes[index])
        if area:
            plot_captioned_box(
                crop_axes,
                box / crop_size,
                name if is_kept else f"{name}: dropped",
                get_class_color(class_id),
                is_kept,
            )
        status = (
            "<b>kept</b>"
            if is_kept
            else "dropped: " + explain_drop(area, visibility, min_visibility, min_area)
        )
        rows.append((name, f"{compute_area(boxes[index]):,.0f}", f"{area:,.0f}", f"{visibility:.3f}", status))
    return format_table(
        ("Class", "Whole box (px²)", "In the crop (px²)", "Visibility", "Result"), rows
    ) + format_paragraphs("A rotated box grows, because it must stay axis-aligned." if angle else "")


def plot_captioned_box(axes: Axes, box_xyxy: Floats, caption: str, color: str, is_kept: bool) -> None:
    """Plot `box_xyxy`, normalized to the crop, with `caption` inside it. A dropped box is dotted."""
    plot_box(axes, box_xyxy, color=color, linewidth=3, linestyle="-" if is_kept else ":")
    left, top, right, _ = box_xyxy
    x, alignment = (right, "right") if left > 0.5 else (left, "left")
    background = {"facecolor": color if is_kept else "white", "linewidth": 0, "pad": 1.5}
    axes.text(x, min(top, 0.96), caption, size=9, va="top", ha=alignment, bbox=background)


def explain_drop(area: float, visibility: float, min_visibility: float, min_area: int) -> str:
    if not area:
        return "it lies outside the crop"
    if area < min_area and visibility >= min_visibility:
        return f"its area is under min_area, {min_area:,}"
    return f"its visibility is under min_visibility, {min_visibility:.2f}"
