"""The reference pipeline, from label files to a deployed detector. A faulty pipeline overrides one method.

Each method is one step. Each cached property is the output of a step, computed on first access.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, override

import numpy as np
import torch

from yolo_edu.course.clinic.tiles import TEST_SEEDS, TILE_SIZE, TRAIN_SEEDS, VAL_SEEDS, crop_tiles
from yolo_edu.course.interrupts import InterruptHandler
from yolo_edu.course.paths import DATA
from yolo_edu.dataloader.batch import Batch, Sample, collate_samples
from yolo_edu.datasets.boards import DEFECTS
from yolo_edu.detector import Detector
from yolo_edu.evaluation import evaluate, predict
from yolo_edu.evaluation.vectorized import compute_map_vectorized
from yolo_edu.export import export_onnx
from yolo_edu.formats import read_dataset
from yolo_edu.images import Image, preprocess_images, write_image
from yolo_edu.load.onnx import load_onnx
from yolo_edu.loss import LossSettings, YoloLoss
from yolo_edu.model.checkpoint import Model, load_model
from yolo_edu.model.description import ModelConfig
from yolo_edu.model.network import Yolo
from yolo_edu.ops.boxes import xyxy_to_cxcywh
from yolo_edu.ops.nms import filter_by_confidence
from yolo_edu.ops.tiling import ResizeConfig, Tile
from yolo_edu.structures import AnnotatedDataset, Detections, LabelledImage
from yolo_edu.training.step import train_step
from yolo_edu.utils.arrays import Floats

STEP_COUNT, BATCH_SIZE, WARMUP_STEPS = 24, 16, 3
HEAD_LR, BODY_LR = 0.015, 0.001  # the head is randomly initialized, and the body is pretrained
LOSS_SETTINGS = LossSettings(box_gain=0.15, objectness_gain=0.35, class_gain=0.15, weigh_by_matches=True)
RESIZE_CONFIG = ResizeConfig((TILE_SIZE, TILE_SIZE))


class TrainingResult(NamedTuple):
    """The objects and the history of one training run."""

    network: Yolo  # in eval mode
    criterion: YoloLoss
    optimizer: torch.optim.Optimizer
    losses: Floats  # (steps, 3): box, objectness, class
    lr_multipliers: Floats  # (steps,): the learning rate as a fraction of the base learning rate


class PipelineMetrics(NamedTuple):
    """The metrics by which a faulty pipeline is compared with the reference pipeline."""

    final_loss: float  # the mean of the last four steps
    val_map50: float  # of the PyTorch network on the val split, by the pipeline's own evaluation
    deployed_map50: float  # of the app on the test tiles, by the package's evaluation
    detection_count: int  # of the app on the test tiles


@dataclass(frozen=True)
class App(Detector):
    """A deployed detector with its own preprocessing function."""

    preprocess: Callable[[Image], Floats] = preprocess_images

    @override
    def _predict_tile(self, tile: Tile, confidence: float, multi_label: bool) -> Detections:
        predictions = self.network(self.preprocess(tile.image[None]))[0]
        candidates = filter_by_confidence(predictions, confidence, multi_label=multi_label)
        return replace(candidates, boxes_xyxy=tile.transform.to_source(candidates.boxes_xyxy))


class Pipeline:
    """Fine-tunes the shipped model with a reinitialized head on a few tiles, and deploys it."""

    def __init__(self, training: TrainingResult | None = None, onnx_path: Path | None = None) -> None:
        """Copy `training` and `onnx_path`, if given, instead of training and exporting again."""
        self._temporary_directory = TemporaryDirectory(prefix="yolo-edu-clinic-")  # deleted with self
        self.directory = Path(self._temporary_directory.name)
        if training is not None:
            self.training = deepcopy(training)
        if onnx_path is not None:
            self.onnx_path = onnx_path.copy_into(self.directory)

    # Dataset

    def encode_boxes(self, boxes_xyxy: Floats) -> Floats:
        """Return the four numbers that follow the class id on each line of a label file."""
        return xyxy_to_cxcywh(boxes_xyxy) / TILE_SIZE

    def get_label_file_name(self, image_path: Path) -> str:
        return image_path.stem + ".txt"

    @cached_property
    def dataset(self) -> AnnotatedDataset:
        """The train and val tiles, written in YOLO format and read back."""
        root = self.directory / "tiles"
        for split, tiles in {"train": crop_tiles(TRAIN_SEEDS), "val": self.get_val_tiles()}.items():
            image_directory, label_directory = root / "images" / split, root / "labels" / split
            image_directory.mkdir(parents=True, exist_ok=True)  # an interrupted call may have created it
            label_directory.mkdir(parents=True, exist_ok=True)
            for tile in tiles:
                write_image(image_directory / tile.path, tile.read())
                rows = np.column_stack([tile.class_ids, self.encode_boxes(tile.boxes_xyxy)])
                label_path = label_directory / self.get_label_file_name(tile.path)
                np.savetxt(label_path, rows, "%d %.6f %.6f %.6f %.6f")
        (root / "data.yaml").write_text(f"train: images/train\nval: images/val\nnames: {DEFECTS}\n")
        return read_dataset(root, strict=False)

    # Batches

    def load_sample(self, image: LabelledImage) -> Sample:
        return Sample(image.read(), image.boxes_xyxy, image.class_ids)

    def collate_batch(self, samples: Sequence[Sample]) -> Batch:
        return collate_samples(samples)

    @cached_property
    def _train_samples(self) -> list[Sample]:
        return [self.load_sample(image) for image in self.dataset.split("train")]

    def select_samples(self, step: int) -> list[Sample]:
        """Return the samples of the batch of `step`, which is also the random seed."""
        indices = np.random.default_rng(step).choice(len(self._train_samples), BATCH_SIZE, replace=False)
        return [self._train_samples[index] for index in indices]

    def get_batch(self, step: int) -> Batch:
        return self.collate_batch(self.select_samples(step))

    # Training

    def build_network(self) -> Yolo:
        network = load_model(DATA / "boards.pt").network
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(16)
            network.head.load_state_dict(Yolo(network.description).head.state_dict())
        return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def build_criterion(self, network: Yolo) -> YoloLoss:
        anchors = network.head.anchors
        return YoloLoss(anchors, LOSS_SETTINGS)

    def build_optimizer(self, network: Yolo) -> torch.optim.Optimizer:
        biases, head, body = build_parameter_groups(network)
        return torch.optim.Adam([biases, head, body], betas=(0.8, 0.99), fused=True)

    def get_lr_multiplier(self, step: int) -> float:
        """Return the fraction of the base learning rate at `step`: warm-up, plateau, linear decay."""
        warmup_steps = WARMUP_STEPS
        return min(1, (step + 1) / warmup_steps) * min(1, 2 - 2 * step / STEP_COUNT)

    def train(self, batches: Iterable[Batch]) -> TrainingResult:
        """Train a new network for one step on each of the first `STEP_COUNT` of `batches`."""
        network = self.build_network().train()
        criterion, optimizer = self.build_criterion(network), self.build_optimizer(network)
        losses, lr_multipliers = [], []
        base_lrs = [group["lr"] for group in optimizer.param_groups]
        for step, batch in zip(range(STEP_COUNT), batches, strict=False):
            lr_multipliers.append(self.get_lr_multiplier(step))
            for group, base_lr in zip(optimizer.param_groups, base_lrs, strict=True):
                group["lr"] = lr_multipliers[-1] * base_lr
            losses.append([term.item() for term in train_step(network, batch, criterion, optimizer)])
        return TrainingResult(
            network.eval(), criterion, optimizer, np.array(losses), np.array(lr_multipliers)
        )

    @cached_property
    def training(self) -> TrainingResult:
        with InterruptHandler():  # finish even after Stop, so that pipelines stay comparable
            return self.train(map(self.get_batch, range(STEP_COUNT)))

    @cached_property
    def detector(self) -> Detector:
        """The trained PyTorch network in the package's `Detector`."""
        return Model(self.training.network, DEFECTS, RESIZE_CONFIG).detector()

    # Evaluation

    def get_val_tiles(self) -> list[LabelledImage]:
        return crop_tiles(VAL_SEEDS)

    def validate(self, detector: Detector) -> list[tuple[Detections, LabelledImage]]:
        """Return each val image with the detections from which mAP is computed."""
        results = predict(detector, self.dataset.split("val"), DEFECTS)
        return list(results)

    # Export

    def rebuild_network(self, description: ModelConfig, state_dict: Mapping[str, torch.Tensor]) -> Yolo:
        """Build the network from a checkpoint's contents, as an export script does."""
        network = Yolo(description)
        network.load_state_dict(state_dict)
        network.eval()
        run_dummy_inputs(network)
        return network

    @cached_property
    def rebuilt_network(self) -> Yolo:
        """The network that is exported."""
        trained = self.training.network
        return self.rebuild_network(trained.description, trained.state_dict()).eval()

    @cached_property
    def onnx_path(self) -> Path:
        path = self.directory / "model.onnx"
        export_onnx(Model(self.rebuilt_network, DEFECTS, RESIZE_CONFIG), path, overwrite=True)
        return path

    # Inference

    def preprocess(self, images: Image) -> Floats:
        """Convert uint8 RGB `images`, (batch, height, width, 3), to the ONNX model's input."""
        return images.transpose(0, 3, 1, 2).astype(np.float32) / 255

    def build_app(self) -> App:
        onnx_detector = load_onnx(self.onnx_path)
        names = onnx_detector.names
        return App(onnx_detector.network, names, onnx_detector.resize, preprocess=self.preprocess)

    @cached_property
    def app(self) -> App:
        return self.build_app()

    @cached_property
    def test_tiles(self) -> list[LabelledImage]:
        """Tiles of unseen boards. Their labels pass through none of the pipeline's steps."""
        return crop_tiles(TEST_SEEDS)

    @cached_property
    def metrics(self) -> PipelineMetrics:
        return PipelineMetrics(
            final_loss=float(self.training.losses[-4:].sum(axis=1).mean()),
            val_map50=compute_map_vectorized(self.validate(self.detector), DEFECTS).map50,
            deployed_map50=evaluate(self.app, self.test_tiles, DEFECTS).map50,
            detection_count=sum(len(self.app.find(tile.read())) for tile in self.test_tiles),
        )


def build_parameter_groups(network: Yolo) -> list[dict[str, object]]:
    """Return three groups: all biases, the head's weights, and the weights of the backbone and neck."""
    parameters = dict(network.named_parameters())
    head = [conv.weight for conv in network.head.m]
    biases = [parameters[name] for name in parameters if name.endswith("bias")]
    body = [weight for name, weight in network.model[:-1].named_parameters() if name.endswith("weight")]
    return [
        {"params": biases, "lr": BODY_LR},
        {"params": head, "lr": HEAD_LR},
        {"params": body, "lr": BODY_LR},
    ]


@torch.no_grad()
def run_dummy_inputs(network: Yolo, pass_count: int = 10) -> None:
    """Run `pass_count` forward passes on zeros, as a smoke test or a benchmark does."""
    for _ in range(pass_count):
        network(torch.zeros(1, 3, TILE_SIZE, TILE_SIZE))
