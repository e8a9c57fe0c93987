from itertools import islice
from pathlib import Path
from threading import current_thread

import cv2
import numpy as np
import PIL.Image
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from yolo_edu.dataloader.batch import Sample, collate_samples
from yolo_edu.dataloader.crops import CropSettings, build_crop_loader, random_crop
from yolo_edu.dataloader.loading import collect_object_sizes, load_sample
from yolo_edu.dataloader.transforms import jitter_hsv, random_flip, warp_sample
from yolo_edu.dataloader.whole_images import ImageKey
from yolo_edu.images import read_image
from yolo_edu.ops.tiling import ResizeConfig
from yolo_edu.structures import AnnotatedDataset, LabelledImage
from yolo_edu.training.recipes import load_recipe, override_recipe
from yolo_edu.training.recipes.classic import build_mosaic_loader

ORIGINAL_SCALE = ResizeConfig(scale=1)
CLASSIC = load_recipe("classic")


def make_red_box(height=200, width=300, box=(100, 60, 140, 80), class_id=0):
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[box[1] : box[3], box[0] : box[2], 0] = 255
    return LabelledImage(
        Path("a.png"), width, height, np.array([box], float), np.array([class_id]), pixels=pixels
    )


@given(
    st.integers(0, 9999),
    st.sampled_from([1, 1.5]),
    st.sampled_from([ORIGINAL_SCALE, ResizeConfig((160, 160))]),
)
def test_crop_boxes_match_pixels(seed, max_zoom, resize):
    rng = np.random.default_rng(seed)
    settings = CropSettings(64, around_object=0.7, min_visibility=0.01, max_zoom=max_zoom, lighting=0.2)
    crop = random_flip(random_crop(load_sample(make_red_box(), resize), settings, rng), "all", rng)
    rows, columns = np.nonzero(crop.image[..., 0].astype(int) - crop.image[..., 1] > 110)
    if len(rows) > 50:
        assert_allclose(
            crop.boxes_xyxy, [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]], atol=1
        )
    elif len(crop.boxes_xyxy):
        assert np.diff(crop.boxes_xyxy.reshape(2, 2), axis=0).prod() < 100


def test_crop_drops_boxes_below_min_visibility():
    rng, sample = np.random.default_rng(0), load_sample(make_red_box(), ORIGINAL_SCALE)
    for _ in range(200):
        crop = random_crop(sample, CropSettings(96, around_object=0), rng)
        assert len(crop.class_ids) == ((crop.image[..., 0] == 255).sum() >= 400)


@pytest.mark.parametrize(("flips", "count"), [("none", 1), ("horizontal", 2), ("all", 8)])
def test_random_flip_respects_allowed_flips(flips, count):
    rng, sample = np.random.default_rng(0), load_sample(make_red_box(16, 16, (1, 2, 4, 7)), ORIGINAL_SCALE)
    observed = {tuple(random_flip(sample, flips, rng).boxes_xyxy[0]) for _ in range(100)}
    assert len(observed) == count
    assert flips == "all" or observed <= {(1, 2, 4, 7), (12, 2, 15, 7)}


def test_collate_keeps_indices_of_empty_images():
    image = np.full((10, 20, 3), [255, 0, 51], np.uint8)
    empty = Sample(image, np.zeros((0, 4)), np.zeros(0, int))
    batch = collate_samples([empty, Sample(image, np.array([[0.0, 0, 10, 2]]), np.array([3])), empty])
    assert_allclose(batch.targets, [[1, 3, 0.25, 0.1, 0.5, 0.2]])
    assert batch.images.shape == (3, 3, 10, 20)
    assert_allclose(batch.images[0, :, 0, 0], [1, 0, 0.2])
    assert collate_samples([empty]).targets.shape == (0, 6)


def load_batch(data_loader, step):
    data_loader.batch_sampler.step = step
    return next(iter(data_loader))


def test_batch_depends_only_on_seed_and_step():
    images = [make_red_box(class_id=index) for index in range(30)]
    first = [*islice(build_crop_loader(images, ORIGINAL_SCALE), 8)][7]
    repeated, other = (
        load_batch(build_crop_loader(images, ORIGINAL_SCALE, seed=[seed]), 7) for seed in (0, 1)
    )
    assert torch.equal(first.targets, repeated.targets) and not torch.equal(first.images, other.images)


def test_dataset_larger_than_cache_is_streamed(monkeypatch):
    images = [make_red_box(class_id=index) for index in range(30)]
    monkeypatch.setattr("yolo_edu.dataloader.loading.MAX_CACHE_BYTES", 5 * images[0].pixels.nbytes)
    loader, observed = build_crop_loader(images, ORIGINAL_SCALE), set()
    for batch in islice(loader, 40):
        observed |= set(batch.targets[:, 1].tolist())
        assert len(loader.dataset.cache) <= 5
    assert len(observed) == 30


@pytest.mark.parametrize("cached_count", [200, 8])
def test_crops_hold_objects_when_most_images_are_backgrounds(cached_count, monkeypatch):
    image = make_red_box(400, 400)
    pixels = np.full_like(image.pixels, 1)
    background = LabelledImage(Path("b.png"), 400, 400, np.zeros((0, 4)), np.zeros(0, int), pixels=pixels)
    monkeypatch.setattr("yolo_edu.dataloader.loading.MAX_CACHE_BYTES", cached_count * pixels.nbytes)
    loader = build_crop_loader(
        [image] * 10 + [background] * 190, ORIGINAL_SCALE, lambda: CropSettings(64, 50)
    )
    batches = list(islice(loader, 20))
    assert sum(len(batch.targets) for batch in batches) / 1000 == pytest.approx(0.85, abs=0.04)
    is_background = torch.cat([batch.images[:, 1, 32, 32] == 1 / 255 for batch in batches])
    assert is_background.float().mean() == pytest.approx(0.15 * 0.95, abs=0.04)


def test_distant_crops_shrink_objects_to_a_third():
    rng, sample = np.random.default_rng(0), load_sample(make_red_box(), ORIGINAL_SCALE)
    settings = CropSettings(128, around_object=1, max_zoom=1.4, distant=0.25)
    zooms = np.array([np.ptp(random_crop(sample, settings, rng).boxes_xyxy[0, ::2]) / 40 for _ in range(400)])
    assert (zooms < 1 / 1.4).mean() == pytest.approx(0.25, abs=0.06) and 1 / 4 < zooms.min() < 1 / 3


def test_object_sizes_exclude_crowds():
    crowd = make_red_box(box=(0, 0, 9, 9))
    crowd.crowd[:] = True
    object_wh, image_side = collect_object_sizes(
        [make_red_box(), crowd, make_red_box(500, 150, (1, 2, 4, 7))]
    )
    assert (object_wh.tolist(), image_side.tolist()) == ([[40, 20], [3, 5]], [300, 500])


def build_loader(images, flips="all", **settings):
    recipe = override_recipe(CLASSIC, {"imgsz": 160, "workers": 0} | settings)
    return build_mosaic_loader(AnnotatedDataset(list("abcde"), {"train": images}, flips), recipe)


@given(st.integers(0, 9999), st.booleans(), st.booleans())
def test_mosaic_and_warp_boxes_match_pixels(seed, use_mosaic, rotated):
    warp_limits = {"degrees": 30, "shear": 5, "perspective": 0.0005} if rotated else {}
    loader = build_loader(
        [make_red_box()], mosaic=float(use_mosaic), flipud=0.5, hsv_s=0, hsv_v=0, translate=0.3, **warp_limits
    )
    image, boxes, _ = loader.dataset[ImageKey(0, (160, 160), np.random.default_rng(seed))]
    red = (image[..., 0].astype(int) - image[..., 1] > 100).astype(np.uint8)
    blobs = [(x, y, x + w, y + h) for x, y, w, h, _ in cv2.connectedComponentsWithStats(red)[2][1:]]
    for box in boxes[((boxes > 0) & (boxes < 160)).all(axis=1)]:
        assert abs(blobs - box).max(axis=1).min() < (2 if rotated else 1.3)
    assert len(boxes) >= sum(min(blob) > 0 and max(blob) < 160 for blob in blobs)


def test_warp_drops_thin_boxes():
    boxes = np.array([[0.0, 0, 51, 40], [0, 0, 54, 40], [0, 0, 60, 40]])  # 1, 4 and 10 px stay in view
    warped = warp_sample(
        Sample(make_red_box().pixels, boxes, np.arange(3)),
        np.array([[1, 0, -50.0], [0, 1, 0], [0, 0, 1]]),
        (99, 99),
    )
    assert (warped.boxes_xyxy.tolist(), warped.class_ids.tolist()) == ([[0, 0, 10, 40]], [2])


def test_value_jitter_preserves_hue():
    image = np.full((2, 2, 3), [100, 50, 0], np.uint8)
    red, green, blue = jitter_hsv(image, (0, 0, 0.9), np.random.default_rng(1))[0, 0].tolist()
    assert red != 100 and green == pytest.approx(red / 2, abs=1) and blue == 0


@pytest.mark.parametrize(("flips", "count"), [("none", 1), ("horizontal", 2), ("all", 4)])
def test_mosaic_loader_respects_allowed_flips(flips, count):
    loader = build_loader([make_red_box()], flips, mosaic=0, translate=0, scale=0, flipud=0.5)
    samples = [loader.dataset[ImageKey(0, (160, 160), np.random.default_rng(seed))] for seed in range(40)]
    assert len({tuple(sample.boxes_xyxy[0]) for sample in samples}) == count


@pytest.mark.parametrize(
    ("settings", "cache_bytes", "read_count"),
    [({"workers": 2}, 10**6, 5), ({}, 1, 9), ({"cache": "ram"}, 1, 5), ({"cache": "disk"}, 1, 5)],
)
def test_workers_and_caches_do_not_change_batches(monkeypatch, settings, cache_bytes, read_count):
    """With a cache of one image, only the one that ends an epoch and begins the next is not read again."""
    monkeypatch.setattr("yolo_edu.dataloader.loading.MAX_CACHE_BYTES", cache_bytes)
    images = [make_red_box(class_id=index) for index in range(5)]
    reference_loader = build_loader(images, batch_size=2, mosaic=0)
    loader = build_loader(images, batch_size=2, mosaic=0, **settings)
    expected, threads = [*reference_loader, *reference_loader], []
    monkeypatch.setattr(
        LabelledImage, "read", lambda self, _: threads.append(current_thread()) or self.pixels
    )
    for expected_batch, batch in zip(expected, [*loader, *loader], strict=True):
        assert all(map(torch.equal, expected_batch, batch, strict=True))
    assert len(threads) == read_count and (current_thread() in threads) != ("workers" in settings)
    assert sorted(torch.cat([batch.targets[:, 1] for batch in expected[:3]]).tolist()) == [0, 1, 2, 3, 4]


def test_rect_batches_images_of_one_shape():
    loader = build_loader([make_red_box(300, 200), make_red_box(100, 300)] * 2, batch_size=2, rect=True)
    assert [batch.images.shape[2:] for batch in loader] == [(64, 160), (160, 128)]


def test_sampler_follows_image_weights():
    loader = build_loader([make_red_box(class_id=index) for index in range(4)], mosaic=0)
    loader.batch_sampler.get_weights = lambda: np.array([0, 0, 1.0, 0])
    assert load_batch(loader, 0).targets[:, 1].tolist() == [2] * 4


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("size", [(1600, 1200), (1604, 1204), (1601, 1201)])
def test_reduced_jpeg_decoding_keeps_boxes_aligned(tmp_path, size, orientation):
    (width, height), path = size, tmp_path / "photo.jpg"
    photo = PIL.Image.new("L", size)
    photo.paste(255, (1360, 960, 1520, 1120))
    photo.getexif()[0x0112] = orientation  # EXIF orientation 6: rotate by 90° clockwise
    rotated = photo.transpose(PIL.Image.Transpose.ROTATE_90) if orientation == 6 else photo
    rotated.save(path, exif=photo.getexif(), quality=95)
    image = LabelledImage(path, width, height, np.array([[1360.0, 960, 1520, 1120]]), np.array([0]))
    sample = load_sample(image, ResizeConfig((100, 100)))
    intensity = sample.image[..., 0] / sample.image[..., 0].sum()
    center = intensity.sum(axis=0) @ (np.arange(100) + 0.5), intensity.sum(axis=1) @ (np.arange(75) + 0.5)
    assert_allclose(center, (1440 * 100 / width, 1040 * 75 / height), atol=0.05)
    assert read_image(path, min_size=150).shape[:2] == (-(-height // 8), -(-width // 8))
