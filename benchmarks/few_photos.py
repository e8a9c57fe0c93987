"""mAP from 20, 50 and 100 photos: from scratch, from the official weights, and with their backbone frozen.

    python benchmarks/few_photos.py DATA
    python benchmarks/few_photos.py DATA --jobs 9    # on a GPU, which one run cannot saturate

DATA contains microcontrollers/ and yolov5n.pt. The output is data/few_photos.json, which lesson 14 plots.
Each of the 27 runs takes the same number of steps: by default, about what a laptop does in three minutes.
The committed file was made on one core, with: --steps 500 --seeds 1 --no-frozen
"""

import argparse
import json
import platform
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from yolo_edu.course.paths import DATA
from yolo_edu.datasets.split import split_train_val
from yolo_edu.formats import read_dataset
from yolo_edu.formats.download import MICROCONTROLLERS
from yolo_edu.ops.box_table import list_images
from yolo_edu.structures import AnnotatedDataset
from yolo_edu.training.budget import EpochBudget
from yolo_edu.training.distributed import open_distributed_context
from yolo_edu.training.history import Run
from yolo_edu.training.loop import fit
from yolo_edu.training.recipes import load_recipe, override_recipe
from yolo_edu.training.run import build_components
from yolo_edu.training.timer import TrainingTimer

PHOTO_COUNTS = (20, 50, 100)


def build_initializations(weights: Path) -> dict[str, dict]:
    """Return each initialization's name, with its overrides of the fast recipe."""
    return {
        "from scratch": {},
        "pretrained": {"weights": str(weights)},
        "pretrained, backbone frozen": {"weights": str(weights), "freeze": [10]},
    }


def split_photos(directory: Path) -> AnnotatedDataset:
    """Make a test split of 30%, as the dataset's own has only seven photos. Near-duplicates share a split."""
    dataset = read_dataset(directory)
    train, test = split_train_val(list_images(dataset), fraction=0.3)
    return AnnotatedDataset(dataset.names, {"train": train, "test": test}, MICROCONTROLLERS.flips)


def run_trial(photos: AnnotatedDataset, weights: Path, step_count: int, trial: tuple[str, int, int]) -> dict:
    """Train once. The seed also selects the photos, so that its subset of 50 includes its subset of 20."""
    initialization, photo_count, seed = trial
    candidates = photos.split("train")
    indices = np.random.default_rng(seed).permutation(len(candidates))[:photo_count]
    # A single epoch validates once, after the last step, so the test photos cannot influence the weights.
    splits = {"train": [candidates[index] for index in indices], "val": photos.split("test")}
    dataset = AnnotatedDataset(photos.names, splits, photos.flips)
    overrides = build_initializations(weights)[initialization] | {"seed": seed, "nosave": True}
    recipe = override_recipe(load_recipe("fast"), overrides)
    budget = EpochBudget(1, step_count, TrainingTimer(time.monotonic()).get_seconds)
    with open_distributed_context() as context, TemporaryDirectory() as run_directory:
        run = Run(Path(run_directory))
        fit(run, build_components(dataset, recipe, context), dataset, recipe, budget, context)
    [validation] = run.validations
    metrics = {"map50": round(validation.scores.map50, 3), "map50_95": round(validation.scores.map50_95, 3)}
    print(row := {"start": initialization, "photos": len(indices), "seed": seed, **metrics}, flush=True)
    return row


def describe_environment() -> dict[str, str]:
    with open_distributed_context() as context:
        is_gpu = context.device.type == "cuda"
        name = torch.cuda.get_device_name() if is_gpu else platform.processor() or platform.machine()
    return {"hardware": f"{name}, {context}", "python": platform.python_version(), "torch": torch.__version__}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=1000, help="optimizer steps in each run")
    parser.add_argument("--seeds", type=int, default=3, help="runs for each initialization and photo count")
    parser.add_argument("--no-frozen", action="store_true", help="omit the runs with a frozen backbone")
    parser.add_argument("--jobs", type=int, default=1, help="the number of parallel runs")
    parser.add_argument("--out", type=Path, default=DATA / "few_photos.json", help="the output JSON file")
    options = parser.parse_args()
    photos, weights = split_photos(options.data / "microcontrollers"), options.data / "yolov5n.pt"
    names = [name for name in build_initializations(weights) if not (options.no_frozen and "frozen" in name)]
    trials = product(names, PHOTO_COUNTS, range(options.seeds))
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        runs = list(pool.map(partial(run_trial, photos, weights, options.steps), trials))
    test_count = len(photos.split("test"))
    results = {**describe_environment(), "steps": options.steps, "held_out": test_count, "runs": runs}
    options.out.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
