"""Plant 30 label errors in a dataset, and count those among the 50 that `eval` reports.

    python benchmarks/label_errors.py MODEL DATA --split test --seeds 100 101 102

Ten boxes are removed, ten get another class, and ten are loosened: each side moves outwards by 10% to 30% of
the box's size, which leaves an IoU of about 0.5. The boxes are drawn at random from all labels, whether or
not the model can detect them. An error counts only if it is reported as its own kind. No file is changed.
"""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np

from yolo_edu.analysis import outcome
from yolo_edu.evaluation import predict
from yolo_edu.formats import read_dataset
from yolo_edu.load import load_detector
from yolo_edu.ops.boxes import clip_boxes
from yolo_edu.ops.iou import compute_iou
from yolo_edu.reporting.label_errors import find_label_errors

KINDS, COUNT_PER_KIND = ("missing box", "wrong class", "loose box"), 10


def plant_errors(images, class_count, seed):
    """Return changed copies of `images`, and the (kind, image path, box) of each error."""
    rng, planted = np.random.default_rng(seed), []
    images = [
        replace(image, boxes_xyxy=image.boxes_xyxy.copy(), class_ids=image.class_ids.copy())
        for image in images
    ]
    labels = [(image, index) for image in images for index in range(len(image.class_ids))]
    for number, label_index in enumerate(rng.choice(len(labels), len(KINDS) * COUNT_PER_KIND, replace=False)):
        (image, index), kind = labels[label_index], KINDS[number // COUNT_PER_KIND]
        box = image.boxes_xyxy[index]
        if kind == "missing box":
            image.class_ids[index] = -1
        elif kind == "wrong class":
            image.class_ids[index] = (image.class_ids[index] + rng.integers(1, class_count)) % class_count
        else:
            margins = rng.uniform(0.1, 0.3, 4) * np.tile(box[2:] - box[:2], 2) * (-1, -1, 1, 1)
            box[:] = clip_boxes(box + margins, width=image.width, height=image.height)
        planted.append((kind, image.path, box.copy()))
    for image in images:
        is_kept = image.class_ids >= 0
        for field in ("boxes_xyxy", "class_ids", "difficult", "crowd"):
            setattr(image, field, getattr(image, field)[is_kept])
    return images, planted


def count_found(results, names, confidence, seed):
    """Return how many planted errors of each kind are reported. `results` are those of `predict`."""
    all_detections, images = zip(*results, strict=True)
    images, planted = plant_errors(images, len(names), seed)
    outcomes = [outcome(*result, confidence) for result in zip(all_detections, images, strict=True)]
    reported = find_label_errors(outcomes, all_detections, names)
    return Counter(
        kind
        for kind, path, box in planted
        if any(
            (error.kind, error.image.path) == (kind, path) and compute_iou(error.box_xyxy, box) >= 0.5
            for error in reported
        )
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--split", default="test")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(100, 120))
    arguments = parser.parse_args()
    dataset, detector = (
        read_dataset(arguments.data, splits=(arguments.split,)),
        load_detector(arguments.model),
    )
    results, totals = list(predict(detector, dataset.split(arguments.split), dataset.names)), []
    for seed in arguments.seeds:
        counts = count_found(results, dataset.names, detector.confidence, seed)
        totals.append(counts.total())
        print(f"seed {seed}: {totals[-1]} of 30 ({', '.join(f'{counts[kind]} {kind}' for kind in KINDS)})")
    print(f"mean {np.mean(totals):.1f}, from {min(totals)} to {max(totals)}")


if __name__ == "__main__":
    main()
