import csv
import json
import shutil
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from nbclient import NotebookClient
from synthetic_data import make_clean_dataset, make_photo
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from yolo_edu import analysis
from yolo_edu.course.paths import ROOT
from yolo_edu.datasets.boards import generate_boards
from yolo_edu.evaluation.metrics import DetectionMetrics
from yolo_edu.export import export_onnx
from yolo_edu.images import write_image
from yolo_edu.load import load_detector
from yolo_edu.model.checkpoint import load_model, save_model
from yolo_edu.plots import evaluation
from yolo_edu.plots.history import plot_history
from yolo_edu.structures import AnnotatedDataset, Detections
from yolo_edu.training import validation
from yolo_edu.training.callbacks import build_default_callbacks
from yolo_edu.training.callbacks.base import Callback
from yolo_edu.training.callbacks.csv_logger import CsvLogger
from yolo_edu.training.history import Run, StepRecord, ValidationRecord
from yolo_edu.training.run import train
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.files.run_files import PLOT_FILE_NAMES

SHIPPED_MODEL_PATH = ROOT / "data" / "boards.pt"
BEST_MODEL_PLOTS = ("precision-recall.png", "confidence.png", "confusion-matrix.png", "worst-predictions.png")


@pytest.fixture(scope="module")
def boards():
    generated = generate_boards(10)
    return AnnotatedDataset(
        generated.names, {"train": generated.split("train")[:2], "val": generated.split("train")[2:4]}
    )


def train_briefly(boards, directory, **options):
    return train(boards, directory, **{"epochs": 3, "weights": str(SHIPPED_MODEL_PATH)} | options)


@pytest.fixture(scope="module")
def run(boards, tmp_path_factory):
    return train_briefly(boards, tmp_path_factory.mktemp("run"))


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_events(directory):
    return EventAccumulator(str(directory), {"scalars": 0, "histograms": 0, "images": 0}).Reload()


def test_default_callbacks_write_csv_plots_and_tensorboard(run):
    assert {path.name for path in run.folder.glob("*.png")} == set(PLOT_FILE_NAMES)
    table, log = read_rows(run.folder / "results.csv"), read_events(run.folder)
    map50 = pytest.approx([item.scores.map50 for item in run.validations], abs=1e-5)
    assert [float(row["mAP50"]) for row in table] == map50
    assert [item.value for item in log.Scalars("validation/mAP50")] == map50
    assert len(read_rows(run.folder / "steps.csv")) == len(run.steps)
    assert len(log.Tags()["images"]) == len(PLOT_FILE_NAMES)
    assert sum(node.op == "aten::_convolution" for node in log.Graph().node) == 60  # as in YOLOv5n
    assert [item.step for item in log.Histograms("weights/00 Conv")] == list(range(len(run.steps) + 1))


def test_callbacks_do_not_change_weights(run, boards, tmp_path):
    plain_run = train_briefly(boards, tmp_path, default_callbacks=False)
    first, second = (load_model(item.folder / "last.pt").network.state_dict() for item in (run, plain_run))
    assert all(torch.equal(first[key], second[key]) for key in first)


def test_overwritten_run_leaves_no_stale_reports(run, boards, tmp_path):
    shutil.copytree(run.folder, tmp_path, dirs_exist_ok=True)
    (foreign_log := tmp_path / "events.out.tfevents.1.theirs").touch()
    train_briefly(boards, tmp_path, overwrite=True, epochs=1, noplots=True)
    tags = (log := read_events(tmp_path)).Tags()
    # One validation of the initial weights, and one of the epoch.
    assert len(read_rows(tmp_path / "results.csv")) == len(log.Scalars("validation/mAP50")) == 2
    assert not (tags["images"] or tags["histograms"] or tags["graph"] or list(tmp_path.glob("*.png")))
    assert foreign_log.exists()


@pytest.mark.parametrize("includes_defaults", [False, True])
def test_user_callbacks_add_to_the_defaults(tiny_dataset, tmp_path, includes_defaults):
    class RecordingCallback(Callback):
        def on_train_end(self, run):
            row_counts.append(len(read_rows(run.folder / "results.csv")))

    row_counts = []
    callbacks = [*(build_default_callbacks(plots=False) if includes_defaults else []), RecordingCallback()]
    run = train(tiny_dataset, tmp_path, epochs=2, noplots=True, callbacks=callbacks)
    assert row_counts == [2] and len(read_rows(tmp_path / "steps.csv")) == len(run.steps)
    assert len(list(tmp_path.glob("events.*"))) == 1


class InterruptAtValidation(Callback):
    """Ctrl-C after a validation has been reported, but before its epoch is saved."""

    def __init__(self, validation):
        self.validation = validation

    def on_validation_end(self, run, results):
        if len(run.validations) == self.validation:
            raise KeyboardInterrupt


def test_resumed_run_repeats_no_row_and_plots_earlier_best(boards, tmp_path, monkeypatch):
    fitness = property(lambda item: 1 / item.step if item.step else 0)  # the first epoch is the best
    monkeypatch.setattr(ValidationRecord, "fitness", fitness)
    monkeypatch.setattr(
        validation, "find_best_confidence", lambda results, names: float(results[0][0].scores[2])
    )
    uninterrupted, resumed = tmp_path / "whole", tmp_path / "broken"
    train_briefly(boards, uninterrupted)
    with pytest.raises(KeyboardInterrupt):
        train_briefly(boards, resumed, callbacks=[InterruptAtValidation(3)])

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(boards, resume=str(resumed), default_callbacks=False, step=raise_interrupt)
    assert load_model(resumed / "last.pt").confidence == load_model(uninterrupted / "best.pt").confidence
    train(boards, resume=str(resumed))

    assert (
        load_model(uninterrupted / "best.pt").confidence != load_model(uninterrupted / "last.pt").confidence
    )
    for name in (*BEST_MODEL_PLOTS, "curves.png", "steps.csv"):
        assert (resumed / name).read_bytes() == (uninterrupted / name).read_bytes(), name
    tables = [
        [row | {"seconds": 0} for row in read_rows(directory / "results.csv")]
        for directory in (uninterrupted, resumed)
    ]
    assert tables[0] == tables[1]
    for tag, count in (("loss/total", 3), ("validation/mAP50", 4)):  # the initial weights are validated too
        first, second = (
            [(at.step, at.value) for at in read_events(item).Scalars(tag)]
            for item in (uninterrupted, resumed)
        )
        assert first == second and len(first) == count


def test_csv_values_survive_a_temporary_lock(tmp_path, monkeypatch, caplog):
    names = ["=1+1", '螺母, "M3"']
    run, logger = Run(tmp_path), CsvLogger()
    logger.on_train_start(run, None, AnnotatedDataset(names, {}))
    scores = DetectionMetrics(names, np.array([0, 3]), np.array([[np.nan] * 10, np.linspace(0.9, 0, 10)]))

    def add_epoch(*steps):
        run.steps.extend(steps)
        run.validations.append(ValidationRecord(len(run.steps), 1.5, 7, scores))
        logger.on_validation_end(run, [])

    def raise_permission_error(*_, **__):
        raise PermissionError

    add_epoch(StepRecord(9, 9, 9, 9))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", raise_permission_error)
        add_epoch(StepRecord(1, 2, 3, 0.1), StepRecord(3, 4, 5, 0.3))
    logger.close()
    assert "results.csv cannot be written" in caplog.text
    _, second = read_rows(tmp_path / "results.csv")
    assert list(second.values()) == ["3", "1.5", "2", "3", "4", "0.2", "7", "0.9", "0.45", "", "0.9"]
    assert list(second)[-2:] == ["AP50 =1+1", 'AP50 螺母, "M3"']


def test_csv_that_stays_locked_is_written_under_another_name(tmp_path, monkeypatch):
    run, logger, open_path = Run(tmp_path), CsvLogger(), Path.open
    logger.on_train_start(run, None, AnnotatedDataset(["nut"], {}))
    run.steps += [StepRecord(1, 2, 3, 0.1), StepRecord(4, 5, 6, 0.2)]

    def open_unless_locked(path, *arguments, **options):
        if path.name == "steps.csv":
            raise PermissionError
        return open_path(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", open_unless_locked)
    logger.close()
    (recovered,) = tmp_path.glob("*-recovered-*")
    assert [row["box_loss"] for row in read_rows(recovered)] == ["1", "4"]


@pytest.mark.filterwarnings("error", "ignore:Glyph")
@pytest.mark.parametrize("class_count", [1, 80, 1000])
def test_figures_accept_any_class_count_and_names(class_count):
    names = [r"$\oops$ _螺母", *map(str, range(1, class_count))]
    image = make_photo(0, "$_$.png")
    image.class_ids = np.array([0, class_count - 1])
    results = [(Detections(image.boxes_xyxy[1:], np.array([0.9]), np.array([0])), image)]
    outcomes = [analysis.outcome(*results[0], 0.25)]
    for figure in (
        evaluation.plot_precision_curves(analysis.compute_precision_curves(results, names), names),
        evaluation.plot_confusion_matrix(
            analysis.compute_confusion_matrix(outcomes, class_count), names, 0.25
        ),
        evaluation.plot_mistakes(outcomes, names),
    ):
        FigureCanvasAgg(figure).draw()
        texts = [item.get_text() for item in figure.findobj(lambda artist: hasattr(artist, "get_text"))]
        assert any(names[0] in text for text in texts) and len(texts) < 150


def test_long_history_is_plotted_as_means():
    losses = np.tile([[1.0, 2, 0], [3, 6, 0]], (75_000, 1))
    box, objectness = plot_history(losses, np.zeros((0, 3))).axes[0].lines
    assert box.get_xdata()[-1] == 150_000
    assert box.get_ydata().tolist() == [2] * 150 and objectness.get_ydata().tolist() == [4] * 150


def test_single_class_classic_run_writes_all_plots(tmp_path):
    train(make_clean_dataset(), tmp_path, recipe="classic", epochs=1, imgsz=64, single_cls=True, workers=0)
    assert {path.name for path in tmp_path.glob("*.png")} == set(PLOT_FILE_NAMES)


def test_detect_defaults_to_stored_confidence_threshold(boards, tmp_path, run_cli):
    model, board = load_model(SHIPPED_MODEL_PATH), boards.split("val")[0].read()
    scores = model.detector()(board, confidence=0.25).scores
    model.confidence = float(scores[1:3].mean())
    save_model(model, tmp_path / "m.pt")
    export_onnx(load_model(tmp_path / "m.pt"), tmp_path / "m.onnx")
    for name in ("m.pt", "m.onnx"):
        assert len(load_detector(tmp_path / name)(board)) == 2
    write_image(tmp_path / "board.png", board)
    for options, count in ([], 2), (["--conf", 0.25], len(scores)):
        result = run_cli("detect", tmp_path / "m.onnx", tmp_path / "board.png", "--json", *options)
        assert len(json.loads(result.stdout)["detections"]) == count

    contents = torch.load(tmp_path / "m.pt", weights_only=True)
    torch.save(contents | {"confidence": 25}, tmp_path / "m.pt")
    with pytest.raises(InputError, match="corrupt"):
        load_model(tmp_path / "m.pt")
    del contents["confidence"]
    torch.save(contents, tmp_path / "m.pt")
    assert load_detector(tmp_path / "m.pt").confidence == 0.25


def test_curves_are_live_only_in_a_kernel(tmp_path):
    callbacks = build_default_callbacks()
    assert "LiveCurves" not in [type(item).__name__ for item in callbacks]
    for callback in callbacks:
        callback.close()

    source = f"""
import sys
sys.path[:0] = {sys.path!r}
from synthetic_data import make_clean_dataset
from yolo_edu.training.run import train
run = train(make_clean_dataset(), "run", epochs=2)
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    bar, curves = notebook.cells[0].outputs  # each replaced in place, and nothing on stderr
    assert bar.data["text/plain"].startswith("Training 100%")
    assert curves.data["text/html"].startswith('<img alt="The three terms')
