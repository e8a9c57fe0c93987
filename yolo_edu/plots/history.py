"""Training curves: the losses and the mAP, by step."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from yolo_edu.plots.style import subplots
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.palette import BLUE, VERMILION

MAX_POINTS = 150


def plot_history(losses: Floats, validations: Floats) -> Figure:
    """`losses` is (steps, 3): box, objectness and class. `validations` is (N, 3): step, mAP50, mAP50-95."""
    figure, (loss_axes, map_axes) = subplots(1, 2, size=(9, 3.2), sharex=True)
    bin_edges = np.unique(np.linspace(0, len(losses), MAX_POINTS + 1).astype(int))
    means = np.add.reduceat(losses, bin_edges[:-1]) / np.diff(bin_edges)[:, None]
    for name, term in zip(("box", "objectness", "class"), means.T, strict=True):
        if term.any():  # a single-class model has no class loss
            loss_axes.plot(bin_edges[1:], term, label=name, marker="o" if len(term) == 1 else "")
    loss_axes.set(title="Training loss", xlabel="step", xlim=(0, 1.04 * len(losses)), ylim=(0, None))
    loss_axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))

    steps, *map_series = validations.T
    for name, color, values in zip(("mAP50", "mAP50-95"), (BLUE, VERMILION), map_series, strict=True):
        label = f"{name}: {values[-1]:.3f}" if len(steps) else f"{name}: not yet"
        map_axes.plot(steps, values, color=color, label=label, marker="o" if len(steps) < 30 else "")
    map_axes.set(title="Validation", xlabel="step", ylim=(-0.02, 1.04))
    for axes in (loss_axes, map_axes):
        axes.grid(axis="y")
        if axes.lines:
            axes.legend()
    return figure
