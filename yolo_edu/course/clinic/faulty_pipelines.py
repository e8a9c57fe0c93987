"""The answers to lesson 16. Each class overrides one step of `Pipeline` with a faulty version.

The classes are numbered, because a descriptive name would reveal the fault in a traceback.
"""

# ruff: noqa: RUF059 (a faulty method differs from the reference method only in its fault)

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from yolo_edu.course.clinic.pipeline import (
    LOSS_SETTINGS,
    STEP_COUNT,
    WARMUP_STEPS,
    App,
    Pipeline,
    build_parameter_groups,
    run_dummy_inputs,
)
from yolo_edu.course.clinic.tiles import TILE_SIZE, TRAIN_SEEDS, crop_tiles
from yolo_edu.dataloader.batch import Batch, Sample, collate_samples
from yolo_edu.datasets.boards import DEFECTS
from yolo_edu.detector import Detector
from yolo_edu.evaluation import predict
from yolo_edu.images import Image
from yolo_edu.load.onnx import load_onnx
from yolo_edu.loss import YoloLoss
from yolo_edu.model.blocks import C3
from yolo_edu.model.description import ModelConfig
from yolo_edu.model.network import Yolo
from yolo_edu.structures import Detections, LabelledImage
from yolo_edu.utils.arrays import Floats


class FaultyPipeline0(Pipeline):
    def encode_boxes(self, boxes_xyxy: Floats) -> Floats:
        return boxes_xyxy / TILE_SIZE


class FaultyPipeline1(Pipeline):
    def build_app(self) -> App:
        onnx_detector = load_onnx(self.onnx_path)
        names = ["copper", "mousebite", "open", "pin-hole", "short", "spur"]
        return App(onnx_detector.network, names, onnx_detector.resize, preprocess=self.preprocess)


class FaultyPipeline2(Pipeline):
    def build_optimizer(self, network: Yolo) -> torch.optim.Optimizer:
        biases, head, body = build_parameter_groups(network)
        return torch.optim.Adam([biases], betas=(0.8, 0.99), fused=True)


class FaultyPipeline3(Pipeline):
    def get_val_tiles(self) -> list[LabelledImage]:
        return crop_tiles(TRAIN_SEEDS)


class FaultyPipeline4(Pipeline):
    def preprocess(self, images: Image) -> Floats:
        return images.transpose(0, 3, 1, 2).astype(np.float32)


class FaultyPipeline5(Pipeline):
    def collate_batch(self, samples: Sequence[Sample]) -> Batch:
        labelled_samples = [sample for sample in samples if len(sample.class_ids)]
        return Batch(collate_samples(samples).images, collate_samples(labelled_samples).targets)


class FaultyPipeline6(Pipeline):
    def get_lr_multiplier(self, step: int) -> float:
        warmup_steps = max(WARMUP_STEPS, 100)
        return min(1, (step + 1) / warmup_steps) * min(1, 2 - 2 * step / STEP_COUNT)


class FaultyPipeline7(Pipeline):
    def validate(self, detector: Detector) -> list[tuple[Detections, LabelledImage]]:
        results = predict(detector, self.dataset.split("val"), DEFECTS)
        return [(detections[detections.scores > 0.6], image) for detections, image in results]


class FaultyPipeline8(Pipeline):
    def rebuild_network(self, description: ModelConfig, state_dict: Mapping[str, torch.Tensor]) -> Yolo:
        network = Yolo(description, blocks={"C3": lambda c1, c2, n, *_: C3(c1, c2, n, residual=True)})
        network.load_state_dict(state_dict)
        network.eval()
        run_dummy_inputs(network)
        return network


class FaultyPipeline9(Pipeline):
    def build_criterion(self, network: Yolo) -> YoloLoss:
        anchors = torch.tensor(network.description.anchors).view(3, 3, 2)
        return YoloLoss(anchors, LOSS_SETTINGS)


class FaultyPipeline10(Pipeline):
    def rebuild_network(self, description: ModelConfig, state_dict: Mapping[str, torch.Tensor]) -> Yolo:
        network = Yolo(description)
        network.load_state_dict(state_dict)
        run_dummy_inputs(network)
        return network
