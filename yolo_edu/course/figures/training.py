"""Lesson 09's figures. Those of TensorBoard's tabs are drawn from a run's real event file."""

import io
import re
from collections.abc import Mapping, Sequence

import numpy as np
import PIL.Image
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.proto.graph_pb2 import GraphDef

from yolo_edu.course.figures.common.charts import LINE_STYLES, plot_lines
from yolo_edu.course.figures.common.diagrams import plot_arrow, plot_chain
from yolo_edu.course.figures.common.tables import PALE_BLUE, PALE_GRAY, PALE_ORANGE
from yolo_edu.images import Image
from yolo_edu.plots.style import plot_boxes, plot_image, subplots
from yolo_edu.structures import Detections
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.palette import BLUE, GRAY, SKY, VERMILION

Logs = Mapping[str, EventAccumulator]


def plot_detections(image: Image, panels: Mapping[str, Detections], names: Sequence[str]) -> Figure:
    """Plot `image` once for each title in `panels`, with that panel's detections."""
    figure, row = subplots(1, len(panels), size=(9, 4.6))
    for axes, (title, detections) in zip(row, panels.items(), strict=True):
        plot_image(axes, 128 + image // 2)  # paler, so that the boxes stand out
        axes.set_title(title, pad=14)
        plot_boxes(axes, detections.boxes_xyxy, detections.class_ids, names, detections.scores)
    figure.draw_without_rendering()  # lays it out, so that the captions can be measured
    for axes, detections in zip(row, panels.values(), strict=True):
        _position_captions(axes, detections.boxes_xyxy)
    return figure


def _position_captions(axes: Axes, boxes_xyxy: Floats) -> None:
    """Move each caption to the corner of its box with the fewest overlaps, inside `axes` if possible."""
    occupied_extents = [patch.get_window_extent().padded(-3) for patch in axes.patches]
    for caption, (left, top, right, bottom) in zip(axes.texts, boxes_xyxy, strict=True):
        corners = [
            {"x": x, "y": y, "ha": horizontal, "va": vertical}
            for y, vertical in ((top, "bottom"), (bottom, "top"))
            for x, horizontal in ((left, "left"), (right, "right"))
        ]
        costs = []
        for corner in corners:
            caption.set(**corner)
            extent = caption.get_window_extent()
            costs.append(extent.count_overlaps(occupied_extents) + (not axes.bbox.containsx(extent.x1)))
        caption.set(**corners[np.argmin(costs)])
        occupied_extents.append(caption.get_window_extent())


def plot_training_step() -> Figure:
    """Plot the five stages of a training step as a loop."""
    figure, axes = subplots(size=(9, 1.6))
    stages = [
        "1. Forward pass\nimages to logits",
        "2. Loss\nlogits and targets",
        "3. zero_grad()\nclear the gradients",
        "4. backward()\nbackpropagation",
        "5. step()\nupdate the weights",
    ]
    plot_chain(axes, stages, [PALE_BLUE] * 2 + [PALE_ORANGE] * 3)
    plot_arrow(axes, (4, -0.35), (0, -0.35), connectionstyle="bar,fraction=-0.035")
    axes.text(2, -0.82, "again, with the next batch", ha="center", va="center", size=9)
    axes.set_ylim(-1, 0.45)
    return figure


def plot_trajectories(lines: Mapping[str, Sequence[float]], optimum: float) -> Figure:
    """Plot up to three trajectories of one weight by step, and its `optimum`."""
    figure, axes = subplots(size=(8, 2.8))
    axes.axhline(optimum, color=GRAY, linewidth=1, label="optimum")
    plot_lines(axes, lines, linewidth=1.5)
    axes.set(xlabel="step", ylabel="weight")
    return figure


def plot_loss_surface(curvature: Floats, trajectories: Mapping[str, Floats]) -> Figure:
    """Plot (steps, 2) `trajectories` on the loss `sum(curvature * weights**2) / 2` of two weights."""
    figure, row = subplots(1, len(trajectories), size=(9, 2.4), sharey=True)
    x, y = np.meshgrid(np.linspace(-11, 4, 80), np.linspace(-1.6, 1.6, 60))
    for axes, (title, trajectory) in zip(row, trajectories.items(), strict=True):
        axes.contour(x, y, np.sqrt(curvature[0] * x**2 + curvature[1] * y**2), 8, colors=GRAY, linewidths=0.5)
        axes.plot(*trajectory.T, ".-", color=BLUE, linewidth=1)
        axes.plot(0, 0, "*", color=VERMILION, markersize=13)
        axes.set(title=title, xlabel="a weight with a gentle slope")
    row[0].set_ylabel("a steep one")
    return figure


def plot_learning_rates(lines: Mapping[str, Sequence[float]], shaded_batch_count: int) -> Figure:
    """Plot learning rates by batch, and shade the first `shaded_batch_count` batches."""
    figure, axes = subplots(size=(8, 2.6))
    axes.axvspan(
        0,
        shaded_batch_count,
        color=SKY,
        alpha=0.4,
        linewidth=0,
        label=f"the first {shaded_batch_count} batches",
    )
    plot_lines(axes, lines)
    axes.set(xlabel="batch", ylabel="learning rate", xmargin=0, ylim=(0, None))
    return figure


def plot_logged_image(log: EventAccumulator, tag: str, width: float = 6) -> Figure:
    """Plot the last image that `log` has under `tag`, `width` inches wide."""
    image = np.asarray(PIL.Image.open(io.BytesIO(log.Images(tag)[-1].encoded_image_string)))
    figure, axes = subplots(size=(width, width * image.shape[0] / image.shape[1] + 0.3))
    plot_image(axes, image, tag)
    return figure


def plot_scalars(logs: Logs, tags: Sequence[str]) -> Figure:
    """Plot a chart for each of `tags`, with the runs overlaid by seconds since each log's first event."""
    figure, row = subplots(1, len(tags), size=(9, 2.8), sharex=True)
    for axes, tag in zip(row, tags, strict=True):
        for (name, log), (color, dashes) in zip(logs.items(), LINE_STYLES, strict=False):
            seconds = [point.wall_time - log.FirstEventTimestamp() for point in log.Scalars(tag)]
            values = [point.value for point in log.Scalars(tag)]
            axes.plot(seconds, values, dashes, color=color, label=name, marker="o" * (len(values) < 20))
        axes.set(title=tag, xlabel="seconds", xlim=(0, None))
        axes.update_datalim([(0, 0)])
        axes.autoscale(axis="y")
        axes.grid(axis="y")
    row[0].legend()
    return figure


def plot_histograms(logs: Logs, tag: str) -> Figure:
    """Plot each run's histograms for `tag`, from the first step, at the back, to the last."""
    figure, row = subplots(1, len(logs), size=(9, 3), sharex=True)
    for axes, (name, log) in zip(row, logs.items(), strict=True):
        events = log.Histograms(tag)
        for depth, event in enumerate(events):
            edges, counts = np.array(event.histogram_value.bucket_limit), event.histogram_value.bucket
            centers, heights = (edges[:-1] + edges[1:]) / 2, 2.5 * np.array(counts[1:]) / max(counts)
            axes.fill_between(centers, -depth, heights - depth, facecolor=PALE_BLUE, edgecolor=BLUE)
        axes.set_yticks(-np.arange(len(events))[::2], [event.step for event in events][::2])
        axes.locator_params("x", nbins=5)
        axes.set(title=f"{name}: {tag}", xlabel="value of a weight", ylabel="step")
    return figure


def plot_layer_graph(graph: GraphDef) -> Figure:
    """Plot `graph` with each layer collapsed into one node, as TensorBoard first shows it."""
    layer_pattern = re.compile(r"YOLOv5/(?!ModuleList)(\w+)\[(\d+)\]/")
    layer_types, edges = {}, set()
    for node in graph.node:
        if layer := layer_pattern.match(node.name):
            layer_types[int(layer[2])] = layer[1]
            edges |= {
                (int(source[2]), int(layer[2])) for source in map(layer_pattern.match, node.input) if source
            }
    figure, axes = subplots(size=(9, 2.6))
    for index, layer_type in layer_types.items():
        frame = {
            "boxstyle": "round",
            "facecolor": PALE_ORANGE if layer_type == "Concat" else PALE_BLUE,
            "lw": 0,
        }
        axes.text(index, 0, f"{layer_type}[{index}]", rotation=90, ha="center", va="top", size=9, bbox=frame)
    for source, target in sorted(edge for edge in edges if edge[0] != edge[1]):
        color, curvature = (GRAY, -0.7) if target == source + 1 else (BLUE, -0.5)
        plot_arrow(axes, (source, 0.05), (target, 0.05), color=color, connectionstyle=f"arc3,rad={curvature}")
    axes.set(xlim=(-0.5, len(layer_types) - 0.5), ylim=(-1, 1.3))
    axes.set_axis_off()
    return figure


def plot_checkpoint_formats() -> Figure:
    """Compare loading a pickled model with loading a `state_dict`."""
    figure, axes = subplots(size=(9, 2.2))
    pickle_stages = [
        "A whole model\ntensors, and calls to make",
        "Loading makes the calls\nthat the file names",
    ]
    state_dict_stages = [
        "A state_dict\nnames and tensors",
        "Your own code builds the\nnetwork, and copies them in",
    ]
    plot_chain(
        axes, [*pickle_stages, "The file's author\ndecides what runs"], [PALE_GRAY] + [PALE_ORANGE] * 2, 1
    )
    plot_chain(axes, [*state_dict_stages, "You decide\nwhat runs"], [PALE_GRAY] + [PALE_BLUE] * 2, 0)
    axes.set_ylim(-0.5, 1.5)
    return figure
