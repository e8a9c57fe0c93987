"""My nms. Its exercise writes this file whenever it passes."""

from yolo_edu.ops.iou import compute_iou
import numpy as np


def nms(boxes_xyxy, scores, class_ids, iou_threshold):
    left, kept = np.argsort(-scores, kind="stable"), []
    while len(left):
        best, left = left[0], left[1:]
        kept.append(best)
        overlaps = compute_iou(boxes_xyxy[best], boxes_xyxy[left]) > iou_threshold
        left = left[~overlaps | (class_ids[left] != class_ids[best])]
    return kept


answer = nms
# yolo_edu revision: 1
