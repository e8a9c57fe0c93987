import pytest
from paths import ROOT

from yolo_edu.datasets.boards import DEFECTS, defect_board
from yolo_edu.evaluation import evaluate
from yolo_edu.formats import read_dataset
from yolo_edu.load import load_detector

DATA = ROOT / "data"


def test_model_map_on_unseen_generated_boards():
    detector = load_detector(DATA / "boards.pt")
    metrics = evaluate(detector, map(defect_board, range(20)), DEFECTS)
    assert detector.names == DEFECTS
    assert metrics.map50 > 0.93 and metrics.map50_95 > 0.65


@pytest.mark.slow
def test_model_map_on_deeppcb(real_data_directory):
    dataset = read_dataset(real_data_directory / "DeepPCB", splits=["train"])
    metrics = evaluate(load_detector(DATA / "boards.pt"), dataset.split("train")[::4], dataset.names)
    assert metrics.map50 > 0.90


def test_photos_are_a_valid_dataset_with_credits():
    dataset = read_dataset(DATA / "photos")
    photos, credits = dataset.split("train"), (DATA / "README.md").read_text(encoding="utf-8")
    assert len(photos) == 4 and not dataset.findings
    assert {class_id for photo in photos for class_id in photo.class_ids} == set(range(len(dataset.names)))
    for photo in photos:
        assert f"`{photo.path.name}` | {photo.width} × {photo.height}" in credits
