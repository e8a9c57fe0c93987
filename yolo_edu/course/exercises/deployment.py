"""Lesson 11's exercises: fusion, export, preprocessing, and parsing the output rows."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from matplotlib.axes import Axes
from numpy.typing import NDArray
from torch import nn

from yolo_edu.course.checker.exercise import Case, Exercise, Mistake
from yolo_edu.course.project.reference.model import export_onnx
from yolo_edu.images import Image, preprocess_images
from yolo_edu.model.fusion import fuse_conv_bn
from yolo_edu.ops.boxes import cxcywh_to_xyxy, xyxy_to_cxcywh
from yolo_edu.ops.nms import filter_by_confidence
from yolo_edu.plots.style import plot_boxes, plot_image
from yolo_edu.utils.arrays import Floats, Ints
from yolo_edu.utils.palette import BLUE

# Fusion


def fold_batch_norm(
    weight: Floats, mean: Floats, variance: Floats, gamma: Floats, beta: Floats
) -> tuple[Floats, Floats]:
    scale = gamma / np.sqrt(variance + 0.001)
    return weight * scale.reshape(-1, 1, 1, 1), beta - mean * scale


def _transform_variance(transform: Callable[[Floats], Floats]) -> Callable[..., tuple[Floats, Floats]]:
    return lambda weight, mean, variance, gamma, beta: fold_batch_norm(
        weight, mean, transform(variance), gamma, beta
    )


def _fold_unscaled_mean(weight: Floats, mean: Floats, variance: Floats, gamma: Floats, beta: Floats) -> Any:
    return fold_batch_norm(weight, mean, variance, gamma, beta)[0], beta - mean


def _fold_along_last_axis(weight: Floats, mean: Floats, variance: Floats, gamma: Floats, beta: Floats) -> Any:
    scale = gamma / np.sqrt(variance + 0.001)
    return weight * scale, beta - mean * scale


def _generate_fold_case(generator: np.random.Generator) -> Case:
    weight = generator.normal(size=(3, int(generator.integers(1, 4)), 3, 3))
    mean, gamma, beta = generator.normal(size=(3, 3))
    variance = 10 ** generator.uniform(-3, 0, 3)
    return Case(f"a weight of shape {weight.shape}", (weight, mean, variance, gamma, beta))


def _plot_fold(axes: Axes, fused: tuple[Floats, Floats], *arguments: Any) -> None:
    weight, bias, x = fused[0].flat[0], fused[1][0], np.array([-1, 1])
    axes.plot(x, weight * x + bias, color=BLUE)
    axes.set(xlabel=f"the first weight and bias: {weight:.5g} x {bias:+.5g}", ylabel="output")
    axes.grid()


FOLD = Exercise(
    title="Fuse a convolution and BatchNorm",
    difficulty="medium",
    minutes=7,
    hints=[
        "First compute s, which has one value per output channel. Then the bias is beta - s * mean.",
        "The output channel is the weight's first axis. s.reshape(-1, 1, 1, 1) broadcasts s along it.",
    ],
    solution=fold_batch_norm,
    references=[fuse_conv_bn],
    mistakes=[
        Mistake(
            "no square root",
            _transform_variance(lambda variance: (variance + 0.001) ** 2 - 0.001),
            "BatchNorm divides by the standard deviation, the square root of the variance.",
        ),
        Mistake(
            "no epsilon",
            _transform_variance(lambda variance: variance - 0.001),
            "Add 0.001 to the variance. It matters for channels with a small variance.",
        ),
        Mistake("a mean that is not scaled", _fold_unscaled_mean, "The mean is multiplied by s too."),
        Mistake(
            "scaling the wrong axis",
            _fold_along_last_axis,
            "Broadcasting aligns the last axes, so s scaled the wrong one. Reshape s to (-1, 1, 1, 1).",
        ),
    ],
    worked=[
        Case(
            "weight 2, mean 1, variance 3.999, gamma 3 and beta 0.5",
            (np.full((1, 1, 1, 1), 2.0), *np.array([[1], [3.999], [3], [0.5]])),
        )
    ],
    generate=_generate_fold_case,
    draw=_plot_fold,
    columns=("weight", "bias"),
)

# Export

ExportFunction = Callable[[nn.Module, Path, int, list[str]], object]


def _run_export(candidate: ExportFunction, size: int, names: list[str]) -> dict[str, str]:
    """Export a one-layer model with `candidate`, and describe the file."""
    model = nn.Sequential(nn.Conv2d(3, 5 + len(names), 8, stride=8), nn.Flatten(2))
    with TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        candidate(model, path := Path(directory, "model.onnx"), size, names)
        if not path.exists():
            raise FileNotFoundError("Expected an ONNX file at `path`, but none was written.")
        onnx_model = onnx.load(path)
    metadata = {entry.key: entry.value for entry in onnx_model.metadata_props}
    graph_input = onnx_model.graph.input[0]
    return {
        "input name": graph_input.name,
        "input shape": str(tuple(axis.dim_value for axis in graph_input.type.tensor_type.shape.dim)),
        "output name": onnx_model.graph.output[0].name,
        "stride": metadata.get("stride", "missing"),
        "names": metadata.get("names", "missing"),
    }


def _export_with_edit(edit: Callable[[onnx.ModelProto, list[str]], object]) -> ExportFunction:
    def export_and_edit(model: nn.Module, path: Path, size: int, names: list[str]) -> None:
        export_onnx(model, path, size, names)
        edit(onnx_model := onnx.load(path), names)
        onnx.save(onnx_model, path)

    return export_and_edit


def _generate_export_case(generator: np.random.Generator) -> Case:
    size = 32 * int(generator.integers(1, 5))
    names = generator.permutation(["spur", "copper", "mousebite"])[: generator.integers(1, 4)].tolist()
    return Case(f"size {size} and the classes {names}", (size, names))


def _plot_file_description(axes: Axes, description: dict[str, str], *arguments: Any) -> None:
    lines = [f"{key}: {value}" for key, value in description.items()]
    axes.text(0, 0.5, "\n".join(lines), va="center", linespacing=1.8)
    axes.set_axis_off()


EXPORT = Exercise(
    title="Export to ONNX",
    difficulty="medium",
    minutes=8,
    hints=[
        "Call torch.onnx.export(model.eval(), (dummy,), path, input_names=[...], output_names=[...], "
        "dynamo=False).",
        "Metadata values are strings. The one for the class names is str(dict(enumerate(names))).",
    ],
    solution=export_onnx,
    part="export",
    mistakes=[
        Mistake(
            "no metadata in the file",
            _export_with_edit(lambda onnx_model, _: onnx.helper.set_model_props(onnx_model, {})),
            "set_model_props changes only the object in memory. Call it, and then onnx.save.",
        ),
        Mistake(
            "the names stored as a list",
            _export_with_edit(
                lambda onnx_model, names: onnx.helper.set_model_props(
                    onnx_model, {"stride": "32", "names": str(names)}
                )
            ),
            "YOLOv5 stores a dictionary from class id to name: str(dict(enumerate(names))).",
        ),
        Mistake(
            "a dummy input of 640 pixels",
            lambda model, path, size, names: export_onnx(model, path, 640, names),
            "The dummy input's shape becomes the file's input shape, so use `size`.",
        ),
    ],
    worked=[Case("size 64 and the classes ['open', 'short']", (64, ["open", "short"]))],
    generate=_generate_export_case,
    generated_count=2,
    run=_run_export,
    draw=_plot_file_description,
)

# Preprocessing


def preprocess_canvas(canvas_bgr: Image) -> Floats:
    rgb = canvas_bgr[:, :, ::-1]
    return rgb.transpose(2, 0, 1)[None].astype(np.float32) / 255


def _run_preprocess(candidate: Callable[[Image], Any], canvas_bgr: Image) -> Any:
    batch = candidate(canvas_bgr)
    return None if batch is None else {"input": batch, "dtype": np.asarray(batch).dtype.name}


def _build_two_color_case() -> Case:
    canvas_bgr = np.full((4, 6, 3), 114, np.uint8)
    canvas_bgr[1:3, :3], canvas_bgr[1:3, 3:] = (0, 128, 255), (180, 110, 0)
    return Case("a 6×4 canvas, orange on the left and blue on the right", (canvas_bgr,))


def _generate_canvas_case(generator: np.random.Generator) -> Case:
    height, width = generator.integers(2, 9, 2)
    return Case(f"a {width}×{height} canvas", (generator.integers(0, 256, (height, width, 3), np.uint8),))


def _plot_input(axes: Axes, output: dict[str, Any], canvas_bgr: Image) -> None:
    plot_image(axes, (255 * output["input"][0].transpose(1, 2, 0).clip(0, 1)).astype(np.uint8), ticks=True)
    axes.set_xlabel("the network's input")


PREPARE = Exercise(
    title="Preprocess an image",
    difficulty="easy",
    minutes=5,
    hints=[
        "There are four steps: reverse the channels, move them to the front, add an axis, and divide.",
        "Use [:, :, ::-1], then .transpose(2, 0, 1), then [None], then .astype(np.float32) / 255.",
    ],
    solution=preprocess_canvas,
    references=[preprocess_images],
    mistakes=[
        Mistake(
            "no division by 255",
            lambda bgr: preprocess_canvas(bgr) * 255,
            "The network expects values from 0 to 1.",
        ),
        Mistake("still BGR", lambda bgr: preprocess_canvas(bgr)[:, ::-1], "Red and blue are swapped."),
        Mistake(
            "reshape instead of transpose",
            lambda bgr: preprocess_canvas(bgr).transpose(0, 2, 3, 1).reshape(1, 3, *bgr.shape[:2]),
            "reshape keeps the order of the values in memory. Move the axis with transpose.",
        ),
        Mistake(
            "height and width swapped",
            lambda bgr: preprocess_canvas(bgr).swapaxes(2, 3),
            ".T reverses all three axes. Move only the channels, with .transpose(2, 0, 1).",
        ),
        Mistake(
            "no batch axis", lambda bgr: preprocess_canvas(bgr)[0], "One image is a batch of one: add [None]."
        ),
        Mistake(
            "float64",
            lambda bgr: preprocess_canvas(bgr).astype(np.float64),
            "Dividing bytes gives float64, which the runtime rejects. Use .astype(np.float32).",
        ),
    ],
    worked=[_build_two_color_case()],
    generate=_generate_canvas_case,
    run=_run_preprocess,
    draw=_plot_input,
)

# Postprocessing

ParsedRows = tuple[Floats, Floats, Ints]


def parse_rows(rows: Floats, confidence_threshold: float) -> ParsedRows:
    objectness, class_scores = rows[:, 4], rows[:, 5:]
    scores = objectness if class_scores.shape[1] == 1 else objectness * class_scores.max(axis=1)
    keep = scores > confidence_threshold
    return cxcywh_to_xyxy(rows[keep, :4]), scores[keep], class_scores[keep].argmax(axis=1)


def _parse_with_score(
    compute_scores: Callable[[Floats], Floats], rows: Floats, confidence_threshold: float
) -> ParsedRows:
    keep = compute_scores(rows) > confidence_threshold
    return cxcywh_to_xyxy(rows[keep, :4]), compute_scores(rows)[keep], rows[keep, 5:].argmax(axis=1)


def _transform_boxes(
    transform: Callable[[Floats], Any], rows: Floats, confidence_threshold: float
) -> ParsedRows:
    boxes_xyxy, scores, class_ids = parse_rows(rows, confidence_threshold)
    return transform(boxes_xyxy), scores, class_ids


def _run_parse_rows(candidate: Callable[..., Any], rows: Floats, confidence_threshold: float) -> Any:
    """Accept lists in place of arrays, and an empty result of any shape."""
    parsed = candidate(rows, confidence_threshold)
    if not isinstance(parsed, tuple | list) or len(parsed) != 3:
        return parsed
    if not any(np.size(part) for part in parsed):
        return np.empty((0, 4)), np.empty(0), np.empty(0, int)
    return tuple(map(np.asarray, parsed))


def _threshold_objectness(rows: Floats, confidence_threshold: float) -> ParsedRows:
    return parse_rows(rows[rows[:, 4] > confidence_threshold], -1)


def _generate_rows_case(generator: np.random.Generator) -> Case:
    row_count, class_count = int(generator.integers(3, 9)), int(generator.integers(2, 7))
    centers, sizes = generator.uniform(20, 80, (row_count, 2)), generator.uniform(5, 40, (row_count, 2))
    rows = np.hstack([centers, sizes, generator.random((row_count, 1 + class_count))])
    confidence_threshold = float(generator.choice([0.1, 0.25, 0.5]))
    return Case(
        f"{row_count} rows with {class_count} classes, at threshold {confidence_threshold}",
        (rows, confidence_threshold),
    )


def _plot_rows(axes: Axes, parsed: ParsedRows, *arguments: Any) -> None:
    boxes_xyxy, scores, class_ids = parsed
    plot_boxes(axes, boxes_xyxy, class_ids, [f"class {index}:" for index in range(6)], scores)
    axes.set(xlim=(0, 100), ylim=(100, 0), aspect="equal")


_THREE_ROWS = np.array(
    [[30, 40, 21, 10, 0.9, 0.1, 0.8], [70, 70, 30, 30, 0.4, 0.5, 0.3], [60, 25, 20, 20, 0.6, 0.9, 0.2]]
)

READ_ROWS = Exercise(
    title="Parse the output rows",
    difficulty="medium",
    minutes=8,
    hints=[
        "rows[:, 4] is the objectness and rows[:, 5:] the classes. Use .max(axis=1) and .argmax(axis=1).",
        "keep = scores > confidence_threshold is a mask, and rows[keep] has the rows where it is True.",
    ],
    solution=parse_rows,
    references=[filter_by_confidence],
    mistakes=[
        Mistake(
            "objectness alone as the score",
            partial(_parse_with_score, lambda rows: rows[:, 4]),
            "Multiply it by the best class's probability before you compare.",
        ),
        Mistake(
            "comparing the objectness with the threshold",
            _threshold_objectness,
            "Your scores are right. Compute them first, and compare them with the threshold.",
        ),
        Mistake(
            "the class alone as the score",
            partial(_parse_with_score, lambda rows: rows[:, 5:].max(axis=1)),
            "Negative samples have no classification loss. Multiply by the objectness.",
        ),
        Mistake(
            "multiplying by a single class's score",
            partial(_parse_with_score, lambda rows: rows[:, 4] * rows[:, 5:].max(axis=1)),
            "With one class that output was never trained. The score is then the objectness.",
        ),
        Mistake(
            "cxcywh returned as xyxy",
            partial(_transform_boxes, xyxy_to_cxcywh),
            "A row starts with its center, width and height. Convert them with cxcywh_to_xyxy.",
        ),
        Mistake(
            "boxes truncated to integers",
            partial(_transform_boxes, lambda boxes: boxes.astype(int)),
            "Keep the coordinates as floats: NMS and the inverse letterbox both need them.",
        ),
    ],
    worked=[
        Case("three rows with two classes, at threshold 0.25", (_THREE_ROWS, 0.25)),
        Case("three rows with one class, at threshold 0.25", (_THREE_ROWS[:, :6], 0.25)),
        Case("three rows of which none passes", (_THREE_ROWS, 0.95)),
    ],
    generate=_generate_rows_case,
    run=_run_parse_rows,
    draw=_plot_rows,
    columns=("array of boxes", "array of scores", "array of class ids"),
)

# Quantization

Codes = NDArray[np.uint8]


def quantize_values(values: Floats, low: float, high: float) -> Codes:
    scale = (high - low) / 255
    zero_point = round(-low / scale)
    return (np.round(values / scale) + zero_point).clip(0, 255).astype(np.uint8)


def _quantize_without_clipping(values: Floats, low: float, high: float) -> Codes:
    scale = (high - low) / 255
    return (np.round(values / scale) + round(-low / scale)).astype(int).astype(np.uint8)


def _quantize_without_rounding(values: Floats, low: float, high: float) -> Codes:
    scale = (high - low) / 255
    return (values / scale + round(-low / scale)).clip(0, 255).astype(np.uint8)


def _quantize_with_fractional_zero_point(values: Floats, low: float, high: float) -> Codes:
    return np.round((values - low) * 255 / (high - low)).clip(0, 255).astype(np.uint8)


def _generate_range_case(generator: np.random.Generator) -> Case:
    low, high = -generator.uniform(0.1, 3), generator.uniform(1, 9)
    return Case(f"the range {low:.2f} to {high:.2f}", (generator.uniform(low - 1, high + 1, 9), low, high))


def _plot_codes(axes: Axes, codes: Codes, values: Floats, *arguments: Any) -> None:
    axes.plot(values, codes, "o", color=BLUE)
    for value, code in zip(values, codes, strict=True):
        axes.annotate(str(code), (value, code), (-5, 0), textcoords="offset points", ha="right", size=8)
    axes.margins(x=0.12)
    axes.set(xlabel="value", ylabel="code", ylim=(-15, 270), yticks=[0, 255])


QUANTISE = Exercise(
    title="Quantize",
    retired=True,
    difficulty="easy",
    minutes=5,
    hints=[
        "256 codes have 255 steps between them. Compute the scale, then the zero point, then the codes.",
        "np.round, add the zero point, .clip(0, 255), and only then .astype(np.uint8).",
    ],
    solution=quantize_values,
    mistakes=[
        Mistake(
            "no clipping",
            _quantize_without_clipping,
            "uint8 overflows, so a large value became a small code.",
        ),
        Mistake(
            "truncating instead of rounding",
            _quantize_without_rounding,
            ".astype rounds towards 0. Use np.round first.",
        ),
        Mistake(
            "no zero point",
            lambda values, low, high: quantize_values(values, 0, high - low),
            "Without it, no code is left for the negative values.",
        ),
        Mistake(
            "a non-integer zero point",
            _quantize_with_fractional_zero_point,
            "Round it by itself, and then add it, so that 0 has a code which means exactly 0.",
        ),
        Mistake(
            "256 steps",
            lambda values, low, high: quantize_values(values, low * 255 / 256, high * 255 / 256),
            "From code 0 to code 255 there are 255 steps.",
        ),
    ],
    worked=[
        Case("the range -1 to 4.1", (np.array([-1, 0, 0.333, 2, 3.5, 4.1]), -1, 4.1)),
        Case("values outside the range -1 to 4.1", (np.array([-2.0, 0, 2, 5]), -1, 4.1)),
    ],
    generate=_generate_range_case,
    draw=_plot_codes,
)
