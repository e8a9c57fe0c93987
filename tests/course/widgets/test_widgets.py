"""Each widget, driven from Python. test_browser.py tests them in JupyterLab."""

import io
import itertools
import re
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
import PIL.Image
import pytest
import torch

from yolo_edu.course.display import WIDGET_VIEW
from yolo_edu.course.widgets import confidence, features, interactive
from yolo_edu.model.description import describe
from yolo_edu.model.network import Yolo
from yolo_edu.structures import Detections, LabelledImage

NAMES = ("letterbox", "augmentation", "matching", "iou", "features", "nms", "confidence")
parametrize_widgets = pytest.mark.parametrize("name", NAMES)


@cache
def build_widget(name):
    with patch.object(confidence, "BOARD_COUNT", 3):  # inference on each board is most of the build time
        widget = getattr(import_module(f"yolo_edu.course.widgets.{name}"), f"build_{name}_widget")()
    return widget, {key: control.value for key, control in widget.controls.items()}


def get_widget(name, **values):
    """Return the cached widget with `values` set, and every other control at its initial value."""
    widget, initial = build_widget(name)
    widget.set_values(**initial | values)
    return widget


def get_caption_text(widget):
    """Return the caption without markup, with | after each table cell."""
    return re.sub("<[^>]*>", "", re.sub("</t[dh]>", "|", widget.caption.value).replace("</p>", " "))


def get_caption(name, **values):
    return get_caption_text(get_widget(name, **values))


def get_extreme_values(control):
    if isinstance(control.value, bool):
        return [False, True]
    if hasattr(control, "options"):
        options = list(control.options.values() if isinstance(control.options, dict) else control.options)
        return [options[0], options[-1]]
    return [control.min, control.max]


@parametrize_widgets
def test_every_control_changes_the_output_and_reset_restores_it(name):
    widget = get_widget(name)
    initial = widget.image.value, widget.caption.value
    # `upscale` affects only a small photo, and `class_aware` only overlapping boxes of different classes.
    preconditions = {"upscale": {"width": 100, "height": 100}, "class_aware": {"threshold": 0.3}}
    for key, control in widget.controls.items():
        get_widget(name, **preconditions.get(key, {}))
        outputs = set()
        for value in get_extreme_values(control):
            control.value = value
            outputs.add((widget.image.value, widget.caption.value))
        assert len(outputs) == 2, key
    get_widget(name)
    assert (widget.image.value, widget.caption.value) == initial


@parametrize_widgets
@pytest.mark.filterwarnings("error")
def test_extreme_control_values_render_finite_output(name):
    widget = get_widget(name)
    for pattern in (0,), (1,), (0, 1), (1, 0):
        extremes = zip(widget.controls, itertools.cycle(pattern))
        widget.set_values(
            **{key: get_extreme_values(widget.controls[key])[extreme] for key, extreme in extremes}
        )
        assert not re.search(r"\b(nan|inf)\b", get_caption_text(widget))
        assert np.asarray(PIL.Image.open(io.BytesIO(widget.image.value))).std() > 10


@parametrize_widgets
def test_show_displays_the_widget_and_then_a_static_copy(name, monkeypatch):
    module, widget, shown = import_module(f"yolo_edu.course.widgets.{name}"), get_widget(name), []
    monkeypatch.setattr(module, f"build_{name}_widget", lambda: widget)
    monkeypatch.setattr(interactive, "display", lambda bundle, raw: shown.append(bundle))
    assert getattr(module, f"show_{name}_widget")() is None
    live, image, caption = shown
    assert set(live) == {WIDGET_VIEW}
    assert image.keys() & {"image/png", "image/jpeg"}
    assert re.match(rf'<img class="static-{name}" alt="(\S+ ){{6,}}[^"]*" src="data:', image["text/html"])
    assert widget.caption.value in caption["text/html"]


def test_letterbox_widget_does_not_import_torch():
    code = "import sys, yolo_edu.course.widgets.letterbox as w; w.show_letterbox_widget(); "
    code += "print('torch' in sys.modules)"
    process = subprocess.run([sys.executable, "-X", "utf8", "-c", code], capture_output=True, check=True)
    assert process.stdout.split()[-1] == b"False"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, ["0.333 in x and 0.333 in y, to 640×400", "top 120, bottom 120, left 0", "38% padding"]),
        ({"mode": "minimal"}, ["top 8, bottom 8, left 0 and right 0, to 640×416", "4% padding"]),
        ({"mode": "stretch"}, ["0.333 in x and 0.533 in y, to 640×640", " 0% padding"]),
        ({"width": 101, "height": 640}, ["left 269 and right 270"]),
        ({"width": 100, "height": 50, "upscale": False}, ["to 100×50", "top 295, bottom 295, left 270"]),
        # The photo as it is: the cup's box, scaled by 320/600, then moved down by (320 − 213) // 2 = 53.
        (
            {"width": 600, "height": 400, "size": 320},
            ["from (172, 18, 409, 308) to (91.7, 62.6, 218.1, 217.0)"],
        ),
    ],
)
def test_letterbox_caption_reports_scale_and_padding(values, expected):
    caption = get_caption("letterbox", **{"width": 1920, "height": 1200} | values)
    for text in expected:
        assert text in caption


def test_augmentation_drops_boxes_below_each_threshold():
    # The person is (20, 15) to (365, 512). The top-left 256 px hold 236 × 241 = 56,876 of 345 × 497 px.
    corner = {"crop_size": 256, "x_percent": 0, "y_percent": 0}
    caption = get_caption("augmentation", **corner, min_visibility=0.3)
    assert "person|171,465|56,876|0.332|kept|" in caption
    assert "helmet|39,546|0|0.000|dropped: it lies outside the crop|" in caption
    assert "0.332|dropped: its visibility is under" in get_caption(
        "augmentation", **corner, min_visibility=0.35
    )

    # The rocket is (354, 0) to (472, 286), so the bottom-right 256 px hold 118 × 30 of it.
    corner = {"crop_size": 256, "x_percent": 100, "y_percent": 100, "min_visibility": 0}
    assert "rocket|33,748|3,540|0.105|kept|" in get_caption("augmentation", **corner, min_area=3500)
    assert "0.105|dropped: its area is under min_area, 3,600" in get_caption(
        "augmentation", **corner, min_area=3600
    )


def test_augmentation_flips_and_rotates_the_boxes():
    assert "rocket|33,748|30,208|" in get_caption(
        "augmentation", crop_size=256, x_percent=0, y_percent=0, flip=True
    )  # 118 × 256
    rotated_area = re.search(r"rocket\|([\d,]+)", get_caption("augmentation", angle=45))[1]
    assert int(rotated_area.replace(",", "")) == pytest.approx((118 + 286) ** 2 / 2, rel=0.01)


@pytest.mark.parametrize(
    "values", [{"crop_size": 512}, {"crop_size": 512, "flip": True}, {"crop_size": 400, "x_percent": 100}]
)
def test_augmentation_keeps_a_fully_visible_box(values):
    caption = get_caption("augmentation", min_visibility=0.95, y_percent=0, **values)
    assert "1.000|kept" in caption
    assert "1.000|dropped" not in caption


def test_matching_explains_each_rejection():
    caption = get_caption("matching", x=109, y=139, width=70, height=44)
    assert caption.startswith("15 positives.")  # 1, 3 and 1 anchors, each in 3 cells
    assert "✗ 10×13: the box is 7.00× wider|✓ 30×61: max ratio 2.33|" in caption
    assert "✗ 156×198: the box is 4.50× shorter|" in caption
    # The center is at (13.6, 17.4), (6.8, 8.7) and (3.4, 4.3) cells.
    assert "Left|✗ the center is further right|✗ the center is further right|✓ cell (2, 4)|" in caption
    assert "Up|✓ cell (13, 16)|✗ the center is further down|✓ cell (3, 3)|" in caption


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"x": 3}, "Left|✗ too near the image's edge|"),
        ({"y": 255}, "Down|✗ too near the image's edge|"),
        ({"x": 108}, "Right|✗ the center is exactly midway|"),
        ({"x": 104}, "Right|✓ center cell again: on a grid line|"),
        ({"width": 40, "height": 13}, "✗ 10×13: the box is 4.00× wider"),
        ({"width": 39, "height": 13}, "✓ 10×13: max ratio 3.90"),
        ({"ratio_limit": 7.5}, "27 positives."),
        ({"width": 2, "height": 256}, "No prediction is assigned to this box."),
    ],
)
def test_matching_edge_cases(values, expected):
    assert expected in get_caption("matching", **values)


def test_iou_losses_and_gradients():
    # The target is 4×4 at (8, 6). Six to its right, a copy has a 10×4 enclosing box and a union of 32.
    apart = get_caption("iou", x=14, y=6, width=4, height=4)
    assert "1 − IoU|1.000|0|0|0|0|not change|" in apart
    assert "1 − GIoU|1.200|+0.0800|" in apart  # 2 − 32/40, and 32 × 4/40²
    assert "1 − DIoU|1.310|+0.0499|" in apart  # 1 + 36/116, and (12 × 116 − 36 × 20)/116²
    assert "1 − IoU|0.667|−0.2222|" in get_caption(
        "iou", x=6, y=6, width=4, height=4
    )  # 1 − 8/24, and −4 × 32/24²
    # Same center, other shape: v = 4/π² (atan 1 − atan ¼)² = 0.1184, and 2/3 + v²/(2/3 + v) = 0.685.
    thin = get_caption("iou", x=8, y=6, width=2, height=8)
    assert "1 − DIoU|0.667|0|0|−0.1111|+0.0278|widen, shorten|" in thin  # −64/24², and 16/24²
    assert "1 − CIoU|0.685|" in thin


def test_iou_works_with_autograd_disabled():
    with torch.no_grad():
        assert "+0.0800" in get_caption("iou", x=14, y=6, width=4, height=4)


def test_nms_step_by_step():
    # Box 1 shares 220×270 of 79,800 with box 3, 220×190 of 73,400 with 6, and 240×240 of 140,000 with 2.
    initial = get_caption("nms", step=1)
    assert "Box 1 is kept (cup, 0.92)" in initial
    assert "It suppresses, for an IoU above 0.45: box 3 (IoU 0.74), box 6 (IoU 0.57)." in initial
    assert "the IoU is too low: box 2 (IoU 0.41)" in initial
    assert [re.search(r"Box (\d)", get_caption("nms", step=step))[1] for step in (2, 3, 4)] == ["2", "4", "8"]
    assert "Finished: 4 of 9 boxes are kept." in get_caption("nms", step=4)
    assert "the class differs: box 2 (IoU 0.41)." in get_caption("nms", threshold=0.4)
    assert "above 0.40: box 2 (IoU 0.41), box 3" in get_caption("nms", threshold=0.4, class_aware=False)


def test_nms_step_is_clamped_to_the_step_count_of_the_threshold():
    widget = get_widget("nms", threshold=1, step=8)
    back, forward = widget.buttons
    forward.click()
    forward.click()
    assert "Finished: 9 of 9" in get_caption_text(widget)
    widget.set_values(threshold=0)
    assert "Finished: 3 of 9" in get_caption_text(widget)  # one per class
    for _ in range(4):
        back.click()
    assert "9 boxes remain" in get_caption_text(widget)


def test_confidence_threshold_updates_all_three_panels():
    targets = np.array([[0, 0, 50, 50], [100, 0, 150, 50], [200, 0, 250, 50], [300, 0, 350, 50]], float)
    pixels = np.zeros((640, 640, 3), np.uint8)
    ground_truth = LabelledImage(Path("a.png"), 640, 640, targets, np.array([0, 0, 1, 1]), pixels=pixels)
    boxes = np.array([targets[0], [0, 300, 50, 350], targets[1], targets[2]])  # TP, FP, wrong class, TP
    detections = Detections(boxes, np.array([0.9, 0.7, 0.5, 0.3]), np.array([0, 0, 1, 1]))
    widget = confidence.build_confidence_widget([(detections, ground_truth)], ["a", "b"])

    def read_panels():
        frame = np.asarray(widget.canvas.canvas.buffer_rgba())[::-1]
        corners = [axes.bbox.extents.astype(int) for axes in widget.canvas.figure.axes]
        return [frame[bottom:top, left:right].tobytes() for left, bottom, right, top in corners]

    assert "true positives 2, wrong class 1, false positives 1, false negatives 1." in get_caption_text(
        widget
    )
    assert "Precision 2/4 = 0.50. Recall 2/4 = 0.50. F1 0.50." in get_caption_text(widget)
    before = read_panels()
    widget.set_values(confidence=0.8)
    assert "true positives 1, wrong class 0, false positives 0, false negatives 3." in get_caption_text(
        widget
    )
    assert "Precision 1/1 = 1.00. Recall 1/4 = 0.25. F1 0.40." in get_caption_text(widget)
    assert [old != new for old, new in zip(before, read_panels(), strict=True)] == [True] * 3
    widget.set_values(confidence=0.95)
    assert "Precision undefined" in get_caption_text(widget)


def test_features_follow_the_layer():
    assert "(Conv, in the backbone) gives 16 channels of 128×128, at stride 2" in get_caption(
        "features", layer=0
    )
    widget = get_widget("features", layer=23, channel=255)
    assert "(C3, in the neck) gives 256 channels of 8×8, at stride 32. Channel 255" in get_caption_text(
        widget
    )
    widget.set_values(layer=0)
    assert "Channel 15 " in get_caption_text(widget)


def test_features_report_positive_cells_and_objectness():
    network = Yolo(describe("n", class_count=6)).eval()
    for parameter in network.head.m[1].parameters():
        parameter.data.zero_()
    # A 20×20 target centered at (51, 77) is in cell (6.4, 9.6) at stride 8, and over 4 times too small at 32.
    box, pixels = np.array([[41.0, 67, 61, 87]]), np.zeros((256, 256, 3), np.uint8)
    board = LabelledImage(Path("a.png"), 256, 256, box, np.array([0]), pixels=pixels)
    fine, middle, coarse = features.compute_network_outputs(network, board).levels
    assert np.argwhere(fine.is_positive).tolist() == [[9, 5], [9, 6], [10, 6]]
    assert features.describe_level(fine)[-1] == ""
    assert features.describe_level(middle)[1:4] == ("3 of 256", "0.50", "0.50")
    assert features.describe_level(coarse)[-1] == "No target matches this level's anchors."
