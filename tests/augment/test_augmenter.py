"""`Augmenter` transforms boxes and labels consistently with the pixels."""

import numpy as np
import pytest
import torch
from augment.masks import compute_mask_box
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic_data import make_photo

from yolo_edu.augment import Augmenter, default_pipeline
from yolo_edu.ops.boxes import cxcywh_to_xyxy, xywh_to_xyxy, xyxy_to_cxcywh, xyxy_to_xywh
from yolo_edu.utils.errors import InputError

import albumentations as A  # isort: skip (yolo_edu first turns off its check for updates)

BLACK_IMAGE = np.zeros((120, 160, 3), np.uint8)
BOX_FORMATS = {  # from and to xyxy, and whether it is normalized
    "pascal_voc": (np.array, np.array, False),
    "coco": (xyxy_to_xywh, xywh_to_xyxy, False),
    "yolo": (xyxy_to_cxcywh, cxcywh_to_xyxy, True),
    "albumentations": (np.array, np.array, True),
}
AXIS_ALIGNED = {  # a rectangle stays axis-aligned, so its box must be tight
    "horizontal flip": lambda: [A.HorizontalFlip(p=1)],
    "vertical flip": lambda: [A.VerticalFlip(p=1)],
    "90-degree rotations": lambda: [A.SquareSymmetry(p=1)],
    "random crop": lambda: [A.RandomCrop(70, 90)],
    "center crop": lambda: [A.CenterCrop(70, 90)],
    "resized crop": lambda: [A.RandomResizedCrop((96, 96), scale=(0.5, 1))],
    "box-safe crop": lambda: [A.BBoxSafeRandomCrop()],
    "fit and pad": lambda: [A.LongestMaxSize(128), A.PadIfNeeded(128, 128)],
    "shift and scale": lambda: [A.Affine(scale=(0.7, 1.3), translate_percent=(-0.3, 0.3), p=1)],
}
ROTATING = {  # the box encloses all four corners, so it is loose if one of them leaves the image
    "shift-scale-rotate": lambda: [A.ShiftScaleRotate(0.1, 0.2, 45, p=1)],
    "rotate and shear": lambda: [A.Affine(rotate=(-180, 180), shear=(-10, 10), p=1)],
}
BOXES = st.lists(
    st.tuples(st.integers(0, 110), st.integers(0, 70), st.integers(12, 50), st.integers(12, 50)),
    min_size=1,
    max_size=3,
)


@pytest.mark.filterwarnings("ignore:ShiftScaleRotate")
@pytest.mark.parametrize("box_format", BOX_FORMATS)
@pytest.mark.parametrize("name", AXIS_ALIGNED | ROTATING)
@settings(max_examples=15)
@given(boxes_xywh=BOXES, sample=st.integers(0, 999))
def test_boxes_match_transformed_pixels(name, box_format, boxes_xywh, sample):
    """Each box is filled in its own color channel, whose index is also its label."""
    image, boxes = BLACK_IMAGE.copy(), xywh_to_xyxy(np.array(boxes_xywh))
    for channel, (left, top, right, bottom) in enumerate(boxes):
        image[top:bottom, left:right, channel] = 255
    encode, decode, is_normalized = BOX_FORMATS[box_format]
    augmenter = Augmenter((AXIS_ALIGNED | ROTATING)[name](), box_format=box_format)
    input_boxes = encode(boxes / ([160, 120] * 2 if is_normalized else 1))
    result = augmenter(image, input_boxes, sample=sample, channel=range(len(boxes)))
    height, width = result.image.shape[:2]
    output_boxes = decode(result.boxes) * ([width, height] * 2 if is_normalized else 1)
    output_boxes = dict(zip(result.labels["channel"], output_boxes, strict=True))
    for channel in range(len(boxes)):
        mask = result.image[..., channel] > 127
        if mask.sum() < 10:  # almost or entirely cropped out
            assert (
                name in ROTATING
                or channel not in output_boxes
                or min(xyxy_to_xywh(output_boxes[channel])[2:]) < 10
            )
            continue
        margins = (compute_mask_box(mask) - output_boxes[channel]) * [1, 1, -1, -1]
        assert margins.min() >= -1, "the mask extends outside its box"
        if name in AXIS_ALIGNED or (
            output_boxes[channel].min() > 0 and (output_boxes[channel][2:] < (width, height)).all()
        ):
            assert margins.max() <= (1 if name in AXIS_ALIGNED else 2), "the box is larger than its mask"


@pytest.mark.parametrize(
    ("filters", "expected_names"),
    [
        ({}, ["whole", "quarter", "tiny"]),
        ({"min_visibility": 0.3}, ["whole", "tiny"]),
        ({"min_visibility": 1}, ["whole", "tiny"]),
        ({"min_area": 26}, ["whole", "quarter"]),
    ],
)
def test_crop_filters_boxes_with_their_labels(filters, expected_names):
    boxes = {
        "whole": (0, 0, 20, 20),
        "outside": (60, 60, 80, 80),
        "quarter": (30, 30, 70, 70),
        "tiny": (5, 5, 10, 10),
    }
    result = Augmenter([A.Crop(0, 0, 50, 50)], **filters)(
        BLACK_IMAGE,
        list(boxes.values()),
        sample=0,
        name=list(boxes),
        large=[name == "quarter" for name in boxes],
    )
    assert result.labels["name"].tolist() == expected_names
    assert result.labels["large"].tolist() == [name == "quarter" for name in expected_names]
    np.testing.assert_allclose(
        result.boxes, np.minimum([boxes[name] for name in expected_names], 50), atol=1e-4
    )


def test_degenerate_boxes_are_clipped_or_dropped():
    augmenter = Augmenter([A.HorizontalFlip(p=1)], box_format="yolo")
    result = augmenter(
        BLACK_IMAGE, [(0.5, 0.5, 0.2, 0), (0.1, 0.5, 0.200001, 0.2)], sample=0, class_ids=[3, 4]
    )
    assert result.labels["class_ids"].tolist() == [4]
    np.testing.assert_allclose(result.boxes, [(0.9, 0.5, 0.2, 0.2)], atol=1e-5)
    assert augmenter(BLACK_IMAGE, [], sample=0, class_ids=[]).boxes.shape == (0, 4)
    with pytest.raises(InputError, match=r"`class_ids` must have one value per box \(1\), got shape \(2,\)"):
        augmenter(BLACK_IMAGE, [(0.5, 0.5, 0.2, 0.2)], sample=0, class_ids=[1, 2])


def test_color_shift_normalize_and_to_tensor_are_applied():
    transforms = [A.RGBShift((51, 51), (0, 0), (0, 0), p=1), A.Normalize(0.1, 0.5), A.ToTensorV2()]
    result = Augmenter(transforms)(BLACK_IMAGE, [(1, 2, 30, 40)], sample=0)
    assert result.image.shape == (3, 120, 160)
    torch.testing.assert_close(result.image[:, 0, 0], torch.tensor([0.2, -0.2, -0.2]))
    np.testing.assert_allclose(result.boxes, [(1, 2, 30, 40)], atol=1e-4)


def test_output_depends_only_on_run_epoch_and_sample():
    image, keys = (
        make_photo(0),
        [{"run": r, "epoch": e, "sample": s} for r in (0, 1) for e in (0, 1) for s in range(8)],
    )

    def augment_all(keys):  # a new pipeline, as in another worker
        augmenter = default_pipeline("all")
        return [augmenter(image.pixels, image.boxes_xyxy, **key).image.tobytes() for key in keys]

    assert augment_all(keys) == augment_all(keys[::-1])[::-1]
    assert len(set(augment_all(keys))) == len(keys)
