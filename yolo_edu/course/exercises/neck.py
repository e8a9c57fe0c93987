"""Lesson 06's exercises: the output layout, the whole network, and decoding one level and then all."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import Tensor, nn

from yolo_edu.course.checker.exercise import Case, Exercise, Mistake
from yolo_edu.course.figures.backbone import plot_map
from yolo_edu.course.figures.common.scenes import plot_outlines
from yolo_edu.course.figures.common.tables import PALE_BLUE, PALE_ORANGE, plot_numbers, plot_table
from yolo_edu.course.project.reference.model import C3, Bottleneck, YOLOv5, decode
from yolo_edu.model import head
from yolo_edu.model.network import Yolo
from yolo_edu.ops.boxes import cxcywh_to_xyxy
from yolo_edu.plots.style import plot_box
from yolo_edu.utils.palette import GRAY, get_class_color

# Merging two maps


def merge_maps(coarse: Tensor, fine: Tensor) -> Tensor:
    upsampled = coarse.repeat_interleave(2, dim=2).repeat_interleave(2, dim=3)
    return torch.cat([upsampled, fine], dim=1)


def _upsample(coarse: Tensor) -> Tensor:
    return torch.nn.functional.interpolate(coarse, scale_factor=2)


def _build_arange(*shape: int) -> Tensor:
    """Return a tensor of `shape` that holds 0, 1, 2 and so on, so that every element is identifiable."""
    return torch.arange(float(np.prod(shape))).view(shape)


def _build_merge_case(batch: int, coarse_channels: int, fine_channels: int, rows: int, columns: int) -> Case:
    coarse = 1 + _build_arange(batch, coarse_channels, rows, columns)
    fine = -1 - _build_arange(batch, fine_channels, 2 * rows, 2 * columns)
    return Case(
        f"a coarse map of shape {tuple(coarse.shape)} and a fine one of {tuple(fine.shape)}", (coarse, fine)
    )


def _draw_merged(axes: Axes, merged: Tensor, *arguments: Any) -> None:
    channels = list(merged[0, :2])
    plot_numbers(axes, torch.cat(channels, dim=1).numpy())
    rows, columns = merged.shape[2:]
    for index in range(len(channels)):
        plot_box(axes, (index * columns, 0, (index + 1) * columns, rows), color="black", linewidth=1)
        axes.text((index + 0.5) * columns, rows + 0.2, f"channel {index}", ha="center", va="top")


MERGE = Exercise(
    retired=True,
    title="Merge two maps",
    difficulty="easy",
    minutes=4,
    hints=[
        "The rows are dim=2 and the columns dim=3. Call repeat_interleave(2, dim=...) once for each.",
        "Then torch.cat([upsampled, fine], dim=1).",
    ],
    solution=merge_maps,
    mistakes=[
        Mistake(
            "concatenation in reverse order",
            lambda coarse, fine: torch.cat([fine, _upsample(coarse)], dim=1),
            "The upsampled channels come first. The shape is the same either way, but trained weights "
            "expect this order.",
        ),
        Mistake(
            "the whole map tiled",
            lambda coarse, fine: torch.cat([coarse.repeat(1, 1, 2, 2), fine], dim=1),
            "`repeat` turns 1 2 into 1 2 1 2. Each cell must stay over its part of the image: 1 1 2 2.",
        ),
        Mistake(
            "concatenation along the batch",
            lambda coarse, fine: torch.cat([_upsample(coarse), fine]),
            "The channels are dim=1.",
        ),
        Mistake(
            "the maps added",
            lambda coarse, fine: _upsample(coarse) + fine,
            "Some necks add. YOLOv5 keeps both sets of channels, and lets the next layer mix them.",
        ),
    ],
    worked=[_build_merge_case(1, 1, 1, 2, 2), _build_merge_case(2, 3, 2, 1, 2)],
    generate=lambda generator: _build_merge_case(*generator.integers(1, 4, 5).tolist()),
    generated_count=10,
    draw=_draw_merged,
)

# The output layout


def reshape_head_output(output: Tensor, anchor_count: int) -> Tensor:
    batch, channels, rows, columns = output.shape
    split = output.view(batch, anchor_count, channels // anchor_count, rows, columns)
    return split.permute(0, 1, 3, 4, 2)


def _build_reshape_case(batch: int, anchor_count: int, field_count: int, rows: int, columns: int) -> Case:
    output = _build_arange(batch, anchor_count * field_count, rows, columns)
    return Case(
        f"an output of shape {tuple(output.shape)} with {anchor_count} anchors", (output, anchor_count)
    )


def _draw_predictions(axes: Axes, predictions: Tensor, output: Tensor, anchor_count: int) -> None:
    table = predictions[0, 0].flatten(0, 1)[:6].numpy()
    plot_table(axes, table, np.where(np.isin(table, output[0, 0]), PALE_ORANGE, PALE_BLUE))
    caption = "anchor 0's predictions, one per row\n(orange came from channel 0)"
    axes.text(table.shape[1] / 2, len(table) + 0.2, caption, ha="center", va="top")


TO_SLOTS = Exercise(
    title="From channels to predictions",
    difficulty="medium",
    minutes=6,
    hints=[
        "First split the channels: view the tensor as (batch, anchors, fields, rows, columns).",
        "Those axes are numbered 0 to 4. Pass their numbers to permute, in the new order.",
    ],
    solution=reshape_head_output,
    mistakes=[
        Mistake(
            "a view straight to the final shape",
            lambda output, count: output.view(len(output), count, *output.shape[2:], -1),
            "The shape is right, but each prediction holds neighboring cells of one channel. Only permute "
            "can move the fields to the end.",
        ),
        Mistake(
            "the fields left before the rows",
            lambda output, count: output.unflatten(1, (count, -1)),
            "Later code would read the number of fields as the number of rows. Permute them to the end.",
        ),
        Mistake(
            "rows and columns swapped",
            lambda output, count: output.unflatten(1, (count, -1)).transpose(2, 4),
            "Exchanging two axes is not enough: the rows must stay before the columns.",
        ),
        Mistake(
            "the channels split by field first",
            lambda output, count: output.unflatten(1, (-1, count)).permute(0, 2, 3, 4, 1),
            "All of anchor 0's fields come first, so the channels split as (anchors, fields).",
        ),
    ],
    worked=[_build_reshape_case(1, 3, 7, 2, 3)],
    generate=lambda generator: _build_reshape_case(
        *generator.integers((1, 2, 6, 1, 1), (4, 5, 9, 5, 5)).tolist()
    ),
    generated_count=10,
    draw=_draw_predictions,
)

# The whole network

_MATCHING_KEYS = "the official keys and shapes"


@cache
def _build_state_dict(class_count: int) -> dict[str, Tensor]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return YOLOv5(class_count).state_dict()


def _describe_state_dict(actual: dict[str, Tensor], expected: dict[str, Tensor]) -> str:
    for key, tensor in expected.items():
        if key not in actual:
            return f"missing {key}"
        if actual[key].shape != tensor.shape:
            return f"{list(actual[key].shape)} instead of {list(tensor.shape)} at {key}"
    return next((f"too long: it also has {key}" for key in actual if key not in expected), _MATCHING_KEYS)


@torch.enable_grad()
def _run_network(network_class: Callable[[int], nn.Module], class_count: int, images: Tensor) -> Any:
    """Load fixed weights, and run in training mode, in which no layer's output vanishes."""
    with torch.random.fork_rng(devices=[]):
        network = network_class(class_count)
    state_dict = _build_state_dict(class_count)
    result = {"state_dict": _describe_state_dict(network.state_dict(), state_dict), "output": None}
    if result["state_dict"] != _MATCHING_KEYS:
        return result
    network.load_state_dict(state_dict)
    levels = network(images)
    if isinstance(levels, list | tuple) and len(levels) == 3:
        return result | {"output": dict(zip(("P3", "P4", "P5"), levels, strict=True))}
    return result | {"output": levels}


def _build_faulty_network(modify: Callable[[Any], object], class_count: int) -> nn.Module:
    network = YOLOv5(class_count)
    modify(network.model)
    return network


def _enable_residuals(layers: nn.ModuleList) -> None:
    for module in layers.modules():
        if isinstance(module, Bottleneck):
            module.residual = True


def _reverse_concatenations(layers: nn.ModuleList) -> None:
    for index in (12, 16, 19, 22):
        layers[index].register_forward_pre_hook(lambda _, inputs: (inputs[0][::-1],))


def _build_unregistered_network(class_count: int) -> nn.Module:
    network = YOLOv5(class_count)
    layers = list(network.model)
    del network.model
    vars(network)["model"] = layers
    return network


def _build_network_case(class_count: int, height: int, width: int) -> Case:
    images = torch.rand(2, 3, height, width, generator=torch.Generator().manual_seed(0))
    return Case(f"{class_count} classes and two {width}×{height} images", (class_count, images))


def _draw_objectness(axes: Axes, result: dict[str, Any], *arguments: Any) -> None:
    plot_map(axes, result["output"]["P3"][0, 0, :, :, 4].detach())
    axes.set_xlabel("P3's objectness logits for anchor 0")


NETWORK = Exercise(
    title="The whole network",
    difficulty="hard",
    minutes=20,
    hints=[
        "Write one module per printed row, including Upsample and Concat, so that the indices agree. Layer "
        "13 follows a Concat of 128 + 128 channels, so it is C3(256, 128, 1, False).",
        "Layers 0 to 10 form a chain. Run them in order, and keep the outputs of layers 4, 6 and 10.",
        "With m = self.model, the first fusion is m[13](m[12]([m[11](output_10), output_6])). The other "
        "three concatenate layers 15 and 4, 18 and 14, and 21 and 10.",
    ],
    solution=YOLOv5,
    references=[Yolo],
    mistakes=[
        Mistake(
            "residual connections in the neck",
            partial(_build_faulty_network, _enable_residuals),
            "Pass residual=False to the C3 blocks of layers 13, 17, 20 and 23.",
        ),
        Mistake(
            "concatenation in reverse order",
            partial(_build_faulty_network, _reverse_concatenations),
            "[-1, 6] means the previous layer's output first, and then layer 6's.",
        ),
        Mistake(
            "too few repeats",
            partial(_build_faulty_network, lambda layers: setattr(layers, "4", C3(64, 64))),
            "The C3 of layer 4 has 2 bottlenecks, and that of layer 6 has 3.",
        ),
        Mistake(
            "unregistered layers",
            _build_unregistered_network,
            "Store the layers as self.model = nn.ModuleList([...]). PyTorch ignores a plain list.",
        ),
    ],
    worked=[_build_network_case(2, 64, 96)],
    generate=lambda generator: _build_network_case(int(generator.integers(3, 9)), 96, 64),
    generated_count=1,
    run=_run_network,
    draw=_draw_objectness,
    tolerance=1e-3,
    part="network",
)

# Decoding one level


def decode_level(logits: Tensor, anchors_cells: Tensor, stride: int) -> Tensor:
    rows, columns = logits.shape[2:4]
    column = torch.arange(columns, device=logits.device)
    row = torch.arange(rows, device=logits.device).view(-1, 1)
    sigmoids = logits.sigmoid()
    decoded = sigmoids.clone()  # objectness and the classes need nothing more
    decoded[..., 0] = (2 * sigmoids[..., 0] - 0.5 + column) * stride
    decoded[..., 1] = (2 * sigmoids[..., 1] - 0.5 + row) * stride
    decoded[..., 2:4] = (2 * sigmoids[..., 2:4]) ** 2 * anchors_cells.view(-1, 1, 1, 2) * stride
    return decoded


LevelDecoder = Callable[[Tensor, Tensor, int], Tensor]


def _replace_fields(fields: slice, decode_fields: LevelDecoder) -> LevelDecoder:
    """Return a decoder that is correct except for `fields`, which `decode_fields` computes."""

    def decode_incorrectly(logits: Tensor, anchors_cells: Tensor, stride: int) -> Tensor:
        decoded = decode_level(logits, anchors_cells, stride)
        decoded[..., fields] = decode_fields(logits[..., fields], anchors_cells.view(-1, 1, 1, 2), stride)
        return decoded

    return decode_incorrectly


def _build_cells_xy(logits: Tensor) -> Tensor:
    return torch.from_numpy(np.indices(logits.shape[2:4])).permute(1, 2, 0).flip(-1)


_CENTER, _SIZE, _SCORES = slice(0, 2), slice(2, 4), slice(4, None)
_LEVEL_MISTAKES = [
    Mistake(
        "the cell not added",
        _replace_fields(_CENTER, lambda t, _, stride: (2 * t.sigmoid() - 0.5) * stride),
        "An offset is relative to its grid cell's corner. Add the column to x and the row to y.",
    ),
    Mistake(
        "the row added to x and the column to y",
        _replace_fields(
            _CENTER, lambda t, _, stride: (2 * t.sigmoid() - 0.5 + _build_cells_xy(t).flip(-1)) * stride
        ),
        "The axes are (rows, columns), but a point is (x, y): x is the column.",
    ),
    Mistake(
        "the center left in cells",
        _replace_fields(_CENTER, lambda t, *_: 2 * t.sigmoid() - 0.5 + _build_cells_xy(t)),
        "Multiply by the stride, after adding the cell.",
    ),
    Mistake(
        "the stride not used",
        lambda logits, anchors_cells, _: decode_level(logits, anchors_cells, 1),
        "Your boxes are in grid cells. Multiply the center and the size by the stride.",
    ),
    Mistake(
        "the half cell not subtracted",
        _replace_fields(_CENTER, lambda t, _, stride: (2 * t.sigmoid() + _build_cells_xy(t)) * stride),
        "A logit of 0 must give the middle of the cell, so the offset is 2σ − 0.5.",
    ),
    Mistake(
        "the plain sigmoid as the offset",
        _replace_fields(_CENTER, lambda t, _, stride: (t.sigmoid() + _build_cells_xy(t)) * stride),
        "That is YOLOv2's formula. YOLOv5's offset is 2σ − 0.5.",
    ),
    Mistake(
        "the size left in cells",
        _replace_fields(_SIZE, lambda t, anchors, _: (2 * t.sigmoid()) ** 2 * anchors),
        "The anchors are in cells, so the sizes need the stride too.",
    ),
    Mistake(
        "the sigmoid squared before it is doubled",
        _replace_fields(_SIZE, lambda t, anchors, stride: 2 * t.sigmoid() ** 2 * anchors * stride),
        "`**` is evaluated before `*`. Write (2 * s) ** 2.",
    ),
    Mistake(
        "the size not squared",
        _replace_fields(_SIZE, lambda t, anchors, stride: 2 * t.sigmoid() * anchors * stride),
        "2σ reaches only twice the anchor. Its square reaches four times.",
    ),
    Mistake(
        "the anchors spread along the columns",
        _replace_fields(
            _SIZE, lambda t, anchors, stride: (2 * t.sigmoid()) ** 2 * anchors.view(-1, 2) * stride
        ),
        "Broadcasting aligns shapes from the right. View the anchors as (anchors, 1, 1, 2).",
    ),
    Mistake(
        "the scores left as logits",
        _replace_fields(_SCORES, lambda t, *_: t),
        "Objectness and each class need the sigmoid too.",
    ),
]
_FIELDS = ("x", "y", "width", "height", "objectness", "class 0", "class 1")
_ANCHORS_CELLS = torch.tensor([[0.5, 0.75], [1.25, 0.5], [1.0, 1.5]])


def _generate_logits(generator: np.random.Generator, *shape: int) -> Tensor:
    return torch.tensor(generator.normal(0, 1.5, shape), dtype=torch.float32)


def _generate_anchors(generator: np.random.Generator, *shape: int) -> Tensor:
    return torch.tensor(generator.uniform(0.5, 4, (*shape, 2)), dtype=torch.float32)


def _build_level_case(logits: Tensor, anchors_cells: Tensor, stride: int) -> Case:
    values = f", all {logits.max():g}," if logits.min() == logits.max() else ""
    description = f"a level of shape {tuple(logits.shape)}{values} at stride {stride}"
    return Case(description, (logits, anchors_cells, stride))


def _generate_level_case(generator: np.random.Generator) -> Case:
    shape = generator.integers((1, 1, 1, 1, 6), (4, 4, 6, 6, 10)).tolist()
    stride = int(generator.choice([8, 16, 32]))
    return _build_level_case(
        _generate_logits(generator, *shape), _generate_anchors(generator, shape[1]), stride
    )


def _plot_rows(axes: Axes, rows: Tensor, color: str) -> None:
    plot_outlines(axes, cxcywh_to_xyxy(rows[:, :4].numpy()), color=color, linewidth=1.2)
    axes.plot(*rows[:, :2].T, ".", color="black")


def _plot_image_frame(axes: Axes, logits: Tensor, stride: int) -> None:
    """Plot the image area of a level. Call it last, since it scales the axes to the other artists."""
    rows, columns = logits.shape[2:4]
    plot_box(axes, (0, 0, columns * stride, rows * stride), color=GRAY, fill=True, alpha=0.2, zorder=0)
    axes.autoscale()
    axes.set(aspect="equal", xlabel="x (px)", ylabel="y (px)")
    axes.invert_yaxis()


def _draw_level(axes: Axes, decoded: Tensor, logits: Tensor, _: Tensor, stride: int) -> None:
    for anchor, predictions in enumerate(decoded[0]):
        _plot_rows(axes, predictions.flatten(0, 1), get_class_color(anchor))
    _plot_image_frame(axes, logits, stride)


DECODE_LEVEL = Exercise(
    title="Decode one level",
    difficulty="hard",
    minutes=12,
    hints=[
        "Start with sigmoids = logits.sigmoid() and decoded = sigmoids.clone(). Fields 4 onwards are then "
        "done, and you can overwrite the first four.",
        "With column = torch.arange(columns, device=logits.device), x is (2 * sigmoids[..., 0] - 0.5 + "
        "column) * stride. For y, the row indices need the shape (rows, 1).",
        "sigmoids[..., 2:4] is (batch, anchors, rows, columns, 2). Reshape the anchors with "
        "anchors_cells.view(-1, 1, 1, 2).",
    ],
    solution=decode_level,
    references=[head.decode, head.decode_box, decode],
    mistakes=_LEVEL_MISTAKES,
    worked=[
        _build_level_case(torch.zeros(1, 3, 2, 3, 7), _ANCHORS_CELLS, 8),
        _build_level_case(torch.ones(1, 3, 3, 3, 7), _ANCHORS_CELLS, 16),
    ],
    generate=_generate_level_case,
    generated_count=10,
    draw=_draw_level,
    columns=_FIELDS,
    tolerance=1e-3,
)

# Decoding every level


def _make_decode(level_decoder: LevelDecoder) -> Callable[..., Tensor]:
    """Return a `decode` that uses `level_decoder` for each level."""
    return lambda *arguments: torch.cat(
        [level_decoder(*level).flatten(1, 3) for level in zip(*arguments, strict=True)], dim=1
    )


def _build_decode_case(levels: list[Tensor], anchors_cells: Tensor, strides: Sequence[int]) -> Case:
    grids = " and ".join(f"{logits.shape[3]}×{logits.shape[2]}" for logits in levels)
    description = f"a batch of {len(levels[0])}, with {grids} cells and strides {list(strides)}"
    return Case(description, (levels, anchors_cells, tuple(strides)))


def _generate_pyramid_case(generator: np.random.Generator, batch: int, level_count: int) -> Case:
    """Each level has half the rows and columns of the one before, and no grid is square."""
    rows, columns = generator.choice([1, 2, 3], 2, replace=False).tolist()
    anchor_count, field_count, stride_exponent = generator.integers((2, 6, 2), (4, 10, 5)).tolist()
    scales = [2**level for level in range(level_count)]
    levels = [
        _generate_logits(generator, batch, anchor_count, rows * n, columns * n, field_count)
        for n in scales[::-1]
    ]
    strides = [2**stride_exponent * scale for scale in scales]
    return _build_decode_case(levels, _generate_anchors(generator, level_count, anchor_count), strides)


def _draw_table(axes: Axes, table: Tensor, *arguments: Any) -> None:
    for field, style in enumerate(("-", "--", ":")):
        axes.plot(table[0, :, field], style, drawstyle="steps-mid", linewidth=1.5, label=_FIELDS[field])
    axes.set(xlabel="row of the first image's table", ylabel="pixels", ymargin=0.25)
    axes.legend(loc="upper left", ncols=3)


DECODE = Exercise(
    title="Decode every level",
    difficulty="medium",
    minutes=6,
    hints=[
        "Level i has the logits levels[i], the anchors anchors_cells[i] and the stride strides[i].",
        "decode_level(...).flatten(1, 3) is one level's table, of shape (batch, predictions, fields).",
        "Collect the tables in a list, and join them with torch.cat(tables, dim=1).",
    ],
    solution=decode,
    references=[head.decode, head.decode_box, decode_level],
    mistakes=[
        Mistake(
            "the first level's anchors used for all",
            lambda levels, anchors, strides: decode(levels, anchors[:1].expand_as(anchors), strides),
            "Each level has its own: anchors_cells[level].",
        ),
        Mistake(
            "the strides fixed at 8, 16 and 32",
            lambda levels, anchors, _: decode(levels, anchors, (8, 16, 32)[: len(levels)]),
            "Other networks have other levels. Use the strides that you are given.",
        ),
        Mistake(
            "the levels in reverse order",
            lambda levels, anchors, strides: decode(levels[::-1], anchors.flip(0), strides[::-1]),
            "Keep the order of `levels`: P3, P4, P5.",
        ),
        Mistake(
            "rows ordered by cell, then anchor",
            _make_decode(lambda *level: decode_level(*level).permute(0, 2, 3, 1, 4)),
            "All the cells of anchor 0 come first. The axes are in that order already, so only flatten.",
        ),
        Mistake(
            "the batch size fixed at 1",
            _make_decode(lambda *level: decode_level(*level).flatten(0, 1)[None]),
            "Each image has its own table, so do not flatten axis 0.",
        ),
        *(Mistake(name, _make_decode(decoder), advice) for name, decoder, advice in _LEVEL_MISTAKES),
    ],
    worked=[
        _build_decode_case(
            [torch.zeros(1, 3, 2, 4, 7), torch.zeros(1, 3, 1, 2, 7)],
            torch.stack([_ANCHORS_CELLS, 1.5 * _ANCHORS_CELLS]),
            (8, 16),
        ),
        *(_generate_pyramid_case(np.random.default_rng(n), batch=n, level_count=4 - n) for n in (1, 2, 3)),
    ],
    generate=lambda generator: _generate_pyramid_case(generator, *generator.integers(1, 4, 2).tolist()),
    generated_count=8,
    draw=_draw_table,
    columns=_FIELDS,
    tolerance=1e-3,
    part="decode",
)
