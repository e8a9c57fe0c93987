"""Similar, misspelled and missing classes."""

import re
from dataclasses import replace

import numpy as np
import pytest
from check_helpers import find_problems, run_checks
from hypothesis import given
from hypothesis import strategies as st
from synthetic_data import NAMES, make_clean_dataset

from yolo_edu.datasets.checks import check_before_training
from yolo_edu.datasets.checks.spelling import find_misspellings
from yolo_edu.formats import read_dataset, write_dataset
from yolo_edu.utils.errors import InputError


@pytest.mark.parametrize("names", [["cat", "Cat"], ["pin hole", "pin_hole"], ["a b", "A  B"], ["ＩＣ", "IC"]])
def test_names_differing_in_case_or_spacing_are_error(names):
    dataset = replace(make_clean_dataset(2, 0, 0), names=names)
    assert find_problems(dataset) == {"similar-class-names": ("error", ["p0.png", "p1.png"])}
    with pytest.raises(InputError, match="case or spacing"):
        check_before_training(dataset)


@pytest.mark.parametrize("names", [["k", "K"], ["A", "A-"], ["1-2", "12"], ["cat", "dog", "Dog"]])
def test_distinct_names_are_accepted(names):
    assert find_problems(replace(make_clean_dataset(2, 0, 0), names=names)) == {}


@pytest.mark.parametrize(("split", "severity"), [("train", "error"), ("val", "warning")])
def test_class_missing_from_split(split, severity):
    dataset = make_clean_dataset(5, 5, 0)
    dataset.splits[split] = [replace(image, class_ids=np.array([0, 0])) for image in dataset.splits[split]]
    [problem] = run_checks(dataset).problems
    assert (problem.code, problem.severity) == ("class-missing-from-split", severity)
    assert f"The {split} split has no box of 'bolt'" in problem.message


@pytest.mark.parametrize(
    ("names", "box_counts", "expected"),
    [
        *((["helmet", typo], [40, 2], {1: 0}) for typo in ("helmt", "helmets", "hemlet", "Helmat", "he1met")),
        (["cta", "cat"], [3, 40], {0: 1}),
        (["helmet", "helmt"], [40, 30], {}),
        (["boat", "coat"], [4000, 200], {}),
        (["car", "cat"], [46, 4], {}),
        (["helmet", "hemlt"], [40, 2], {}),
        (["bolt", "boat", "boot"], [40, 40, 2], {}),
        *(
            (family, [40, 2], {})
            for family in (["class1", "class2"], ["pin", "pin2"], ["type a", "type b"], ["typeA", "typeB"])
        ),
        *((family, [40, 2], {}) for family in (["KH", "KS"], ["10H", "10S"], ["grade", "grade+"])),
    ],
)
def test_find_misspellings(names, box_counts, expected):
    assert find_misspellings(names, np.array(box_counts)) == expected


@given(st.text("abcdef", min_size=4, max_size=9), st.integers(0, 8), st.sampled_from(["", "z", "z{}"]))
def test_any_single_edit_is_misspelling(name, index, replacement):
    index %= len(name)
    typo = name[:index] + replacement.format(name[index]) + name[index + 1 :]
    assert find_misspellings([name, typo], np.array([20, 1])) == {1: 0}


def replace_in_text_files(directory, pattern, replacement):
    for path in directory.rglob("*"):
        if path.suffix in (".txt", ".yaml", ".xml", ".json"):
            path.write_text(re.sub(pattern, replacement, path.read_text("utf-8")), "utf-8")


@pytest.mark.parametrize("format", ["yolo", "voc", "coco", "createml"])
@pytest.mark.parametrize(
    ("typo", "code"), [("bollt", "misspelled-class-name"), ("Bolt", "similar-class-names")]
)
def test_renaming_a_misspelled_class_resolves_it(tmp_path, format, typo, code):
    dataset = replace(make_clean_dataset(6, 1, 0), names=[*NAMES, typo])
    dataset.splits["train"][3].class_ids[1] = 2
    write_dataset(dataset, directory := tmp_path / "data", format)
    [problem] = run_checks(directory).problems
    assert problem.code == code and "'bolt'" in problem.fix
    if code == "misspelled-class-name":
        [suspect] = problem.suspects
        assert suspect.path.suffix in (".txt", ".xml", ".json") and suspect.detail == "'bollt' in p3.png"
    assert ("class id" in problem.fix) == (format == "yolo")
    replace_in_text_files(directory, *((r"(?m)^2 ", "1 ") if format == "yolo" else (typo, "bolt")))
    assert find_problems(directory) == {}
    assert all(image.class_ids.tolist() == [0, 1] for image in read_dataset(directory).split("train"))


def test_clearing_iscrowd_resolves_no_boxes(tmp_path):
    write_dataset(make_clean_dataset(3, 1, 0), directory := tmp_path / "data", "coco")
    replace_in_text_files(directory, '"iscrowd": ?0', '"iscrowd":1')
    assert [problem.code for problem in run_checks(directory).errors] == ["no-boxes", "no-boxes"]
    replace_in_text_files(directory, '"iscrowd":1', '"iscrowd":0')
    assert find_problems(directory) == {}
