"""`yolo-edu train`, `eval`, `export` and `detect`, end to end."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from paths import ROOT

from yolo_edu.datasets.split import split_train_val
from yolo_edu.formats import read_dataset
from yolo_edu.images import read_image, write_image

SHIPPED_WEIGHTS = ROOT / "data" / "boards.pt"


@pytest.fixture(scope="module")
def boards_directory(run_command, tmp_path_factory):
    directory = tmp_path_factory.mktemp("commands") / "电路 boards"
    run_command("data", "boards", directory, "--count", 20, "--seed", 7)
    return directory


@pytest.fixture(scope="module")
def exported_path(run_command, boards_directory):
    process = run_command("export", SHIPPED_WEIGHTS, "--out", boards_directory.with_suffix(".onnx"), "--json")
    return Path(json.loads(process.stdout)["model"])


@pytest.fixture
def photos_directory(boards_directory, tmp_path):
    """Boards cropped to odd sizes, one wider than a tile, with names that share a prefix or a stem."""
    first, second = (read_image(path) for path in sorted((boards_directory / "images" / "test").iterdir()))
    (directory := tmp_path / "photos").mkdir()
    write_image(directory / "a.v1.png", first[:501, :603])
    write_image(directory / "a.v1.jpg", second)
    write_image(directory / "a.v2.png", np.hstack([first, second])[:, :1111])
    return directory


def parse_json_lines(process):
    return [json.loads(line) for line in process.stdout.splitlines()]


def test_train_then_eval(run_command, boards_directory, tmp_path):
    process = run_command(
        "train", boards_directory, "--epochs", 1, "--weights", SHIPPED_WEIGHTS, "--json", cwd=tmp_path
    )
    result = json.loads(process.stdout)
    assert Path(result["weights"]) == Path("runs/train-1/best.pt") and "100%" in process.stderr
    assert {path.name for path in tmp_path.glob("runs/train-1/*.pt")} == {"best.pt", "last.pt"}
    metrics = json.loads(
        run_command("eval", result["weights"], boards_directory, "--json", cwd=tmp_path).stdout
    )
    assert metrics["map50"] == pytest.approx(result["map50"]) and metrics["map50"] > 0.5


def test_eval_scores_the_split_of_the_run(run_cli, boards_directory, tmp_path):
    data = shutil.copytree(
        boards_directory, tmp_path / "data", ignore=shutil.ignore_patterns("val", "test", "*.yaml")
    )
    names = read_dataset(boards_directory).names
    (data / "data.yaml").write_text(json.dumps({"train": "images/train", "names": names}), encoding="utf-8")
    train, val = split_train_val(read_dataset(data).split("train"))
    assert "no record" in run_cli("eval", SHIPPED_WEIGHTS, data, "--no-page").stderr
    process = run_cli(
        "train", data, "--epochs", 1, "--weights", SHIPPED_WEIGHTS, "--out", tmp_path / "run", "--json"
    )
    weights = shutil.move(tmp_path / "run" / "best.pt", tmp_path / "shared.pt")
    run_cli("export", weights, "--out", tmp_path / "shared.onnx")

    for model in (weights, tmp_path / "shared.onnx"):
        scores = json.loads(run_cli("eval", model, data, "--json", "--no-page").stdout)
        assert scores.keys() >= {"split", "images", "map50", "map50_95", "classes"}
        assert scores["images"] == len(val)
        assert scores["map50"] == pytest.approx(json.loads(process.stdout)["map50"], abs=0.01)
    process = run_cli("eval", tmp_path / "shared.onnx", data, "--split", "train", "--no-page")
    assert (
        f"{len(train)} of which the model was trained on" in process.stdout
        and "overestimates" in process.stderr
    )


def test_train_with_no_data_uses_generated_boards(run_cli, tmp_path):
    assert "best.pt" in run_cli("train", "--minutes", 0.05, "--out", tmp_path).stdout
    assert (tmp_path / "best.pt").is_file()


def test_train_asks_about_unlabelled_images(run_cli, boards_directory, tmp_path):
    copy = shutil.copytree(boards_directory, tmp_path / "copy")
    for label in sorted((copy / "labels" / "train").iterdir())[:8]:
        label.unlink()
    assert "--unlabelled" in run_cli("train", copy, "--out", tmp_path / "run", status=1).stderr
    assert not (tmp_path / "run").exists()


def test_eval_prints_a_table(run_cli, boards_directory, exported_path):
    process = run_cli("eval", exported_path, boards_directory, "--split", "train", "--no-page")
    lines = process.stdout.splitlines()
    assert lines[0] == f"On {len(list((boards_directory / 'images' / 'train').iterdir()))} train images:"
    assert "no record of its training images" in process.stderr
    assert [line.split()[-1] for line in lines[2:8]] == [
        "open",
        "short",
        "mousebite",
        "spur",
        "copper",
        "pin-hole",
    ]
    label_count = sum(
        len(path.read_bytes().splitlines()) for path in (boards_directory / "labels" / "train").iterdir()
    )
    assert int(lines[8].split()[0]) == label_count


def test_checkpoint_and_export_give_same_boxes(run_cli, exported_path, photos_directory, tmp_path):
    checkpoint_lines, onnx_lines = (
        parse_json_lines(run_cli("detect", model, photos_directory, "--json", cwd=tmp_path))
        for model in (SHIPPED_WEIGHTS, exported_path)
    )
    assert [line["image"] for line in checkpoint_lines] == [
        str(path) for path in sorted(photos_directory.iterdir())
    ]
    for first, second in zip(checkpoint_lines, onnx_lines, strict=True):
        assert first["detections"]
        for expected, actual in zip(first["detections"], second["detections"], strict=True):
            assert expected["name"] == actual["name"]
            assert_allclose(
                [expected["score"], *expected["box"]], [actual["score"], *actual["box"]], atol=0.02
            )
    assert list(tmp_path.iterdir()) == [photos_directory]


def test_detect_saves_every_image_and_overwrites_nothing(run_cli, exported_path, photos_directory, tmp_path):
    (photos_directory / "broken.jpg").write_bytes(b"not an image")
    process = run_cli("detect", exported_path, photos_directory, "--out", tmp_path / "out", status=1)
    assert "broken.jpg" in process.stderr and len(list((tmp_path / "out").glob("*.jpg"))) == 3
    annotated = read_image(tmp_path / "out" / "a.v2.jpg").astype(int)
    assert (
        annotated.shape == (640, 1111, 3) and abs(annotated[..., 0] - annotated[..., 2]).max() > 100
    )  # color on gray
    assert (
        "already exists"
        in run_cli("detect", exported_path, photos_directory, "--out", tmp_path / "out", status=1).stderr
    )
    assert (
        "replace the image"
        in run_cli(
            "detect", exported_path, photos_directory, "--out", photos_directory, "--overwrite", status=1
        ).stderr
    )


def test_detect_with_onnx_imports_no_torch(run_command, exported_path, photos_directory):
    imports = run_command(
        "detect", exported_path, photos_directory, "--json", env={"PYTHONPROFILEIMPORTTIME": "1"}
    ).stderr
    assert " onnxruntime\n" in imports and " torch\n" not in imports


def test_invalid_arguments_are_reported(run_cli, boards_directory, exported_path, tmp_path):
    assert "no model file" in run_cli("detect", "missing.pt", boards_directory, status=1).stderr
    assert "no images" in run_cli("detect", exported_path, tmp_path, status=1).stderr
    assert "already exists" in run_cli("export", SHIPPED_WEIGHTS, "--out", exported_path, status=1).stderr


@pytest.mark.slow
def test_accuracy_on_deeppcb(run_command, real_data_directory, tmp_path):
    data, best, onnx = tmp_path / "deeppcb", tmp_path / "run" / "best.pt", tmp_path / "pcb.onnx"
    run_command("data", "deeppcb", data, "--source", real_data_directory / "DeepPCB")
    run_command("train", data, "--epochs", 16, "--out", best.parent)  # about 2,000 steps
    scores = json.loads(run_command("eval", best, data, "--split", "test", "--json", "--no-page").stdout)
    print(scores)
    assert scores["images"] == 500 and scores["map50"] >= 0.88
    run_command("export", best, "--out", onnx)
    lines = parse_json_lines(run_command("detect", onnx, data / "images" / "test", "--json"))
    assert len(lines) == 500
    assert sum(len(line["detections"]) for line in lines) == pytest.approx(3140, rel=0.25)

    run_command("export", best, "--out", int8_path := tmp_path / "int8.onnx", "--int8", data)
    int8 = json.loads(run_command("eval", int8_path, data, "--split", "test", "--json", "--no-page").stdout)
    print(int8)
    assert (
        int8_path.stat().st_size <= onnx.stat().st_size / 3 and int8["map50_95"] > scores["map50_95"] - 0.02
    )


@pytest.mark.slow
def test_fine_tuning_accuracy_on_real_photos(run_command, real_data_directory, tmp_path):
    data, weights = real_data_directory / "microcontrollers", real_data_directory / "yolov5n.pt"
    process = run_command("train", data, "--weights", weights, "--epochs", 10, "--out", tmp_path, "--json")
    assert json.loads(process.stdout)["map50"] > 0.6
