from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg

from yolo_edu.inference.drawing import draw_captioned_boxes, place_captions
from yolo_edu.plots.style import plot_boxes, plot_image, subplots

BOX = st.tuples(st.integers(0, 99), st.integers(0, 79), st.integers(1, 50), st.integers(1, 50))
SIZE = st.tuples(st.integers(1, 60), st.integers(1, 20))


@given(st.lists(st.tuples(BOX, SIZE), min_size=1, max_size=30))
def test_captions_are_disjoint_inside_the_canvas_and_touch_their_boxes(items):
    boxes = [(x, y, x + width, y + height) for (x, y, width, height), _ in items]
    positions = place_captions(boxes, [size for _, size in items], (80, 100))
    assert 0 in positions
    cover_counts = np.zeros((80, 100), int)
    for index, (x, y) in positions.items():
        (width, height), (left, top, right, bottom) = items[index][1], boxes[index]
        assert 0 <= x <= 100 - width and 0 <= y <= 80 - height
        assert left - width <= x <= right and top - height <= y <= bottom
        cover_counts[y : y + height, x : x + width] += 1
    assert cover_counts.max() == 1


def test_identical_boxes_use_other_corners():
    positions = place_captions([(20, 20, 60, 60)] * 9, [(10, 5)] * 9, (80, 80))
    assert positions[0] == (20, 15) and positions[1] == (20, 60)
    assert list(positions) == list(range(8))


def test_opencv_leaves_the_first_caption_uncovered():
    image, boxes = np.zeros((200, 200, 3), np.uint8), np.array([[50.0, 50, 150, 150], [55, 40, 150, 150]])
    alone = draw_captioned_boxes(image, boxes[:1], ["first"], ["#ff0000"])
    both = draw_captioned_boxes(image, boxes, ["first", "second"], ["#ff0000", "#00ff00"])
    is_caption = alone[:49].any(axis=2)
    assert is_caption.sum() > 200 and np.array_equal(both[:49][is_caption], alone[:49][is_caption])
    assert (both[153:, :, 1] == 255).sum() > 200  # the second caption is below its box


@pytest.mark.parametrize("dpi", [72, 200])
def test_matplotlib_captions_are_disjoint(dpi):
    corners = np.random.default_rng(0).uniform(0, 80, (40, 2))
    figure, axes = subplots(size=(4, 4))
    plot_image(axes, np.zeros((100, 100, 3), np.uint8))
    plot_boxes(axes, np.hstack([corners, corners + 20]), np.zeros(40, int), ["raccoon"])
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    figure.set_dpi(dpi)
    canvas.draw()
    extents = [text.get_bbox_patch().get_window_extent() for text in axes.texts if text.has_room]
    assert len(extents) > 30
    assert not any(first.padded(-0.01).overlaps(second) for first, second in combinations(extents, 2))
