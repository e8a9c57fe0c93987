"""Random evaluation results, and their metrics from pycocotools."""

from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from yolo_edu.ops.boxes import xywh_to_xyxy
from yolo_edu.structures import Detections, LabelledImage

NAMES = ["a", "b", "c", "d"]


def generate_results(seed):
    """Shifted and duplicate boxes, tied scores and IoUs, crowds, empty images, and over 100 of a class."""
    rng = np.random.default_rng(seed)
    results = []
    for index in range(rng.integers(1, 8)):
        count = rng.integers(0 if index else 1, 12)
        target_xywh, class_ids = rng.integers(4, 30, (count, 4)).astype(float), rng.integers(3, size=count)
        crowd = (rng.random(count) < 0.15) & (np.arange(count) > 0)
        copied_indices = rng.integers(max(count, 1), size=rng.integers(4) * count * (seed % 10 > 0))
        random_box_count = rng.choice([0, 5, 450]) * (seed % 10 > 0)
        detection_xywh = np.vstack(
            [
                target_xywh[copied_indices] + rng.integers(-2, 3, (len(copied_indices), 4)),
                rng.integers(4, 30, (random_box_count, 4)),
            ]
        )
        detection_class_ids = np.concatenate(
            [class_ids[copied_indices], rng.integers(4, size=random_box_count)]
        )
        detections = Detections(
            xywh_to_xyxy(detection_xywh), rng.random(len(detection_xywh)).round(2), detection_class_ids
        )
        results.append(
            (detections, LabelledImage(Path(), 64, 64, xywh_to_xyxy(target_xywh), class_ids, crowd=crowd))
        )
    return results


def build_coco(image_count, rows):
    dataset = COCO()
    annotations = [
        {
            "id": annotation_id,
            "image_id": image_id,
            "category_id": int(class_id),
            "area": (x2 - x1) * (y2 - y1),
        }
        | {"bbox": [x1, y1, x2 - x1, y2 - y1], **extra}
        for annotation_id, (image_id, (x1, y1, x2, y2), class_id, extra) in enumerate(rows, start=1)
    ]
    categories = [{"id": class_id} for class_id in range(len(NAMES))]
    dataset.dataset = {
        "images": [{"id": i} for i in range(image_count)],
        "categories": categories,
        "annotations": annotations,
    }
    dataset.createIndex()
    return dataset


def run_pycocotools(results, max_detections=100):
    targets, detections = [], []
    for image_id, (predicted, image) in enumerate(results):
        for box, class_id, crowd in zip(image.boxes_xyxy, image.class_ids, image.crowd, strict=True):
            targets.append((image_id, box, class_id, {"iscrowd": int(crowd)}))
        for box, class_id, score in zip(
            predicted.boxes_xyxy, predicted.class_ids, predicted.scores, strict=True
        ):
            detections.append((image_id, box, class_id, {"score": score}))
    reference = COCOeval(build_coco(len(results), targets), build_coco(len(results), detections), "bbox")
    reference.params.maxDets[-1] = max_detections
    reference.evaluate(), reference.accumulate(), reference.summarize()
    return reference
