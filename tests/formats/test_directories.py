"""Which files below a dataset's directory are data, and in which split."""

import shutil

import pytest
import yaml
from formats.samples import (
    BOLT,
    CLASSES,
    IMAGE,
    NUT,
    NUT_ROW,
    collect_boxes,
    create_files,
    list_issues,
    make_coco,
    make_voc,
)

from yolo_edu.formats import read_dataset, write_dataset
from yolo_edu.training.recipes import dump_recipe, load_recipe
from yolo_edu.utils.files.manifest import ANY_CONTENTS, Manifest
from yolo_edu.utils.files.run_files import PLOT_FILE_NAMES

NUT_ONLY = {"train/a": [NUT]}
FLAT = {"a.jpg": IMAGE, "a.txt": NUT_ROW, "classes.txt": CLASSES}


def make_directories(root, first, second):
    files = {f"{first}/a.jpg": IMAGE, f"{first}/a.xml": make_voc(NUT)}
    return create_files(root, files | {f"{second}/b.jpg": IMAGE, f"{second}/b.xml": make_voc(BOLT)})


@pytest.mark.parametrize("train", ["train", "training photos", "photos"])
@pytest.mark.parametrize(
    ("name", "split"),
    [(name, "test") for name in ("test_photos", "test dataset", "test1", "TestData2", "holdout", "held-out")]
    + [(name, "test") for name in ("not_for_training", "do-not-train", "NoTrain", "held_back")]
    + [(name, "val") for name in ("valid_photos", "eval", "val2/images")],
)
def test_directory_name_gives_split(tmp_path, train, name, split):
    dataset = read_dataset(make_directories(tmp_path, train, name))
    assert (collect_boxes(dataset), dataset.findings) == (NUT_ONLY | {f"{split}/b": [BOLT]}, [])
    assert collect_boxes(read_dataset(tmp_path, splits=["train"])) == NUT_ONLY


@pytest.mark.parametrize(
    ("first", "second"),
    [("beakers", "test_tubes"), ("test1", "test2"), ("train", "train_night"), ("train", "train/test1")],
)
def test_other_directory_names_stay_train(tmp_path, first, second):
    assert collect_boxes(read_dataset(make_directories(tmp_path, first, second))) == NUT_ONLY | {
        "train/b": [BOLT]
    }


@pytest.mark.parametrize("name", ["prueba", "测试", "final/day1"])
def test_unknown_directory_beside_train_is_skipped(tmp_path, name):
    dataset = read_dataset(make_directories(tmp_path, "train", name))
    assert (collect_boxes(dataset), list_issues(dataset)) == (NUT_ONLY, [("image_left_out", "b.jpg")])
    assert "beside train" in dataset.findings[0].message


def test_class_directory_beside_train_is_train(tmp_path):
    create_files(make_directories(tmp_path, "train", "Bolt"), {"classes.txt": CLASSES})
    assert collect_boxes(read_dataset(tmp_path)) == NUT_ONLY | {"train/b": [BOLT]}


def test_annotation_file_name_gives_split(tmp_path):
    files = {"train.json": make_coco({"a.jpg": [NUT]}), "holdout.json": make_coco({"b.jpg": [BOLT]})}
    dataset = read_dataset(create_files(tmp_path, files | {"a.jpg": IMAGE, "b.jpg": IMAGE}))
    assert collect_boxes(dataset) == NUT_ONLY | {"test/b": [BOLT]}


@pytest.mark.parametrize("config", [{}, {"data.yaml": "train: .\nnames: [nut]"}])
@pytest.mark.parametrize(
    "names",
    [
        ["runs/train-1/curves.png", "runs/detect-2/a.jpg", "runs/detect-2/yolo/labels/a.txt"],
        ["runs/train/exp/train_batch0.jpg", "runs/detect/predict/x.jpg"],
        ["AnnotationsVisualization/a.jpg", "SegmentationClass/a.png", "previews/day/a.jpg"],
        ["a_preview.jpg"],
    ],
)
def test_generated_images_are_ignored(tmp_path, config, names):
    dataset = read_dataset(create_files(tmp_path, FLAT | config | dict.fromkeys(names, IMAGE)))
    assert (collect_boxes(dataset), dataset.findings) == (NUT_ONLY, [])


@pytest.mark.parametrize("output_directory", [".", "experiment"])
def test_outputs_in_any_directory_are_ignored(tmp_path, output_directory):
    outputs = dict.fromkeys([*PLOT_FILE_NAMES, "day/x.jpg"], IMAGE) | {
        "settings.yaml": dump_recipe(load_recipe("fast"))
    }
    Manifest(create_files(tmp_path / output_directory, outputs), "detect").record_files(
        {"day/x.jpg": ANY_CONTENTS}
    )
    dataset = read_dataset(create_files(tmp_path, FLAT))
    assert (collect_boxes(dataset), dataset.findings) == (NUT_ONLY, [])


def test_data_yaml_can_list_images_in_runs(tmp_path):
    files = {"runs/detect-1/yolo/images/b.jpg": IMAGE, "runs/detect-1/yolo/labels/b.txt": NUT_ROW}
    files |= {"images/a.jpg": IMAGE, "labels/a.txt": NUT_ROW}
    create_files(tmp_path, files | {"data.yaml": "train: [images, runs/detect-1/yolo/images]\nnames: [nut]"})
    assert collect_boxes(read_dataset(tmp_path)) == NUT_ONLY | {"train/b": [NUT]}


def test_preview_does_not_compete_for_labels(tmp_path):
    dataset = read_dataset(
        create_files(tmp_path, {"photos/a.jpg": IMAGE, "saved/a.xml": make_voc(NUT), "vis/a.jpg": IMAGE})
    )
    assert [image.path.parent.name for image in dataset.splits["train"]] == ["photos"]


@pytest.mark.parametrize(("name", "kind"), [("drawn", "image_left_out"), ("backgrounds", "no_label_file")])
def test_unlabelled_directory_with_repeated_names(tmp_path, name, kind):
    assert list_issues(read_dataset(create_files(tmp_path, FLAT | {f"{name}/a.jpg": IMAGE}))) == [
        (kind, "a.jpg")
    ]


def test_labelled_directory_named_mask_is_data(tmp_path):
    dataset = read_dataset(make_directories(tmp_path, "mask", "no_mask"))
    assert collect_boxes(dataset) == NUT_ONLY | {"train/b": [BOLT]}


@pytest.mark.parametrize("transfer", [shutil.copytree, shutil.move])
@pytest.mark.parametrize("source", ["", "data.yaml"])
def test_stale_path_never_selects_other_copy(tmp_path, transfer, source):
    original, copy = tmp_path / "电路 #1", tmp_path / "copy"
    write_dataset(read_dataset(make_directories(tmp_path / "input", "train", "val")), original)
    assert yaml.safe_load((original / "data.yaml").read_bytes())["path"] == original.resolve().as_posix()
    transfer(original, copy)
    shutil.rmtree(copy / "images/val")
    dataset = read_dataset(copy / source)
    assert [image.path for images in dataset.splits.values() for image in images] == [
        copy / "images/train/a.jpg"
    ]


def test_path_is_followed_past_unrelated_local_images(tmp_path):
    create_files(
        tmp_path,
        {"parts/images/a.jpg": IMAGE, "parts/labels/a.txt": NUT_ROW, "project/images/logo.jpg": IMAGE},
    )
    create_files(tmp_path, {"project/data.yaml": "path: ../parts\ntrain: images\nnames: [nut]"})
    assert collect_boxes(read_dataset(tmp_path / "project/data.yaml")) == NUT_ONLY
