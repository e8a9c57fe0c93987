"""Lesson 05's exercises: a Bottleneck, a C3 and an SPPF."""

from collections.abc import Callable
from functools import partial
from typing import Any
from zlib import crc32

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import Tensor, nn

from yolo_edu.course.checker.exercise import Case, Exercise, Mistake
from yolo_edu.course.figures.backbone import plot_map
from yolo_edu.course.figures.common.tables import plot_numbers
from yolo_edu.course.project.reference.model import C3, SPPF, Bottleneck, Conv
from yolo_edu.model import blocks
from yolo_edu.plots.style import plot_box
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.palette import SKY

# A convolution


def convolve(image: Floats, kernel: Floats, stride: int) -> Floats:
    side = len(kernel)
    padded = np.pad(image, side // 2)
    tops, lefts = range(0, image.shape[0], stride), range(0, image.shape[1], stride)
    return np.array([[(padded[y : y + side, x : x + side] * kernel).sum() for x in lefts] for y in tops])


def _convolve_without_padding(image: Floats, kernel: Floats, stride: int) -> Floats:
    windows = np.lib.stride_tricks.sliding_window_view(image, kernel.shape)
    return (windows * kernel).sum(axis=(2, 3))[::stride, ::stride]


def _convolve_without_last_window(image: Floats, kernel: Floats, stride: int) -> Floats:
    return convolve(image, kernel, stride)[: image.shape[0] // stride, : image.shape[1] // stride]


def _build_convolution_case(image: Floats, kernel: Floats, stride: int) -> Case:
    (rows, columns), side = image.shape, len(kernel)
    description = f"an image of {rows} rows and {columns} columns, a {side}×{side} kernel and stride {stride}"
    return Case(description, (image, kernel, stride))


def _generate_convolution_case(generator: np.random.Generator) -> Case:
    image = generator.integers(0, 4, generator.integers(5, 9, 2).tolist())
    kernel = generator.integers(-2, 3, [generator.choice([1, 3, 5])] * 2)
    return _build_convolution_case(image.astype(float), kernel.astype(float), int(generator.integers(1, 3)))


_EDGE, _EDGE_KERNEL = np.array([[0.0, 0, 1, 1]] * 4), np.array([[-1.0, 0, 1]] * 3)

CONVOLVE = Exercise(
    retired=True,
    title="Slide a kernel",
    difficulty="medium",
    minutes=8,
    hints=[
        "Pad first: np.pad(image, len(kernel) // 2) adds zeros on all four sides.",
        "The windows' top rows are range(0, image.shape[0], stride), and likewise their left columns.",
        "With side = len(kernel), one number is (padded[y : y + side, x : x + side] * kernel).sum().",
    ],
    solution=convolve,
    mistakes=[
        Mistake("no padding", _convolve_without_padding, "Without a border of zeros the result shrinks."),
        Mistake(
            "the stride ignored",
            lambda image, kernel, stride: convolve(image, kernel, 1),
            "With stride 2 the window skips every other row and column.",
        ),
        Mistake(
            "the kernel flipped",
            lambda image, kernel, stride: convolve(image, kernel[::-1, ::-1], stride),
            "Mathematicians and SciPy flip the kernel first. Neural networks use it as it is.",
        ),
        Mistake(
            "the last window lost",
            _convolve_without_last_window,
            "Five rows at stride 2 give three: 0, 2 and 4.",
        ),
    ],
    worked=[_build_convolution_case(_EDGE, _EDGE_KERNEL, 1), _build_convolution_case(_EDGE, _EDGE_KERNEL, 2)],
    generate=_generate_convolution_case,
    draw=lambda axes, result, *_: plot_numbers(axes, result),
)

# The blocks


@torch.enable_grad()
def _run_block(block: Callable[..., nn.Module], options: tuple[Any, ...], features: Tensor) -> dict[str, Any]:
    """Build `block`, assign its weights by parameter name as a checkpoint would, and run it on `features`."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # for unregistered parameters, which are not assigned below
        module = block(*options).eval()
    parameters = dict(module.named_parameters())
    for name, parameter in parameters.items():
        noise = torch.randn(parameter.shape, generator=torch.Generator().manual_seed(crc32(name.encode())))
        parameter.data = noise / parameter[0].numel() ** 0.5
    output = module(features.clone())
    return {
        "list of submodules": ", ".join(sorted({name.rsplit(".", 2)[0] for name in parameters})),
        "number of parameters": sum(parameter.numel() for parameter in parameters.values()),
        "output": output,
        "backward pass": _check_backward(output),
    }


def _check_backward(output: Tensor) -> str:
    """Check that gradients can be computed, which an in-place operation can prevent."""
    try:
        output.sum().backward()
    except RuntimeError:
        return "broken"
    return "working"


def _build_block_case(name: str, side: int = 6, /, **options: int) -> Case:
    channels = next(iter(options.values()))
    features = 2 * torch.arange(channels * side**2.0).square().sin().view(1, channels, side, side)
    arguments_text = ", ".join(f"{key}={value}" for key, value in options.items())
    return Case(f"{name}({arguments_text})", (tuple(options.values()), features))


def _draw_channels(axes: Axes, result: dict[str, Any], *arguments: Any) -> None:
    padded_channels = nn.functional.pad(result["output"][0, :3].detach(), (0, 1), value=torch.nan)
    plot_map(axes, torch.cat(list(padded_channels), dim=1))
    axes.set_xlabel("the first three channels of the output")


class _SwappedKernelsBottleneck(Bottleneck):
    def __init__(self, channels: int, residual: bool = True) -> None:
        super().__init__(channels, residual)
        self.cv1, self.cv2 = self.cv2, self.cv1


class _PointwiseBottleneck(Bottleneck):
    def __init__(self, channels: int, residual: bool = True) -> None:
        super().__init__(channels, residual)
        self.cv2 = Conv(channels, channels)


class _HiddenResidualBottleneck(Bottleneck):
    def forward(self, features: Tensor) -> Tensor:
        features = self.cv1(features)
        return features + self.cv2(features) if self.residual else self.cv2(features)


class _InPlaceBottleneck(Bottleneck):
    def forward(self, features: Tensor) -> Tensor:
        if not self.residual:
            return self.cv2(self.cv1(features))
        features += self.cv2(self.cv1(features))
        return features


_IN_PLACE_ADVICE = "`features += ...` overwrites values that backpropagation needs. Use `features + ...`."
_RESIDUAL_ADVICE = (
    "The input must be added only if `residual` is true. Lesson 06 uses residual=False, and its trained "
    "weights give wrong outputs if the input is added."
)

BOTTLENECK = Exercise(
    title="A Bottleneck",
    difficulty="easy",
    minutes=5,
    hints=[
        "In __init__, create self.cv1 and self.cv2 with Conv(channels, channels, kernel). Store `residual`.",
        "In forward, the branch is self.cv2(self.cv1(features)). Add `features` to it only if self.residual.",
    ],
    solution=Bottleneck,
    references=[blocks.Bottleneck],
    part="bottleneck",
    mistakes=[
        Mistake("the residual always on", lambda channels, _: Bottleneck(channels, True), _RESIDUAL_ADVICE),
        Mistake(
            "no residual", lambda channels, _: Bottleneck(channels, False), "Add the input to the output."
        ),
        Mistake(
            "the 3×3 before the 1×1", _SwappedKernelsBottleneck, "cv1 has kernel 1, and cv2 has kernel 3."
        ),
        Mistake("no 3×3", _PointwiseBottleneck, "Conv's default kernel is 1, and cv2 needs 3."),
        Mistake(
            "cv1's output added back",
            _HiddenResidualBottleneck,
            "The residual connection adds the block's input, so do not overwrite `features`.",
        ),
        Mistake("adding in place", _InPlaceBottleneck, _IN_PLACE_ADVICE),
    ],
    worked=[_build_block_case("Bottleneck", channels=4, residual=residual) for residual in (True, False)],
    generate=lambda generator: _build_block_case(
        "Bottleneck", channels=int(generator.integers(3, 12)), residual=bool(generator.integers(2))
    ),
    generated_count=6,
    run=_run_block,
    draw=_draw_channels,
    tolerance=1e-4,
)


class _ReversedC3(C3):
    def forward(self, features: Tensor) -> Tensor:
        return self.cv3(torch.cat([self.cv2(features), self.m(self.cv1(features))], dim=1))


class _SwappedBranchesC3(C3):
    def forward(self, features: Tensor) -> Tensor:
        return self.cv3(torch.cat([self.m(self.cv2(features)), self.cv1(features)], dim=1))


class _BatchConcatC3(C3):
    def forward(self, features: Tensor) -> Tensor:
        return self.cv3(torch.cat([self.m(self.cv1(features)), self.cv2(features)]))


class _UnregisteredC3(C3):
    def __init__(self, *options: Any) -> None:
        super().__init__(*options)
        self.hidden = [self.m]
        del self.m

    def forward(self, features: Tensor) -> Tensor:
        return self.cv3(torch.cat([self.hidden[0](self.cv1(features)), self.cv2(features)], dim=1))


def _build_shared_bottleneck_c3(in_channels: int, out_channels: int, repeats: int, residual: bool) -> C3:
    block = C3(in_channels, out_channels, 1, residual)
    block.m = nn.Sequential(*[block.m[0]] * repeats)
    return block


def _make_c3_factory(build_bottleneck: Callable[[int, bool], nn.Module]) -> Callable[..., C3]:
    def build_block(in_channels: int, out_channels: int, repeats: int, residual: bool) -> C3:
        block = C3(in_channels, out_channels)
        block.m = nn.Sequential(*(build_bottleneck(out_channels // 2, residual) for _ in range(repeats)))
        return block

    return build_block


def _build_c3_case(in_channels: int, out_channels: int, repeats: int, residual: bool) -> Case:
    channels = {"in_channels": in_channels, "out_channels": out_channels}
    return _build_block_case("C3", **channels, repeats=repeats, residual=residual)


def _generate_c3_case(generator: np.random.Generator) -> Case:
    in_half, out_half, repeats = generator.integers((2, 2, 1), (9, 9, 4)).tolist()
    return _build_c3_case(2 * in_half, 2 * out_half, repeats, bool(generator.integers(2)))


C3_BLOCK = Exercise(
    title="A C3",
    part="c3",
    difficulty="hard",
    minutes=12,
    hints=[
        "With half = out_channels // 2, cv1 and cv2 go from in_channels to half, and cv3 takes 2 * half.",
        "self.m = nn.Sequential(*[Bottleneck(half, residual) for _ in range(repeats)])",
        "The first branch is self.m(self.cv1(features)), and the second is self.cv2(features). "
        "Pass torch.cat([first, second], dim=1) to cv3.",
    ],
    solution=C3,
    references=[blocks.C3],
    mistakes=[
        Mistake(
            "concatenation in reverse order",
            _ReversedC3,
            "The bottlenecks' channels come first. Either order can be trained, but cv3's trained weights "
            "expect this one.",
        ),
        Mistake(
            "residual not passed on to the bottlenecks",
            lambda in_channels, out_channels, repeats, _: C3(in_channels, out_channels, repeats),
            _RESIDUAL_ADVICE,
        ),
        Mistake(
            "repeats ignored",
            lambda in_channels, out_channels, _, residual: C3(in_channels, out_channels, 1, residual),
            "self.m holds `repeats` bottlenecks, one after another.",
        ),
        Mistake(
            "one bottleneck used several times",
            _build_shared_bottleneck_c3,
            "[Bottleneck(...)] * 2 lists the same object twice, with shared weights. Use a comprehension.",
        ),
        Mistake(
            "unregistered bottlenecks",
            _UnregisteredC3,
            "PyTorch does not find or train the parameters in a plain list. Use nn.Sequential.",
        ),
        Mistake("a bottleneck that adds in place", _make_c3_factory(_InPlaceBottleneck), _IN_PLACE_ADVICE),
        Mistake("cv1 and cv2 swapped", _SwappedBranchesC3, "The bottlenecks follow cv1."),
        Mistake("concatenation along the batch", _BatchConcatC3, "The channels are dim=1."),
    ],
    worked=[_build_c3_case(4, 8, 1, True), _build_c3_case(4, 8, 1, False), _build_c3_case(8, 8, 2, True)],
    generate=_generate_c3_case,
    generated_count=6,
    run=_run_block,
    draw=_draw_channels,
    tolerance=1e-4,
)


class _FaultySPPF(SPPF):
    """An SPPF that passes `build_pyramid(cv1's output)` to cv2."""

    def __init__(self, build_pyramid: Callable[[Tensor], list[Tensor]], *channels: int) -> None:
        super().__init__(*channels)
        self.build_pyramid = build_pyramid

    def forward(self, features: Tensor) -> Tensor:
        return self.cv2(torch.cat(self.build_pyramid(self.cv1(features)), dim=1))


def _build_sppf_mistake(name: str, windows: tuple[int, ...], advice: str) -> Mistake:
    def build_pyramid(features: Tensor) -> list[Tensor]:
        return [nn.functional.max_pool2d(features, side, 1, side // 2) for side in windows]

    return Mistake(name, partial(_FaultySPPF, build_pyramid), advice)


def _build_sppf_case(in_channels: int, out_channels: int) -> Case:
    return _build_block_case("SPPF", 14, in_channels=in_channels, out_channels=out_channels)


SPPF_BLOCK = Exercise(
    title="An SPPF",
    part="sppf",
    difficulty="medium",
    minutes=6,
    hints=[
        "With half = in_channels // 2, cv1 goes from in_channels to half, and cv2 from 4 * half.",
        "nn.MaxPool2d(5, stride=1, padding=2) keeps the size. It has no weights, so you can reuse it.",
        "Start a list with self.cv1(features). Three times, append the pooled last item. Then concatenate.",
    ],
    solution=SPPF,
    references=[blocks.SPPF],
    mistakes=[
        _build_sppf_mistake(
            "the same input pooled three times", (1, 5, 5, 5), "Each pooling reads the previous one's output."
        ),
        _build_sppf_mistake(
            "concatenation in reverse order", (13, 9, 5, 1), "The output of cv1 comes first."
        ),
        _build_sppf_mistake(
            "cv1's output left out", (5, 9, 13, 17), "The first of the four tensors is not pooled."
        ),
    ],
    worked=[_build_sppf_case(8, 8), _build_sppf_case(4, 6)],
    generate=lambda generator: _build_sppf_case(*(2 * generator.integers(2, 9, 2)).tolist()),
    generated_count=3,
    run=_run_block,
    draw=_draw_channels,
    tolerance=1e-4,
)

# The receptive field

KernelStrides = list[tuple[int, int]]


def compute_receptive_field(layers: KernelStrides) -> int:
    field, step = 1, 1  # `step` is the cumulative stride
    for kernel, stride in layers:
        field += (kernel - 1) * step
        step *= stride
    return field


def _compute_field_with_early_stride(layers: KernelStrides) -> int:
    return compute_receptive_field([part for kernel, stride in layers for part in ((1, stride), (kernel, 1))])


def _build_layers_case(layers: KernelStrides) -> Case:
    return Case(f"the chain of layers {layers}", (layers,))


def _generate_layers_case(generator: np.random.Generator) -> Case:
    rows = generator.integers((1, 1), (7, 3), (generator.integers(1, 6), 2)).tolist()
    return _build_layers_case([(kernel, stride) for kernel, stride in rows])


def _draw_field(axes: Axes, field: int, layers: KernelStrides) -> None:
    side = max(field, compute_receptive_field(layers)) + 2
    plot_box(axes, (0, 0, field, field), color=SKY, fill=True)
    axes.set(xlim=(0, side), ylim=(side, 0), aspect="equal", xlabel=f"{field}×{field} pixels")


RECEPTIVE_FIELD = Exercise(
    retired=True,
    title="How far a cell sees",
    difficulty="medium",
    minutes=5,
    hints=[
        "Keep two numbers, both 1 at the start: the field, and the step in pixels between neighbors.",
        "For each layer add (kernel - 1) * step to the field. Only then multiply the step by the stride.",
    ],
    solution=compute_receptive_field,
    mistakes=[
        Mistake(
            "the strides ignored",
            lambda layers: compute_receptive_field([(kernel, 1) for kernel, _ in layers]),
            "After a stride of 2, neighboring cells are twice as many pixels apart.",
        ),
        Mistake(
            "a stride applied to its own layer",
            _compute_field_with_early_stride,
            "A kernel covers cells of the layer's input. Its stride spreads out only the later kernels.",
        ),
        Mistake(
            "the whole kernel added",
            lambda layers: compute_receptive_field([(kernel + 1, stride) for kernel, stride in layers]),
            "One cell of the window is seen already, so it adds kernel - 1. A 1×1 kernel adds nothing.",
        ),
    ],
    worked=[
        _build_layers_case([(3, 1), (3, 2), (3, 1)]),
        _build_layers_case([(6, 2), (3, 2), (1, 1), (3, 1)]),
    ],
    generate=_generate_layers_case,
    draw=_draw_field,
)
