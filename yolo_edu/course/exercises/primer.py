"""The primer's exercises: broadcasting, masks, tensors, a BatchNorm module and gradient descent."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import Tensor, nn

from yolo_edu.course.checker.exercise import Case, Exercise, Mistake
from yolo_edu.course.figures.common.tables import plot_numbers
from yolo_edu.images import Image, preprocess_images
from yolo_edu.utils.arrays import Floats, Ints
from yolo_edu.utils.palette import BLUE, VERMILION

# Broadcasting


def compute_distances(first_xy: Floats, second_xy: Floats) -> Floats:
    differences = first_xy[:, None] - second_xy[None]  # (N, 1, 2) and (1, M, 2) make (N, M, 2)
    return np.sqrt((differences**2).sum(axis=2))


def _build_points_case(first_xy: Any, second_xy: Any) -> Case:
    description = f"{len(first_xy)} points against {len(second_xy)}"
    return Case(description, (np.array(first_xy, float), np.array(second_xy, float)))


DISTANCES = Exercise(
    title="Pairwise distances",
    difficulty="medium",
    minutes=6,
    hints=[
        "first_xy[:, None] has the shape (N, 1, 2). Subtracting second_xy gives (N, M, 2).",
        "Square those differences, add x's and y's with .sum(axis=2), and take np.sqrt.",
    ],
    solution=compute_distances,
    mistakes=[
        Mistake(
            "no new axis",
            lambda first, second: np.sqrt(((first - second) ** 2).sum(axis=-1)),
            "That pairs point 0 with point 0, and 1 with 1. For every pair, make `first_xy` (N, 1, 2).",
        ),
        Mistake(
            "the new axis on the wrong array",
            lambda first, second: compute_distances(second, first),
            "The rows belong to `first_xy`, so it is the one that needs [:, None].",
        ),
        Mistake(
            "the wrong axis summed",
            lambda first, second: np.sqrt(((first[:, None] - second) ** 2).sum(axis=1)),
            "A reduction removes its axis. Sum over the last axis, which holds x and y.",
        ),
        Mistake(
            "no square root",
            lambda first, second: compute_distances(first, second) ** 2,
            "Those are the squares of the distances. Finish with np.sqrt.",
        ),
    ],
    worked=[_build_points_case([[0, 0], [3, 0]], [[3, 4], [0, 4], [3, 0]])],
    generate=lambda generator: _build_points_case(
        *(generator.integers(0, 10, (count, 2)) for count in generator.integers(1, 6, 2))
    ),
    draw=lambda axes, table, *_: plot_numbers(axes, table),
)

# Masks and index arrays


def gather_values(table: Ints, points_xy: Ints) -> Ints:
    rows, columns = table.shape
    x, y = points_xy[:, 0], points_xy[:, 1]
    inside = (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
    return table[y[inside], x[inside]]


def _gather_with_mask(compute_mask: Callable[..., Any]) -> Callable[[Ints, Ints], Ints]:
    """Return a variant of `gather_values` whose mask is `compute_mask(x, y, columns, rows)`."""

    def gather(table: Ints, points_xy: Ints) -> Ints:
        x, y = points_xy[compute_mask(*points_xy.T, *table.shape[::-1])].T
        return table[y, x]

    return gather


def _gather_with_x_as_row(table: Ints, points_xy: Ints) -> Ints:
    x, y = points_xy[((points_xy >= 0) & (points_xy < table.shape[::-1])).all(axis=1)].T
    return table[x, y]


def _build_table_case(rows: int, columns: int, points_xy: Any) -> Case:
    table, points = 10 * np.arange(1, rows + 1)[:, None] + np.arange(columns), np.array(points_xy)
    return Case(f"the points {points.tolist()} in {rows} rows and {columns} columns", (table, points))


def _generate_table_case(generator: np.random.Generator) -> Case:
    rows, columns, count = generator.integers(2, 7, 3).tolist()
    return _build_table_case(rows, columns, generator.integers(-1, 7, (count, 2)))


def _plot_gathered_values(axes: Axes, values: Ints, table: Ints, points_xy: Ints) -> None:
    plot_numbers(axes, table.astype(float))
    for patch, value in zip(axes.patches, table.flat, strict=True):
        patch.set_alpha(1 if value in values else 0.1)
    axes.text(table.shape[1] / 2, len(table) + 0.15, f"returned {values}", ha="center", va="top")


VALUES_AT = Exercise(
    title="Index a table with points",
    difficulty="medium",
    minutes=6,
    hints=[
        "Take x = points_xy[:, 0] and y = points_xy[:, 1]. The table's shape is (rows, columns).",
        "Combine four comparisons with &, each in parentheses: inside = (x >= 0) & (x < columns) & ...",
        "The row comes first: table[y[inside], x[inside]].",
    ],
    solution=gather_values,
    mistakes=[
        Mistake(
            "x used as the row", _gather_with_x_as_row, "An array takes the row first, and the row is y."
        ),
        Mistake(
            "negative points kept",
            _gather_with_mask(lambda x, y, columns, rows: (x < columns) & (y < rows)),
            "An index of −1 raises no error: it counts from the end. Test for >= 0 too.",
        ),
        Mistake(
            "row 0 and column 0 left out",
            _gather_with_mask(lambda x, y, columns, rows: (x > 0) & (x < columns) & (y > 0) & (y < rows)),
            "0 is inside the table, so use >= 0.",
        ),
        Mistake(
            "an off-by-one upper bound",
            _gather_with_mask(lambda x, y, columns, rows: (x >= 0) & (x <= columns) & (y >= 0) & (y <= rows)),
            "Four columns are numbered 0 to 3, so the test is x < columns.",
        ),
        Mistake(
            "`and` between masks",
            _gather_with_mask(lambda x, y, columns, rows: x >= 0 and x < columns and y >= 0 and y < rows),
            "`and` needs a single bool. Combine masks with &, and put each comparison in parentheses.",
        ),
    ],
    worked=[
        _build_table_case(3, 4, [[2, 1], [-1, 0], [0, 2]]),
        _build_table_case(3, 4, [[4, 0], [3, 2], [1, 3]]),
    ],
    generate=_generate_table_case,
    draw=_plot_gathered_values,
)

# Tensors


def convert_to_batch(photo: Image) -> Tensor:
    return torch.from_numpy(photo).permute(2, 0, 1)[None] / 255


def _run_with_dtype(function: Callable[[Image], Any], photo: Image) -> Any:
    """Return the batch with its dtype, since correct values in float64 would still fail in a network."""
    batch = function(photo)
    return {"batch": batch, "dtype": str(batch.dtype)} if hasattr(batch, "dtype") else batch


def _build_photo_case(rows: int, columns: int) -> Case:
    y, x = np.indices((rows, columns))
    photo = np.dstack([255 * x // columns, 255 * y // rows, 255 * (x == y)]).astype(np.uint8)
    return Case(f"a photo of {rows} rows and {columns} columns", (photo,))


def _plot_batch(axes: Axes, result: dict[str, Any], photo: Image) -> None:
    padded_channels = nn.functional.pad(result["batch"][0], (0, 1), value=torch.nan)
    axes.imshow(torch.cat(list(padded_channels), dim=1)[:, :-1].numpy(), vmin=0, vmax=1)
    axes.set(xlabel="the three channels, from 0 (dark) to 1 (bright)", xticks=[], yticks=[])
    axes.set_xlim(-2, 3 * padded_channels.shape[2])
    axes.spines[:].set_visible(False)


TO_BATCH = Exercise(
    title="Convert an image to a batch",
    difficulty="easy",
    minutes=4,
    hints=[
        "Start with torch.from_numpy(photo). The channels are axis 2, and must come first.",
        "permute(2, 0, 1) moves them, [None] adds the batch's axis, and / 255 makes float32.",
    ],
    solution=convert_to_batch,
    references=[preprocess_images],
    mistakes=[
        Mistake(
            "reshape in place of permute",
            lambda photo: torch.from_numpy(photo).reshape(1, 3, *photo.shape[:2]) / 255,
            "reshape keeps the elements in their memory order, so each channel is a mix of colors.",
        ),
        Mistake(
            "rows and columns swapped",
            lambda photo: convert_to_batch(photo).transpose(2, 3),
            "Only the channel axis moves. The rows stay before the columns.",
        ),
        Mistake(
            "a tensor's method on an array",
            lambda photo: photo.permute(2, 0, 1),
            "`photo` is a NumPy array. Make it a tensor first, with torch.from_numpy.",
        ),
        Mistake("no batch axis", lambda photo: convert_to_batch(photo)[0], "[None] makes a batch of one."),
        Mistake(
            "not divided by 255",
            lambda photo: convert_to_batch(photo) * 255,
            "A network expects values from 0 to 1.",
        ),
        Mistake(
            "float64 in place of float32",
            lambda photo: convert_to_batch(photo).double(),
            "Dividing in NumPy gives float64. Divide the tensor instead, or finish with .float().",
        ),
    ],
    worked=[_build_photo_case(4, 6)],
    generate=lambda generator: _build_photo_case(*generator.integers(2, 9, 2).tolist()),
    generated_count=10,
    run=_run_with_dtype,
    draw=_plot_batch,
)

# A module


class BatchNorm(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, features: Tensor) -> Tensor:
        mean = features.mean(dim=(0, 2, 3), keepdim=True)
        variance = ((features - mean) ** 2).mean(dim=(0, 2, 3), keepdim=True)
        normalized = (features - mean) / (variance + 0.00001).sqrt()
        return normalized * self.weight.view(-1, 1, 1) + self.bias.view(-1, 1, 1)


class _FaultyBatchNorm(BatchNorm):
    """A BatchNorm whose arguments each introduce one mistake. The defaults are correct."""

    def __init__(
        self,
        channels: int,
        dim: tuple[int, ...] = (0, 2, 3),
        correction: int = 0,
        power: float = 0.5,
        shape: tuple[int, ...] = (-1, 1, 1),
    ) -> None:
        super().__init__(channels)
        self.dim, self.correction, self.power, self.shape = dim, correction, power, shape

    def forward(self, features: Tensor) -> Tensor:
        variance, mean = torch.var_mean(features, self.dim, correction=self.correction, keepdim=True)
        normalized = (features - mean) / (variance + 0.00001) ** self.power
        return normalized * self.weight.view(self.shape) + self.bias.view(self.shape)


def _build_norm_without_parameters(channels: int) -> nn.Module:
    return nn.BatchNorm2d(channels, affine=False)


@torch.no_grad()
def _run_norm(module_class: Callable[[int], nn.Module], features: Tensor) -> dict[str, Any]:
    """Return the parameter names, and the outputs with the initial and with modified parameters."""
    module = module_class(features.shape[1])
    parameters = dict(sorted(module.named_parameters()))
    initial_output = module(features.clone())
    for index, parameter in enumerate(parameters.values()):
        parameter.add_(index + torch.arange(parameter.numel()).view(parameter.shape) / 2)
    return {
        "list of parameters": ", ".join(parameters),
        "output": initial_output,
        "output with other parameters": module(features.clone()),
    }


def _build_norm_case(features: Tensor) -> Case:
    return Case(f"a batch of shape {tuple(features.shape)}", (features,))


def _generate_norm_case(generator: np.random.Generator) -> Case:
    shape = generator.integers(2, 5, 4)
    return _build_norm_case(torch.tensor(generator.normal(3, 2, shape), dtype=torch.float32))


def _plot_channels(axes: Axes, result: dict[str, Any], features: Tensor) -> None:
    by_channel = result["output"].transpose(0, 1).flatten(1)[:, :6]
    plot_numbers(axes, by_channel.numpy().round(2))
    axes.text(by_channel.shape[1] / 2, len(by_channel) + 0.1, "one row per channel", ha="center", va="top")


BATCH_NORM = Exercise(
    title="Write a BatchNorm module",
    difficulty="hard",
    minutes=10,
    hints=[
        "In __init__: self.weight = nn.Parameter(torch.ones(channels)), and self.bias likewise with zeros.",
        "mean = features.mean(dim=(0, 2, 3), keepdim=True). The variance is the same kind of mean, of "
        "(features - mean) ** 2.",
        "self.weight has the shape (channels,), which would broadcast along the columns. Use "
        "self.weight.view(-1, 1, 1).",
    ],
    solution=BatchNorm,
    mistakes=[
        Mistake(
            "plain tensors in place of parameters",
            _build_norm_without_parameters,
            "PyTorch trains only what is wrapped in nn.Parameter and stored on self.",
        ),
        Mistake(
            "one mean for all the channels",
            partial(_FaultyBatchNorm, dim=(0, 1, 2, 3)),
            "Each channel has its own mean and variance: average over axes 0, 2 and 3.",
        ),
        Mistake(
            "a mean for each image",
            partial(_FaultyBatchNorm, dim=(2, 3)),
            "The whole batch shares them, so average over axis 0 too.",
        ),
        Mistake(
            "a variance that divides by n − 1",
            partial(_FaultyBatchNorm, correction=1),
            "That is what .var() and .std() do unless given correction=0. BatchNorm divides by n.",
        ),
        Mistake(
            "no square root", partial(_FaultyBatchNorm, power=1), "Divide by the variance's square root."
        ),
        Mistake(
            "the parameters broadcast along the columns",
            partial(_FaultyBatchNorm, shape=(-1,)),
            "Broadcasting aligns shapes from the right. View each parameter as (channels, 1, 1).",
        ),
    ],
    worked=[_build_norm_case(torch.tensor([[[[1.0, 1]], [[0, 60]]], [[[5, 5]], [[20, 80]]]]))],
    generate=_generate_norm_case,
    generated_count=10,
    run=_run_norm,
    draw=_plot_channels,
    tolerance=1e-3,
)

# Gradient descent


def fit_line(x: Tensor, y: Tensor, learning_rate: float, steps: int) -> tuple[float, float]:
    weight, bias = torch.tensor(0.0, requires_grad=True), torch.tensor(0.0, requires_grad=True)
    for _ in range(steps):
        loss = ((weight * x + bias - y) ** 2).mean()
        loss.backward()
        with torch.no_grad():
            for parameter in (weight, bias):
                parameter -= learning_rate * parameter.grad  # type: ignore[operator]
                parameter.grad = None
    return weight.item(), bias.item()


def _fit_without_zero_grad(
    accumulation_mask: list[int], x: Tensor, y: Tensor, learning_rate: float, steps: int
) -> tuple[float, float]:
    """`accumulation_mask` is 1 for each of (weight, bias) whose gradient is never zeroed."""
    line, gradient = torch.zeros(2), torch.zeros(2)
    for _ in range(steps):
        errors = line[0] * x + line[1] - y
        gradient = gradient * torch.tensor(accumulation_mask) + 2 * torch.stack(
            [(errors * x).mean(), errors.mean()]
        )
        line -= learning_rate * gradient
    return line[0].item(), line[1].item()


def _fit_with_rebound_parameters(
    x: Tensor, y: Tensor, learning_rate: float, steps: int
) -> tuple[float, float]:
    line = torch.zeros(2, requires_grad=True)
    for _ in range(steps):
        (gradient,) = torch.autograd.grad(((line[0] * x + line[1] - y) ** 2).mean(), line)
        line = line.detach() - learning_rate * gradient
    return line[0].item(), line[1].item()


def _build_line_case(x: Any, y: Any, learning_rate: float, steps: int) -> Case:
    description = f"{len(x)} points, learning_rate={learning_rate} and steps={steps}"
    points = torch.tensor(np.array([x, y]), dtype=torch.float32)
    return Case(description, (points[0], points[1], learning_rate, steps))


def _generate_line_case(generator: np.random.Generator) -> Case:
    x = generator.uniform(-2, 2, generator.integers(3, 9))
    y = generator.normal(0, 2) * x + generator.normal(1, 0.3, len(x))
    return _build_line_case(x, y, 0.05, int(generator.integers(1, 20)))


def _plot_line(axes: Axes, line: tuple[float, float], x: Tensor, y: Tensor, *arguments: Any) -> None:
    weight, bias = (float(torch.as_tensor(number).detach()) for number in line)
    x_limits = np.array([x.min().item() - 0.5, x.max().item() + 0.5])
    axes.plot(x.numpy(), y.numpy(), "o", color=BLUE)
    axes.plot(x_limits, weight * x_limits + bias, color=VERMILION)
    axes.set(xlabel=f"y = {weight:.2f} x + {bias:.2f}")


FIT_LINE = Exercise(
    title="Linear regression",
    difficulty="medium",
    minutes=8,
    hints=[
        "Make two tensors like the lesson's `weight`, both 0.0 with requires_grad=True, before the loop.",
        "In the loop: loss = ((weight * x + bias - y) ** 2).mean(), then loss.backward(). That one call "
        "computes both gradients.",
        "Under torch.no_grad(), update each with -=. Then set each .grad to None.",
    ],
    solution=fit_line,
    mistakes=[
        Mistake(
            "the gradients never zeroed",
            partial(_fit_without_zero_grad, [1, 1]),
            "backward() adds to .grad, so the gradients accumulate. Set each .grad to None after the step.",
        ),
        Mistake(
            "the bias's gradient never zeroed",
            partial(_fit_without_zero_grad, [0, 1]),
            "The bias has its own .grad. Set it to None too.",
        ),
        Mistake(
            "new tensors in place of the parameters",
            _fit_with_rebound_parameters,
            "weight = weight - ... makes a tensor that has no requires_grad. Update it in place, with -=.",
        ),
        Mistake(
            "gradient ascent",
            lambda x, y, learning_rate, steps: fit_line(x, y, -learning_rate, steps),
            "The gradient points in the direction of increasing loss. Subtract it.",
        ),
        Mistake(
            "a sum in place of the mean",
            lambda x, y, learning_rate, steps: fit_line(x, y, learning_rate * len(x), steps),
            "With .sum(), the gradient grows with the number of points. Use .mean().",
        ),
        Mistake(
            "only one step",
            lambda x, y, learning_rate, steps: fit_line(x, y, learning_rate, 1),
            "Create the parameters before the loop, and return after it.",
        ),
    ],
    worked=[_build_line_case([0, 1, 2], [1, 3, 5], 0.1, steps) for steps in (5, 1)],
    generate=_generate_line_case,
    generated_count=8,
    draw=_plot_line,
    columns=("weight", "bias"),
    tolerance=1e-4,
)
