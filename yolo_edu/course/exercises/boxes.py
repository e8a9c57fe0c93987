"""Lesson 01's exercises: box layouts, a row of a YOLO label file, and that file's name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from yolo_edu.course.checker.exercise import Case, Exercise, Function, Mistake
from yolo_edu.course.figures.common.scenes import plot_frame
from yolo_edu.course.figures.comparison import plot_text
from yolo_edu.formats.yolo import format_labels
from yolo_edu.ops.boxes import (
    cxcywh_to_xyxy,
    denormalize_boxes,
    normalize_boxes,
    xyxy_to_cxcywh,
    xyxy_to_xywh,
)
from yolo_edu.plots.style import plot_box
from yolo_edu.utils.arrays import Floats

SPOON, CUP = [325.0, 67, 425, 327], [172.0, 18, 409, 308]
CORNERS = ("left", "top", "right", "bottom")
NAMES = ["cup", "saucer", "spoon"]


def generate_boxes(generator: np.random.Generator, width: int, height: int) -> Floats:
    """Generate one to four xyxy boxes with integer coordinates, in an image of `width` × `height`."""
    corners = generator.uniform(0, (width, height), (generator.integers(1, 5), 2, 2))
    return np.sort(corners, axis=1).reshape(-1, 4).round()


def plot_numbered_boxes(
    axes: Axes, boxes: Floats, size_hw: tuple[int, int], to_xyxy: Callable[[Floats], Floats] = np.asarray
) -> None:
    """Plot `boxes` on an empty canvas, each captioned with its four values. `to_xyxy` converts a box."""
    plot_frame(axes, size_hw)
    for box in boxes:
        plot_box(axes, to_xyxy(box), ", ".join(f"{value:.4g}" for value in box))


def _generate_size(generator: np.random.Generator) -> list[int]:
    return (2 * generator.integers(100, 1500, 2) + 1).tolist()  # odd, so no rounding is ever a tie


# Corners to center and size


def convert_to_cxcywh(boxes_xyxy: Floats) -> Floats:
    left, top, right, bottom = boxes_xyxy.T
    return np.stack([(left + right) / 2, (top + bottom) / 2, right - left, bottom - top], axis=1)


def _convert_overwriting_corners(boxes_xyxy: Floats) -> Floats:
    boxes = boxes_xyxy.copy()
    boxes[:, :2] = (boxes[:, :2] + boxes[:, 2:]) / 2
    boxes[:, 2:] = boxes[:, 2:] - boxes[:, :2]
    return boxes


def _build_corners_case(boxes_xyxy: Any) -> Case:
    boxes = np.array(boxes_xyxy, float)
    return Case(f"the corners {boxes.astype(int).tolist()}", (boxes,))


CENTRE_AND_SIZE = Exercise(
    title="Convert xyxy to cxcywh",
    difficulty="easy",
    minutes=5,
    hints=[
        "boxes_xyxy[:, 0] is the left edge of every box. The center is the average of two opposite edges.",
        "Compute the four new columns, and stack them with np.stack([...], axis=1).",
    ],
    solution=convert_to_cxcywh,
    references=[xyxy_to_cxcywh],
    mistakes=[
        Mistake("the corner in place of the center", xyxy_to_xywh, "That is COCO's layout, xywh."),
        Mistake(
            "half the size in place of the center",
            lambda boxes: xyxy_to_cxcywh(boxes) - boxes * [1, 1, 0, 0],
            "(right - left) / 2 is the distance from the left edge to the center. Add the left edge to it.",
        ),
        Mistake(
            "half the width and height",
            _convert_overwriting_corners,
            "Did the center overwrite the left and top before the size was computed from them?",
        ),
        Mistake(
            "the center rounded down",
            lambda boxes: np.floor(xyxy_to_cxcywh(boxes)),
            "A center need not be an integer. Use true division, /, and not floor division, //.",
        ),
        Mistake(
            "boxes as columns",
            lambda boxes: xyxy_to_cxcywh(boxes).T,
            "Each box should be a row. np.stack needs axis=1 for that.",
        ),
    ],
    worked=[_build_corners_case([SPOON]), _build_corners_case([SPOON, CUP])],
    generate=lambda generator: _build_corners_case(generate_boxes(generator, 600, 400)),
    draw=lambda axes, boxes, _: plot_numbered_boxes(axes, boxes, (400, 600), cxcywh_to_xyxy),
    columns=("center x", "center y", "width", "height"),
)

# YOLO's numbers to corners


def convert_from_yolo(normalized_cxcywh: Floats, width: int, height: int) -> Floats:
    pixels = normalized_cxcywh * [width, height, width, height]
    center, size = pixels[:, :2], pixels[:, 2:]
    return np.concatenate([center - size / 2, center + size / 2], axis=1)


def _convert_center_as_corner(normalized: Floats, width: int, height: int) -> Floats:
    return convert_from_yolo(normalized + np.pad(normalized[:, 2:] / 2, ((0, 0), (0, 2))), width, height)


def _build_normalized_case(boxes_xyxy: Any, width: int, height: int) -> Case:
    normalized = normalize_boxes(xyxy_to_cxcywh(np.array(boxes_xyxy)), width=width, height=height).round(6)
    return Case(f"an image {width} wide and {height} high", (normalized, width, height))


def _generate_normalized_case(generator: np.random.Generator) -> Case:
    size = _generate_size(generator)
    return _build_normalized_case(generate_boxes(generator, *size), *size)


FROM_YOLO = Exercise(
    title="Denormalize and convert to xyxy",
    difficulty="medium",
    minutes=5,
    hints=[
        "Denormalize first: the columns are x, y, x, y, so multiply by [width, height, width, height].",
        "The corners are center - size / 2 and center + size / 2.",
    ],
    solution=convert_from_yolo,
    references=[cxcywh_to_xyxy],
    mistakes=[
        Mistake(
            "width and height swapped",
            lambda normalized, width, height: convert_from_yolo(normalized, height, width),
            "Multiply x by the width and y by the height. In a square image this mistake has no effect.",
        ),
        Mistake(
            "center and size taken for corners",
            lambda normalized, width, height: denormalize_boxes(normalized, width=width, height=height),
            "You have changed the unit, but the layout must change too.",
        ),
        Mistake(
            "the center taken for a corner", _convert_center_as_corner, "YOLO's first pair is the center."
        ),
        Mistake(
            "coordinates not denormalized",
            lambda normalized, *_: cxcywh_to_xyxy(normalized),
            "The layout is correct. Now multiply by the image's size.",
        ),
        Mistake(
            "the whole size on each side",
            lambda normalized, width, height: convert_from_yolo(normalized * [1, 1, 2, 2], width, height),
            "Your box is twice as large as it should be: each edge is half the size away from the center.",
        ),
    ],
    worked=[_build_normalized_case([SPOON], 600, 400), _build_normalized_case([SPOON, CUP], 600, 400)],
    generate=_generate_normalized_case,
    draw=lambda axes, boxes, _, width, height: plot_numbered_boxes(axes, boxes, (height, width)),
    columns=CORNERS,
    tolerance=0.01,
)

# A row of a label file


def format_yolo_row(name: str, box_xyxy: Floats, names: list[str], width: int, height: int) -> str:
    left, top, right, bottom = box_xyxy
    center_x, center_y = (left + right) / 2 / width, (top + bottom) / 2 / height
    box_width, box_height = (right - left) / width, (bottom - top) / height
    return f"{names.index(name)} {center_x:.6f} {center_y:.6f} {box_width:.6f} {box_height:.6f}"


def _build_row_formatter(
    template: str, layout: Callable[[Floats], Floats] = xyxy_to_cxcywh
) -> Callable[..., str]:
    def format_row(name: str, box_xyxy: Floats, names: list[str], width: int, height: int) -> str:
        numbers = normalize_boxes(layout(box_xyxy), width=width, height=height)
        return template.format(*numbers, name=name, id=names.index(name), from_one=names.index(name) + 1)

    return format_row


def _format_with_round(*arguments: Any) -> str:
    class_id, *normalized = format_yolo_row(*arguments).split()
    return " ".join([class_id, *(str(float(value)) for value in normalized)])


def _run_and_strip(candidate: Callable[..., Any], *arguments: Any) -> Any:
    row = candidate(*arguments)
    return row.strip() if isinstance(row, str) else row


def _build_row_case(name: str, box_xyxy: Any, width: int, height: int) -> Case:
    description = f"a {name} at {[int(value) for value in box_xyxy]} in a {width}×{height} image"
    return Case(description, (name, np.array(box_xyxy), NAMES, width, height))


def _generate_row_case(generator: np.random.Generator) -> Case:
    size = _generate_size(generator)
    return _build_row_case(NAMES[generator.integers(len(NAMES))], generate_boxes(generator, *size)[0], *size)


def _plot_row(axes: Axes, row: str, name: str, box: Floats, names: Any, width: int, height: int) -> None:
    """Plot the box that a YOLO reader would parse from `row`."""
    normalized = np.array([row.split()[1:]], float)
    plot_numbered_boxes(axes, convert_from_yolo(normalized, width, height), (height, width))
    axes.set_xlabel(row, parse_math=False)


_BOX_TEMPLATE = "{:.6f} {:.6f} {:.6f} {:.6f}"

YOLO_ROW = Exercise(
    title="Write a YOLO row",
    difficulty="medium",
    minutes=7,
    hints=[
        "names.index(name) is the class id. The rest is exercise 1's result, divided by the image size.",
        'f"{value:.6f}" writes a number with six decimals.',
    ],
    solution=format_yolo_row,
    references=[format_labels],
    run=_run_and_strip,
    mistakes=[
        Mistake(
            "corners saved as center and size",
            _build_row_formatter("{id} " + _BOX_TEMPLATE, layout=np.array),
            "Every number is between 0 and 1, so training would accept it and use the box on the right.",
        ),
        Mistake(
            "the class last",
            _build_row_formatter(_BOX_TEMPLATE + " {id}"),
            "A YOLO row starts with the class id.",
        ),
        Mistake(
            "the class as a name",
            _build_row_formatter("{name} " + _BOX_TEMPLATE),
            "Write its index in `names`.",
        ),
        Mistake(
            "1-based class ids",
            _build_row_formatter("{from_one} " + _BOX_TEMPLATE),
            "YOLO's class ids start at 0.",
        ),
        Mistake(
            "three decimals",
            _build_row_formatter("{id} " + _BOX_TEMPLATE.replace("6", "3")),
            "That can move a box by 1.2 px in a photo 2448 px wide. Write six.",
        ),
        Mistake(
            "round() in place of a format",
            _format_with_round,
            'That drops trailing zeros. Use f"{value:.6f}".',
        ),
        Mistake(
            "no fixed number of decimals",
            _build_row_formatter("{id} {} {} {} {}"),
            'The numbers are correct. Write each as f"{value:.6f}".',
        ),
    ],
    worked=[
        _build_row_case("spoon", SPOON, 600, 400),
        _build_row_case("cup", [941.0, 837, 2007, 1462], 2448, 2048),
    ],
    generate=_generate_row_case,
    draw=_plot_row,
)

# The label file's name


def get_label_name(image_name: str) -> str:
    return Path(image_name).with_suffix(".txt").name


def _build_name_case(image_name: str) -> Case:
    return Case(f"the image {image_name!r}", (image_name,))


def _generate_name_case(generator: np.random.Generator) -> Case:
    stem = generator.choice(["IMG_{}", "board.v{}", "shot 12.30.{}", "cup_jpg.rf.{}"])
    return _build_name_case(stem.format(generator.integers(60)) + generator.choice([".jpg", ".JPEG", ".png"]))


def _run_and_convert_path(candidate: Function, image_name: str) -> Any:
    """Accept a `Path` as well as a string."""
    name = candidate(image_name)
    return str(name) if isinstance(name, Path) else name


LABEL_NAME = Exercise(
    title="Find the label file",
    difficulty="easy",
    minutes=3,
    hints=[
        "The suffix starts at the last dot.",
        'pathlib.Path has with_suffix(), and strings have rsplit(".", 1).',
    ],
    solution=get_label_name,
    mistakes=[
        Mistake(
            "the name truncated at its first dot",
            lambda name: name.split(".")[0] + ".txt",
            "board.v1.jpg and board.v2.jpg would share one label file, and one would get the other's boxes.",
        ),
        Mistake(
            "only .jpg replaced", lambda name: name.replace(".jpg", ".txt"), "Images have other suffixes too."
        ),
        Mistake("a suffix of three letters", lambda name: name[:-4] + ".txt", "Some have four, like .jpeg."),
    ],
    worked=[
        _build_name_case("coffee.jpg"),
        _build_name_case("board.v1.jpg"),
        _build_name_case("IMG_0042.JPEG"),
    ],
    generate=_generate_name_case,
    run=_run_and_convert_path,
    draw=lambda axes, label, image: plot_text(axes, f"{image}\n→ {label}"),
)
