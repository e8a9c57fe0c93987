"""Exports of annotation tools that hold other shapes than boxes, or are in a read-only format."""

import numpy as np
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
    make_coco,
    make_createml,
    make_voc,
)

from yolo_edu.formats import read_dataset, yolo
from yolo_edu.utils.errors import InputError

NUT_ONLY, BOTH = {"train/a": [NUT]}, {"train/a": [NUT, BOLT]}
CSV_HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
CSV_NUT, CSV_BOLT = "a.jpg,200,120,nut,20,30,80,90\n", "b.jpg,200,120,bolt,110,12,190,60\n"


def make_labelme(*shapes, image_path="a.jpg"):
    records = [
        {"label": "nut", "shape_type": kind, "points": points} | dict(*extra)
        for kind, points, *extra in shapes
    ]
    return {"shapes": records, "imagePath": image_path, "imageWidth": 200, "imageHeight": 120}


def make_xml(*shapes):
    return (
        f"<annotation>{''.join(f'<object><name>nut</name>{shape}</object>' for shape in shapes)}</annotation>"
    )


def make_notes(**class_ids):
    return {"categories": [{"id": str(class_id), "name": name} for name, class_id in class_ids.items()]}


def make_coco_annotation(**fields):
    return make_coco({"a.jpg": []}) | {"annotations": [{"image_id": 0, "category_id": 1} | fields]}


RECTANGLE = ("rectangle", [[80, 90], [20, 30]])
LABELME_POLYGON = (
    "<polygon><pt><x>20</x><y>60</y></pt><pt><x>50</x><y>30</y></pt><pt><x>80</x><y>90</y></pt></polygon>"
)
NUMBERED_CORNERS = "<x1>20</x1><y1>60</y1><x2>50</x2><y2>30</y2><x3>80</x3><y3>60</y3><x4>50</x4><y4>90</y4>"
NUT_EXPORTS = {
    "LabelMe rectangle": {"a.json": make_labelme(RECTANGLE)},
    "LabelMe circle": {"a.json": make_labelme(("circle", [[50, 60], [68, 84]]))},  # radius 30
    "LabelMe key point": {"a.json": make_labelme(RECTANGLE, ("point", [[5, 5]], {"label": "tip"}))},
    "LabelMe group": {
        "a.json": make_labelme(
            ("polygon", [[20, 30], [30, 30], [30, 40]], {"group_id": 1}),
            ("polygon", [[70, 80], [80, 80], [80, 90]], {"group_id": 1}),
        )
    },
    "LabelMe stale imagePath": {"labels/a.json": make_labelme(RECTANGLE, image_path="..\\old\\x.jpg")},
    "LabelMe renamed file": {"copy.json": make_labelme(RECTANGLE)},
    "LabelMe beside its YOLO export": {"a.json": make_labelme(), "a.txt": NUT_ROW, "classes.txt": CLASSES},
    "LabelMe beside its COCO export": {"a.json": make_labelme(), "export.json": make_coco({"a.jpg": [NUT]})},
    "X-AnyLabeling rotation": {
        "a.json": make_labelme(("rotation", [[20, 60], [50, 30], [80, 60], [50, 90]]))
    },
    "LabelMe XML": {"a.xml": make_xml(LABELME_POLYGON, f"<deleted>1</deleted>{LABELME_POLYGON}")},
    "XML numbered polygon": {"a.xml": make_xml(f"<polygon>{NUMBERED_CORNERS}</polygon>")},
    "XML bndbox with four corners": {"a.xml": make_xml(f"<bndbox>{NUMBERED_CORNERS}</bndbox>")},
    "roLabelImg": {  # a square with a diagonal of 60, rotated by 45 degrees
        "a.xml": make_xml(
            "<robndbox><cx>50</cx><cy>60</cy><w>42.4264</w><h>42.4264</h><angle>0.785398</angle></robndbox>"
        )
    },
    "CSV": {"labels.csv": CSV_HEADER + CSV_NUT},
    "CSV from a spreadsheet": {
        "labels.csv": "\ufeffParts\r\n\r\nClass;File Name;xmin;xmax;ymin;ymax\r\n"
        "nut;a.jpg;20,0;80;30;90\r\n;;;;;\r\n"
    },
    "CSV without a size": {"labels.csv": CSV_HEADER + CSV_NUT.replace("200", "n/a")},
    "CSV in UTF-16": {"labels.csv": (CSV_HEADER + CSV_NUT).replace(",", "\t").encode("utf-16")},
    "CSV beside predictions": {
        "labels.csv": CSV_HEADER + CSV_NUT,
        "out.csv": f"score,{CSV_HEADER}1,{CSV_NUT}",
    },
    "COCO polygon without bbox": {"all.json": make_coco_annotation(segmentation=[[20, 60, 50, 30, 80, 90]])},
    "COCO beside other tasks": {
        f"annotations/{task}_train.json": make_coco({"a.jpg": [NUT] * (task == "instances")})
        for task in ("instances", "image_info", "labels", "stuff", "panoptic", "person_keypoints", "captions")
    },
    "COCO beside renamed captions": {
        "boxes.json": make_coco({"a.jpg": [NUT]}),
        "text.json": make_coco_annotation(caption="a nut"),
    },
    "COCO key points alone": {"person_keypoints_train.json": make_coco({"a.jpg": [NUT]})},
    "YOLO track id": {"classes.txt": CLASSES, "a.txt": "0 0.25 0.5 0.3 0.5 7"},
    "YOLO visibility flags": {"classes.txt": CLASSES, "a.txt": "0 0.25 0.5 0.3 0.5 0.2 0.4 2 0 0 0"},
    "YOLO one key point": {"classes.txt": CLASSES, "a.txt": "0 0.25 0.5 0.3 0.5 0.2 0.4 1"},
    "YOLO missing key points": {"classes.txt": CLASSES, "a.txt": "0 0.25 0.5 0.3 0.5 -1 -1 -1 -1"},
    "YOLO kpt_shape": {"data.yaml": "names: [nut]\nkpt_shape: [1, 2]", "a.txt": "0 0.25 0.5 0.3 0.5 0.9 0.9"},
    "unindented names": {"data.yaml": "names:\n0: nut\n1: bolt", "a.txt": NUT_ROW},
}


@pytest.mark.parametrize("files", NUT_EXPORTS.values(), ids=NUT_EXPORTS)
def test_export_gives_expected_box(tmp_path, files):
    dataset = read_dataset(create_files(tmp_path, files | {"a.jpg": IMAGE}))
    assert (collect_boxes(dataset), dataset.findings) == (NUT_ONLY, [])


INVALID_EXPORTS = {
    "a.xml, line 1.*<ellipse>": {"a.xml": make_xml("<ellipse><radius>3</radius></ellipse>")},
    r"a.json.*shapes\[0\]": {"a.json": make_labelme((*RECTANGLE, {"label": " "}))},
    "labels.csv, line 3.*numbers": {"labels.csv": CSV_HEADER + CSV_NUT + "a.jpg,200,120,nut,20,30,80"},
    "labels.csv, line 2.*8 columns": {"labels.csv": CSV_HEADER + "a.jpg,200,120,nut,20,5,30,80,90"},
    "labels.csv, line 2.*class": {"labels.csv": CSV_HEADER + CSV_NUT.replace("nut", "")},
    "a.txt, line 1.*kpt_shape": {"a.txt": "0 0.5 0.5 0.6 0.5 0.6 0.7"},
    "notes.json.*data.yaml": {
        "a.txt": NUT_ROW,
        "data.yaml": "names: [bolt, nut]",
        "notes.json": make_notes(bolt=1, nut=0),
    },
    "a.txt, line 1.*no name": {"a.txt": NUT_ROW, "notes.json": make_notes(nut=1)},
}


@pytest.mark.parametrize(("message", "files"), INVALID_EXPORTS.items(), ids=list(INVALID_EXPORTS))
def test_ambiguous_export_is_rejected(tmp_path, message, files):
    with pytest.raises(InputError, match=message):
        read_dataset(create_files(tmp_path, files | {"a.jpg": IMAGE}))


def test_empty_kpt_shape_selects_polygons(tmp_path):
    files = {"a.jpg": IMAGE, "a.txt": "0 0.5 0.5 0.6 0.5 0.6 0.7", "data.yaml": "names: [nut]\nkpt_shape: []"}
    assert collect_boxes(read_dataset(create_files(tmp_path, files))) == {
        "train/a": [("nut", 100, 60, 120, 84)]
    }


@pytest.mark.parametrize("point_count", [2, 3, 4, 5, 17])
@pytest.mark.parametrize("seed", range(5))
def test_keypoints_and_polygons_are_distinguished(seed, point_count):
    generator = np.random.default_rng(seed)
    sizes = generator.uniform(0.05, 0.6, (20, 1, 2))
    centers = generator.uniform(sizes / 2, 1 - sizes / 2)
    keypoints = centers + sizes * generator.uniform(-0.5, 0.5, (20, point_count, 2))
    angles = np.sort(generator.uniform(0, 2 * np.pi, (20, point_count + 2)))
    radii = generator.uniform(0.3, 0.5, (20, point_count + 2, 1))
    polygons = centers + sizes * radii * np.stack([np.cos(angles), np.sin(angles)], 2)
    for rows, expected in (
        (np.hstack([centers, sizes, keypoints]), np.hstack([centers - sizes / 2, centers + sizes / 2])),
        (polygons, np.hstack([polygons.min(1), polygons.max(1)])),
    ):
        text = "\n".join("0 " + " ".join(map(str, row.ravel())) for row in rows)
        boxes = yolo.parse_labels(text, [], width=1, height=1).boxes_xyxy
        np.testing.assert_allclose(boxes, expected.reshape(-1, 4), atol=1e-6)


@pytest.mark.parametrize(
    ("notes", "classes", "rows"),
    [
        (make_notes(bolt=1, nut=0), "bolt\nnut", NUT_ROW + BOLT_ROW),
        (make_notes(bolt=5, nut=1), "bolt\nnut", "1" + NUT_ROW[1:] + "5" + BOLT_ROW[1:]),
        (make_notes(nut=0, blot=1), CLASSES, NUT_ROW + BOLT_ROW),  # a name corrected in classes.txt
    ],
)
def test_label_studio_class_ids_come_from_notes_json(tmp_path, notes, classes, rows):
    files = {"images/a.jpg": IMAGE, "labels/a.txt": rows, "notes.json": notes, "classes.txt": classes}
    dataset = read_dataset(create_files(tmp_path, files))
    assert (collect_boxes(dataset), dataset.names, dataset.findings) == (BOTH, ["nut", "bolt"], [])


@pytest.mark.parametrize(
    ("xml_name", "expected"),
    [("R&D", "R&D"), ("a & b &amp; c", "a & b & c"), ("<![CDATA[a & b]]>", "a & b"), ("&#65;&", "A&")],
)
def test_xml_accepts_bare_ampersand(tmp_path, xml_name, expected):
    files = {"a.jpg": IMAGE, "a.xml": make_voc((xml_name, *NUT[1:]), filename="Q&A.jpg")}
    assert read_dataset(create_files(tmp_path, files)).names == [expected]


@pytest.mark.parametrize(("attributes", "expected"), [({"occluded": False}, False), (None, True)])
def test_cvat_mask_is_not_crowd(tmp_path, attributes, expected):
    labels = make_coco_annotation(bbox=[1, 1, 9, 9], iscrowd=1, attributes=attributes)
    [image] = read_dataset(create_files(tmp_path, {"a.jpg": IMAGE, "all.json": labels})).splits["train"]
    assert image.crowd.tolist() == [expected]


@pytest.mark.parametrize(
    "extra", [{}, {"annotations/a.xml": make_voc(NUT), "annotations/b.xml": make_voc(BOLT)}]
)
def test_csv_files_give_splits(tmp_path, extra):
    files = {
        "train_labels.csv": CSV_HEADER + CSV_NUT + "c.jpg,200,120,,,,,",
        "test_labels.csv": CSV_HEADER + CSV_BOLT,
    }
    files |= {"all_labels.csv": CSV_HEADER + CSV_NUT + CSV_BOLT} | {
        f"images/{stem}.jpg": IMAGE for stem in "abc"
    }
    create_files(tmp_path, files | extra)
    assert collect_boxes(read_dataset(tmp_path)) == NUT_ONLY | {"train/c": [], "test/b": [BOLT]}
    assert collect_boxes(read_dataset(tmp_path, splits=["train"])) == NUT_ONLY | {"train/c": []}


@pytest.mark.parametrize("content", ["", "\ufeff\r\n"])
@pytest.mark.parametrize("suffix", [".txt", ".xml", ".json"])
@pytest.mark.parametrize(
    "labels",
    [
        {"a.txt": NUT_ROW, "classes.txt": CLASSES},
        {"a.xml": make_voc(NUT)},
        {"a.json": [make_createml("a.jpg")]},
        {"a.json": make_labelme(RECTANGLE)},
    ],
)
def test_empty_label_file_marks_background(tmp_path, labels, suffix, content):
    dataset = read_dataset(
        create_files(tmp_path, labels | {"a.jpg": IMAGE, "0.jpg": IMAGE, f"0{suffix}": content})
    )
    assert (collect_boxes(dataset), dataset.findings) == (NUT_ONLY | {"train/0": []}, [])
