import shutil

import pytest
import torch
from paths import ROOT

from yolo_edu.images import write_image
from yolo_edu.load import load_detector
from yolo_edu.model import device, pretrained
from yolo_edu.training.history import Run
from yolo_edu.utils.errors import InputError

CHECKPOINT = ROOT / "data" / "boards.pt"


def test_run_directory_official_name_and_detector_all_load(shipped_model, tmp_path, monkeypatch):
    for name in ("best.pt", "yolov5s.pt"):
        shutil.copy(CHECKPOINT, tmp_path / name)
    monkeypatch.setattr(pretrained, "get_download_directory", lambda: tmp_path)
    for source in (tmp_path, str(tmp_path), Run(tmp_path), "yolov5s", shipped_model.detector()):
        detector = load_detector(source, scale=0.5)
        assert (detector.names, detector.resize.scale) == (shipped_model.names, 0.5)


def test_directory_without_checkpoint_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"no model file at .*best\.pt"):
        load_detector(tmp_path)


def test_checkpoint_runs_on_the_device_that_training_would_choose(monkeypatch, board):
    monkeypatch.delenv(device.DEVICE_VARIABLE, raising=False)
    monkeypatch.setattr(device, "select_working_device", lambda _: torch.device("meta"))
    with pytest.raises(NotImplementedError, match="meta tensor"):  # that device has no values to return
        load_detector(CHECKPOINT).find(board[:640, :640])
    assert len(load_detector(CHECKPOINT, device="cpu").find(board[:640, :640])) > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "mps"}, "cannot run on device mps"),
        ({"scale": 0}, "above 0"),
        ({"scale": float("nan")}, "above 0"),
        ({"scale": 640}, "at most 8"),
    ],
)
def test_invalid_option_is_rejected(onnx_path, options, message):
    with pytest.raises(InputError, match=message):
        load_detector(onnx_path, **options)


def test_detect_command_takes_run_directory_and_filters(run_cli, board, tmp_path):
    shutil.copy(CHECKPOINT, tmp_path / "best.pt")
    write_image(path := tmp_path / "a.png", board[:640, :640].repeat(2, axis=0).repeat(2, axis=1))
    options = "--device", "cpu", "--scale", 0.5, "--classes", "spur", "--max-detections", 1, "--json"
    assert run_cli("detect", tmp_path, path, *options).stdout.count('"name": "spur"') == 1
    assert (
        "Did you mean `spur`"
        in run_cli("detect", tmp_path, path, "--classes", "spurs", status=1, cwd=tmp_path).stderr
    )
    assert not (tmp_path / "runs").exists()
