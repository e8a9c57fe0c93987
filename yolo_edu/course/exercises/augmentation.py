"""Lesson 03's exercises: flipping, cropping and rotating boxes, and YOLO rows through a pipeline."""

from collections.abc import Sequence
from typing import Any

import albumentations as A
import numpy as np
from matplotlib.axes import Axes

from yolo_edu.course.checker.exercise import Case, Exercise, Function, Mistake, call_for_array
from yolo_edu.course.exercises.boxes import CORNERS, CUP, SPOON, generate_boxes, plot_numbered_boxes
from yolo_edu.course.figures.augmentation import plot_rotated_box, rotate_corners
from yolo_edu.course.figures.common.scenes import plot_frame, plot_outlines
from yolo_edu.dataloader.transforms import flip_sample, warp_sample
from yolo_edu.images import Image
from yolo_edu.ops.boxes import compute_area, cxcywh_to_xyxy, normalize_boxes, xyxy_to_cxcywh
from yolo_edu.plots.style import plot_box
from yolo_edu.utils.arrays import Floats, Ints
from yolo_edu.utils.palette import GRAY

# A flip


def flip_boxes(boxes_xyxy: Floats, width: int) -> Floats:
    left, top, right, bottom = boxes_xyxy.T
    return np.stack([width - right, top, width - left, bottom], axis=1)


def _flip_overwriting_left(boxes_xyxy: Floats, width: int) -> Floats:
    boxes = boxes_xyxy.copy()
    boxes[:, 0] = width - boxes[:, 2]
    boxes[:, 2] = width - boxes[:, 0]
    return boxes


def _build_flip_case(boxes_xyxy: Any, width: int) -> Case:
    boxes = np.array(boxes_xyxy, float)
    return Case(f"the boxes {boxes.astype(int).tolist()} in an image {width} wide", (boxes, width))


def _generate_flip_case(generator: np.random.Generator) -> Case:
    width = int(generator.integers(300, 900))
    return _build_flip_case(generate_boxes(generator, width, 400), width)


def _plot_flipped(axes: Axes, flipped: Floats, boxes_xyxy: Floats, width: int) -> None:
    plot_numbered_boxes(axes, flipped, (400, width))
    plot_outlines(axes, boxes_xyxy, color=GRAY, linestyle=":")
    axes.axvline(width / 2, color="black", linewidth=0.8)
    axes.set_xlabel("dotted: before the flip")


FLIP = Exercise(
    title="Flip the boxes",
    difficulty="easy",
    minutes=4,
    hints=[
        "Only x changes, to width - x. Which old edge becomes the new left edge?",
        "left, top, right, bottom = boxes_xyxy.T gives four columns. np.stack([...], axis=1) joins four.",
    ],
    solution=flip_boxes,
    references=[flip_sample],
    mistakes=[
        Mistake(
            "left and right not swapped",
            lambda boxes, width: flip_boxes(boxes, width)[:, [2, 1, 0, 3]],
            "The drawn box looks correct, but its width is negative. The old right edge is the new left.",
        ),
        Mistake(
            "an off-by-one width",
            lambda boxes, width: flip_boxes(boxes, width - 1),
            "width - 1 - x mirrors a pixel's index. An edge lies between pixels, so it goes to width - x.",
        ),
        Mistake(
            "the left edge overwritten too early",
            _flip_overwriting_left,
            "Your new right edge was computed from the new left edge. It needs the old one.",
        ),
    ],
    worked=[_build_flip_case([SPOON], 600), _build_flip_case([SPOON, CUP], 600)],
    generate=_generate_flip_case,
    draw=_plot_flipped,
    columns=CORNERS,
)

# A crop


def crop_labels(
    boxes_xyxy: Floats, class_ids: Ints, window_xyxy: Floats, min_visibility: float
) -> tuple[Floats, Ints]:
    left, top, right, bottom = window_xyxy
    shifted = boxes_xyxy - [left, top, left, top]
    visible = shifted.clip(0, [right - left, bottom - top] * 2)
    keep = compute_area(visible) / compute_area(shifted) >= min_visibility
    return visible[keep], class_ids[keep]


def _crop_without_shift(
    boxes: Floats, ids: Ints, window: Floats, min_visibility: float
) -> tuple[Floats, Ints]:
    visible, visible_ids = crop_labels(boxes, ids, window, min_visibility)
    return visible + np.tile(window[:2], 2), visible_ids


def _crop_without_clipping(
    boxes: Floats, ids: Ints, window: Floats, min_visibility: float
) -> tuple[Floats, Ints]:
    _, rows = crop_labels(boxes, np.arange(len(boxes)), window, min_visibility)
    return boxes[rows] - np.tile(window[:2], 2), ids[rows]


def _crop_with_corner_as_size(
    boxes: Floats, ids: Ints, window: Floats, min_visibility: float
) -> tuple[Floats, Ints]:
    return crop_labels(boxes, ids, window + np.pad(window[:2], (2, 0)), min_visibility)


def _crop_with_window_visibility(
    boxes: Floats, ids: Ints, window: Floats, min_visibility: float
) -> tuple[Floats, Ints]:
    visible, _ = crop_labels(boxes, ids, window, 0)
    keep = compute_area(visible) / compute_area(window) >= min_visibility
    return visible[keep], ids[keep]


def _build_crop_case(
    boxes_xyxy: Any, class_ids: Any, window_xyxy: Sequence[int], min_visibility: float
) -> Case:
    boxes = np.array(boxes_xyxy, float)
    description = (
        f"the boxes {boxes.astype(int).tolist()}, the window {list(window_xyxy)} "
        f"and a min_visibility of {min_visibility}"
    )
    return Case(description, (boxes, np.array(class_ids), np.array(window_xyxy), min_visibility))


def _generate_crop_case(generator: np.random.Generator) -> Case:
    boxes = generate_boxes(generator, 590, 390) + np.array([0, 0, 10, 10])  # no zero-area boxes
    window = generator.integers((0, 0, 350, 250), (200, 120, 600, 400)).tolist()
    return _build_crop_case(
        boxes, generator.integers(6, size=len(boxes)), window, generator.integers(10, 70) / 100
    )


def _plot_cropped(
    axes: Axes, labels: Any, boxes: Floats, _: Ints, window: Floats, min_visibility: float
) -> None:
    left, top, right, bottom = window
    plot_frame(axes, (bottom - top, right - left))
    plot_outlines(axes, boxes - [left, top, left, top], color=GRAY, linestyle=":")
    for box, class_id in zip(*labels, strict=False):
        plot_box(axes, box, f"class {class_id}")
    axes.set(xlim=(-left, 600), ylim=(400, -top), xlabel="gray: the crop. Dotted: the input boxes")


CROP = Exercise(
    title="Crop the labels",
    difficulty="medium",
    minutes=8,
    hints=[
        "Subtract [left, top, left, top] first. Then .clip(0, [width, height] * 2), with the crop's size.",
        "compute_area(visible) / compute_area(shifted) >= min_visibility is a mask for boxes and ids.",
    ],
    solution=crop_labels,
    mistakes=[
        Mistake(
            "boxes still in the photo's coordinates",
            _crop_without_shift,
            "The crop has its own origin, so subtract the window's left and top.",
        ),
        Mistake(
            "boxes not clipped",
            _crop_without_clipping,
            "Return only the part of each box that lies inside the crop.",
        ),
        Mistake(
            "the window's corner taken for its size",
            _crop_with_corner_as_size,
            "The crop is right - left wide and bottom - top high. Clip to those.",
        ),
        Mistake(
            "boxes removed, but not their class ids",
            lambda boxes, ids, *crop: (crop_labels(boxes, ids, *crop)[0], ids),
            "Each later box would take the class of the one before it. Use one mask on both arrays.",
        ),
        Mistake(
            "no filtering by visibility",
            lambda boxes, ids, window, _: crop_labels(boxes, ids, window, 0),
            "Compare each box's area after clipping with its area before clipping.",
        ),
        Mistake(
            "visibility as a fraction of the crop",
            _crop_with_window_visibility,
            "That removes every small object. Divide by the box's own area before clipping.",
        ),
    ],
    worked=[
        _build_crop_case([CUP, SPOON], [0, 2], (350, 100, 550, 400), 0.5),
        _build_crop_case([CUP, SPOON], [0, 2], (350, 100, 550, 400), 0.1),
        _build_crop_case([[0, 0, 50, 50], [400, 200, 420, 220]], [3, 1], (350, 100, 550, 400), 0.3),
        _build_crop_case([[0, 0, 50, 50]], [3], (350, 100, 550, 400), 0.3),
    ],
    generate=_generate_crop_case,
    draw=_plot_cropped,
    columns=("array of boxes", "array of class ids"),
)

# A rotation


def rotate_box(box_xyxy: Floats, degrees: float, center_xy: tuple[float, float]) -> Floats:
    left, top, right, bottom = box_xyxy
    center_x, center_y = center_xy
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    offset_x = np.array([left, right, right, left]) - center_x
    offset_y = np.array([top, top, bottom, bottom]) - center_y
    x, y = center_x + offset_x * cos + offset_y * sin, center_y - offset_x * sin + offset_y * cos
    return np.array([x.min(), y.min(), x.max(), y.max()])


def _rotate_two_corners(box_xyxy: Floats, degrees: float, center_xy: tuple[float, float]) -> Floats:
    return rotate_corners(box_xyxy, degrees, center_xy)[::2].ravel()


def _build_rotation_case(box_xyxy: Any, degrees: float, center_xy: tuple[int, int]) -> Case:
    box = np.array(box_xyxy, float)
    description = f"the box {box.astype(int).tolist()} rotated by {degrees}° about {center_xy}"
    return Case(description, (box, degrees, center_xy))


def _generate_rotation_case(generator: np.random.Generator) -> Case:
    x, y = generator.integers(40, 60, 2).tolist()
    return _build_rotation_case(
        generate_boxes(generator, 60, 60)[0] + 20, int(generator.integers(-180, 180)), (x, y)
    )


def _plot_rotation(
    axes: Axes, rotated_box: Floats, box: Floats, degrees: float, center_xy: tuple[int, int]
) -> None:
    plot_numbered_boxes(axes, rotated_box[None], (100, 100))
    plot_rotated_box(axes, rotate_corners(box, degrees, center_xy))
    axes.plot(*center_xy, "+", color="black")
    axes.set_xlabel("dashed: the original box, rotated")


TURN = Exercise(
    title="Rotate a box",
    difficulty="medium",
    minutes=8,
    hints=[
        "The four corners' x are [left, right, right, left], and their y are [top, top, bottom, bottom].",
        "np.cos takes radians: np.cos(np.radians(degrees)). Subtract the center, rotate, and add it back.",
        "The new box is the minimum x, the minimum y, the maximum x and the maximum y.",
    ],
    solution=rotate_box,
    references=[warp_sample],
    run=call_for_array,
    mistakes=[
        Mistake(
            "only two corners rotated",
            _rotate_two_corners,
            "After a rotation any corner can be the leftmost or the highest, so rotate all four.",
        ),
        Mistake(
            "the extremes of only two corners",
            lambda *arguments: np.sort(_rotate_two_corners(*arguments).reshape(2, 2), axis=0).ravel(),
            "The other two corners lie outside your box. Rotate all four.",
        ),
        Mistake(
            "rotated clockwise",
            lambda box, degrees, center: rotate_box(box, -degrees, center),
            "y increases downward, so the sines have the opposite signs to those in a mathematics book.",
        ),
        Mistake(
            "degrees taken for radians",
            lambda box, degrees, center: rotate_box(box, np.degrees(degrees), center),
            "np.sin and np.cos need np.radians(degrees).",
        ),
        Mistake(
            "rotated about the origin",
            lambda box, degrees, _: rotate_box(box, degrees, (0, 0)),
            "Subtract the center before rotating, and add it back afterwards.",
        ),
    ],
    worked=[
        _build_rotation_case([30, 45, 70, 55], 36.87, (50, 50)),
        _build_rotation_case([60, 40, 90, 50], 90, (50, 50)),
    ],
    generate=_generate_rotation_case,
    draw=_plot_rotation,
    columns=CORNERS,
    tolerance=0.01,
)

# YOLO's rows through a pipeline


def augment_rows(pipeline: Any, image: Image, rows: Floats) -> Floats:
    result = pipeline(image=image, bboxes=rows[:, 1:], class_ids=rows[:, 0])
    return np.column_stack([result["class_ids"], result["bboxes"]])


def _run_and_reshape_empty(candidate: Function, *arguments: Any) -> Any:
    """Accept an empty array of any shape when every box is filtered out."""
    rows = candidate(*arguments)
    return rows.reshape(0, 5) if isinstance(rows, np.ndarray) and not rows.size else rows


def _augment_with_truncated_classes(pipeline: Any, image: Image, rows: Floats) -> Floats:
    boxes = augment_rows(pipeline, image, rows)[:, 1:]
    return np.column_stack([rows[: len(boxes), 0], boxes])


def _augment_with_input_classes(pipeline: Any, image: Image, rows: Floats) -> Floats:
    return np.column_stack([rows[:, 0], augment_rows(pipeline, image, rows)[:, 1:]])


def _build_rows_case(boxes_xyxy: Any, class_ids: Any, window_xyxy: Sequence[int]) -> Case:
    bbox_params = A.BboxParams("yolo", label_fields=["class_ids"], min_visibility=0.5, clip=True)
    pipeline = A.Compose([A.Crop(*window_xyxy), A.HorizontalFlip(p=1)], bbox_params=bbox_params)
    normalized = normalize_boxes(xyxy_to_cxcywh(np.array(boxes_xyxy, float)), width=600, height=400)
    rows = np.column_stack([class_ids, normalized])
    description = f"the classes {np.array(class_ids).tolist()}, a crop to {list(window_xyxy)} and a flip"
    return Case(description, (pipeline, np.zeros((400, 600, 3), np.uint8), rows))


def _generate_rows_case(generator: np.random.Generator) -> Case:
    boxes, class_ids, window, _ = _generate_crop_case(generator).arguments
    return _build_rows_case(boxes, class_ids, window.tolist())


def _plot_rows(axes: Axes, rows: Floats, *arguments: Any) -> None:
    """Plot the boxes that a YOLO reader would parse from `rows`."""
    plot_frame(axes, (1, 1))
    for row in rows:
        plot_box(axes, cxcywh_to_xyxy(row[1:]), f"class {row[0]:.3g}")
    axes.set_xlabel("the rows, as training reads them")


ROWS = Exercise(
    title="Augment YOLO rows",
    difficulty="medium",
    minutes=6,
    hints=[
        "rows[:, 1:] are the boxes and rows[:, 0] the classes. Pass them as bboxes= and class_ids=.",
        'Boxes can be removed, so take both from the result: np.column_stack([result["class_ids"], ...]).',
    ],
    solution=augment_rows,
    run=_run_and_reshape_empty,
    mistakes=[
        Mistake(
            "the class last",
            lambda *arguments: np.roll(augment_rows(*arguments), -1, axis=1),
            "Training would read center x as the class id. A YOLO row starts with the class id.",
        ),
        Mistake(
            "the input class ids with the output boxes",
            _augment_with_input_classes,
            'The crop removed a box, so the two arrays differ in length. Use result["class_ids"].',
        ),
        Mistake(
            "the input class ids truncated",
            _augment_with_truncated_classes,
            'The removed box need not be the last. result["class_ids"] has the remaining classes.',
        ),
        Mistake(
            "the input rows returned",
            lambda pipeline, image, rows: rows,
            "The pipeline does not modify its inputs. The new boxes are in the dictionary that it returns.",
        ),
    ],
    worked=[
        _build_rows_case([CUP, SPOON], [0, 2], (300, 0, 600, 400)),
        _build_rows_case([CUP], [1], (100, 0, 600, 400)),
    ],
    generate=_generate_rows_case,
    draw=_plot_rows,
    columns=("class", "center x", "center y", "width", "height"),
    tolerance=1e-4,
)
