"""Directory layouts that annotation tools export, and common manual rearrangements of them."""

import json
from pathlib import Path

import pytest
from formats.samples import (
    BOLT,
    BOLT_ROW,
    CLASSES,
    IMAGE,
    NUT,
    NUT_ROW,
    collect_boxes,
    create_files,
    list_issues,
    make_coco,
    make_createml,
    make_voc,
)

from yolo_edu.formats import read_dataset
from yolo_edu.utils.errors import InputError

TEST_DIRECTORY = Path(__file__).parent
EXPECTED_CASES = json.loads((TEST_DIRECTORY / "expected.json").read_bytes())

TRAIN_A, VAL_B = {"train/a": [NUT]}, {"val/b": [BOLT]}
YAML_FILES = {
    "images/train/a.jpg": IMAGE,
    "labels/train/a.txt": NUT_ROW,
    "images/val/b.jpg": IMAGE,
    "labels/val/b.txt": BOLT_ROW,
}
ROBOFLOW_CATEGORIES = [
    {"id": 0, "name": "parts", "supercategory": "none"},
    {"id": 1, "name": "nut", "supercategory": "parts"},
    {"id": 2, "name": "bolt", "supercategory": "parts"},
]
README_FILES = {"README.roboflow.txt": "This dataset was exported\n", "README.dataset.txt": "# parts\n"}

LAYOUTS = {
    "labelImg VOC, saved to another directory": (
        {"photos/a.jpg": IMAGE, "saved/a.xml": make_voc(NUT)},
        TRAIN_A,
    ),
    "labelImg CreateML, image renamed": (
        {"a.jpg": IMAGE, "a.json": [make_createml("old.jpg") | {"verified": False}]},
        TRAIN_A,
    ),
    "labelImg YOLO, a class list in each directory": (
        {"train/a.jpg": IMAGE, "train/a.txt": NUT_ROW, "train/classes.txt": CLASSES}
        | {"val/b.jpg": IMAGE, "val/b.txt": "0 0.75 0.3 0.4 0.4", "val/classes.txt": "bolt\nnut"},
        TRAIN_A | VAL_B,
    ),
    "CVAT YOLO 1.1": (
        {"obj.data": "classes = 2\nnames = data/obj.names\n", "obj.names": CLASSES}
        | {"train.txt": "data/obj_train_data/a.jpg\n", "Validation.txt": "data/obj_Validation_data/b.jpg\n"}
        | {"obj_train_data/a.jpg": IMAGE, "obj_train_data/a.txt": NUT_ROW}
        | {"obj_Validation_data/b.jpg": IMAGE, "obj_Validation_data/b.txt": BOLT_ROW},
        TRAIN_A | VAL_B,
    ),
    "CVAT Ultralytics": (
        {"data.yaml": "Train: Train.txt\nValidation: Validation.txt\npath: .\nnames:\n  1: bolt\n  0: nut\n"}
        | {"Train.txt": "data/images/Train/a.jpg\n", "Validation.txt": "data/images/Validation/b.jpg\n"}
        | {"images/Train/a.jpg": IMAGE, "labels/Train/a.txt": NUT_ROW}
        | {"images/Validation/b.jpg": IMAGE, "labels/Validation/b.txt": BOLT_ROW},
        TRAIN_A | VAL_B,
    ),
    "CVAT VOC": (
        {"labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\nnut:1,2,3::\n"}
        | {"ImageSets/Main/default.txt": "day/a\n", "ImageSets/Main/nut_default.txt": "day/a -1\n"}
        | {"ImageSets/Layout/default.txt": "day/a\n", "JPEGImages/day/a.jpg": IMAGE}
        | {
            "Annotations/day/a.xml": make_voc(
                NUT, extra="<attributes><attribute><name>x</name></attribute></attributes>"
            )
        },
        TRAIN_A,
    ),
    "CVAT COCO": (
        {"annotations/instances_default.json": make_coco({"a.jpg": [NUT]}), "images/default/a.jpg": IMAGE},
        TRAIN_A,
    ),
    "Label Studio YOLO": (
        {"classes.txt": CLASSES, "notes.json": {"categories": [{"id": 0, "name": "nut"}], "info": {}}}
        | {"images/a.jpg": IMAGE, "labels/a.txt": NUT_ROW},
        TRAIN_A,
    ),
    "Label Studio YOLO, beside the original photos": (
        {"classes.txt": CLASSES, "images/a.jpg": IMAGE, "labels/57c82ae6-a.txt": NUT_ROW}
        | {"images/螺 栓.jpg": IMAGE, "labels/0c1d2e3f__%E8%9E%BA%20%E6%A0%93.txt": BOLT_ROW},
        TRAIN_A | {"train/螺 栓": [BOLT]},
    ),
    "Label Studio COCO, local storage": (
        {"result.json": make_coco({"/data/local-files/?d=photos%5Ca.jpg": [NUT]}), "images/a.jpg": IMAGE},
        TRAIN_A,
    ),
    "Roboflow COCO": (
        {
            "train/_annotations.coco.json": make_coco({"a.jpg": [NUT]}, ROBOFLOW_CATEGORIES),
            "train/a.jpg": IMAGE,
        }
        | {
            "valid/_annotations.coco.json": make_coco({"b.jpg": [BOLT]}, ROBOFLOW_CATEGORIES),
            "valid/b.jpg": IMAGE,
        }
        | README_FILES,
        TRAIN_A | VAL_B,
    ),
    "Roboflow Darknet": (
        {"train/_darknet.labels": CLASSES, "train/a.jpg": IMAGE, "train/a.txt": NUT_ROW} | README_FILES,
        TRAIN_A,
    ),
    "Roboflow CreateML": (
        {"train/_annotations.createml.json": [make_createml("a.jpg")], "train/a.jpg": IMAGE} | README_FILES,
        TRAIN_A,
    ),
    "makesense VOC": (
        {
            "a.jpg": IMAGE,
            "labels_my-project-name_2024/a.xml": make_voc(NUT, extra="<difficult>Unspecified</difficult>"),
        },
        TRAIN_A,
    ),
    "makesense YOLO": (
        {"a.jpg": IMAGE, "labels.txt": CLASSES, "labels_my-project-name_2024/a.txt": NUT_ROW},
        TRAIN_A,
    ),
    "Apple's keys": (
        {"annotations.json": [make_createml("a.jpg", ("imagefilename", "annotation"))], "a.jpg": IMAGE},
        TRAIN_A,
    ),
    "VOC devkit": (
        {"VOC2007/Annotations/a.xml": make_voc(NUT), "VOC2007/Annotations/b.xml": make_voc(BOLT)}
        | {"VOC2007/JPEGImages/a.jpg": IMAGE, "VOC2007/JPEGImages/b.jpg": IMAGE}
        | {"VOC2007/ImageSets/Main/trainval.txt": "a\nb\n", "VOC2007/ImageSets/Main/val.txt": "b\n"},
        TRAIN_A | VAL_B,
    ),
    "COCO 2017": (
        {"annotations/instances_train2017.json": make_coco({"a.jpg": [NUT]}), "train2017/a.jpg": IMAGE}
        | {"annotations/instances_val2017.json": make_coco({"a.jpg": [BOLT]}), "val2017/a.jpg": IMAGE}
        | {"annotations/captions_val2017.json": {"images": [{"id": 0, "file_name": "a.jpg"}]}},
        TRAIN_A | {"val/a": [BOLT]},
    ),
    "COCO split by script, images in one directory": (
        {"my_train.json": make_coco({"a.jpg": [NUT]}), "my_val.json": make_coco({"b.jpg": [BOLT]})}
        | {"photos/a.jpg": IMAGE, "photos/b.jpg": IMAGE},
        TRAIN_A | VAL_B,
    ),
    "another computer's paths": (
        YAML_FILES
        | {"data.yaml": "path: C:\\me\ntrain: images\\train\nval: /content/images/val/\nnames: [nut, bolt]"},
        TRAIN_A | VAL_B,
    ),
    "a YAML of another name, in an unzipped directory": (
        {f"parts/{name}": content for name, content in YAML_FILES.items()}
        | {
            "parts/mine.yml": "train: [images/train]\nval: images/val\ntest: # none\nnames: [nut, bolt]",
            "__MACOSX/parts/a.jpg": "",
        },
        TRAIN_A | VAL_B,
    ),
    "an image named test": (
        {
            "JPEGImages/test.jpg": IMAGE,
            "Annotations/test.xml": make_voc(NUT),
            "ImageSets/Main/test.txt": "test\n",
        },
        {"test/test": [NUT]},
    ),
    "one name in two directories": (
        {"classes.txt": CLASSES, "images/day/a.jpg": IMAGE, "labels/day/a.txt": NUT_ROW}
        | {"images/val/a.jpg": IMAGE, "labels/val/a.txt": BOLT_ROW},
        TRAIN_A | {"val/a": [BOLT]},
    ),
    "case and accents as Windows and macOS keep them": (
        {"labels.json": make_coco({"CAFE\u0301.JPG": [NUT]}), "caf\u00e9.jpg": IMAGE},
        {"train/caf\u00e9": [NUT]},
    ),
    "an XML file renamed": ({"a.jpg": IMAGE, "copy.xml": make_voc(NUT)}, TRAIN_A),
}


@pytest.mark.parametrize(("files", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_layout_is_read_without_issues(tmp_path, files, expected):
    dataset = read_dataset(create_files(tmp_path, files))
    assert (collect_boxes(dataset), dataset.findings) == (expected, [])
    assert not {"parts", "background"} & set(dataset.names)


@pytest.mark.parametrize("case", EXPECTED_CASES)
def test_stored_case_gives_expected_boxes_or_error(case):
    expected = EXPECTED_CASES[case]
    if expected["may_refuse"]:
        with pytest.raises(InputError) as error:
            read_dataset(TEST_DIRECTORY / "cases" / case)
        message = str(error.value)
    else:
        dataset = read_dataset(TEST_DIRECTORY / "cases" / case)
        boxes = {key.partition("/")[2]: [*map(list, rows)] for key, rows in collect_boxes(dataset).items()}
        assert boxes == expected["boxes"]
        message = " ".join(map(str, dataset.findings))
    assert all(
        word in message.replace(str(TEST_DIRECTORY / "cases" / case), "")
        for word in expected["message_names"]
    )


@pytest.mark.parametrize(
    ("layout", "file", "expected"),
    [
        ("CVAT Ultralytics", "data.yaml", TRAIN_A | VAL_B),
        ("another computer's paths", "data.yaml", TRAIN_A | VAL_B),
        ("CVAT YOLO 1.1", "obj.data", TRAIN_A | VAL_B),
        ("COCO 2017", "annotations/instances_val2017.json", {"val/a": [BOLT]}),
        ("Roboflow CreateML", "train/_annotations.createml.json", TRAIN_A),
        ("VOC devkit", "VOC2007/Annotations/a.xml", TRAIN_A),
        ("Label Studio YOLO", "labels/a.txt", TRAIN_A),
    ],
)
def test_source_can_be_file(tmp_path, layout, file, expected):
    assert collect_boxes(read_dataset(create_files(tmp_path, LAYOUTS[layout][0]) / file)) == expected


def test_data_yaml_can_refer_to_other_directory(tmp_path):
    create_files(tmp_path / "parts", YAML_FILES)
    create_files(
        tmp_path / "project",
        {"data.yaml": "path: ../parts\ntrain: images/train\nval: images/val\nnames: [nut, bolt]"},
    )
    for source in ("project", "project/data.yaml"):
        assert collect_boxes(read_dataset(tmp_path / source)) == TRAIN_A | VAL_B


def test_roboflow_paths_do_not_resolve_to_sibling_export(tmp_path):
    files = {"mine/data.yaml": "train: ../train/images\nval: ../valid/images\nnames: [nut, bolt]"}
    files |= {"mine/train/images/a.jpg": IMAGE, "mine/train/labels/a.txt": NUT_ROW}
    dataset = read_dataset(
        create_files(tmp_path, files | {"train/images/x.jpg": IMAGE, "valid/images/y.jpg": IMAGE}) / "mine"
    )
    assert (collect_boxes(dataset), list_issues(dataset)) == (TRAIN_A, [("missing_image", "data.yaml")])


def test_missing_split_does_not_resolve_to_all_images(tmp_path):
    files = {
        "data.yaml": "train: images\ntest: kept/images\nnames: [nut]",
        "images/a.jpg": IMAGE,
        "labels/a.txt": NUT_ROW,
    }
    dataset = read_dataset(create_files(tmp_path, files))
    assert (collect_boxes(dataset), list_issues(dataset)) == (TRAIN_A, [("missing_image", "data.yaml")])


def test_orphan_does_not_match_image_in_other_directory(tmp_path):
    files = {
        "classes.txt": CLASSES,
        "day/a.jpg": IMAGE,
        "day/a.txt": NUT_ROW,
        "day/b.txt": BOLT_ROW,
        "night/b.jpg": IMAGE,
    }
    dataset = read_dataset(create_files(tmp_path, files))
    assert collect_boxes(dataset) == TRAIN_A | {"train/b": []}
    assert list_issues(dataset) == [("no_label_file", "b.jpg"), ("orphan_labels", "b.txt")]


def test_val_equal_to_train_is_ignored(tmp_path):
    create_files(tmp_path, YAML_FILES | {"data.yaml": "train: images\nval: images\nnames: [nut, bolt]"})
    dataset = read_dataset(tmp_path)
    assert (list(dataset.splits), list_issues(dataset)) == (["train"], [("val_is_train", tmp_path.name)])
    assert read_dataset(tmp_path, splits=["val"]).splits == {}


@pytest.mark.parametrize(
    "files",
    [
        {
            "data.yaml": "train: train\ntest: test\nnames: [nut]",
            "train/a.txt": NUT_ROW,
            "test/b.txt": "broken",
        },
        {"train/a.xml": make_voc(NUT), "test/b.xml": "broken"},
        {"train.json": make_coco({"a.jpg": [NUT]}), "test.json": "broken"},
        {"train/all.json": [make_createml("a.jpg")], "test/all.json": "broken"},
    ],
)
def test_other_splits_are_never_opened(tmp_path, files):
    create_files(tmp_path, files | {"train/a.jpg": IMAGE, "test/b.jpg": "broken"})
    dataset = read_dataset(tmp_path, splits=("train", "val"))
    assert (collect_boxes(dataset), dataset.findings) == (TRAIN_A, [])
    with pytest.raises(InputError, match="test"):
        read_dataset(tmp_path)


def test_unrequested_images_in_same_directory_are_not_reported(tmp_path):
    files = {
        "train.json": make_coco({"a.jpg": [NUT]}),
        "test.json": make_coco({"b.jpg": []}),
        "a.jpg": IMAGE,
        "b.jpg": IMAGE,
    }
    dataset = read_dataset(create_files(tmp_path, files), splits=("train", "val"))
    assert (collect_boxes(dataset), dataset.findings) == (TRAIN_A, [])


def test_deeppcb_layout_is_read(tmp_path):
    files = {
        "trainval.txt": "group1/1/10.jpg group1/1_not/10.txt\n",
        "test.txt": "group1/1/11.jpg group1/1_not/11.txt",
    }
    files |= {f"group1/1/{number}_{kind}.jpg": IMAGE for number in (10, 11) for kind in ("test", "temp")}
    files |= {"group1/1_not/10.txt": "20 30 80 90 1\r\n", "group1/1_not/11.txt": "110,12,190,60,6"}
    create_files(tmp_path / "PCBData", files)
    dataset = read_dataset(create_files(tmp_path, {"fig/result.jpg": IMAGE}))
    assert collect_boxes(dataset) == {
        "train/10_test": [("open", *NUT[1:])],
        "test/11_test": [("pin-hole", *BOLT[1:])],
    }
    assert (dataset.flips, dataset.findings) == ("all", [])


@pytest.mark.parametrize(
    ("directory", "counts"),
    [("DeepPCB", {"train": (1000, 6873)}), ("microcontrollers", {"train": (142,), "test": (7,)})],
)
def test_real_data_has_its_published_counts(real_data_directory, directory, counts):
    dataset = read_dataset(real_data_directory / directory, splits=counts)
    assert dataset.findings == []
    for split, expected in counts.items():
        images = dataset.splits[split]
        assert (len(images), sum(len(image.class_ids) for image in images))[: len(expected)] == expected
