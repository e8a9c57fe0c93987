"""The labelling widget, driven by the messages that the browser sends."""

import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
from formats.samples import (
    BOLT,
    CLASSES,
    IMAGE,
    NUT,
    NUT_ROW,
    collect_boxes,
    create_files,
    make_coco,
    make_createml,
    make_voc,
    read_files,
)

from yolo_edu.detector import Detector
from yolo_edu.formats import read_dataset
from yolo_edu.formats.sidecars import Box
from yolo_edu.labelling import label_images, ordering
from yolo_edu.labelling.proposals import compute_uncertainty
from yolo_edu.model.checkpoint import save_model
from yolo_edu.ops.tiling import ResizeConfig
from yolo_edu.training.data import prepare_dataset
from yolo_edu.training.recipes import load_recipe, override_recipe
from yolo_edu.utils.errors import InputError

NAMES = ["nut", "bolt"]
BOLT_RECTANGLE = {"x": 550, "y": 60, "width": 400, "height": 240, "label": "bolt"}  # the preview is 5× larger
EXISTING_LABELS = {
    "voc": {"a.xml": make_voc(NUT, extra="<pose>Left</pose>")},
    "yolo polygon": {"a.txt": "0 0.1 0.25 0.4 0.25 0.4 0.75 0.1 0.75 0.1 0.5\n", "classes.txt": CLASSES},
    "data.yaml": {"a.txt": NUT_ROW, "data.yaml": "train: .\nnames: [nut, bolt]\n"},
    "listed": {"a.txt": NUT_ROW, "classes.txt": CLASSES, "train.txt": "a.jpg\n"},
    "coco": {"labels.json": make_coco({"a.jpg": [NUT]})},
    "createml": {"annotations.json": [make_createml("a.jpg")]},
}


def send_message(widget, kind, *new_rectangles, path=None):
    rectangles = [*widget.canvas.bboxes, *new_rectangles]
    message = {"type": kind, "path": str(path or widget.path), "rectangles": rectangles}
    widget.canvas._handle_custom_msg(json.loads(json.dumps(message)), [])


def create_gray_images(directory, levels):
    for level in levels:
        PIL.Image.new("L", (64, 64), level).save(directory / f"{level}.png")
    return directory


def predict_from_brightness(images):
    """One nut in the middle, whose confidence is the image's brightness, and one certain cat."""
    return np.array([[[32, 32, 20, 10, images.mean(), 1, 0], [10, 10, 8, 8, 1, 0, 1]]], np.float32)


DETECTOR = Detector(predict_from_brightness, ["nut", "cat"], ResizeConfig((64, 64)))


@pytest.mark.parametrize("files", EXISTING_LABELS.values(), ids=EXISTING_LABELS)
def test_correction_and_new_labels_are_read_and_existing_files_are_unchanged(files, tmp_path):
    create_files(tmp_path, files | dict.fromkeys(["a.jpg", "b.jpg", "c.jpg", "d.jpg", "e.jpg"], IMAGE))
    original_files = read_files(tmp_path)
    widget = label_images(tmp_path, NAMES, images=["A", "b.jpg", tmp_path / "c.jpg", "d"])
    assert widget.canvas.bboxes[0].items() >= {"x": 100, "y": 150, "width": 300, "label": "nut"}.items()
    send_message(widget, "edit", BOLT_RECTANGLE)
    assert collect_boxes(read_dataset(tmp_path)) == {"train/a": [NUT, BOLT]}
    send_message(widget, "skip")
    send_message(widget, "submit", BOLT_RECTANGLE)
    send_message(widget, "submit")  # a background
    send_message(widget, "edit", BOLT_RECTANGLE)  # a draft
    dataset = read_dataset(tmp_path)
    assert collect_boxes(dataset) == {"train/a": [NUT, BOLT], "train/b": [BOLT], "train/c": []}
    assert read_files(tmp_path).items() >= original_files.items()
    reopened = label_images(tmp_path)
    assert reopened.path.name == "d.jpg" and len(reopened.canvas.bboxes) == 1
    assert repr(reopened) == "3 of 5 images are labelled."


def test_viewing_clicking_and_accepting_existing_labels_write_nothing(tmp_path):
    files = read_files(create_files(tmp_path, {"a.jpg": IMAGE, "a.xml": make_voc(("nut", 1.234, 2, 30, 40))}))
    widget = label_images(tmp_path)
    send_message(widget, "edit", BOLT_RECTANGLE | {"width": 1, "height": 0})
    send_message(widget, "submit")
    assert read_files(tmp_path) == files and "No image is left" in widget.status.value


def test_corrected_test_image_keeps_its_split_and_flags(tmp_path):
    test_labels = make_coco({"b.jpg": [NUT]})
    test_labels["annotations"][0]["iscrowd"] = 1
    files = {"train.json": make_coco({"a.jpg": [NUT]}), "test.json": test_labels}
    create_files(tmp_path, files | {"a.jpg": IMAGE, "b.jpg": IMAGE})
    send_message(label_images(tmp_path, images="b"), "edit", BOLT_RECTANGLE)
    assert collect_boxes(read_dataset(tmp_path, splits=("train", "val"))) == {"train/a": [NUT]}
    assert collect_boxes(read_dataset(tmp_path / "train.json")) == {"train/a": [NUT]}
    assert read_dataset(tmp_path).split("test")[0].crowd.tolist() == [True, False]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_are_in_upright_pixels(orientation, tmp_path):
    stored, exif = np.zeros((120, 200, 3), np.uint8), PIL.Image.Exif()
    stored[16:48, 32:96], exif[0x0112] = 255, orientation
    PIL.Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif)
    widget = label_images(tmp_path, NAMES)

    def find_bright_box(image):
        return image.convert("L").point(lambda level: 255 * (level > 128)).getbbox()

    left, top, right, bottom = find_bright_box(PIL.Image.open(io.BytesIO(widget.canvas.image_bytes)))
    rectangle = {"x": left, "y": top, "width": right - left, "height": bottom - top, "label": "nut"}
    send_message(widget, "submit", rectangle)
    expected = find_bright_box(PIL.ImageOps.exif_transpose(PIL.Image.open(tmp_path / "a.jpg")))
    assert read_dataset(tmp_path).split("train")[0].boxes_xyxy[0] == pytest.approx(expected, abs=0.5)


def test_uncertainty_matches_hand_computed_value():
    assert compute_uncertainty(np.array([0.9, 0.2, 0.5])) == pytest.approx(0.8)
    assert compute_uncertainty(np.zeros(0)) == 0.5


def test_least_certain_image_is_next_and_proposals_are_labels_only_when_accepted(tmp_path):
    widget = label_images(
        create_gray_images(tmp_path, [250, 200, 130, 100, 30]), NAMES, detector=DETECTOR, images="250"
    )
    widget.queue.wait_for_scores()
    assert "model-labelled" in widget.status.value and not list(tmp_path.glob("*.boxes"))
    stems = []
    for kind in ("submit", "skip", "skip", "skip", "skip"):
        send_message(widget, kind)
        stems.append(widget.path.stem)
    assert stems == ["130", "100", "200", "30", "130"]  # the distances from 0 or 255 are 125, 100, 55 and 30
    assert collect_boxes(read_dataset(tmp_path)) == {"train/250": [("nut", 22, 27, 42, 37)]}


def test_only_a_pool_of_images_is_scored(tmp_path, monkeypatch):
    monkeypatch.setattr(ordering, "INITIAL_POOL_SIZE", 3)
    calls = []
    detector = replace(DETECTOR, network=lambda images: calls.append(1) or predict_from_brightness(images))
    widget = label_images(create_gray_images(tmp_path, range(40)), detector=detector, images="0")
    widget.queue.wait_for_scores()
    assert len(calls) == 1 + 3 + ordering.POOL_GROWTH and widget.canvas.classes == ["nut", "cat"]


def test_late_messages_apply_to_their_own_image(tmp_path):
    widget = label_images(create_files(tmp_path, {"a.jpg": IMAGE, "b.jpg": IMAGE}), NAMES, images="a")
    send_message(widget, "submit")
    send_message(widget, "submit", BOLT_RECTANGLE, path=tmp_path / "a.jpg")
    assert collect_boxes(read_dataset(tmp_path)) == {"train/a": [BOLT]} and widget.path.name == "b.jpg"


def test_stale_widget_does_not_overwrite_newer_labels(tmp_path):
    create_files(tmp_path, {"a.jpg": IMAGE})
    stale, current = label_images(tmp_path, NAMES), label_images(tmp_path, NAMES)
    send_message(current, "submit", BOLT_RECTANGLE)
    send_message(stale, "submit")
    assert collect_boxes(read_dataset(tmp_path)) == {"train/a": [BOLT]}
    assert "Another widget" in stale.status.value and len(stale.canvas.bboxes) == 1


def test_failed_write_keeps_the_saved_labels_and_says_so(tmp_path, monkeypatch):
    widget = label_images(create_files(tmp_path, {"a.jpg": IMAGE}), NAMES)
    send_message(widget, "submit", BOLT_RECTANGLE)
    files = read_files(tmp_path)

    def fail(descriptor):
        raise OSError("No space left on <device>")

    monkeypatch.setattr("os.fsync", fail)
    send_message(widget, "edit", BOLT_RECTANGLE)
    assert read_files(tmp_path) == files and "No space left on &lt;device&gt;" in widget.status.value


def test_corrupt_image_is_skipped_and_does_not_block_training(tmp_path):
    create_files(tmp_path, {"a.jpg": b"junk", "b.jpg": IMAGE})
    widget = label_images(tmp_path, NAMES, images="a")
    assert widget.path.name == "b.jpg" and "a.jpg cannot be read" in widget.status.value
    send_message(widget, "submit", BOLT_RECTANGLE)
    assert collect_boxes(read_dataset(tmp_path)) == {"train/b": [BOLT]}


def test_labels_follow_a_moved_and_resized_image(tmp_path):
    create_files(tmp_path / "old", {"a.jpg": IMAGE})
    send_message(label_images(tmp_path, NAMES), "submit", BOLT_RECTANGLE)
    shutil.move(tmp_path / "old", tmp_path / "val")
    PIL.Image.new("RGB", (100, 60)).save(tmp_path / "val/a.jpg")
    assert collect_boxes(read_dataset(tmp_path)) == {"val/a": [("bolt", 55, 6, 95, 30)]}


def test_adding_labels_keeps_each_image_in_its_split(tmp_path, shipped_model):
    generator = np.random.default_rng(0)
    for index in range(40):
        noise = PIL.Image.fromarray(generator.integers(256, size=(8, 8), dtype=np.uint8))
        noise.resize((64, 64)).save(tmp_path / f"{index}.png")
    widget, settings, previous = label_images(tmp_path, NAMES), {"data": str(tmp_path)}, {}
    for image_count in (8, 20, 40):
        while len(widget.store.labels) < image_count:
            widget.accept_boxes([Box("nut", (10, 10, 40, 40))])
        dataset = prepare_dataset(None, override_recipe(load_recipe("fast"), settings))
        splits = {image.path: split for split, images in dataset.splits.items() for image in images}
        assert len(splits) == image_count and splits.items() >= previous.items()
        previous, settings["weights"] = splits, str(tmp_path / f"{image_count}.pt")
        save_model(replace(shipped_model, split_record=dataset.split_record), Path(settings["weights"]))


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, {"classes": NAMES}, "no images"),
        ({"a.jpg": IMAGE}, {}, "Name the classes"),
        ({"a.jpg": IMAGE}, {"classes": "nut"}, "must be a list of names"),
        ({"a.jpg": IMAGE}, {"classes": ["owl"], "detector": DETECTOR}, "none of"),
        ({"x/a.jpg": IMAGE, "y/a.jpg": IMAGE}, {"classes": NAMES, "images": ["a"]}, "2 images.*x/a.jpg"),
        ({"a.jpg": IMAGE, "a.xml": "<annotation><object>"}, {}, "a.xml"),
        ({"a.jpg": IMAGE, "a.jpg.boxes": '{"width": 200,'}, {}, "a.jpg.boxes"),
    ],
)
def test_bad_input_is_rejected(files, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        label_images(create_files(tmp_path, files), **options)


def test_reading_only_drafts_names_the_remedy(tmp_path):
    send_message(label_images(create_files(tmp_path, {"a.jpg": IMAGE}), NAMES), "edit", BOLT_RECTANGLE)
    with pytest.raises(InputError, match="Click Accept"):
        read_dataset(tmp_path)
