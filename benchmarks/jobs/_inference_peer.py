"""Ultralytics' workloads for inference.py, on every core and with no plots. As a script, it runs one:

python _inference_peer.py detect|evaluate|export MODEL [SOURCE or DATA]
"""

import os
import sys
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = str(CORE_COUNT := os.cpu_count())


def load_peer_model(model_path):
    import torch
    from ultralytics import YOLO

    model = YOLO(model_path, task="detect")
    for event in ("on_predict_start", "on_val_start"):  # by default, it leaves one core idle
        model.add_callback(event, lambda _: torch.set_num_threads(CORE_COUNT))
    return model


def detect_objects(model_path, source):
    """Save an annotated JPEG of each image, or an annotated video, as `yolo-edu detect` does."""
    for _ in load_peer_model(model_path).predict(
        source, stream=True, save=True, project=Path.cwd(), name="out"
    ):
        pass


def evaluate_model(model_path, data_yaml):
    load_peer_model(model_path).val(data=data_yaml, split="train", iou=0.6, plots=False, project=Path.cwd())


def export_model(model_path, data_yaml=None):
    """Export a copy, as the output goes beside the checkpoint. Like yolo-edu, skip graph simplification."""
    Path("model.pt").write_bytes(Path(model_path).read_bytes())
    int8_options = {"quantize": 8, "data": data_yaml, "split": "train"} if data_yaml else {}
    load_peer_model("model.pt").export(format="onnx", imgsz=640, simplify=False, **int8_options)


if __name__ == "__main__":
    {"detect": detect_objects, "evaluate": evaluate_model, "export": export_model}[sys.argv[1]](*sys.argv[2:])
