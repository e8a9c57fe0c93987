"""Lesson 02's exercises: the resized size, the padding, mapping boxes both ways, and the full letterbox."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from yolo_edu.course.checker.exercise import Case, Exercise, Function, Mistake
from yolo_edu.course.exercises.boxes import CORNERS, generate_boxes, plot_numbered_boxes
from yolo_edu.course.figures.common.scenes import plot_frame
from yolo_edu.course.project.reference import boxes as reference
from yolo_edu.images import Image
from yolo_edu.ops.letterbox import (
    LetterboxMode,
    LetterboxTransform,
    apply_letterbox,
    compute_centered_padding,
    compute_letterbox,
    letterbox,
)
from yolo_edu.plots.style import plot_box, plot_image
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.palette import ORANGE, SKY

# The resized size


def compute_resized_hw(height: int, width: int, size: int) -> tuple[int, int]:
    scale = min(size / height, size / width)
    return round(height * scale), round(width * scale)


def _resize_with_max_scale(height: int, width: int, size: int) -> tuple[int, int]:
    scale = max(size / height, size / width)
    return round(height * scale), round(width * scale)


def _resize_with_truncation(height: int, width: int, size: int) -> tuple[int, int]:
    scale = min(size / height, size / width)
    return int(height * scale), int(width * scale)


def _resize_unless_one_side_matches(height: int, width: int, size: int) -> tuple[int, int]:
    resized_hw = compute_resized_hw(height, width, size)
    return resized_hw if height != resized_hw[0] and width != resized_hw[1] else (height, width)


def _build_size_case(height: int, width: int, size: int) -> Case:
    return Case(f"an image {width} wide and {height} high, fitted into {size}", (height, width, size))


def _generate_size_case(generator: np.random.Generator) -> Case:
    height, width = (2 * generator.integers(50, 1500, 2) + 1).tolist()  # odd, so no side ends in exactly .5
    return _build_size_case(height, width, 32 * int(generator.integers(5, 30)))


def _plot_size(axes: Axes, resized_hw: tuple[int, int], height: int, width: int, size: int) -> None:
    plot_frame(axes, (size, size))
    plot_box(axes, (0, 0, resized_hw[1], resized_hw[0]), color=SKY, fill=True, alpha=0.8)
    axes.set_xlabel(f"{resized_hw[1]} wide, {resized_hw[0]} high")
    axes.autoscale()


FITTED_SIZE = Exercise(
    title="Compute the resized size",
    difficulty="easy",
    minutes=3,
    hints=[
        "Each side has its own scale: size / height and size / width. Only one of them fits both.",
        "Take the smaller scale, multiply both sides by it, and round() them.",
    ],
    solution=compute_resized_hw,
    references=[compute_letterbox, letterbox],
    mistakes=[
        Mistake(
            "the larger scale",
            _resize_with_max_scale,
            "That fits the short side, and the long one exceeds the canvas.",
        ),
        Mistake(
            "width before height",
            lambda height, width, size: compute_resized_hw(width, height, size),
            "OpenCV takes the width first, but array shapes and this function have the height first.",
        ),
        Mistake(
            "truncating in place of rounding", _resize_with_truncation, "int(199.7) is 199. Use round()."
        ),
        Mistake(
            "no resize when one side already fits",
            _resize_unless_one_side_matches,
            "A side can round back to its old length while the other is still too long.",
        ),
    ],
    worked=[
        _build_size_case(1200, 1920, 640),
        _build_size_case(2048, 2448, 640),
        _build_size_case(200, 641, 640),
    ],
    generate=_generate_size_case,
    draw=_plot_size,
    columns=("height", "width"),
)

# The padding


def pad_image(image: Image, canvas_height: int, canvas_width: int) -> Image:
    height, width = image.shape[:2]
    top, left = (canvas_height - height) // 2, (canvas_width - width) // 2
    canvas = np.full((canvas_height, canvas_width, 3), 114, np.uint8)
    canvas[top : top + height, left : left + width] = image
    return canvas


def _pad_sides(image: Image, rows: tuple[int, int], columns: tuple[int, int], value: int = 114) -> Image:
    return np.pad(image, (rows, columns, (0, 0)), constant_values=value)


def _pad_symmetrically(image: Image, height: int, width: int) -> Image:
    top, left = (height - image.shape[0]) // 2, (width - image.shape[1]) // 2
    return _pad_sides(image, (top, top), (left, left))


def _pad_bottom_right(image: Image, height: int, width: int) -> Image:
    return _pad_sides(image, (0, height - image.shape[0]), (0, width - image.shape[1]))


def _pad_rounding_up(image: Image, height: int, width: int) -> Image:
    return pad_image(image[::-1, ::-1], height, width)[::-1, ::-1]


def _pad_with_zeros(image: Image, height: int, width: int) -> Image:
    is_image = pad_image(np.zeros_like(image), height, width) == 0
    return pad_image(image, height, width) * is_image


def _build_pad_case(height: int, width: int, canvas_height: int, canvas_width: int) -> Case:
    rows, columns = np.mgrid[:height, :width]
    image = np.dstack([rows * 200 // height, 150 + rows * 0, 255 - columns * 200 // width]).astype(np.uint8)
    description = f"an image of {width}×{height} on a canvas of {canvas_width}×{canvas_height}"
    return Case(description, (image, canvas_height, canvas_width))


def _generate_pad_case(generator: np.random.Generator) -> Case:
    size_hw = generator.integers(2, 12, 2)
    return _build_pad_case(*size_hw.tolist(), *(size_hw + generator.integers(0, 8, 2)).tolist())


def _plot_canvas(axes: Axes, canvas: Image, *arguments: Any) -> None:
    plot_image(axes, canvas.astype(np.uint8), ticks=True)


PAD = Exercise(
    title="Pad to the canvas",
    difficulty="easy",
    minutes=5,
    hints=[
        "Create a gray canvas with np.full(shape, 114, np.uint8), then copy the image into it.",
        "top = (canvas_height - height) // 2, and the image fills canvas[top : top + height, ...].",
    ],
    solution=pad_image,
    references=[apply_letterbox, letterbox],
    mistakes=[
        Mistake(
            "half the padding on each side",
            _pad_symmetrically,
            "Halving an odd padding with // loses a pixel. The second side gets the remainder.",
        ),
        Mistake("the image in the corner", _pad_bottom_right, "Split the padding between opposite sides."),
        Mistake("the odd pixel on the wrong side", _pad_rounding_up, "Round the top and the left down."),
        Mistake(
            "a canvas of floats",
            lambda *arguments: pad_image(*arguments).astype(float),
            "np.ones and np.zeros make float64 unless you give them np.uint8.",
        ),
        Mistake(
            "black padding",
            _pad_with_zeros,
            "The network is trained with gray padding: 114 in every channel.",
        ),
    ],
    worked=[_build_pad_case(4, 8, 8, 8), _build_pad_case(5, 8, 8, 8), _build_pad_case(8, 8, 8, 8)],
    generate=_generate_pad_case,
    draw=_plot_canvas,
)

# Mapping boxes between the source and the canvas


def to_canvas(boxes_xyxy: Floats, transform: LetterboxTransform) -> Floats:
    scale_x, scale_y = transform.scale_xy
    left, top = transform.left, transform.top
    return boxes_xyxy * [scale_x, scale_y, scale_x, scale_y] + [left, top, left, top]


def to_source(boxes_xyxy: Floats, transform: LetterboxTransform) -> Floats:
    scale_x, scale_y = transform.scale_xy
    left, top = transform.left, transform.top
    return (boxes_xyxy - [left, top, left, top]) / [scale_x, scale_y, scale_x, scale_y]


def _get_scale(transform: LetterboxTransform) -> Floats:
    return np.tile(transform.scale_xy, 2)


def _get_offset(transform: LetterboxTransform) -> Floats:
    return np.tile((transform.left, transform.top), 2)


def _describe_padding(transform: LetterboxTransform) -> str:
    side, pixels = ("top", transform.top) if transform.top else ("left", transform.left)
    return f"exactly the {side} padding, {pixels} px"


def _recompute_offset(transform: LetterboxTransform) -> Floats:
    return np.tile(np.subtract(transform.canvas_hw, transform.resized_hw)[::-1] / 2, 2)


def _build_boxes_case(boxes_xyxy: Any, height: int, width: int, mode: LetterboxMode) -> Case:
    transform = compute_letterbox((height, width), (640, 640), mode=mode)
    return Case(f"a {width}×{height} image with mode={mode!r}", (np.array(boxes_xyxy, float), transform))


def _generate_boxes_case(generator: np.random.Generator) -> Case:
    height, width = generator.integers(200, 3000, 2).tolist()
    modes: list[LetterboxMode] = ["full", "minimal", "stretch"]
    return _build_boxes_case(
        generate_boxes(generator, width, height), height, width, modes[generator.integers(3)]
    )


def _map_case_to_canvas(case: Case) -> Case:
    boxes_xyxy, transform = case.arguments
    return Case(case.description, (transform.to_canvas(boxes_xyxy), transform))


def _plot_on_canvas(axes: Axes, boxes_xyxy: Floats, _: Floats, transform: LetterboxTransform) -> None:
    plot_numbered_boxes(axes, boxes_xyxy, transform.canvas_hw)
    whole_image = np.array([0.0, 0, *transform.source_hw[::-1]])
    plot_box(axes, transform.to_canvas(whole_image), color=SKY, fill=True, alpha=0.5, zorder=0.5)


def _plot_on_source(axes: Axes, boxes_xyxy: Floats, _: Floats, transform: LetterboxTransform) -> None:
    plot_numbered_boxes(axes, boxes_xyxy, transform.source_hw)


_WORKED_BOXES = [
    _build_boxes_case([[630, 420, 1500, 900]], 1200, 1920, "minimal"),
    _build_boxes_case([[630, 420, 1500, 900]], 1200, 1920, "stretch"),
    _build_boxes_case([[941, 837, 2007, 1462], [302, 555, 904, 787]], 2048, 2448, "full"),
]
_SWAPPED_SCALES_ADVICE = (
    "x uses the width's scale and y the height's. This mistake matters only when they differ."
)
_RECOMPUTED_PADDING_ADVICE = "The padding is an integer, so use transform.top and transform.left."

TO_CANVAS = Exercise(
    title="Map boxes to the canvas",
    difficulty="medium",
    minutes=5,
    hints=[
        "Apply the same operations as for the pixels, in the same order: scale, then add the padding.",
        "An (N, 4) array times a list of four numbers multiplies each column by its own number.",
    ],
    solution=to_canvas,
    references=[LetterboxTransform.to_canvas],
    mistakes=[
        Mistake(
            "no padding added",
            lambda boxes, transform: boxes * _get_scale(transform),
            lambda _, transform: f"The difference is {_describe_padding(transform)}. Add it.",
        ),
        Mistake(
            "two scales for four columns",
            lambda boxes, transform: boxes * transform.scale_xy,
            "A box is x, y, x, y, so it needs [scale_x, scale_y, scale_x, scale_y].",
        ),
        Mistake(
            "padding added before scaling",
            lambda boxes, transform: (boxes + _get_offset(transform)) * _get_scale(transform),
            "The padding is measured in canvas pixels, so it must not be scaled.",
        ),
        Mistake(
            "the x and y scales swapped",
            lambda boxes, transform: boxes * _get_scale(transform)[::-1] + _get_offset(transform),
            _SWAPPED_SCALES_ADVICE,
        ),
        Mistake(
            "the padding recomputed",
            lambda boxes, transform: boxes * _get_scale(transform) + _recompute_offset(transform),
            _RECOMPUTED_PADDING_ADVICE,
        ),
    ],
    worked=_WORKED_BOXES,
    generate=_generate_boxes_case,
    draw=_plot_on_canvas,
    columns=CORNERS,
)

TO_SOURCE = Exercise(
    title="Map boxes to the source image",
    difficulty="medium",
    minutes=5,
    hints=[
        "Invert the steps in reverse order.",
        "Subtract the padding first, then divide by the scales.",
    ],
    solution=to_source,
    references=[LetterboxTransform.to_source],
    mistakes=[
        Mistake(
            "no padding removed",
            lambda boxes, transform: boxes / _get_scale(transform),
            lambda _, transform: f"Your boxes still include {_describe_padding(transform)}.",
        ),
        Mistake(
            "the steps inverted in their original order",
            lambda boxes, transform: boxes / _get_scale(transform) - _get_offset(transform),
            "The padding was added last, so subtract it first.",
        ),
        Mistake(
            "the x and y scales swapped",
            lambda boxes, transform: (boxes - _get_offset(transform)) / _get_scale(transform)[::-1],
            _SWAPPED_SCALES_ADVICE,
        ),
        Mistake(
            "the padding recomputed",
            lambda boxes, transform: (boxes - _recompute_offset(transform)) / _get_scale(transform),
            _RECOMPUTED_PADDING_ADVICE,
        ),
    ],
    worked=[_map_case_to_canvas(case) for case in _WORKED_BOXES],
    generate=lambda generator: _map_case_to_canvas(_generate_boxes_case(generator)),
    draw=_plot_on_source,
    columns=CORNERS,
)

# The whole letterbox


def _build_faulty_letterbox(
    get_overrides: Callable[[reference.LetterboxTransform], dict[str, Any]],
) -> Function:
    def faulty_letterbox(image: Image, size: int) -> tuple[Image, reference.LetterboxTransform]:
        canvas, transform = reference.letterbox(image, size)
        return canvas, transform._replace(**get_overrides(transform))

    return faulty_letterbox


def _build_letterbox_case(height: int, width: int, size: int) -> Case:
    image = _build_pad_case(height, width, size, size).arguments[0]
    return Case(f"an image {width} wide and {height} high, fitted into {size}", (image, size))


def _generate_letterbox_case(generator: np.random.Generator) -> Case:
    height, width = (2 * generator.integers(10, 60, 2) + 1).tolist()
    return _build_letterbox_case(height, width, 64)


def _plot_letterbox(axes: Axes, result: tuple[Image, LetterboxTransform], *arguments: Any) -> None:
    canvas, transform = result
    _plot_canvas(axes, canvas)
    corners = np.array(
        [
            transform.left,
            transform.top,
            transform.left + transform.resized_hw[1],
            transform.top + transform.resized_hw[0],
        ]
    )
    plot_box(axes, tuple(corners), color=ORANGE)
    axes.set_xlabel("the box: the image's position according to the transform")


LETTERBOX = Exercise(
    title="Write the letterbox",
    difficulty="medium",
    minutes=6,
    part="letterbox",
    hints=[
        "Call compute_resized_hw, then resize_image(image, (new_height, new_width)), then pad_image.",
        "Record the top and left of pad_image: (size - new_height) // 2 and (size - new_width) // 2.",
    ],
    solution=reference.letterbox,
    references=[letterbox, compute_letterbox, compute_centered_padding, apply_letterbox],
    mistakes=[
        Mistake(
            "top and left swapped",
            _build_faulty_letterbox(lambda transform: {"top": transform.left, "left": transform.top}),
            "LetterboxTransform takes top before left, as it takes height before width.",
        ),
        Mistake(
            "half a pixel of padding",
            _build_faulty_letterbox(
                lambda transform: {
                    "top": (transform.canvas_hw[0] - transform.resized_hw[0]) / 2,
                    "left": (transform.canvas_hw[1] - transform.resized_hw[1]) / 2,
                }
            ),
            "The padding is an integer number of pixels. Compute it with //.",
        ),
        Mistake(
            "the channels recorded as a side",
            _build_faulty_letterbox(lambda transform: {"source_hw": (*transform.source_hw, 3)}),
            "image.shape has three numbers. Take image.shape[:2].",
        ),
    ],
    worked=[  # no scale is below 1/2, so `cv2.resize` and `resize_image` agree
        _build_letterbox_case(30, 48, 32),
        _build_letterbox_case(51, 61, 32),
        _build_letterbox_case(21, 9, 64),
    ],
    generate=_generate_letterbox_case,
    draw=_plot_letterbox,
    columns=("canvas", "transform"),
)
