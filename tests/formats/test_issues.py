"""The repairs, issues and errors of `read_dataset`."""

import json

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
from hypothesis import given
from hypothesis import strategies as st

from yolo_edu.formats import coco as coco_format
from yolo_edu.formats import createml as createml_format
from yolo_edu.formats import read_dataset, yolo
from yolo_edu.formats import voc as voc_format
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.text import parse_yaml

YOLO_FILES = {"a.jpg": IMAGE, "a.txt": NUT_ROW, "classes.txt": CLASSES}


@pytest.mark.parametrize(
    "labels",
    [
        "\ufeff0 0.25 0.5 0.3 0.5\r\n\r\n",
        "0\t.25\t5e-1\t0.3\t0.5\r",
        "0,0.25,0.5,0.3,0.5",
        "0, 0.25, 0.5, 0.3, 0.5",
        "0 0,25 0,5 0,3 0,5",
        "0;0,25;0,5;0,3;0,5",
        "# a comment\n0.0 0.25 0.5 0.3 0.5",
        "0 0.1 0.25 0.4 0.25 0.4 0.75 0.1 0.75",
        NUT_ROW.encode("utf-16"),
    ],
)
def test_yolo_row_variants_give_same_box(tmp_path, labels):
    assert collect_boxes(read_dataset(create_files(tmp_path, YOLO_FILES | {"a.txt": labels}))) == {
        "train/a": [NUT]
    }


def make_yaml_case(text, message):
    return {"data.yaml": text, "a.txt": NUT_ROW}, f"data.yaml.*{message}"


def make_coco_case(change, message):
    return {"a.json": make_coco({"a.jpg": [NUT]}) | change}, f"a.json.*{message}"


INVALID_DATASETS = [
    (YOLO_FILES | {"a.txt": NUT_ROW + "0 0.25 0.5 0.3 0.5 0.9"}, "a.txt, line 2.*6 numbers"),
    (YOLO_FILES | {"a.txt": "nut 0.25 0.5 0.3 0.5"}, "a.txt, line 1.*class as its numeric id"),
    (YOLO_FILES | {"a.txt": "-1 0.25 0.5 0.3 0.5"}, "class id -1"),
    (YOLO_FILES | {"classes.txt": "nut\n\nbolt"}, "classes.txt, line 2.*blank line"),
    (YOLO_FILES | {"a.png": IMAGE}, "a.jpg or .*a.png"),
    (YOLO_FILES | {"a.xml": make_voc(NUT)}, "voc and yolo.*--from"),
    (YOLO_FILES | {"a.jpg": ""}, "a.jpg cannot be read"),
    ({"labels.csv": "nut,1,2,3,4"}, "Found no"),
    ({"a.json": [{"annotations": [{"result": []}]}]}, "Found no"),
    ({"annotations.xml": "<annotations><image/></annotations>"}, "not Pascal VOC"),
    ({"a.xml": make_voc(NUT, size=(300, 300))}, "200×120, but its labels declare 300×300"),
    ({"a.xml": make_voc(("nut", 0.1, 0.25, 0.4, 0.75))}, "a.xml.*normalized"),
    ({"a.xml": make_voc(("", 1, 2, 3, 4))}, "a.xml, line 2.*no <name>"),
    ({"a.xml": make_voc(("nut", 1, "", 3, 4))}, "a.xml, line 2.*number"),
    ({"a.xml": make_voc(("螺母", 1, 2, 3, 4)).encode("gbk")}, "a.xml.*--encoding"),
    ({"one/a.xml": make_voc(NUT), "two/a.xml": make_voc(BOLT)}, "has labels in"),
    ({"a.json": '{"images": [\n{"file_name": "a.jpg",,'}, "a.json, line 2"),
    make_coco_case({"categories": []}, "category_id 1"),
    make_coco_case({"categories": [{"id": 1, "name": " "}]}, "empty name"),
    ({"a.json": json.dumps([make_createml("a.jpg")]).replace("nut", "")}, "a.json.*empty label"),
    make_coco_case({"images": [{"id": 0, "file_name": "a.jpg"}] * 2}, "same id"),
    make_coco_case({"annotations": [{"image_id": 0, "category_id": 1, "bbox": [1, 2]}]}, "four numbers"),
    make_yaml_case("names: [nut]\nnc: 2", "nc is 2"),
    make_yaml_case("names: {0: nut, 2: bolt}", "no gap"),
    make_yaml_case("names: {0: nut, 0: bolt}", "given twice"),
    make_yaml_case("names: nut, bolt", "must be a list"),
    make_yaml_case("names: [nut]\nflips: yes", "flips.*none, horizontal, all"),
    make_yaml_case("", "empty"),
    make_yaml_case("names: [nut]\ntrain: gone", "no 'gone'"),
    make_yaml_case("names: [nut]\ntrain: [[a]]", "a list of paths"),
    make_yaml_case('names: [nut]\ntrain: "C:\\Users\\me"', "line 2.*Windows path"),
]


@pytest.mark.parametrize(
    ("files", "message"), INVALID_DATASETS, ids=[message for _, message in INVALID_DATASETS]
)
def test_error_names_file_and_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_dataset(create_files(tmp_path, {"a.jpg": IMAGE} | files))


def test_non_strict_reading_skips_unreadable_files(tmp_path, caplog):
    files = {
        "b.jpg": "junk",
        "b.txt": NUT_ROW,
        "c.jpg": IMAGE,
        "c.txt": "\n9 0 0 0 0",
        "d.jpg": IMAGE,
        "e.txt": NUT_ROW,
    }
    dataset = read_dataset(
        create_files(tmp_path, YOLO_FILES | files | {"f.jpg": IMAGE, "f.txt": "", "g.dng": "raw"}),
        strict=False,
    )
    assert collect_boxes(dataset) == {"train/a": [NUT], "train/d": [], "train/f": []}
    assert list_issues(dataset) == [
        ("image_left_out", "g.dng"),
        ("no_label_file", "d.jpg"),
        ("orphan_labels", "e.txt"),
        ("unreadable_image", "b.jpg"),
        ("unreadable_labels", "c.txt"),
    ]
    assert [issue.line for issue in dataset.findings if issue.line] == [2]
    assert not caplog.text


def test_repairs_are_reported_with_line_numbers(tmp_path):
    boxes = (
        ("nut", 80, 90, 20, 30),
        ("nut", 300, 0, 400, 9),
        ("bolt", 110, -4, 207, 60),
        ("nut", "nan", 0, 9, 9),
    )
    create_files(
        tmp_path,
        {
            "0.jpg": IMAGE,
            "0.xml": make_voc(),
            "a.jpg": IMAGE,
            "a.xml": make_voc(*boxes),
            "b.jpg": IMAGE,
            "b.xml": make_voc(BOLT),
        },
    )
    dataset = read_dataset(tmp_path)
    assert collect_boxes(dataset) == {
        "train/0": [],
        "train/a": [NUT, ("bolt", 110, 0, 200, 60)],
        "train/b": [BOLT],
    }
    assert sorted((issue.line, issue.kind, issue.file.name) for issue in dataset.findings) == [
        (2, "box_swapped", "a.xml"),
        (3, "box_dropped", "a.xml"),
        (4, "box_clipped", "a.xml"),
        (5, "box_dropped", "a.xml"),
    ]


def test_rounding_error_is_clipped_without_issue(tmp_path):
    dataset = read_dataset(create_files(tmp_path, YOLO_FILES | {"a.txt": "0 0.166666 0.5 0.333333 0.5"}))
    assert (dataset.splits["train"][0].boxes_xyxy[0, 0], dataset.findings) == (0, [])


def test_repeated_issues_are_summarized(tmp_path, caplog):
    dataset = read_dataset(
        create_files(tmp_path, YOLO_FILES | {f"{number}.jpg": IMAGE for number in range(25)})
    )
    assert (len(dataset.findings), len(caplog.records)) == (25, 11)
    assert "15 more" in caplog.text


@pytest.mark.parametrize(("size", "box"), [((400, 240), ("nut", 40, 60, 160, 180)), ((50, 50), NUT)])
def test_declared_size_mismatch_is_repaired(tmp_path, size, box):
    dataset = read_dataset(create_files(tmp_path, {"a.jpg": IMAGE, "a.xml": make_voc(box, size=size)}))
    assert (collect_boxes(dataset), list_issues(dataset)) == ({"train/a": [NUT]}, [("size_differs", "a.xml")])


def test_image_missing_from_coco_file_is_skipped_and_reported(tmp_path):
    dataset = read_dataset(
        create_files(
            tmp_path, {"a.jpg": IMAGE, "b.jpg": IMAGE, "all.json": make_coco({"a.jpg": [NUT], "c.jpg": []})}
        )
    )
    assert collect_boxes(dataset) == {"train/a": [NUT]}
    assert list_issues(dataset) == [("image_left_out", "b.jpg"), ("orphan_labels", "all.json")]


def test_unrelated_xml_file_is_reported_as_orphan(tmp_path):
    dataset = read_dataset(
        create_files(tmp_path, {"a.jpg": IMAGE, "a.xml": make_voc(NUT), "project.xml": "<project/>"})
    )
    assert (collect_boxes(dataset), list_issues(dataset)) == (
        {"train/a": [NUT]},
        [("orphan_labels", "project.xml")],
    )


def test_coco_ids_can_mix_strings_and_integers(tmp_path):
    labels = make_coco({"a.jpg": [NUT]}) | {"categories": [{"id": "1", "name": "nut"}]}
    assert collect_boxes(read_dataset(create_files(tmp_path, {"a.jpg": IMAGE, "all.json": labels}))) == {
        "train/a": [NUT]
    }


@pytest.mark.parametrize(
    ("degrees", "box"),
    [
        (0, BOLT[1:]),
        (90, (126, 0, 174, 76)),  # 80×48 about (150, 36) becomes 48×80, and is clipped at the top
        (36.869898, (103.6, 0, 196.4, 79.2)),  # cos 0.8 and sin 0.6: 64 + 28.8 wide, 48 + 38.4 high
    ],
)
@pytest.mark.parametrize("file", ["a.xml", "all.json"])
def test_cvat_rotated_box_becomes_enclosing_box(tmp_path, file, degrees, box):
    rotation = f"<attribute><name>rotation</name><value>{degrees}</value></attribute>"
    xml, coco_file = (
        make_voc(BOLT, extra=f"<attributes>{rotation}</attributes>"),
        make_coco({"a.jpg": [BOLT]}),
    )
    coco_file["annotations"][0]["attributes"] = {"occluded": False, "rotation": degrees}
    create_files(tmp_path, {"a.jpg": IMAGE, file: xml if file == "a.xml" else coco_file})
    assert collect_boxes(read_dataset(tmp_path)) == {"train/a": [("bolt", *box)]}


def test_class_names_are_stripped_and_case_sensitive(tmp_path):
    boxes = [(name, 1, 1, 9, 9) for name in ("nut", "Nut", "nut ", "wing nut", "wingnut")]
    dataset = read_dataset(create_files(tmp_path, {"a.jpg": IMAGE, "a.xml": make_voc(*boxes)}))
    assert dataset.names == ["Nut", "nut", "wing nut", "wingnut"]
    assert [issue.kind for issue in dataset.findings] == ["class_names"]


@pytest.mark.parametrize("space", ["\xa0", "\t", "\u3000"])
def test_whitespace_variants_are_one_class(tmp_path, space):
    boxes = [(f"wing{separator}nut", 1, 1, 9, 9) for separator in (space, " ")]
    dataset = read_dataset(create_files(tmp_path, {"a.jpg": IMAGE, "a.xml": make_voc(*boxes)}))
    assert (dataset.names, list_issues(dataset)) == (["wing nut"], [("class_names", tmp_path.name)])


def test_yaml_names_stay_strings(tmp_path):
    assert read_dataset(
        create_files(tmp_path, YOLO_FILES | {"data.yaml": "names: [no, 007, 1.10]"})
    ).names == [
        "no",
        "007",
        "1.10",
    ]


def test_classes_without_names_keep_their_ids(tmp_path):
    dataset = read_dataset(create_files(tmp_path, {"a.jpg": IMAGE, "a.txt": "2 0.25 0.5 0.3 0.5"}))
    assert (dataset.names, dataset.splits["train"][0].class_ids.tolist()) == (["0", "1", "2"], [2])


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": NUT_ROW, "classes.txt": "螺母".encode("gbk")},
        {"a.xml": make_voc(("螺母", *NUT[1:])).encode("gbk")},
    ],
)
def test_encoding_argument_decodes_gbk(tmp_path, files):
    assert read_dataset(create_files(tmp_path, files | {"a.jpg": IMAGE}), encoding="gbk").names == ["螺母"]


def test_yaml_file_cannot_execute_code(tmp_path):
    marker_path = (tmp_path / "ran").as_posix()
    text = f"names: [nut]\ndownload: touch {marker_path}\nx: !!python/object/apply:os.mkdir ['{marker_path}']"
    assert read_dataset(create_files(tmp_path, YOLO_FILES | {"data.yaml": text})).names == ["nut"]
    assert not (tmp_path / "ran").exists()


def test_xml_entities_are_not_resolved(tmp_path):
    private_path = create_files(tmp_path, {"private": "my diary"}) / "private"
    xml = f'<!DOCTYPE annotation [<!ENTITY e SYSTEM "{private_path.as_uri()}">]>' + make_voc(
        ("nut&e;", 1, 1, 9, 9)
    )
    with pytest.raises(InputError, match="entity &e;") as error:
        read_dataset(create_files(tmp_path / "in", {"a.jpg": IMAGE, "a.xml": xml}))
    assert "diary" not in str(error.value)


PARSERS = [
    (lambda text: yolo.parse_labels(text, ["nut", "bolt"], width=200, height=120), NUT_ROW + BOLT_ROW),
    (voc_format.parse_labels, make_voc(NUT)),
    (coco_format.parse_labels, json.dumps(make_coco({"a.jpg": [NUT]}))),
    (createml_format.parse_labels, json.dumps([make_createml("a.jpg")])),
    (lambda text: parse_yaml(text, yolo.DataYaml), "nc: 2\nnames:\n  0: nut\n  1: bolt\n"),
]


@pytest.mark.parametrize(("parse", "text"), PARSERS)
@given(start=st.floats(0, 1), length=st.integers(0, 9), junk=st.text("0,;.-e\n\0\"'<>&*?:[]{}é ", max_size=4))
def test_corrupt_text_raises_only_input_error(parse, text, start, length, junk):
    assert parse(text) is not None
    offset = int(start * len(text))
    try:
        assert parse(text[:offset] + junk + text[offset + length :]) is not None
    except InputError as error:
        assert len(str(error)) > 10
