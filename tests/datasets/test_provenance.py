"""The split record: fine-tuning, resuming and evaluation respect what a model was trained on."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from synthetic_data import NAMES, make_photo, transform_image

from yolo_edu.datasets.evaluation_split import select_images
from yolo_edu.datasets.provenance import compute_signatures, find_recorded_splits, parse_record
from yolo_edu.datasets.split import split_dataset
from yolo_edu.model.checkpoint import load_model
from yolo_edu.structures import AnnotatedDataset
from yolo_edu.training.run import train
from yolo_edu.training.step import train_step
from yolo_edu.utils.errors import InputError

PHOTOS = [make_photo(seed, f"patients/smith-{seed}.png") for seed in range(60)]


def make_dataset(train, val=()):
    return AnnotatedDataset(NAMES, {"train": list(train), "val": list(val)})


def make_record(train, val=()):
    return split_dataset(make_dataset(train, val)).split_record


def reencode_pixels(pixels):
    encoded = cv2.imencode(".jpg", cv2.resize(pixels, (200, 150)), [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR)


def test_record_is_small_and_has_no_names():
    record = parse_record(text := make_record(PHOTOS))
    assert len(record.train + record.val) == 16 * 60 and len(text) < 22 * 60 + 30
    assert b"smith" not in text.encode() + record.train + record.val


@pytest.mark.parametrize(
    ("transform", "name"),
    [(np.copy, "renamed{}.png"), (reencode_pixels, "elsewhere/Smith_{}_jpg.rf.1f3a.jpg")],
)
def test_images_are_recognized_after_renaming_or_reencoding(transform, name):
    copies = [transform_image(image, transform, name.format(index)) for index, image in enumerate(PHOTOS)]
    recorded = find_recorded_splits(make_record(PHOTOS[:30], PHOTOS[30:40]), compute_signatures(copies))
    assert [recorded.get(image) for image in copies] == ["train"] * 30 + ["val"] * 10 + [None] * 20


def test_other_images_with_the_same_names_are_not_recognized():
    others = [make_photo(1000 + index, image.path) for index, image in enumerate(PHOTOS)]
    assert find_recorded_splits(make_record(PHOTOS), compute_signatures(others)) == {}


@pytest.mark.parametrize("scene", [None, 0], ids=["varied", "fixed camera"])
@pytest.mark.parametrize("seed", range(4))
def test_fine_tuning_chain_never_validates_on_trained_images(seed, scene):
    """Each run renames the images and takes a random subset, so that only the record can keep them apart."""
    rng, photos = np.random.default_rng(seed), [make_photo(index, scene=scene) for index in range(100)]
    record, trained = "", set()
    for run_index in range(4):
        indices = rng.permutation(25 * (run_index + 1))[: 22 * (run_index + 1)]
        photo_indices = {
            replace(photos[index], path=Path(f"run{run_index}_{index}.png")): index for index in indices
        }
        dataset = split_dataset(make_dataset(photo_indices), record)
        assert dataset.split("val") and not trained & {photo_indices[image] for image in dataset.split("val")}
        record = dataset.split_record
        trained |= {photo_indices[image] for image in dataset.split("train")}


def test_fine_tuning_keeps_the_previous_val_images():
    dataset = split_dataset(make_dataset(PHOTOS[:40]), make_record(PHOTOS[:33], PHOTOS[33:40]))
    assert dataset.split("val") == PHOTOS[33:40]


def test_near_duplicates_of_trained_images_are_not_in_val():
    copies = [transform_image(image, np.fliplr, f"{index}.png") for index, image in enumerate(PHOTOS[:40])]
    dataset = split_dataset(make_dataset(PHOTOS[:45] + copies), make_record(PHOTOS[:40], PHOTOS[50:]))
    assert set(dataset.split("val")) <= set(PHOTOS[40:45])


def test_explicit_val_split_loses_trained_images(caplog):
    record = make_record(PHOTOS[:20], PHOTOS[20:22])
    dataset = make_dataset(PHOTOS[30:], PHOTOS[17:25])
    assert split_dataset(dataset, record).split("val") == PHOTOS[20:25]
    assert "3 of the 8 val images" in caplog.text
    assert select_images(dataset, "val", [record]).images == PHOTOS[20:25]
    assert set(split_dataset(make_dataset(PHOTOS[30:], PHOTOS[:5]), record).split("val")) < set(PHOTOS[30:])
    assert split_dataset(make_dataset(PHOTOS[:20]), record).splits["val"] == []


def test_explicit_val_split_loses_copies_of_train_images():
    dataset = make_dataset(
        PHOTOS[:10], [transform_image(PHOTOS[0], reencode_pixels, "copy.jpg"), *PHOTOS[10:12]]
    )
    assert split_dataset(dataset).split("val") == PHOTOS[10:12]


@pytest.mark.parametrize("text", ["[", '{"train": "AAAA"}', '{"val": 3}'])
def test_corrupt_record_is_rejected(text):
    with pytest.raises(InputError, match="split_record is corrupt"):
        parse_record(text)


def test_fine_tuning_from_copied_checkpoint_resumes_on_its_split(tmp_path):
    settings = {"epochs": 1, "device": "cpu", "default_callbacks": False, "crop": 64}
    train(make_dataset(PHOTOS[:6], PHOTOS[6:8]), tmp_path / "first", **settings)
    weights = shutil.move(tmp_path / "first" / "best.pt", tmp_path / "copied.pt")
    shutil.rmtree(tmp_path / "first")
    with pytest.raises(InputError, match="No image is left for validation"):
        train(make_dataset(PHOTOS[:6]), tmp_path / "refused", weights=str(weights), **settings)
    dataset = make_dataset(PHOTOS[8:12], PHOTOS[3:8])

    def interrupt_step(*arguments):
        train_step(*arguments)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(dataset, tmp_path / "second", weights=str(weights), step=interrupt_step, **settings)
    run = train(dataset, resume=str(tmp_path / "second"), default_callbacks=False)

    assert run.best.image_count == 2
    record = load_model(run.folder / "best.pt").detector().split_record
    recorded = find_recorded_splits(record, compute_signatures(PHOTOS[:13]))
    assert [recorded.get(image) for image in PHOTOS[:13]] == [
        *["train"] * 6,
        "val",
        "val",
        *["train"] * 4,
        None,
    ]
