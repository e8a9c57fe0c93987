"""Weight transfer and frozen layers."""

import csv
from dataclasses import replace

import pytest
import torch
from numpy.testing import assert_allclose

from yolo_edu.course.paths import DATA
from yolo_edu.datasets.boards import DEFECTS, defect_board
from yolo_edu.evaluation import evaluate
from yolo_edu.model.checkpoint import Model, load_model
from yolo_edu.model.description import describe
from yolo_edu.model.network import Yolo
from yolo_edu.ops.tiling import ResizeConfig
from yolo_edu.structures import AnnotatedDataset
from yolo_edu.training.callbacks.csv_logger import CsvLogger
from yolo_edu.training.recipes import load_recipe, override_recipe
from yolo_edu.training.run import train
from yolo_edu.training.transfer import build_network, transfer_weights


def test_freezing_random_weights_logs_a_warning(caplog):
    build_network(override_recipe(load_recipe(), {"freeze": 10}), ["a"])
    assert "stay random" in caplog.text


@pytest.mark.parametrize("recipe", ["fast", "classic"])
def test_best_weights_never_score_below_the_initial_ones(recipe, shipped_model, tmp_path, caplog):
    boards = [defect_board(seed) for seed in range(4)]
    boards = [replace(board, class_ids=5 - board.class_ids) for board in boards]  # another class order
    dataset = AnnotatedDataset(DEFECTS[::-1], {"train": boards[:2], "val": boards[2:]})
    harmful = {"lr0": 1, "warmup_until": 0.01} if recipe == "fast" else {"imgsz": 64}
    run = train(
        dataset, tmp_path, recipe=recipe, weights=DATA / "boards.pt", epochs=1, device="cpu",
        callbacks=[CsvLogger()], default_callbacks=False, **harmful,
    )  # fmt: skip

    expected = evaluate(shipped_model.detector(), boards[2:], dataset.names).map50_95
    best = load_model(tmp_path / "best.pt")
    assert run.validations[-1].scores.map50_95 < expected - 0.1 and "initial weights" in caplog.text
    assert evaluate(best.detector(), boards[2:], dataset.names).map50_95 == pytest.approx(expected, abs=1e-3)
    assert best.names == dataset.names
    first_row = next(csv.DictReader((tmp_path / "results.csv").read_text("utf-8-sig").splitlines()))
    assert (first_row["step"], first_row["box_loss"]) == ("0", "")


def test_transfer_matches_classes_by_name():
    trained, tuned = (
        Model(Yolo(describe("n", 4)).eval(), list("abcd"), ResizeConfig()),
        Yolo(describe("n", 3)).eval(),
    )
    assert "2 of 3 classes" in transfer_weights(trained, tuned, ["d", "new", "a"])
    images = torch.rand(1, 3, 32, 32)
    assert_allclose(
        tuned.predict(images)[..., [0, 1, 2, 3, 4, 5, 7]].detach(),
        trained.network.predict(images)[..., [0, 1, 2, 3, 4, 8, 5]].detach(),
        atol=1e-4,
    )
