"""The learner's own project: a plain PyTorch YOLOv5, into which passing answers are assembled."""
