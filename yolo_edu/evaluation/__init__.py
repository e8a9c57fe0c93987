"""Measuring a detector. `evaluator` runs it over labelled images, and `metrics` computes mAP. No torch."""

from yolo_edu.evaluation.evaluator import evaluate, predict

__all__ = ["evaluate", "predict"]
