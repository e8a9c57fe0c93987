"""The output of `write_dataset`, and round trips between formats."""

import json
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import yaml
from formats.samples import (
    IMAGE,
    NUT,
    create_files,
    make_voc,
    read_files,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from yolo_edu.formats import WRITABLE_FORMATS, read_dataset, write_dataset, yolo
from yolo_edu.formats import coco as coco_format
from yolo_edu.formats import createml as createml_format
from yolo_edu.structures import AnnotatedDataset, LabelledImage
from yolo_edu.utils.errors import InputError

SPECIAL_STEMS = [
    "a.v1",
    "a.v2",
    "test",
    "train",
    "val",
    "写真 1",
    "a&b",
    "5%20",
    "x.jpg",
    "annotations",
    "labels",
]


def make_image(name, boxes=(NUT[1:],), class_ids=(0,), size=(200, 120), **flags):
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    boxes = np.array(boxes, float).reshape(-1, 4)
    return LabelledImage(Path(name), *size, boxes, np.array(class_ids, int), pixels=pixels, **flags)


@st.composite
def generate_datasets(draw):
    special_names = ["nut", "Nut", "no", "007", "wing nut", "<a&b>", '"x": y', "螺母", "#1", "100%d", "🔩"]
    names = draw(st.lists(st.sampled_from(special_names), min_size=1, max_size=4, unique=True))
    stems = iter(draw(st.permutations(SPECIAL_STEMS)))
    splits = {}
    for split in draw(st.sets(st.sampled_from(["train", "val", "test"]), min_size=1).map(sorted)):
        splits[split] = []
        for _ in range(draw(st.integers(1, 3))):
            size = draw(st.sampled_from([(200, 120), (33, 77), (16001, 9)]))
            low, high = st.floats(0, 0.45), st.floats(0.55, 1)
            boxes = np.reshape(draw(st.lists(st.tuples(low, low, high, high), max_size=3)), (-1, 4)) * (
                size * 2
            )
            class_ids = [draw(st.integers(0, len(names) - 1)) for _ in boxes]
            flags = {
                flag: np.array([draw(st.booleans()) for _ in boxes], bool) for flag in ("difficult", "crowd")
            }
            splits[split].append(make_image(next(stems) + ".png", boxes, class_ids, size, **flags))
    return AnnotatedDataset(names, splits, draw(st.sampled_from(["none", "horizontal", "all"])))


@pytest.mark.parametrize("pair", list(product(WRITABLE_FORMATS, repeat=2)), ids="-".join)
@settings(max_examples=10)
@given(original=generate_datasets())
def test_format_pair_round_trips(pair, original):
    dataset = original
    with TemporaryDirectory() as temporary_directory:
        for step, format in enumerate(pair):
            write_dataset(dataset, Path(temporary_directory, str(step)), format)
            dataset = read_dataset(Path(temporary_directory, str(step)))
            assert dataset.findings == []
    assert (dataset.names, dataset.splits.keys()) == (original.names, original.splits.keys())
    assert dataset.flips == (original.flips if set(pair) <= {"yolo", "coco"} else "none")
    for split, images in original.splits.items():
        restored_images = {image.path.name: image for image in dataset.splits[split]}
        assert restored_images.keys() == {image.path.name for image in images}
        for image in images:
            restored = restored_images[image.path.name]
            np.testing.assert_allclose(restored.boxes_xyxy, image.boxes_xyxy, atol=0.01, rtol=0)
            assert restored.class_ids.tolist() == image.class_ids.tolist()
            assert restored.difficult.tolist() == (image.difficult & (pair == ("voc", "voc"))).tolist()
            assert restored.crowd.tolist() == (image.crowd & (pair == ("coco", "coco"))).tolist()


def test_formats_match_worked_examples(worked_examples):
    example = worked_examples["formats"]
    width, height = example["image_wh"]
    image = make_image("a.jpg", example["voc"]["input_xyxy"], example["voc"]["class_ids"], (width, height))
    rows = np.loadtxt(yolo.format_labels(image).splitlines())
    assert rows[:, 0].tolist() == example["voc"]["class_ids"]
    np.testing.assert_allclose(rows[:, 1:], example["voc"]["expected_cxcywh_norm"], atol=1e-6, rtol=0)
    written = json.loads(coco_format.format_labels([(image, "a.jpg")], ["a", "b"]))
    assert [annotation["bbox"] for annotation in written["annotations"]] == example["voc"][
        "expected_coco_xywh"
    ]

    text = "\n".join(f"0 {x} {y} {w} {h}" for x, y, w, h in example["yolo"]["input_cxcywh_norm"])
    labels = yolo.parse_labels(text, ["a"], width=width, height=height)
    np.testing.assert_allclose(labels.boxes_xyxy, example["yolo"]["expected_xyxy"], atol=0.01, rtol=0)

    boxes = [
        dict(zip(("x", "y", "width", "height"), box, strict=True))
        for box in example["createml"]["input_cxcywh"]
    ]
    text = json.dumps(
        [{"image": "a.jpg", "annotations": [{"label": "a", "coordinates": box} for box in boxes]}]
    )
    [labels] = createml_format.parse_labels(text)
    np.testing.assert_allclose(labels.boxes_xyxy, example["createml"]["expected_xyxy"], atol=1e-5, rtol=0)


def test_pycocotools_evaluates_written_coco_file(tmp_path):
    write_dataset(
        AnnotatedDataset(["螺母", "🔩"], {"val": [make_image("a.jpg"), make_image("b.jpg", (), ())]}),
        tmp_path / "out",
        "coco",
    )
    file = tmp_path / "out/annotations/instances_val.json"
    assert file.read_bytes().isascii()
    ground_truth = COCO(file)
    assert [category["name"] for category in ground_truth.cats.values()] == ["螺母", "🔩"]
    evaluator = COCOeval(
        ground_truth,
        ground_truth.loadRes([{"image_id": 1, "category_id": 1, "bbox": [20, 30, 60, 60], "score": 1}]),
        "bbox",
    )
    evaluator.evaluate(), evaluator.accumulate(), evaluator.summarize()
    assert evaluator.stats[0] == pytest.approx(1)


def test_yolo_val_split_is_taken_from_train(tmp_path):
    train = [make_image(f"{number:02}.png", class_ids=[number // 10]) for number in range(20)]
    write_dataset(
        AnnotatedDataset(["nut", "bolt"], {"train": train, "test": [make_image("t.png")]}),
        output_directory := tmp_path / "out",
    )
    config = yaml.safe_load((output_directory / "data.yaml").read_bytes())
    stems = {
        split: sorted(path.stem for path in (output_directory / config[split]).iterdir())
        for split in ("train", "val", "test")
    }
    assert sorted(stems["train"] + stems["val"]) == [f"{number:02}" for number in range(20)]
    assert 1 <= len(stems["val"]) <= 5 and stems["test"] == ["t"]
    assert {split: len(images) for split, images in read_dataset(output_directory).splits.items()} == {
        "train": 20,
        "test": 1,
    }


@pytest.mark.parametrize(
    ("image_count", "expected_stems"),
    [(1, [[]]), (2, [["0", "0.aug1", "0.aug2"], ["1", "1.aug1", "1.aug2"]])],
)
def test_image_moves_to_val_with_its_augmented_copies(tmp_path, image_count, expected_stems):
    train = [
        make_image(f"{number}{copy}.png") for number in range(image_count) for copy in ("", ".aug1", ".aug2")
    ]
    write_dataset(AnnotatedDataset(["nut"], {"train": train}), tmp_path / "out")
    assert sorted(path.stem for path in tmp_path.glob("out/images/val/*")) in expected_stems


@pytest.mark.parametrize(
    ("format", "dropped_fields"),
    [
        ("voc", ["iscrowd", "flips"]),
        ("yolo", ["difficult", "iscrowd"]),
        ("coco", ["difficult"]),
        ("createml", ["difficult", "iscrowd", "flips"]),
    ],
)
def test_unsupported_fields_are_reported(tmp_path, caplog, format, dropped_fields):
    image = make_image("a.png", difficult=np.array([True]), crowd=np.array([True]))
    write_dataset(AnnotatedDataset(["nut"], {"train": [image]}, "all"), tmp_path / "out", format)
    assert [word for word in ("difficult", "iscrowd", "flips") if word in caplog.text] == dropped_fields


@pytest.mark.parametrize("format", WRITABLE_FORMATS)
def test_colliding_and_invalid_file_names_are_renamed(tmp_path, format):
    names = [
        "a.jpg",
        "a.png",
        "A.jpg",
        "day/a.jpg",
        "a-2.jpg",
        "../../up.jpg",
        ".hidden.jpg",
        "c:*?.jpg",
        "classes.jpg",
    ]
    images = [make_image(name, [[number, 0, 50, 50]]) for number, name in enumerate(names)]
    write_dataset(AnnotatedDataset(["nut"], {"test": images}), tmp_path / "deep/down/out", format)
    assert all(path.is_relative_to(tmp_path / "deep/down/out") for path in read_files(tmp_path))
    restored_images = read_dataset(tmp_path / "deep/down/out").splits["test"]
    assert sorted(round(image.boxes_xyxy[0, 0]) for image in restored_images) == list(range(len(names)))


def test_failed_write_keeps_existing_files(tmp_path):
    dataset = read_dataset(
        create_files(
            tmp_path / "in", {"a.jpg": IMAGE, "a.xml": make_voc(NUT), "b.jpg": IMAGE, "b.xml": make_voc()}
        )
    )
    (tmp_path / "in/b.jpg").unlink()
    before = read_files(create_files(tmp_path, {"out/notes.txt": "keep"}))
    with pytest.raises(FileNotFoundError):
        write_dataset(dataset, tmp_path / "out", overwrite=True)
    assert read_files(tmp_path) == before


def test_class_name_with_control_character_is_rejected(tmp_path):
    with pytest.raises(InputError, match="control character"):
        write_dataset(AnnotatedDataset(["a\nb"], {"train": [make_image("a.png")]}), tmp_path / "out", "voc")
