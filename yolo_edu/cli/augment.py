"""`yolo-edu augment`: offline augmentation of a dataset."""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from yolo_edu.cli.convert import FlipsOption, Sources
from yolo_edu.cli.options import AsJson, Overwrite, Seed


def run_augment(
    source: Sources,
    destination: Annotated[Path, Argument(metavar="DST", help="The output directory, in YOLO format.")],
    copies: Annotated[int, Option(min=1, max=1000, help="Augmented copies for each training image.")],
    size: Annotated[
        int | None,
        Option(min=32, max=8192, help="The copies' side in px. Default: 640, or more if objects are small."),
    ] = None,
    pipeline: Annotated[
        Path | None, Option(help="An Albumentations YAML file, in place of the default pipeline.")
    ] = None,
    flips: FlipsOption = None,
    unlabelled: Annotated[
        Literal["ask", "background", "skip"], Option(help="How to treat images with no label file.")
    ] = "ask",
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Copy a dataset, and add augmented copies of its training images. SRC is never changed.

    \b
    Examples:
      yolo-edu augment my-photos more-photos --copies 4 --flips horizontal
      yolo-edu augment my-photos crops --copies 2 --size 1280 --pipeline crops.yaml
    """
    if not pipeline:
        _import_albumentations_without_torch()
    from yolo_edu.augment.offline import augment_dataset
    from yolo_edu.datasets.origins import PREVIEW_FILE_NAME

    image_counts = augment_dataset(
        source,
        destination,
        copies=copies,
        size=size,
        augmenter=pipeline,
        flips=flips,
        seed=seed,
        unlabelled=unlabelled,
        overwrite=overwrite,
    )
    preview = destination / PREVIEW_FILE_NAME
    if as_json:
        print(json.dumps({"folder": str(destination), "images": image_counts, "preview": str(preview)}))
    else:
        splits = ", ".join(f"{count:,} {split}" for split, count in image_counts.items())
        print(f"Wrote {destination}: {splits} images. Look at {preview} before you train.")


def _import_albumentations_without_torch() -> None:
    """Save 2 s of start-up: albumentations imports torch if it can, but only for `ToTensorV2`."""
    if "torch" not in sys.modules:
        sys.modules["torch"] = None  # type: ignore[assignment]  # makes the import raise ImportError
        try:
            import_module("albumentations")
        finally:
            del sys.modules["torch"]
