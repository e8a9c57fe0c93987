"""Lesson 12's exercises: NumPy's index arithmetic, written out on flat lists as in C++."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from yolo_edu.course.checker.exercise import Case, Exercise, Mistake
from yolo_edu.images import preprocess_images
from yolo_edu.ops.nms import filter_by_confidence
from yolo_edu.plots.style import plot_image
from yolo_edu.utils.palette import ORANGE, get_class_color

# Offsets


def compute_offset(index: Sequence[int], shape: Sequence[int]) -> int:
    flat_index = 0
    for coordinate, length in zip(index, shape, strict=True):
        flat_index = flat_index * length + coordinate
    return flat_index


def _apply_strides(
    get_stride: Callable[[Sequence[int], int], int], index: Sequence[int], shape: Sequence[int]
) -> int:
    return sum(coordinate * get_stride(shape, axis) for axis, coordinate in enumerate(index))


def _generate_offset_case(generator: np.random.Generator) -> Case:
    shape = tuple(generator.integers(2, 7, generator.integers(2, 5)).tolist())
    index = tuple(generator.integers(0, shape).tolist())
    return Case(f"index {index} in shape {shape}", (index, shape))


def _plot_offset(axes: Axes, flat_index: int, index: Sequence[int], shape: Sequence[int]) -> None:
    """Plot the flat buffer, wrapped at the length of the last axis."""
    rows, columns = prod(shape[:-1]), shape[-1]
    axes.vlines(range(columns + 1), 0, rows, color="black", linewidth=0.5)
    axes.hlines(range(rows + 1), 0, columns, color="black", linewidth=0.5)
    axes.barh(flat_index // columns, 1, 1, flat_index % columns, align="edge", color=ORANGE)
    if rows <= 12:
        for offset in range(rows * columns):
            axes.text(offset % columns + 0.5, offset // columns + 0.5, str(offset), ha="center", va="center")
    axes.invert_yaxis()
    axes.set(xlabel=f"offset {flat_index} of {rows * columns} elements", xticks=[], yticks=[])


OFFSET = Exercise(
    title="Compute an offset",
    difficulty="easy",
    minutes=5,
    hints=[
        "An axis's stride is the product of the lengths of all later axes. The last axis's stride is 1.",
        "Or start at 0, and for each axis in turn multiply by its length and then add its index.",
    ],
    solution=compute_offset,
    mistakes=[
        Mistake(
            "column-major order",
            partial(_apply_strides, lambda shape, axis: prod(shape[:axis])),
            "In row-major order, the last axis is contiguous. Multiply by the lengths after an axis.",
        ),
        Mistake(
            "the axis's own length as its stride",
            partial(_apply_strides, lambda shape, axis: shape[axis] if axis < len(shape) - 1 else 1),
            "The next row starts one row length later, so the stride is the width, not the height.",
        ),
        Mistake(
            "each index times its own length",
            partial(_apply_strides, lambda shape, axis: shape[axis]),
            "An axis's stride comes from the lengths after it, so the last axis's stride is 1.",
        ),
        Mistake(
            "a stride that includes the axis itself",
            partial(_apply_strides, lambda shape, axis: prod(shape[axis:])),
            "Multiply only the later lengths: shape[axis + 1 :]. The last axis's stride is 1.",
        ),
        Mistake(
            "only the next axis's length as the stride",
            partial(_apply_strides, lambda shape, axis: prod(shape[axis + 1 : axis + 2])),
            "A stride is the product of all the later lengths.",
        ),
    ],
    worked=[
        Case("index (1, 2) in shape (3, 4)", ((1, 2), (3, 4))),
        Case("index (1, 0, 2) in shape (2, 3, 4)", ((1, 0, 2), (2, 3, 4))),
    ],
    generate=_generate_offset_case,
    draw=_plot_offset,
)

# HWC to CHW


def convert_to_planes(pixels: list[int], height: int, width: int) -> list[float]:
    planes = [0.0] * len(pixels)
    for channel in range(3):
        for y in range(height):
            for x in range(width):
                planes[(channel * height + y) * width + x] = pixels[(y * width + x) * 3 + 2 - channel] / 255
    return planes


def _permute_pixels(
    axes: tuple[int, int, int], channel_step: int, pixels: list[int], height: int, width: int
) -> Any:
    return np.reshape(pixels, (height, width, 3))[..., ::channel_step].transpose(axes).ravel() / 255


def _run_as_floats(candidate: Callable[..., Any], *arguments: Any) -> Any:
    output = candidate(*arguments)
    return None if output is None else np.array(output, float)


def _generate_pixels_case(generator: np.random.Generator) -> Case:
    height, width = generator.integers(2, 7, 2).tolist()
    pixels = generator.integers(0, 256, height * width * 3).tolist()
    return Case(f"a {width}×{height} image", (pixels, height, width))


def _plot_planes(axes: Axes, planes: Any, pixels: list[int], height: int, width: int) -> None:
    image = planes.reshape(3, height, width).transpose(1, 2, 0).clip(0, 1)
    plot_image(axes, (255 * image).astype(np.uint8), ticks=True)
    axes.set(xlabel="the network's input", xticks=[], yticks=[])


TO_PLANES = Exercise(
    title="Convert HWC to CHW",
    difficulty="medium",
    minutes=8,
    hints=[
        "Loop over channel, y and x. You read from the shape (height, width, 3), and write to the shape "
        "(3, height, width).",
        "Read at (y * width + x) * 3 + (2 - channel), and write at (channel * height + y) * width + x.",
    ],
    solution=convert_to_planes,
    references=[preprocess_images],
    mistakes=[
        Mistake(
            "still interleaved",
            partial(_permute_pixels, (0, 1, 2), -1),
            "All red values come first, then all green values: the channel must be the first axis.",
        ),
        Mistake(
            "still BGR", partial(_permute_pixels, (2, 0, 1), 1), "Plane 0 is red, which is a pixel's byte 2."
        ),
        Mistake(
            "x and y swapped",
            partial(_permute_pixels, (2, 1, 0), -1),
            "Within a plane, a whole row comes before the next row: the offset is y * width + x.",
        ),
        Mistake(
            "no division by 255",
            lambda *image: [255 * value for value in convert_to_planes(*image)],
            "The network expects values from 0 to 1.",
        ),
    ],
    worked=[
        Case("a 3×2 image with an orange row above a blue one", ([0, 153, 255] * 3 + [204, 102, 0] * 3, 2, 3))
    ],
    generate=_generate_pixels_case,
    run=_run_as_floats,
    draw=_plot_planes,
)

# The output

Candidates = list[tuple[int, int, float]]


def parse_buffer(buffer: list[float], class_count: int, threshold: float) -> Candidates:
    row_length, candidates = 5 + class_count, []
    for row in range(len(buffer) // row_length):
        start = row * row_length
        class_scores = buffer[start + 5 : start + row_length]
        score = buffer[start + 4] * max(class_scores)
        if score > threshold:
            candidates.append((row, class_scores.index(max(class_scores)), score))
    return candidates


def _parse_column_major(buffer: list[float], class_count: int, threshold: float) -> Candidates:
    return parse_buffer(np.reshape(buffer, (5 + class_count, -1)).T.ravel().tolist(), class_count, threshold)


def _score_by_objectness(buffer: list[float], class_count: int, threshold: float) -> Candidates:
    objectness = buffer[4 :: 5 + class_count]
    all_rows = parse_buffer(buffer, class_count, -1)
    return [(row, class_id, objectness[row]) for row, class_id, _ in all_rows if objectness[row] > threshold]


def _return_offsets(buffer: list[float], class_count: int, threshold: float) -> Candidates:
    candidates = parse_buffer(buffer, class_count, threshold)
    return [(row * (5 + class_count), class_id, score) for row, class_id, score in candidates]


def _run_as_table(candidate: Callable[..., Any], *arguments: Any) -> Any:
    table = _run_as_floats(candidate, *arguments)
    return np.empty((0, 3)) if table is not None and not table.size else table


def _generate_buffer_case(generator: np.random.Generator) -> Case:
    row_count, class_count = generator.integers((3, 2), (9, 7)).tolist()
    rows = np.hstack(
        [generator.uniform(5, 640, (row_count, 4)), generator.random((row_count, 1 + class_count))]
    )
    threshold = float(generator.choice([0.1, 0.25, 0.5]))
    description = f"{row_count} rows with {class_count} classes, at threshold {threshold}"
    return Case(description, (rows.ravel().tolist(), class_count, threshold))


def _plot_candidates(
    axes: Axes, candidates: Any, buffer: list[float], class_count: int, threshold: float
) -> None:
    row_indices, class_ids, scores = candidates.T
    bars = axes.bar(row_indices, scores, color=[get_class_color(int(class_id)) for class_id in class_ids])
    axes.bar_label(bars, [f"class {class_id:.0f}" for class_id in class_ids], size=8)
    axes.axhline(threshold, color="black", linestyle=":", linewidth=1)
    row_count = len(buffer) // (5 + class_count)
    axes.set(xlabel="row", ylabel="score", xticks=range(row_count), xlim=(-0.6, row_count - 0.4))
    axes.set_ylim(0, 1.1 * scores.max(initial=1))


THREE_ROWS = [30, 40, 21, 10, 0.9, 0.1, 0.8, 70, 70, 30, 30, 0.4, 0.5, 0.3, 60, 25, 20, 20, 0.6, 0.9, 0.2]

READ_BUFFER = Exercise(
    title="Parse the output buffer",
    difficulty="medium",
    minutes=8,
    hints=[
        "A row is 5 + class_count numbers long, so row r starts at r * (5 + class_count).",
        "From a row's start, the objectness is at + 4 and the class probabilities start at + 5. "
        "classes.index(max(classes)) is the class id.",
    ],
    solution=parse_buffer,
    references=[filter_by_confidence],
    mistakes=[
        Mistake(
            "reading by column",
            _parse_column_major,
            "One row's values are contiguous: field f of row r is at r * (5 + class_count) + f.",
        ),
        Mistake(
            "a row without its objectness",
            lambda buffer, class_count, threshold: parse_buffer(buffer, class_count - 1, threshold),
            "A row has 5 + class_count values. With 4 + class_count, later rows start too early.",
        ),
        Mistake(
            "the class counted from the row's start",
            lambda *arguments: [
                (row, class_id + 5, score) for row, class_id, score in parse_buffer(*arguments)
            ],
            "Class 0 is field 5 of the row, so subtract 5.",
        ),
        Mistake(
            "the row's offset instead of its index",
            _return_offsets,
            "A row index counts rows, not elements. Divide the offset by 5 + class_count.",
        ),
        Mistake(
            "objectness alone as the score",
            _score_by_objectness,
            "Multiply it by the best class's probability before you compare.",
        ),
    ],
    worked=[
        Case("three rows with two classes, at threshold 0.25", (THREE_ROWS, 2, 0.25)),
        Case("three rows of which none passes", (THREE_ROWS, 2, 0.95)),
    ],
    generate=_generate_buffer_case,
    run=_run_as_table,
    draw=_plot_candidates,
    columns=("row index", "class id", "score"),
)
