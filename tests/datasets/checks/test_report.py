"""`check_dataset` on clean data, and its agreement with training."""

import subprocess
import sys

import numpy as np
import pytest
from check_helpers import find_problems, run_checks
from hypothesis import given
from hypothesis import strategies as st
from paths import ROOT
from synthetic_data import NAMES, make_clean_dataset, make_photo

from yolo_edu.datasets.boards import generate_boards
from yolo_edu.formats import write_dataset
from yolo_edu.structures import AnnotatedDataset, LabelledImage


@pytest.mark.parametrize("format", ["yolo", "voc", "coco", "createml"])
def test_clean_dataset_has_no_problems(tmp_path, format):
    write_dataset(make_clean_dataset(), tmp_path / "data", format)
    assert find_problems(tmp_path / "data") == {}


@pytest.mark.parametrize("kind", ["defects", "components"])
def test_generated_boards_have_no_problems(kind):
    assert find_problems(generate_boards(60, kind=kind)) == {}


def test_shipped_photos_only_lack_validation_boxes():
    assert find_problems(ROOT / "data/photos").keys() == {"no-validation-boxes"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["microcontrollers", "DeepPCB"])
def test_real_datasets_have_no_problems(real_data_directory, name):
    assert find_problems(real_data_directory / name) == {}


@given(
    st.dictionaries(
        st.sampled_from(["train", "val", "test"]),
        st.lists(st.tuples(st.integers(0, 2), st.booleans(), st.booleans()), min_size=1, max_size=3),
        min_size=1,
    )
)
def test_check_fails_on_what_training_rejects(specification):
    from yolo_edu.training.data import prepare_dataset
    from yolo_edu.training.recipes import load_recipe

    def make_image(seed, box_count, is_crowd, is_difficult):
        image = make_photo(seed)
        flags = np.full(box_count, is_difficult), np.full(box_count, is_crowd)
        boxes, class_ids = image.boxes_xyxy[:box_count], image.class_ids[:box_count]
        return LabelledImage(image.path, 240, 180, boxes, class_ids, *flags, image.pixels)

    seeds = iter(range(9))
    splits = {name: [make_image(next(seeds), *row) for row in rows] for name, rows in specification.items()}
    dataset = AnnotatedDataset(NAMES, splits)
    if not run_checks(dataset).errors:
        assert prepare_dataset(dataset, load_recipe("fast")).splits["val"]


def test_checks_import_no_torch_and_only_html_report_imports_matplotlib():
    script = (
        "import sys, yolo_edu.cli, yolo_edu.datasets.checks, yolo_edu.datasets.split, yolo_edu.formats\n"
        "assert 'matplotlib' not in sys.modules\n"
        "import yolo_edu.datasets.checks.html_report\n"
        "assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
