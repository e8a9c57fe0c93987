"""Static INT8 quantization of weights and activations, and a measurement of its accuracy and latency."""

import timeit
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import onnx

from yolo_edu.datasets.split import split_train_val
from yolo_edu.evaluation import evaluate
from yolo_edu.export.graph_edits import find_body_nodes, fold_stem, shorten_names
from yolo_edu.images import preprocess_images
from yolo_edu.load.onnx import build_onnx_detector
from yolo_edu.ops.tiling import ResizeConfig, generate_tiles
from yolo_edu.structures import AnnotatedDataset, LabelledImage
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.parallel import track_progress

CALIBRATION_IMAGE_COUNT = 32
MAX_EVALUATION_IMAGES = 200
TIMING_RUN_COUNT = 15
MAX_MAP_DROP = 0.05  # of mAP50-95


class ModelMeasurement(NamedTuple):
    megabytes: float
    milliseconds: float  # from a decoded image to its boxes
    map50: float
    map50_95: float


class QuantizationReport(NamedTuple):
    """The float32 and INT8 models, measured on the same validation images and computer."""

    images: int
    float32: ModelMeasurement
    int8: ModelMeasurement

    def __str__(self) -> str:
        format_row = "{:8} {:5.2f} {:9.1f}  {:5.3f}  {:8.3f}".format
        title = f"On {self.images} validation images:\n{'':8}    MB  ms/image  mAP50  mAP50-95"
        return "\n".join([title, format_row("float32", *self.float32), format_row("INT8", *self.int8)])


def quantize_graph(
    graph: onnx.ModelProto, resize: ResizeConfig, dataset: AnnotatedDataset, batch: int = 1
) -> onnx.ModelProto:
    """Quantize the nodes of `graph` before the head, calibrated on training images of `dataset`."""
    from onnxruntime import quantization

    inputs = islice(_generate_inputs(_shuffle_splits(dataset)[0], resize), CALIBRATION_IMAGE_COUNT)

    class CalibrationReader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Floats] | None:
            images = next(inputs, None)
            return None if images is None else {"images": images.repeat(batch, axis=0)}

    with TemporaryDirectory() as directory:
        graph, float_path = fold_stem(graph), Path(directory, "float.onnx")
        quantization.quant_pre_process(graph, float_path, skip_optimization=True, skip_symbolic_shape=True)
        quantization.quantize_static(
            float_path,
            int8_path := Path(directory, "int8.onnx"),
            CalibrationReader(),
            nodes_to_quantize=find_body_nodes(graph),  # in the head, boxes and scores would share one scale
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # 7-bit weights: with 8, sums overflow on processors without VNNI
        )
        return shorten_names(onnx.load(int8_path))


def compare_quantized(float32: bytes, int8: bytes, dataset: AnnotatedDataset) -> QuantizationReport:
    """Measure both serialized models. Raises `InputError` if `int8` loses over `MAX_MAP_DROP`."""
    images = _shuffle_splits(dataset)[1][:MAX_EVALUATION_IMAGES]
    report = QuantizationReport(
        len(images), *(_measure_model(model, images, dataset.names) for model in (float32, int8))
    )
    if not report.int8.map50_95 >= report.float32.map50_95 - MAX_MAP_DROP:
        raise InputError(
            f"INT8 lowers mAP50-95 by more than {MAX_MAP_DROP}, so the file was not saved. "
            f"Export without --int8. {report}"
        )
    return report


def _measure_model(model: bytes, images: list[LabelledImage], names: list[str]) -> ModelMeasurement:
    detector, pixels = build_onnx_detector(model), images[0].read()
    seconds = timeit.repeat(lambda: detector.find(pixels), number=1, repeat=TIMING_RUN_COUNT)
    metrics = evaluate(detector, track_progress(images, len(images), "Scoring"), names)
    return ModelMeasurement(
        len(model) / 1e6, 1000 * float(np.median(seconds)), metrics.map50, metrics.map50_95
    )


def _shuffle_splits(dataset: AnnotatedDataset) -> list[list[LabelledImage]]:
    """Return the train and val images, shuffled so that any prefix is a random sample."""
    train, val = dataset.split("train"), dataset.splits.get("val")
    rng = np.random.default_rng(0)
    splits = (train, val) if val else split_train_val(train)
    return [[split[index] for index in rng.permutation(len(split))] for split in splits]


def _generate_inputs(images: list[LabelledImage], resize: ResizeConfig) -> Iterator[Floats]:
    """Yield, for each of `images`, the preprocessed tile that contains the most objects."""
    for image in images:
        tile = max(
            generate_tiles(image.read(), resize),
            key=lambda tile: int(tile.contains_centers(tile.transform.to_canvas(image.boxes_xyxy)).sum()),
        )
        yield preprocess_images(tile.image[None], "C")
