"""Files that users have stored must open in every later version. stored/README.md describes them."""

import json
import shutil

import numpy as np
import pytest
from paths import TESTS

from yolo_edu.inference import metadata
from yolo_edu.load import load_detector
from yolo_edu.model import checkpoint
from yolo_edu.training.run import train

STORED = TESTS / "stored"
FORMAT_1 = STORED / "format-1"
IMAGE = (np.arange(64 * 96 * 3).reshape(64, 96, 3) * 7 % 251).astype(np.uint8)


def assert_same_detections(detections, expected):
    assert detections.class_ids.tolist() == expected["class_ids"]
    np.testing.assert_allclose(detections.boxes_xyxy, expected["boxes_xyxy"], atol=0.02)
    np.testing.assert_allclose(detections.scores, expected["scores"], atol=1e-3)


@pytest.mark.parametrize("path", sorted(STORED.glob("*/model.*")), ids=lambda path: path.suffix[1:])
def test_stored_model_gives_same_detections(path):
    expected, detector = json.loads(path.with_name("expected.json").read_bytes()), load_detector(path)
    assert (detector.names, detector.confidence) == (expected["names"], expected["confidence"])
    assert list(detector.resize.input_hw) == expected["input_hw"]
    assert_same_detections(detector.find(IMAGE)[:5], expected)


def test_p3_only_checkpoint_gives_same_detections():
    expected = json.loads((FORMAT_1 / "finest-level/expected.json").read_bytes())
    detector = load_detector(FORMAT_1 / "finest-level/model.pt")
    assert (detector.names, detector.confidence) == (expected["names"], expected["confidence"])
    for name, detections in expected["images"].items():
        result = detector(FORMAT_1 / "runs/split/images/val" / name, confidence=0.05)
        assert_same_detections(result[:5], detections)


@pytest.mark.parametrize("name", ["fast", "fast-finest", "fast-finest-custom", "classic"])
def test_unfinished_run_resumes(name, tmp_path):
    runs_directory = shutil.copytree(FORMAT_1 / "runs", tmp_path / "runs")
    settings_path = runs_directory / name / "settings.yaml"
    settings = settings_path.read_text(encoding="utf-8").replace("device: null", "device: cpu")
    settings_path.write_text(settings.replace("/home/learner/runs", runs_directory.as_posix()), "utf-8")
    expected = json.loads((runs_directory / "expected.json").read_bytes())[name]

    run = train(resume=str(runs_directory / name))

    # The tolerance allows for processors that train in bfloat16.
    np.testing.assert_allclose([step.loss for step in run.steps], expected["losses"], rtol=0.02)
    np.testing.assert_allclose(
        [step.learning_rate for step in run.steps], expected["learning_rates"], atol=1e-8
    )
    assert [validation.image_count for validation in run.validations] == expected["validation_image_counts"]
    assert load_detector(run.folder / "best.pt").names == ["nut", "bolt"]
    assert not (run.folder / "resume.pt").exists()


def test_current_formats_have_stored_files():
    assert (STORED / f"format-{checkpoint.FORMAT_VERSION}" / "model.pt").exists()
    assert (STORED / f"format-{metadata.FORMAT_VERSION}" / "model.onnx").exists()
