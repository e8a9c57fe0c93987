import numpy as np
import pytest

from yolo_edu.images import read_image
from yolo_edu.inference.results import Result
from yolo_edu.inference.sources import convert_to_frame
from yolo_edu.utils.errors import InputError

IMAGE = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
BOXES = np.array([[10, 20, 30, 50], [0.5, 0.5, 4.25, 3], [40, 30, 80, 60]], np.float32)
NAMES = ["cat", "raccoon", "dog"]
RESULT = Result(
    BOXES, np.array([0.75, 0.5, 0.25]), np.array([1, 0, 1]), NAMES, IMAGE, convert_to_frame(IMAGE, "rgb")
)


def test_result_iterates_and_indexes():
    assert [detection.name for detection in RESULT] == ["raccoon", "cat", "raccoon"]
    assert RESULT[0] == ("raccoon", 0.75, (10, 20, 30, 50), 1)
    assert RESULT[-1].score == RESULT[RESULT.scores.argmin()].score == 0.25
    assert list(RESULT[:0]) == RESULT[:0].as_rows() == RESULT[:0].crop_objects() == []


@pytest.mark.parametrize(
    ("key", "scores"),
    [
        ("raccoon", [0.75, 0.25]),
        ("dog", []),
        (["cat", "dog"], [0.5]),
        ([2, 0], [0.25, 0.75]),
        ([False, True, False], [0.5]),
        (RESULT.scores > 0.3, [0.75, 0.5]),
        (slice(1, None), [0.5, 0.25]),
    ],
)
def test_result_selects_a_subset(key, scores):
    assert RESULT[key].scores.tolist() == scores


def test_wrong_guesses_name_the_right_call():
    for key in (RESULT.names == "raccoon", RESULT.names != "raccoon"):
        with pytest.raises(InputError, match=r'result\["class name"\]'):
            RESULT[key]
    with pytest.raises(InputError, match="Did you mean `raccoon`"):
        RESULT["Racoon"]
    for name, expected in {
        "boxes": "boxes_xyxy",
        "plot": "draw",
        "pandas": "as_rows",
        "crop": "crop_objects",
    }.items():
        with pytest.raises(AttributeError, match=f"Did you mean `{expected}`"):
            getattr(RESULT, name)
    with pytest.raises(AttributeError, match="Did you mean `score`"):
        _ = RESULT[0].confidence


def test_counts_crops_and_rows():
    assert RESULT.count_classes() == {"raccoon": 2, "cat": 1}
    first, second, _ = RESULT.crop_objects()
    assert np.array_equal(first, IMAGE[20:50, 10:30]) and np.array_equal(second, IMAGE[:3, :5])
    assert not np.shares_memory(first, IMAGE)
    expected = {"name": "raccoon", "score": 0.75, "left": 10, "top": 20, "right": 30, "bottom": 50}
    assert RESULT.as_rows()[0] == {"image": str(RESULT.frame.path)} | expected


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_save_replaces_only_its_own_output(tmp_path, suffix):
    path = RESULT.save(tmp_path / f"drawn{suffix}")
    with pytest.raises(InputError, match="overwrite"):
        RESULT[:0].save(path)
    RESULT[:0].save(path, overwrite=True)
    assert suffix == ".jpg" or np.array_equal(read_image(path), IMAGE)
    path.write_bytes(b"a user's photo")
    with pytest.raises(InputError):
        RESULT.save(path, overwrite=True)
    assert path.read_bytes() == b"a user's photo"
