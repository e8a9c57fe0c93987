import numpy as np
from synthetic_data import NAMES, make_photo, transform_image

from yolo_edu.datasets.evaluation_split import ImageSelection, select_images
from yolo_edu.datasets.provenance import compute_signatures, extend_record
from yolo_edu.structures import AnnotatedDataset, DatasetIssue

PHOTOS = [make_photo(seed) for seed in range(12)]


def make_record(train, val=()):
    return extend_record("", compute_signatures(train).values(), compute_signatures(val).values())


def select(records, split="val", findings=(), **splits):
    return select_images(AnnotatedDataset(NAMES, splits, findings=list(findings)), split, records)


RECORD = make_record(PHOTOS[:6], PHOTOS[6:8])


def test_unsplit_dataset_gives_all_images_that_were_not_trained_on():
    assert select([""], train=PHOTOS) == ImageSelection("all", PHOTOS)
    assert select([RECORD], train=PHOTOS[8:]) == ImageSelection("all", PHOTOS[8:])
    assert select([RECORD], train=PHOTOS[:8]) == ImageSelection("val", PHOTOS[6:8], excluded_count=6)
    assert select([RECORD], train=PHOTOS) == ImageSelection("all", PHOTOS[6:], excluded_count=6)


def test_trained_images_are_counted_if_they_are_scored():
    assert select([RECORD], train=PHOTOS[:6]) == ImageSelection("all", PHOTOS[:6], trained_count=6)
    assert select([RECORD], "train", train=PHOTOS) == ImageSelection("train", PHOTOS, trained_count=6)


def test_images_that_any_model_was_trained_on_are_excluded():
    records = [RECORD, "", make_record(PHOTOS[7:9])]
    assert select(records, val=PHOTOS).images == [PHOTOS[6], *PHOTOS[9:]]


def test_flipped_copy_of_a_trained_image_is_excluded():
    copy = transform_image(PHOTOS[0], np.fliplr, "new.png")
    copy.boxes_xyxy[:, [0, 2]] = copy.width - copy.boxes_xyxy[:, [2, 0]]
    assert select([RECORD], train=[*PHOTOS[:8], copy]).images == PHOTOS[6:8]


def test_test_split_is_the_default_only_for_models_from_elsewhere():
    assert select([RECORD], train=PHOTOS[:8], test=PHOTOS[8:]).images == PHOTOS[6:8]
    assert select([""], train=PHOTOS[:8], test=PHOTOS[8:]) == ImageSelection("test", PHOTOS[8:])
    assert select([RECORD], test=PHOTOS[8:]) == ImageSelection("test", PHOTOS[8:])


def test_unlabelled_images_are_backgrounds_only_if_they_are_few():
    findings = [DatasetIssue("no_label_file", photo.path, "") for photo in PHOTOS[8:]]
    assert select([""], findings=findings[:2], train=PHOTOS).images == PHOTOS
    assert select([RECORD], findings=findings, train=PHOTOS) == ImageSelection("val", PHOTOS[6:8], 0, 6, 4)
