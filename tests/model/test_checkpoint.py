import hashlib
import io
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib import cbook
from numpy.testing import assert_allclose

from yolo_edu.export import export_onnx
from yolo_edu.load import load_detector
from yolo_edu.model.checkpoint import Model, load_model, save_model
from yolo_edu.model.description import describe
from yolo_edu.model.network import Yolo
from yolo_edu.ops.tiling import ResizeConfig
from yolo_edu.utils.errors import InputError

NAMES = ["螺母", 'it\'s "odd"\n']


@pytest.fixture
def model():
    torch.manual_seed(0)
    network = Yolo(describe("n", 2))
    network.head.anchors.mul_(1.5)
    network(torch.rand(2, 3, 64, 64))  # updates BatchNorm's running statistics
    return Model(network, NAMES, ResizeConfig((64, 96), scale=0.5, overlap=32))


def test_save_and_load_round_trip(model, tmp_path):
    save_model(model, tmp_path / "模型.pt")
    assert torch.load(tmp_path / "模型.pt", weights_only=True)["format_version"] == 1
    loaded = load_model(tmp_path / "模型.pt")
    assert (loaded.names, loaded.resize, loaded.network.description) == (
        NAMES,
        model.resize,
        describe("n", 2),
    )
    torch.testing.assert_close(loaded.network.state_dict(), model.network.state_dict(), atol=0, rtol=0)


def test_failed_or_refused_save_preserves_existing_file(model, tmp_path, monkeypatch):
    def raise_disk_full(contents, file):
        file.write(b"half")
        raise OSError("No space left on device")

    (path := tmp_path / "best.pt").write_bytes(b"old format_version")
    with pytest.raises(InputError, match="already exists"):
        save_model(model, path)
    monkeypatch.setattr(torch, "save", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        save_model(model, path, overwrite=True)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old format_version"


def test_loading_does_not_execute_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"model": Payload()}, tmp_path / "payload.pt")
    with pytest.raises(InputError, match=r"payload\.pt"):
        load_model(tmp_path / "payload.pt")
    assert not (tmp_path / "ran").exists()


def serialize_checkpoint(contents):
    torch.save(contents, buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("suffix", [".pt", ".onnx", ".txt"])
@pytest.mark.parametrize(
    "contents",
    [
        b"",
        b"<html>404",
        serialize_checkpoint(3),
        serialize_checkpoint({"a": torch.ones(1)}),
        serialize_checkpoint([1])[:-40],
    ],
    ids=len,
)
def test_invalid_file_error_names_the_file(tmp_path, suffix, contents):
    (path := tmp_path / f"invalid{suffix}").write_bytes(contents)
    with pytest.raises(InputError, match="invalid"):
        load_detector(path)


def test_newer_format_is_rejected(tmp_path):
    torch.save({"format_version": 2}, tmp_path / "new.pt")
    with pytest.raises(InputError, match="newer"):
        load_model(tmp_path / "new.pt")


@pytest.mark.parametrize("exported", [False, True])
def test_official_weights_match_upstream_detections(real_data_directory, golden, tmp_path, exported):
    case, path = golden["official_yolov5n"], real_data_directory / "yolov5n.pt"
    assert hashlib.sha256(path.read_bytes()).hexdigest().startswith("4f180cf2")
    if exported:
        export_onnx(load_model(path), path := tmp_path / "official.onnx")
    detector = load_detector(path)
    detections = detector(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    assert [detector.names[class_id] for class_id in detections.class_ids] == [
        row[0] for row in case["detections"]
    ]
    expected = np.array([row[1:] for row in case["detections"]])
    assert_allclose(detections.scores, expected[:, 0], atol=case["score_tolerance"])
    assert_allclose(detections.boxes_xyxy, expected[:, 1:], atol=case["pixel_tolerance"])
