"""Helpers that build small datasets file by file. Images are 200×120 by default."""

import io
import json

import numpy as np
import PIL.Image

NUT, BOLT = ("nut", 20, 30, 80, 90), ("bolt", 110, 12, 190, 60)
NUT_ROW, BOLT_ROW = "0 0.25 0.5 0.3 0.5\n", "1 0.75 0.3 0.4 0.4\n"
CLASSES = "nut\nbolt\n"
IMAGE = object()


def encode_image(image=None, format="JPEG", **options):
    (image or PIL.Image.new("RGB", (200, 120))).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


JPEG = encode_image()
DEEPPCB_FILES = {
    "group1/1/10_test.jpg": JPEG,
    "group1/1_not/10.txt": b"20 30 80 90 1\n",
    "trainval.txt": b"group1/1/10.jpg group1/1_not/10.txt\n",
}


def create_files(directory, files):
    """Write {name: text, bytes, JSON or IMAGE}."""
    for name, content in files.items():
        if isinstance(content, dict | list):
            content = json.dumps(content)
        content = JPEG if content is IMAGE else content
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


def make_voc(*boxes, filename="a.jpg", size=(200, 120), extra=""):
    objects = "".join(
        f"<object><name>{name}</name>{extra}<bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>\n"
        for name, left, top, right, bottom in boxes
    )
    head = f"<filename>{filename}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{head}\n{objects}</annotation>"


def make_coco(images, categories=({"id": 1, "name": "nut"}, {"id": 2, "name": "bolt"})):
    """Return a COCO file for {file name: boxes}."""
    ids = {category["name"]: category["id"] for category in categories}
    return {
        "images": [
            {"id": index, "file_name": name, "width": 200, "height": 120} for index, name in enumerate(images)
        ],
        "annotations": [
            {"image_id": index, "category_id": ids[name], "bbox": [left, top, right - left, bottom - top]}
            for index, boxes in enumerate(images.values())
            for name, left, top, right, bottom in boxes
        ],
        "categories": list(categories),
    }


def make_createml(image, keys=("image", "annotations")):
    """Return one image entry that contains NUT."""
    return {
        keys[0]: image,
        keys[1]: [{"label": "nut", "coordinates": {"x": 50, "y": 60, "width": 60, "height": 60}}],
    }


def collect_boxes(dataset):
    """Return {"split/stem": [(class name, left, top, right, bottom)]}."""
    return {
        f"{split}/{image.path.stem}": [
            (dataset.names[class_id], *np.round(box, 2).tolist())
            for class_id, box in zip(image.class_ids, image.boxes_xyxy, strict=True)
        ]
        for split, images in dataset.splits.items()
        for image in images
    }


def list_issues(dataset):
    return sorted((issue.kind, issue.file.name) for issue in dataset.findings)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
