"""A widget that shows any layer's feature maps, and each detection level's objectness."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize

from yolo_edu.course.layers import capture_layer_outputs
from yolo_edu.course.paths import DATA
from yolo_edu.course.widgets.canvas import configure_image_axes, paste_image
from yolo_edu.course.widgets.interactive import (
    InteractiveWidget,
    create_dropdown,
    create_slider,
    format_paragraphs,
    format_table,
)
from yolo_edu.course.widgets.samples import crop_densest_region
from yolo_edu.datasets.boards import defect_board
from yolo_edu.images import preprocess_images
from yolo_edu.loss.matcher import build_targets
from yolo_edu.model.checkpoint import load_model
from yolo_edu.model.network import Yolo
from yolo_edu.ops.boxes import xyxy_to_cxcywh
from yolo_edu.plots.style import plot_box, subplots
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.arrays import Bools, Floats
from yolo_edu.utils.palette import ORANGE, VERMILION

INPUT_SIZE = 256
BOARD_COUNT = 4
COLORMAP = "cividis"


class LevelOutput(NamedTuple):
    """One detection level's objectness and positive cells."""

    stride: int
    objectness: Floats  # (rows, columns): the maximum over the anchors
    is_positive: Bools  # (rows, columns): whether the cell has a positive sample


class NetworkOutputs(NamedTuple):
    """The network's intermediate outputs for one board."""

    board: LabelledImage
    layers: list[Floats]  # each (channels, rows, columns)
    levels: list[LevelOutput]


def show_features_widget() -> None:
    """Step through the trained detector's layers and channels, and see where each level finds objects."""
    build_features_widget().show()


def build_features_widget(network: Yolo | None = None) -> InteractiveWidget:
    """Build the widget for a three-level `network` in eval mode. The default is data/boards.pt."""
    network = network or load_model(DATA / "boards.pt").network
    board_outputs = [
        compute_network_outputs(network, crop_densest_region(defect_board(seed), INPUT_SIZE))
        for seed in range(BOARD_COUNT)
    ]
    figure, panels = subplots(2, 3, size=(8.2, 5.3))
    for axes in panels.flat:
        configure_image_axes(axes, INPUT_SIZE, "the input, with its labels")
    scale = ScalarMappable(Normalize(0, 1), COLORMAP)
    figure.colorbar(scale, ax=panels[0], aspect=14, ticks=[0, 1]).set_ticklabels(["low", "high"])
    figure.colorbar(scale, ax=panels[1], aspect=14, ticks=[0, 0.5, 1])

    names = describe_layers(network)
    layer = create_slider("Layer", 2, 0, len(names) - 1)
    channel = create_slider("Channel", 0, 0, network.outputs[layer.value].channels - 1)
    layer.observe(lambda change: setattr(channel, "max", network.outputs[change.new].channels - 1), "value")
    controls = {"layer": layer, "channel": channel, "board": create_dropdown("Board", range(BOARD_COUNT), 0)}
    alt = (
        "Part of a board, one channel of a layer and the mean of all its channels. Below are the objectness "
        "maps of the three levels, with the positive cells outlined."
    )
    return InteractiveWidget(
        "features",
        figure,
        partial(draw_frame, panels, board_outputs, names),
        controls,
        alt=alt,
        measured=True,
    )


def describe_layers(network: Yolo) -> list[str]:
    """Return a caption such as "C3, in the backbone", for each layer before the head."""
    backbone_length = len(network.description.backbone)
    return [
        f"{type(layer).__name__}, in the {'backbone' if index < backbone_length else 'neck'}"
        for index, layer in enumerate(network.model[:-1])
    ]


@torch.inference_mode()
def compute_network_outputs(network: Yolo, board: LabelledImage) -> NetworkOutputs:
    *outputs, logits = capture_layer_outputs(network, torch.from_numpy(preprocess_images(board.read()[None])))
    targets = torch.zeros(len(board.class_ids), 6)
    targets[:, 2:] = torch.from_numpy(xyxy_to_cxcywh(board.boxes_xyxy) / INPUT_SIZE)
    head, levels = network.head, []
    for level, anchors, stride in zip(logits, head.anchors, head.strides, strict=True):
        objectness = level[0, ..., 4].sigmoid().amax(dim=0).numpy()
        columns, rows = build_targets(targets, anchors, objectness.shape).cell_xy.numpy().T
        is_positive = np.zeros(objectness.shape, bool)
        is_positive[rows, columns] = True
        levels.append(LevelOutput(stride, objectness, is_positive))
    return NetworkOutputs(board, [output[0].numpy() for output in outputs], levels)


def draw_frame(
    panels: Any,
    board_outputs: Sequence[NetworkOutputs],
    names: Sequence[str],
    layer: int,
    channel: int,
    board: int,
) -> str:
    (input_axes, channel_axes, mean_axes), outputs = panels[0], board_outputs[board]
    paste_image(input_axes, outputs.board.read())
    for box in outputs.board.boxes_xyxy:
        plot_box(input_axes, box, color=ORANGE)

    maps = outputs.layers[layer]
    channels, rows, columns = maps.shape
    plot_map(channel_axes, maps[channel], f"layer {layer}, channel {channel}")
    plot_map(mean_axes, np.abs(maps).mean(axis=0), f"all {channels} channels: mean |value|")
    for axes, level in zip(panels[1], outputs.levels, strict=True):
        plot_level(axes, level)

    low, high = maps[channel].min(), maps[channel].max()
    header = "Level", "Positive cells", "Highest objectness there", "Highest elsewhere", ""
    return format_paragraphs(
        f"<b>Layer {layer}</b> ({names[layer]}) gives {channels} channels of {rows}×{columns}, at stride "
        f"{INPUT_SIZE // rows}. Channel {channel} runs from {low:.2f} to {high:.2f}.",
        "Each objectness map shows the highest of a cell's anchors. Outlined cells are matched to a "
        "target: training increases objectness only there.",
    ) + format_table(header, map(describe_level, outputs.levels))


def plot_map(
    axes: Axes, values: Floats, title: str, low: float | None = None, high: float | None = None
) -> None:
    """Plot `values` as a heat map from `low` to `high`, by default their minimum and maximum."""
    colors = mpl.colormaps[COLORMAP](Normalize(low, high)(values), bytes=True)
    paste_image(axes, colors[..., :3], (0, 0, INPUT_SIZE, INPUT_SIZE), nearest=True)
    axes.set_title(title)


def plot_level(axes: Axes, level: LevelOutput) -> None:
    plot_map(axes, level.objectness, f"stride {level.stride}: objectness", 0, 1)
    cells_xy = np.argwhere(level.is_positive)[:, None, ::-1]
    squares = (cells_xy + np.array([(0, 0), (1, 0), (1, 1), (0, 1)])) * level.stride
    axes.add_collection(PolyCollection(list(squares), facecolors="none", edgecolors=VERMILION, linewidths=1))


def describe_level(level: LevelOutput) -> tuple[str, ...]:
    positives, negatives = level.objectness[level.is_positive], level.objectness[~level.is_positive]
    remark = "" if positives.size else "No target matches this level's anchors."
    highest = (f"{values.max():.2f}" if values.size else "–" for values in (positives, negatives))
    return f"stride {level.stride}", f"{positives.size} of {level.is_positive.size}", *highest, remark
