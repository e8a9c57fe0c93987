"""Lesson 04's exercises: a Dataset and a collate function. Class counts and a group split are retired."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import Tensor

from yolo_edu.course.checker.exercise import Case, Exercise, Function, Mistake
from yolo_edu.course.exercises.boxes import generate_boxes
from yolo_edu.course.figures.augmentation import plot_sample
from yolo_edu.course.figures.batches import convert_item_to_sample, plot_targets
from yolo_edu.course.project.reference.data import PhotoDataset, collate_items
from yolo_edu.dataloader.batch import collate_samples
from yolo_edu.ops.boxes import cxcywh_to_xyxy, normalize_boxes, xyxy_to_cxcywh
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.arrays import Bools, Floats, Ints
from yolo_edu.utils.palette import BLUE, ORANGE, SKY

Item = tuple[Tensor, Tensor]  # (3, size, size) pixels and (N, 5) rows

# Counting


def count_classes(ids_by_image: Sequence[Ints], class_count: int) -> tuple[Ints, Ints]:
    table = np.array([np.bincount(class_ids, minlength=class_count) for class_ids in ids_by_image])
    return table.sum(axis=0), (table > 0).sum(axis=0)


def _count_without_minlength(ids_by_image: Sequence[Ints], class_count: int) -> tuple[Ints, Ints]:
    return count_classes(ids_by_image, int(np.concatenate(ids_by_image).max(initial=-1)) + 1)


def _build_count_case(ids_by_image: list[list[int]], class_count: int) -> Case:
    arrays = [np.array(class_ids, int) for class_ids in ids_by_image]
    return Case(f"the images {ids_by_image} and {class_count} classes", (arrays, class_count))


def _generate_count_case(generator: np.random.Generator) -> Case:
    class_count = int(generator.integers(2, 7))
    sizes = generator.integers(0, 6, generator.integers(2, 6))
    return _build_count_case(
        [generator.integers(class_count, size=size).tolist() for size in sizes], class_count
    )


def _plot_counts(axes: Axes, counts: tuple[Ints, Ints], _: Any, class_count: int) -> None:
    for shift, values, name, color in zip(
        (-0.2, 0.2), counts, ("boxes", "images"), (BLUE, ORANGE), strict=True
    ):
        axes.bar_label(axes.bar(np.arange(len(values)) + shift, values, 0.4, color=color, label=name))
    axes.set(xlabel="class", xticks=range(class_count), xlim=(-0.6, class_count - 0.4), yticks=[])
    axes.margins(y=0.3)
    axes.legend(loc="upper right", ncols=2)


COUNT = Exercise(
    title="Count boxes and images",
    difficulty="easy",
    minutes=5,
    hints=[
        "np.bincount(class_ids, minlength=class_count) counts one image's boxes, class by class.",
        "Put those in a table with a row for each image. Sum its columns, and then those of table > 0.",
    ],
    retired=True,
    solution=count_classes,
    mistakes=[
        Mistake(
            "an image counted once for each of its boxes",
            lambda *data: (count_classes(*data)[0],) * 2,
            "An image with two boxes of a class is still one image. Ask only whether its count is above 0.",
        ),
        Mistake(
            "repeated ids counted once",
            lambda *data: (count_classes(*data)[1],) * 2,
            "counts[class_ids] += 1 adds 1 only once, however often an id is repeated. Use np.bincount.",
        ),
        Mistake(
            "classes with no box left out",
            _count_without_minlength,
            "A count of 0 is the one that you most need to see. Pass minlength=class_count.",
        ),
        Mistake("images before boxes", lambda *data: count_classes(*data)[::-1], "Return the boxes first."),
    ],
    worked=[_build_count_case([[0, 0, 2], [], [0, 1]], 4)],
    generate=_generate_count_case,
    draw=_plot_counts,
    columns=("count of boxes", "count of images"),
)

# A Dataset


def _build_dataset_variant(
    transform_pixels: Function = torch.clone, transform_boxes: Function = lambda boxes, photo: boxes
) -> Function:
    """Return a `PhotoDataset` subclass that applies the two transforms to each correct item."""

    class FaultyDataset(PhotoDataset):
        def __getitem__(self, index: int) -> Item:
            pixels, rows = super().__getitem__(index)
            rows[:, 1:] = torch.as_tensor(transform_boxes(rows[:, 1:], self.images[index]))
            return transform_pixels(pixels), rows

    return FaultyDataset


def _normalize_by_photo_size(_: Tensor, photo: LabelledImage) -> Floats:
    return normalize_boxes(xyxy_to_cxcywh(photo.boxes_xyxy), width=photo.width, height=photo.height)


class _DatasetOutput(NamedTuple):
    length: int
    pixels: Tensor
    rows: Tensor
    dtype: str  # a float64 tensor has the correct values, but fails in a network


def _run_dataset(candidate: Function, images: list[LabelledImage], size: int, index: int) -> _DatasetOutput:
    dataset = candidate(images, size)
    pixels, rows = dataset[index]
    dtype = " and ".join(str(getattr(tensor, "dtype", None)) for tensor in (pixels, rows))
    return _DatasetOutput(len(dataset), pixels, rows, dtype)


def _build_photo(boxes_xyxy: Any, width: int, height: int) -> LabelledImage:
    """Return a blue image with an orange rectangle in each of `boxes_xyxy`."""
    boxes = np.array(boxes_xyxy, float).reshape(-1, 4)
    pixels = np.full((height, width, 3), (20, 70, 130), np.uint8)
    for left, top, right, bottom in boxes.astype(int):
        pixels[top:bottom, left:right] = 240, 200, 150
    return LabelledImage(Path("photo.png"), width, height, boxes, np.arange(len(boxes)) + 2, pixels=pixels)


def _build_dataset_case(images: list[LabelledImage], size: int, index: int) -> Case:
    photo = images[index]
    boxes = photo.boxes_xyxy.astype(int).tolist()
    summary = f"a {photo.width}×{photo.height} photo with " + (f"the boxes {boxes}" if boxes else "no boxes")
    return Case(f"item {index}, {summary}, at size {size}", (images, size, index))


def _generate_dataset_case(generator: np.random.Generator) -> Case:
    """No scale is below 1/2, so the result is the same with any letterbox that passed lesson 02."""
    size = 32 * int(generator.integers(1, 4))
    sizes_wh = generator.integers(30, 2 * size, (generator.integers(1, 4), 2)).tolist()
    images = [_build_photo(generate_boxes(generator, *size_wh), *size_wh) for size_wh in sizes_wh]
    return _build_dataset_case(images, size, int(generator.integers(len(images))))


def _plot_item(axes: Axes, output: _DatasetOutput, *arguments: Any) -> None:
    plot_sample(axes, convert_item_to_sample(output.pixels, output.rows), ticks=True)


_TWO_PHOTOS = [_build_photo([[16, 8, 64, 40]], 128, 64), _build_photo([], 64, 96)]

DATASET = Exercise(
    title="Write a Dataset",
    difficulty="medium",
    minutes=10,
    hints=[
        "__init__ only stores its arguments. In __getitem__, start from letterbox(photo.read(), self.size).",
        "The pixels are torch.from_numpy(canvas).permute(2, 0, 1) / 255.",
        "Map the boxes with transform.to_canvas, divide by self.size, and convert to cxcywh, as above. "
        "np.column_stack adds the class ids, and also works with no boxes.",
    ],
    part="dataset",
    solution=PhotoDataset,
    run=_run_dataset,
    mistakes=[
        Mistake(
            "pixels from 0 to 255", _build_dataset_variant(lambda pixels: pixels * 255), "Divide them by 255."
        ),
        Mistake(
            "uint8 pixels",
            _build_dataset_variant(lambda pixels: (pixels * 255).round().byte()),
            "Divide the tensor by 255, which also converts it to float32.",
        ),
        Mistake(
            "float64 pixels",
            _build_dataset_variant(torch.Tensor.double),
            "Dividing in NumPy gives float64, and a network needs float32. Finish with .float().",
        ),
        Mistake(
            "channels last",
            _build_dataset_variant(lambda pixels: pixels.permute(1, 2, 0)),
            "PyTorch expects (3, height, width). permute(2, 0, 1) moves the last axis to the front.",
        ),
        Mistake(
            "reshape in place of permute",
            _build_dataset_variant(lambda pixels: pixels.permute(1, 2, 0).reshape(pixels.shape)),
            "reshape keeps the elements in their order, which mixes the channels. Use permute.",
        ),
        Mistake(
            "height and width swapped",
            _build_dataset_variant(lambda pixels: pixels.transpose(1, 2)),
            "The image is transposed, and its boxes are not. The order is permute(2, 0, 1).",
        ),
        Mistake(
            "boxes normalized by the photo's size",
            _build_dataset_variant(transform_boxes=_normalize_by_photo_size),
            "The network's input includes the padding. Map the boxes with transform.to_canvas first.",
        ),
        Mistake(
            "corners in place of center and size",
            _build_dataset_variant(transform_boxes=lambda boxes, _: cxcywh_to_xyxy(boxes)),
            "All four are between 0 and 1, so no error is raised. Convert xyxy to cxcywh.",
        ),
    ],
    worked=[_build_dataset_case(_TWO_PHOTOS, 64, 0), _build_dataset_case(_TWO_PHOTOS, 64, 1)],
    generate=_generate_dataset_case,
    draw=_plot_item,
    tolerance=1e-4,
)

# Collation


def _build_collate_variant(transform: Function) -> Function:
    def collate(items: list[Item]) -> tuple[Tensor, Tensor]:
        images, targets = collate_items(items)
        return images, transform(targets)

    return collate


def _collate_without_backgrounds(items: list[Item]) -> tuple[Tensor, Tensor]:
    return collate_items([item for item in items if len(item[1])] or items)


def _build_collate_case(box_counts: list[int], seed: int = 0) -> Case:
    generator = np.random.default_rng(seed)
    items = []
    for count in box_counts:
        rows = np.column_stack([generator.integers(6, size=count), generator.integers(1, 7, (count, 4)) / 10])
        items.append((torch.tensor(generator.random((3, 4, 4))).float(), torch.tensor(rows).float()))
    return Case(f"images with these numbers of boxes: {box_counts}", (items,))


def _generate_collate_case(generator: np.random.Generator) -> Case:
    box_counts = generator.integers(0, 4, generator.integers(1, 6)).tolist()
    return _build_collate_case(box_counts, int(generator.integers(1000)))


def _plot_batch(axes: Axes, batch: tuple[Tensor, Tensor], items: list[Item]) -> None:
    plot_targets(axes, batch[1])
    axes.text(0.5, 0.92, f"images: {tuple(batch[0].shape)}", ha="center")


COLLATE = Exercise(
    title="Write the collate function",
    difficulty="medium",
    minutes=8,
    hints=[
        "torch.stack joins the pixels along a new first axis. The rows need a loop over enumerate(items).",
        "torch.full((len(rows), 1), index) is the new column, and torch.cat([column, rows], dim=1) adds it.",
        "torch.cat(list_of_tensors) joins them all. It accepts tensors with no rows.",
    ],
    part="collate",
    solution=collate_items,
    references=[collate_samples],
    mistakes=[
        Mistake(
            "images numbered after the empty ones are skipped",
            lambda items: (collate_items(items)[0], _collate_without_backgrounds(items)[1]),
            "An image with no boxes is still in the batch, so it has an image index.",
        ),
        Mistake(
            "background images removed",
            _collate_without_backgrounds,
            "Background images reduce false positives. Stack every image.",
        ),
        Mistake(
            "a tensor made from an empty list",
            _build_collate_variant(lambda targets: torch.tensor(targets.tolist())),
            "With no boxes at all, the targets still need six columns: finish with .reshape(-1, 6).",
        ),
        Mistake(
            "no image index",
            _build_collate_variant(lambda targets: targets[:, 1:]),
            "Start each row with the position of its image in the batch. torch.full creates that column.",
        ),
        Mistake(
            "every index 0",
            _build_collate_variant(lambda targets: targets * torch.tensor([0, 1, 1, 1, 1, 1])),
            "All boxes would belong to the first image. Use each item's position in the batch.",
        ),
        Mistake(
            "images counted from 1",
            _build_collate_variant(lambda targets: targets + torch.tensor([1, 0, 0, 0, 0, 0])),
            "Each box would belong to the next image. images[0] is the first.",
        ),
        Mistake(
            "the index last",
            _build_collate_variant(lambda targets: targets.roll(-1, 1)),
            "The image index is the first column, before the class id.",
        ),
    ],
    worked=[_build_collate_case([2, 0, 1]), _build_collate_case([0, 0]), _build_collate_case([1])],
    generate=_generate_collate_case,
    draw=_plot_batch,
    columns=("images tensor", "targets tensor"),
)

# A split by groups


def split_by_group(group_ids: Ints, order: Ints, min_count: int) -> Bools:
    in_val = np.zeros(len(group_ids), bool)
    for group in order:
        if in_val.sum() >= min_count:
            break
        in_val |= group_ids == group
    return in_val


def _split_with_partial_group(group_ids: Ints, order: Ints, min_count: int) -> Bools:
    indices = np.concatenate([np.flatnonzero(group_ids == group) for group in order])
    return np.isin(np.arange(len(group_ids)), indices[:min_count])


def _build_split_case(group_ids: list[int], order: list[int], min_count: int) -> Case:
    description = f"the groups {group_ids}, the order {order} and min_count {min_count}"
    return Case(description, (np.array(group_ids), np.array(order), min_count))


def _generate_split_case(generator: np.random.Generator) -> Case:
    count = int(generator.integers(4, 8))
    group_ids = generator.permutation(np.repeat(np.arange(count), generator.integers(1, 5, count)))
    min_count = int(generator.integers(1, len(group_ids) // 2 + 1))
    return _build_split_case(group_ids.tolist(), generator.permutation(count).tolist(), min_count)


def _plot_split(axes: Axes, in_val: Bools, group_ids: Ints, order: Ints, min_count: int) -> None:
    columns = np.argsort(order)[group_ids]
    rows = np.array([np.sum(group_ids[:index] == group) for index, group in enumerate(group_ids)])
    axes.plot(columns[~in_val], rows[~in_val], "o", color=SKY, markersize=12, label="training")
    axes.plot(columns[in_val], rows[in_val], "^", color="black", markersize=12, label="validation")
    axes.set_xticks(range(len(order)), map(str, order))
    axes.set(xlabel="group, in the order given", yticks=[], xlim=(-0.6, len(order) - 0.4), ylim=(-0.6, 4.6))
    axes.legend(loc="upper center", ncols=2)


SPLIT = Exercise(
    title="Hold out whole groups",
    difficulty="medium",
    minutes=6,
    hints=[
        "Start with np.zeros(len(group_ids), bool). group_ids == group is a mask of one group's images.",
        "Loop over `order`. Stop once in_val.sum() >= min_count; otherwise add the group's mask with |=.",
    ],
    retired=True,
    solution=split_by_group,
    mistakes=[
        Mistake(
            "the last group divided",
            _split_with_partial_group,
            "Its other images stay in training, and that is a leak. A few too many do no harm.",
        ),
        Mistake(
            "groups counted, not images",
            lambda group_ids, order, min_count: np.isin(group_ids, order[:min_count]),
            "`min_count` is a number of images. Count them with in_val.sum().",
        ),
        Mistake(
            "one group too many",
            lambda group_ids, order, min_count: split_by_group(group_ids, order, min_count + 1),
            "Exactly `min_count` images are enough: stop at >=, not at >.",
        ),
        Mistake(
            "the mask inverted",
            lambda *split: ~split_by_group(*split),
            "True marks the images that are held out for validation.",
        ),
    ],
    worked=[_build_split_case([0, 0, 1, 2, 2, 2, 3], [1, 2, 0, 3], min_count) for min_count in (3, 4)],
    generate=_generate_split_case,
    draw=_plot_split,
)
