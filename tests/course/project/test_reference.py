"""The reference project, against upstream's numbers and as a program that runs without `yolo_edu`."""

import runpy
import shutil
import subprocess
import sys

import matplotlib.cbook
import numpy as np
import pytest
import torch
from paths import TESTS
from PIL import Image

from yolo_edu.course.paths import DATA
from yolo_edu.course.project.assembly import write_project
from yolo_edu.course.project.reference import boxes, data, detect, model, train
from yolo_edu.datasets.boards import COMPONENTS, DEFECTS, component_board, defect_board
from yolo_edu.evaluation import evaluate
from yolo_edu.formats import write_dataset
from yolo_edu.load.onnx import load_onnx
from yolo_edu.model.checkpoint import load_model
from yolo_edu.structures import AnnotatedDataset

ROW = "1 0.5 0.25 0.2 0.1"


def write_labelled_image(directory, label_content, label_name="labels/a.b.txt"):
    for name, content in (("images/a.b.JPG", b""), ("images/._a.jpg", b""), (label_name, label_content)):
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(content)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (ROW.encode(), "images/a.b.txt"),
        (ROW.encode(), "labels/a.b.TXT"),
        (f"\ufeff{ROW}\r\n\r\n".encode(), "labels/a.b.txt"),
        (b" 1.0\t5.0e-01 .25 0.200 1e-1 \n", "labels/a.b.txt"),
    ],
)
def test_label_variants_are_read_alike(tmp_path, content, name):
    write_labelled_image(tmp_path, content, name)
    ((_, text),) = data.read_labels(tmp_path / "images", 2)
    assert list(map(float, text.split())) == [1, 0.5, 0.25, 0.2, 0.1]


@pytest.mark.parametrize("line", ["2 0.5 0.5 0.1 0.1", "0 320 240 50 50", "0 0,5 0,5 0,1 0,1", ROW + " 0.9"])
def test_invalid_label_names_its_file_and_line(tmp_path, line):
    write_labelled_image(tmp_path, f"{ROW}\n{line}".encode())
    with pytest.raises(SystemExit, match=r"a\.b\.txt, line 2: expected a class id below 2"):
        data.read_labels(tmp_path / "images", 2)


@pytest.mark.parametrize("text", ["", "names: [", "names: [a]", "names: [a]\ntrain: [x, y]\nval: z"])
def test_invalid_data_yaml_is_named(tmp_path, text):
    (tmp_path / "data.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(SystemExit, match=r"data\.yaml must give"):
        train.main([str(tmp_path)])


@pytest.mark.parametrize(
    ("text", "root"),
    [
        ("train: ../train/images\nval: ../valid/images\nnames: [a, b]", "."),
        ("path: /moved\ntrain: train/images\nval: valid/images\nnames: {1: b, 0: a}", "."),
        ("path: photos\ntrain: train/images\nval: valid/images\nnames: [a, b]", "photos"),
    ],
)
def test_data_yaml_variants_give_the_same_dataset(tmp_path, monkeypatch, text, root):
    for split in ("train", "valid"):
        (tmp_path / root / split).mkdir(parents=True)
        write_labelled_image(tmp_path / root / split, ROW.encode())
    (tmp_path / "data.yaml").write_text(text, encoding="utf-8")
    validation_calls = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(train, "train", lambda *_: None)
    monkeypatch.setattr(
        train, "save_and_validate", lambda *arguments: validation_calls.append(arguments) or 0
    )
    train.main([str(tmp_path)])
    assert validation_calls[0][3:] == (["a", "b"], [(tmp_path / root / "valid/images/a.b.JPG", ROW)])


def test_read_image_applies_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # the orientation tag: rotate by 90 degrees
    Image.new("RGB", (30, 20)).save(tmp_path / "a.jpg", exif=exif)
    assert boxes.read_image(tmp_path / "a.jpg").shape == (30, 20, 3)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("name", ["missing", "text", "."])
def test_unreadable_model_or_image_is_named(tmp_path, monkeypatch, name):
    (tmp_path / "text").write_bytes(b"text")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["detect.py", name, name])
    with pytest.raises(SystemExit, match=f"Expected the model.onnx that train.py writes, got {name}:"):
        runpy.run_module(detect.__name__, run_name="__main__")
    with pytest.raises(SystemExit, match=f"{name} is missing or corrupt"):
        boxes.read_image(name)


def test_crops_keep_boxes_on_their_objects(tmp_path):
    pixels = np.zeros((200, 300, 3), np.uint8)
    pixels[40:60, 120:180] = 255
    boxes.cv2.imwrite(str(tmp_path / "a.png"), pixels)
    images, targets = next(iter(data.build_loader([(tmp_path / "a.png", ROW)], 320, 96, "all", seed=0)))
    assert len(targets) > len(images) / 2
    for index, _, *box in targets.tolist():
        rows, columns = torch.nonzero(images[int(index), 0] > 0.7).T
        extent = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        np.testing.assert_allclose(boxes.cxcywh_to_xyxy(np.array(box)) * 96, extent, atol=1.6)


def test_official_weights_find_upstream_boxes(golden, real_data_directory, tmp_path):
    case, network = golden["official_yolov5n"], model.YOLOv5(80)
    train.load_weights(network, real_data_directory / "yolov5n.pt")
    anchors = network.model[24].anchors
    network.register_forward_hook(lambda _, __, levels: model.decode(levels, anchors, model.STRIDES))
    model.export_onnx(network, tmp_path / "model.onnx", 640, [""] * 80)
    image = boxes.read_image(matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    rows = detect.detect(detect.InferenceSession(tmp_path / "model.onnx"), image)
    expected = np.array([row[1:] for row in case["detections"]])
    assert rows[:, 5].tolist() == [27, 0, 0]  # COCO's tie, person, person
    np.testing.assert_allclose(rows[:, :4], expected[:, 1:], atol=case["pixel_tolerance"])
    np.testing.assert_allclose(rows[:, 4], expected[:, 0], atol=case["score_tolerance"])


def test_package_scores_the_onnx_file_as_the_project_does(tmp_path):
    boards, network = [defect_board(seed) for seed in range(3)], model.YOLOv5(len(DEFECTS))
    write_dataset(AnnotatedDataset(DEFECTS, {"train": boards, "val": boards[:1]}), tmp_path / "boards")
    network.load_state_dict(load_model(DATA / "boards.pt").network.state_dict())
    labels = data.read_labels(tmp_path / "boards/images/train", len(DEFECTS))
    map50 = train.save_and_validate(network, tmp_path, 640, list(DEFECTS), labels)
    assert map50 > 0.8
    assert map50 == pytest.approx(
        evaluate(load_onnx(tmp_path / "model.onnx"), boards, DEFECTS).map50, abs=0.02
    )


@pytest.mark.slow
def test_assembled_project_trains_and_detects_without_the_package(tmp_path):
    project = shutil.copytree(TESTS / "stored/format-1/my-lessons/my_detector", tmp_path / "mój detektor")
    write_project(project, project)
    (project / "yolo_edu.py").write_text("raise ImportError", encoding="utf-8")  # shadows the package
    boards = [component_board(seed, (192, 256)) for seed in range(3)]
    write_dataset(AnnotatedDataset(COMPONENTS, {"train": boards[:2], "val": boards[2:]}), project / "boards")

    def run_script(*arguments):
        return subprocess.run([sys.executable, *arguments], cwd=project, capture_output=True)

    assert run_script("-c", "import yolo_edu").returncode == 1
    result = run_script("train.py", "boards", "--minutes", "0.001", "--device", "cpu")
    assert (result.returncode, result.stderr) == (0, b"")
    (run,) = (project / "runs").iterdir()
    assert "model.24.m.1.bias" in torch.load(run / "weights.pt") and any(run.glob("events.out.tfevents.*"))
    assert load_onnx(run / "model.onnx").names == list(COMPONENTS)
    image_path = next((project / "boards/images/val").iterdir())
    assert run_script("detect.py", run / "model.onnx", image_path).returncode == 0
