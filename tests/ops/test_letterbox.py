import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from yolo_edu.ops import boxes
from yolo_edu.ops.letterbox import compute_letterbox, letterbox, resize_image
from yolo_edu.utils.errors import InputError

MODES = ["full", "minimal", "stretch"]


def make_white_image(height, width):
    return np.full((height, width, 3), 255, np.uint8)


def test_letterbox_matches_worked_examples(worked_examples):
    for case in worked_examples["letterbox"]:
        mode = "minimal" if case["minimal_padding"] else "full"
        canvas, transform = letterbox(make_white_image(*case["source_hw"]), case["target"], mode=mode)
        top, bottom, left, right = case["expected_top_bottom_left_right"]
        expected = np.pad(
            make_white_image(*case["expected_resized_hw"]),
            [(top, bottom), (left, right), (0, 0)],
            constant_values=114,
        )
        assert list(canvas.shape[:2]) == case["expected_output_hw"]
        assert np.array_equal(canvas, expected)
        assert transform.scale_xy[0] == pytest.approx(case["expected_scale"])
        # Upstream shifts labels by half the padding, even 4.5 px. We shift by the pixels actually added.
        assert [transform.left, transform.top] == np.floor(case["expected_half_pad_xy"]).tolist()


def test_to_canvas_matches_worked_example(worked_examples):
    case = worked_examples["letterbox_box"]
    height, width = case["inferred_source_hw"]
    transform = compute_letterbox((height, width), (640, 640), mode="minimal")
    source = boxes.cxcywh_to_xyxy(
        boxes.denormalize_boxes(np.array(case["input_cxcywh_norm"]), width=width, height=height)
    )
    height, width = case["output_hw"]
    normalized = boxes.normalize_boxes(
        boxes.xyxy_to_cxcywh(transform.to_canvas(source)), width=width, height=height
    )
    assert_allclose(normalized, case["expected_cxcywh_norm"], atol=1e-6)


@given(
    st.tuples(st.integers(1, 500), st.integers(1, 500)),
    st.tuples(st.integers(8, 300), st.integers(8, 300)),
    st.sampled_from(MODES),
    st.booleans(),
    st.integers(1, 64),
)
def test_boxes_follow_pixels_and_round_trip(source_hw, size_hw, mode, upscale, stride):
    canvas, transform = letterbox(
        make_white_image(*source_hw), size_hw, mode=mode, upscale=upscale, stride=stride
    )
    source_xyxy = np.array([[0.0, 0, source_hw[1], source_hw[0]]])
    rows, columns = np.nonzero(canvas[..., 0] == 255)
    canvas_xyxy = [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]
    assert_allclose(transform.to_canvas(source_xyxy), canvas_xyxy, atol=1e-9)
    assert_allclose(transform.to_source(np.array(canvas_xyxy)), source_xyxy, atol=1e-9)
    if mode == "minimal":
        assert canvas.shape[0] % stride == canvas.shape[1] % stride == 0
        assert max(np.subtract(canvas.shape[:2], transform.resized_hw)) < stride
    else:
        assert canvas.shape[:2] == size_hw
    assert upscale or max(transform.scale_xy) <= 1


def test_stretch_scales_axes_independently():
    transform = compute_letterbox((100, 400), (200, 200), mode="stretch")
    assert transform.to_canvas(np.array([40.0, 10, 80, 30])).tolist() == [20, 20, 40, 60]


def test_pad_color_and_no_upscaling():
    canvas, transform = letterbox(make_white_image(10, 20), 64, upscale=False, color=(1, 2, 3))
    assert (transform.resized_hw, transform.top, transform.left) == ((10, 20), 27, 22)
    assert canvas[0, 0].tolist() == [1, 2, 3]


def test_thin_line_survives_large_downscale():
    for column in range(400, 408):
        image = np.zeros((800, 800, 3), np.uint8)
        image[:, column] = 255
        assert resize_image(image, (100, 100)).max() == pytest.approx(255 / 8, abs=1)


@pytest.mark.parametrize("options", [{"mode": "auto"}, {"stride": 0}, {"size": 0}])
def test_invalid_options_raise_input_error(options):
    with pytest.raises(InputError):
        letterbox(make_white_image(4, 4), **options)


def test_minimal_mode_does_not_pad_multiples_of_stride():
    assert compute_letterbox((960, 1280), (640, 640), mode="minimal").canvas_hw == (480, 640)
    assert compute_letterbox((1280, 960), (640, 640), mode="minimal").canvas_hw == (640, 480)
