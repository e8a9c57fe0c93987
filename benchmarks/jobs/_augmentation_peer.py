"""The peer of `yolo-edu augment`: a typical Albumentations script, on every core.

python benchmarks/jobs/_augmentation_peer.py SRC DST COPIES
"""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import cv2
import numpy as np


def build_pipeline(box_format: str) -> A.Compose:
    """Compose the same transforms as `default_pipeline`."""
    transforms = [
        A.RandomBrightnessContrast(0.2, 0.2, p=1),
        A.Blur(blur_limit=(3, 5), p=0.15),
        A.MedianBlur(blur_limit=(3, 3), p=0.15),
        A.GaussNoise(std_range=(0.01, 0.05), p=0.25),
    ]
    return A.Compose(transforms, A.BboxParams(box_format, ["ids"], clip=True))


def augment_directory(source_directory: Path, output_directory: Path, copy_count: int) -> None:
    shutil.copytree(source_directory, output_directory)
    label_directory = output_directory / "labels/train"

    def augment_images(paths: list[Path]) -> None:
        pipeline = build_pipeline("yolo")
        letterbox = A.Compose(
            [A.LongestMaxSize(640), A.PadIfNeeded(640, 640, fill=114)],
            A.BboxParams("yolo", ["ids"], clip=True),
        )
        for path in paths:
            rows = np.loadtxt(label_directory / f"{path.stem}.txt", ndmin=2)
            sample = letterbox(image=cv2.imread(path), bboxes=rows[:, 1:], ids=rows[:, 0])
            for index in range(1, copy_count + 1):
                augmented, stem = pipeline(**sample), f"{path.stem}.aug{index}"
                cv2.imwrite(path.with_stem(stem), augmented["image"], [cv2.IMWRITE_JPEG_QUALITY, 92])
                rows = np.column_stack([augmented["ids"], augmented["bboxes"]])
                np.savetxt(label_directory / f"{stem}.txt", rows, "%d %.6f %.6f %.6f %.6f")

    paths, core_count = sorted(output_directory.glob("images/train/*")), os.cpu_count() or 1
    with ThreadPoolExecutor(core_count) as pool:
        list(pool.map(augment_images, [paths[start::core_count] for start in range(core_count)]))


if __name__ == "__main__":
    augment_directory(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
