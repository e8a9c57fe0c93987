"""Untrained models that output about as many boxes as trained ones. As a script, it writes one tool's files.

    python -m jobs._untrained_models yolo-edu|Ultralytics OUTPUT_DIRECTORY IMAGE_DIRECTORY

Without calibration, an untrained network outputs no boxes or thousands, and either would bias the timings.
"""

import sys
from ast import literal_eval
from pathlib import Path

import numpy as np
import torch
import yaml
from inputs import DatasetSize
from timing import YOLO_EDU

from yolo_edu.images import preprocess_images, read_image
from yolo_edu.ops.letterbox import letterbox

INPUT_SIZE, NAMES = 640, DatasetSize(1).names
SCORE_THRESHOLDS, CANDIDATE_COUNTS = (0.25, 0.001), (20, 1000)  # per image, that many exceed each threshold


@torch.no_grad()
def calibrate_scores(network, predictors, channels, prediction_count, image_directory):
    """Estimate BatchNorm's statistics, then rescale the score `channels` of the `predictors` convolutions."""
    paths = sorted(image_directory.iterdir())[:8]
    images = np.stack([letterbox(read_image(path), INPUT_SIZE).image for path in paths])
    images = torch.from_numpy(preprocess_images(images))
    quantiles = 1 - torch.tensor(CANDIDATE_COUNTS) / prediction_count
    target_high, target_low = torch.tensor(SCORE_THRESHOLDS).logit()

    def rescale_predictor(predictor, _, logits):
        high, low = logits[:, channels].quantile(quantiles)
        gain = (target_high - target_low) / (high - low)
        predictor.weight[channels] *= gain
        predictor.bias[channels] = (predictor.bias[channels] - high) * gain + target_high

    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            module.bias.fill_(2)  # where SiLU is nearly linear, so that all images give similar scores
    network.train()(images)
    hooks = [predictor.register_forward_hook(rescale_predictor) for predictor in predictors]
    network.eval()(images)
    for hook in hooks:
        hook.remove()


@torch.no_grad()
def write_models(output_directory, image_directory):
    """Write YOLOv5n, and its P3-only architecture, which the fast recipe trains for small objects."""
    from yolo_edu.export import export_onnx
    from yolo_edu.model.checkpoint import Model, save_model
    from yolo_edu.model.description import describe
    from yolo_edu.model.network import Yolo
    from yolo_edu.model.p3 import extract_p3_network
    from yolo_edu.ops.anchors import fit_anchors
    from yolo_edu.ops.tiling import ResizeConfig

    full_network = Yolo(describe("n", len(NAMES)))
    p3_network = extract_p3_network(Yolo(describe("n", len(NAMES))))
    anchors_wh = fit_anchors(np.random.default_rng(0).uniform(16, 48, (99, 2)), 3)
    p3_network.head.anchors[0] = torch.tensor(anchors_wh) / p3_network.head.strides[0]

    for name, network in {"full": full_network, "p3": p3_network}.items():
        predictors = network.head.m
        for predictor in predictors:  # each anchor is certain of one class, so the score is the objectness
            predictor.bias.view(3, -1)[:, 5:] = 20 * torch.eye(3, len(NAMES)) - 10
        prediction_count = 3 * sum((INPUT_SIZE // stride) ** 2 for stride in network.head.strides)
        objectness_channels = slice(4, None, 5 + len(NAMES))
        calibrate_scores(network, predictors, objectness_channels, prediction_count, image_directory)
        model = Model(network, NAMES, ResizeConfig((INPUT_SIZE, INPUT_SIZE)))
        save_model(model, output_directory / f"{name}.pt")
        export_onnx(model, output_directory / f"{name}.onnx")
        export_onnx(model, output_directory / f"{name}-dynamic.onnx", dynamic_size=True)


def write_peer_models(output_directory, image_directory):
    """Write YOLO26n, the peer's fastest model on a CPU, for each runtime."""
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel

    model = YOLO("yolo26n.yaml")
    model.model = network = DetectionModel("yolo26n.yaml", nc=len(NAMES), verbose=False)
    network.names = dict(enumerate(NAMES))
    predictors = [module for module in network.modules() if getattr(module, "out_channels", 0) == len(NAMES)]
    calibrate_scores(network, predictors, slice(None), 8400 * len(NAMES), image_directory)
    for name in ("peer", "dynamic"):
        model.save(path := output_directory / f"{name}.pt")
        YOLO(path).export(format="onnx", imgsz=INPUT_SIZE, dynamic=name == "dynamic")
    convert_to_openvino(output_directory / "dynamic.onnx")  # a dynamic input size avoids padding


def convert_to_openvino(onnx_path):
    """Convert the peer's ONNX file, as its OpenVINO export needs `torch.jit.trace`, which torch lacks."""
    import onnx
    import openvino

    directory = onnx_path.with_name(f"{onnx_path.stem}_openvino_model")
    openvino.save_model(
        openvino.Core().read_model(onnx_path), directory / "model.xml", compress_to_fp16=False
    )
    properties = {entry.key: entry.value for entry in onnx.load(onnx_path).metadata_props}
    keys = "stride", "batch", "imgsz", "names", "args", "channels", "end2end"
    metadata = {"task": "detect"} | {key: literal_eval(properties[key]) for key in keys}
    (directory / "metadata.yaml").write_text(yaml.safe_dump(metadata), "utf-8")


if __name__ == "__main__":
    torch.manual_seed(0)
    {YOLO_EDU: write_models, "Ultralytics": write_peer_models}[sys.argv[1]](*map(Path, sys.argv[2:]))
