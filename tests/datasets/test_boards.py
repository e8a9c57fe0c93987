import hashlib
import subprocess
import sys
from collections import Counter
from itertools import combinations
from random import Random

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from yolo_edu.datasets.boards import COMPONENTS, DEFECTS, component_board, defect_board, generate_boards
from yolo_edu.datasets.boards.defects import add_defects
from yolo_edu.datasets.boards.scan import scan_clean_board
from yolo_edu.datasets.boards.shapes import offset_path
from yolo_edu.ops.iou import compute_intersection
from yolo_edu.utils.errors import InputError

SEEDS = st.integers(-(2**70), 2**70)


def find_components(mask):
    """Return a mask for each connected component of the boolean `mask`."""
    count, labels = cv2.connectedComponents(mask.astype(np.uint8))
    return [labels == label for label in range(1, count)]


def assert_well_formed(board):
    boxes = board.boxes_xyxy
    assert board.read().shape == (board.height, board.width, 3) and board.read().dtype == np.uint8
    assert board.path.name == str(board.path) and board.path.suffix == ".png"
    assert len(boxes) == len(board.class_ids) > 0
    assert (boxes >= 0).all() and (boxes[:, 2:] <= [board.width, board.height]).all()
    assert (boxes[:, 2:] > boxes[:, :2]).all()
    assert all(compute_intersection(first, second) == 0 for first, second in combinations(boxes, 2))


def test_class_names_are_in_deeppcb_order():
    assert DEFECTS == ["open", "short", "mousebite", "spur", "copper", "pin-hole"]


@given(SEEDS)
def test_defect_board_is_binary_and_well_formed(seed):
    board = defect_board(seed)
    assert_well_formed(board)
    assert (board.height, board.width) == (640, 640)
    assert np.isin(board.pixels, [0, 255]).all()


@pytest.mark.parametrize("first_seed", range(0, 150, 50))
def test_boxes_match_drawn_defects(first_seed):
    for seed in range(first_seed, first_seed + 50):
        board = defect_board(seed)
        clean, scanned = scan_clean_board(Random(board.path.stem)) > 0, board.pixels[..., 0] == 0
        unexplained = clean != scanned
        for (left, top, right, bottom), class_id in zip(
            board.boxes_xyxy.astype(int), board.class_ids, strict=True
        ):
            name, box = DEFECTS[class_id], np.s_[top:bottom, left:right]
            unexplained[box] = False
            before, after = clean[box], scanned[box]
            if name in ("open", "mousebite", "pin-hole"):  # the same three shapes, with the polarity inverted
                before, after = ~before, ~after
            (mark,) = find_components(before != after)
            assert after[mark].all() and mark.sum() >= 16
            assert cv2.boundingRect(mark.astype(np.uint8)) == (10, 10, right - left - 20, bottom - top - 20)
            (merged,) = [component for component in find_components(after) if component[mark].all()]
            contact_count = len(find_components(merged & before))
            assert contact_count == {"open": 2, "short": 2, "mousebite": 1, "spur": 1}.get(name, 0), (
                seed,
                name,
            )
        speck_areas = cv2.connectedComponentsWithStats(unexplained.astype(np.uint8))[2][1:, cv2.CC_STAT_AREA]
        assert (speck_areas < 16).all()


@pytest.mark.parametrize(("fill", "expected_name"), [(0, "copper"), (255, "pin-hole")])
def test_uniform_board_gets_only_islands(fill, expected_name):
    _, class_ids = add_defects(Random(0), np.full((640, 640), fill, np.uint8))
    assert {DEFECTS[class_id] for class_id in class_ids} == {expected_name}


def test_defect_classes_are_balanced():
    counts = Counter(np.concatenate([defect_board(seed).class_ids for seed in range(40)]))
    assert len(counts) == 6 and min(counts.values()) > 0.6 * max(counts.values())


def test_offset_path_keeps_distance_at_corner():
    assert offset_path([0, 10, 10 + 10j], 2) == pytest.approx([2j, 8 + 2j, 8 + 10j])


@given(SEEDS, st.none() | st.tuples(st.integers(64, 900), st.integers(64, 900)))
def test_component_board_is_well_formed(seed, size_hw):
    board = component_board(seed, size_hw)
    assert_well_formed(board)
    assert (board.height, board.width) == size_hw or (size_hw is None and board.height != board.width)


@pytest.mark.parametrize("size_hw", [(64, 64), (64, 4096), (4096, 64)])
def test_extreme_sizes_are_well_formed(size_hw):
    assert_well_formed(component_board(0, size_hw))


@pytest.mark.parametrize("size_hw", [(0, 640), (640, -1), (63, 640), (640, 10**9)])
def test_invalid_size_is_rejected(size_hw):
    with pytest.raises(InputError, match="64 to 4096"):
        component_board(0, size_hw)


def test_components_match_smallest_and_largest_anchors():
    boards = [component_board(seed, (480, 640)) for seed in range(10)]
    assert set(np.concatenate([board.class_ids for board in boards])) == set(range(len(COMPONENTS)))
    for board in boards:
        sizes_wh = board.boxes_xyxy[:, 2:] - board.boxes_xyxy[:, :2]
        for anchor_wh in ([10, 13], [373, 326]):
            ratios = sizes_wh / anchor_wh
            assert (np.maximum(ratios, 1 / ratios).max(axis=1) < 4).any()


@pytest.mark.parametrize("generate_board", [defect_board, component_board])
def test_seed_is_deterministic_and_signed(generate_board):
    assert np.array_equal(generate_board(3).pixels, generate_board(3).pixels)
    assert not np.array_equal(generate_board(3).pixels, generate_board(-3).pixels)


@pytest.mark.parametrize(
    ("generate_board", "digest"), [(defect_board, "f3f12fd765bd"), (component_board, "86a416f7038b")]
)
def test_labels_match_snapshot(generate_board, digest):
    """If you change the generator on purpose, run the lessons again and remake data/boards.pt."""
    labels = [
        (board.boxes_xyxy.tolist(), board.class_ids.tolist()) for board in map(generate_board, range(20))
    ]
    assert hashlib.sha256(repr(labels).encode()).hexdigest()[:12] == digest


@pytest.mark.parametrize(
    ("count", "sizes"), [(1, [1]), (2, [1, 1]), (3, [1, 1, 1]), (10, [8, 1, 1]), (30, [24, 3, 3])]
)
def test_split_sizes(count, sizes):
    dataset = generate_boards(count)
    assert {name: len(images) for name, images in dataset.splits.items()} == dict(
        zip(["train", "val", "test"], sizes, strict=False)
    )
    assert (dataset.names, dataset.flips) == (DEFECTS, "all")


@pytest.mark.parametrize(("kind", "names"), [("defects", DEFECTS), ("components", COMPONENTS)])
def test_no_board_occurs_twice_within_or_between_seeds(kind, names):
    datasets = [generate_boards(4, seed=seed, kind=kind) for seed in (-1, 0, 1)]
    boards = [board for dataset in datasets for images in dataset.splits.values() for board in images]
    assert len({board.pixels.tobytes() for board in boards}) == len({board.path for board in boards}) == 12
    assert datasets[0].names == names


@pytest.mark.parametrize("arguments", [{"count": 0}, {"count": 10**9}, {"count": 1, "kind": "cats"}])
def test_invalid_arguments_are_rejected(arguments):
    with pytest.raises(InputError):
        generate_boards(**arguments)


def test_generation_prints_nothing_and_imports_no_torch():
    code = "import sys, yolo_edu.datasets.boards as b; b.generate_boards(2); sys.exit('torch' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
