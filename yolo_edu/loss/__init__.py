"""YOLOv5's loss. `matcher` assigns targets to anchors, and `criterion` computes the loss terms."""

from yolo_edu.loss.criterion import LossSettings, YoloLoss

__all__ = ["LossSettings", "YoloLoss"]
