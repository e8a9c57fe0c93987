"""`evaluate` and its report, with a detector whose output is given."""

import json
from dataclasses import dataclass, replace

import lxml.html
import numpy as np
import pytest
from synthetic_data import NAMES, make_photo

from yolo_edu.detector import Detector
from yolo_edu.reporting import evaluate
from yolo_edu.reporting.pictures import rank_worst_images
from yolo_edu.structures import AnnotatedDataset, Detections
from yolo_edu.utils.errors import InputError

PHOTOS = [make_photo(seed) for seed in range(12)]
CORNER = [220.0, 160, 238, 178]  # no object is there


@dataclass(frozen=True)
class LookupDetector(Detector):
    def find(self, image, *_, **__):
        return self.network[image.tobytes()]


def make_detector(changes=(), names=NAMES):
    """It detects both objects of each photo, unless `changes` gives its (box, score, class id) rows."""
    outputs = {}
    for index, photo in enumerate(PHOTOS):
        rows = dict(changes).get(index, [(photo.boxes_xyxy[0], 0.9, 0), (photo.boxes_xyxy[1], 0.8, 1)])
        outputs[photo.pixels.tobytes()] = Detections(*map(np.array, zip(*rows, strict=True)))
    return LookupDetector(outputs, names, None)


def make_dataset(images=PHOTOS, names=NAMES):
    return AnnotatedDataset(names, {"val": list(images)})


def test_precision_recall_and_worst_images():
    changes = {
        0: [
            (PHOTOS[0].boxes_xyxy[0], 0.9, 0),
            (PHOTOS[0].boxes_xyxy[1], 0.2, 1),
        ],  # 0.8 for the false negative
        1: [(PHOTOS[1].boxes_xyxy[0], 0.9, 0), (PHOTOS[1].boxes_xyxy[1], 0.8, 1), (CORNER, 0.95, 0)],
        2: [(PHOTOS[2].boxes_xyxy[0], 0.9, 0), (PHOTOS[2].boxes_xyxy[1], 0.8, 1), (CORNER, 0.3, 0)],
    }
    report = evaluate(make_detector(changes), make_dataset())
    assert (report.precision, report.recall) == (23 / 25, 23 / 24)
    assert [line.split() for line in str(report).splitlines()[2:4]] == [
        ["12", "0.857", "1.000", "0.923", "0.923", "nut"],
        ["12", "1.000", "0.917", "1.000", "1.000", "bolt"],
    ]
    assert "largest kind of error is background" in str(report)
    assert [outcome.ground_truth for outcome in rank_worst_images(report)] == [
        PHOTOS[1],
        PHOTOS[0],
        PHOTOS[2],
    ]
    html = lxml.html.fromstring(report._repr_html_())
    size_rows = html.xpath("//table[tr/th='Size']/tr[td]")
    assert round(sum(int(row[1].text) * float(row[2].text) for row in size_rows)) == 23


def test_model_with_no_detections_has_no_precision():
    report = evaluate(make_detector({index: [(CORNER, 0.01, 0)] for index in range(12)}), make_dataset())
    assert (report.precision, report.recall, report.label_errors) == (None, 0, [])
    assert json.dumps(report.as_dict(), allow_nan=False) and "None were found" in report._repr_html_()


def test_exactly_the_planted_label_errors_are_found():
    flags = {"difficult": np.zeros(1, bool), "crowd": np.zeros(1, bool)}
    images = [
        replace(PHOTOS[0], boxes_xyxy=PHOTOS[0].boxes_xyxy[:1], class_ids=np.array([0]), **flags),
        replace(PHOTOS[1], class_ids=np.array([1, 1])),
        replace(PHOTOS[2], boxes_xyxy=PHOTOS[2].boxes_xyxy + np.array([[-2, -2, 3, 3], [0, 0, 0, 0]])),
        replace(PHOTOS[3], boxes_xyxy=PHOTOS[3].boxes_xyxy + np.array([[-5, -5, 6, 6], [0, 0, 0, 0]])),
        replace(PHOTOS[4], boxes_xyxy=PHOTOS[4].boxes_xyxy + 0.3),
        *PHOTOS[5:],
    ]
    errors = evaluate(make_detector(), make_dataset(images)).label_errors
    assert sorted((error.image.path.name, error.kind) for error in errors) == [
        ("p0.png", "missing box"),
        ("p1.png", "wrong class"),
        ("p2.png", "loose box"),
        ("p3.png", "loose box"),
    ]


def test_models_are_compared_with_the_first():
    weak = make_detector({index: [(PHOTOS[index].boxes_xyxy[0], 0.9, 0)] for index in range(10)})
    report = evaluate({"weak": weak, "strong": make_detector()}, make_dataset())
    assert report.map50 == 1 and "strong against weak: mAP50 +0.416" in str(report)  # (1 − 17/101) / 2
    assert [comparison.verdict for comparison in report.comparisons] == ["a gain"] * 2
    assert list(evaluate([weak, weak], make_dataset()).metrics_by_model) == ["model 1", "model 2"]


def test_page_is_self_contained_and_escapes_text(tmp_path):
    names = ["<script>alert(1)</script>", "螺母 `x` {7}"]
    images = [replace(make_photo(0, '"><b>\udcff.png'), class_ids=np.array([1, 0])), *PHOTOS[1:]]
    detector = make_detector(names=names)
    path = evaluate({"<i>": detector, "<link>": detector}, make_dataset(images, names)).save(
        tmp_path / "a.html"
    )
    html = lxml.html.fromstring(path.read_bytes())
    assert not html.xpath("//script | //b | //i | //link")
    assert [address[:11] for address in html.xpath("//@src | //@href")] == ["data:image/"] * 3
    assert all(name in html.text_content() for name in [*names, '"><b>', "<i>"])


def test_save_replaces_only_reports(tmp_path):
    report, path = evaluate(make_detector(), make_dataset()), tmp_path / "report.html"
    report.save(path)
    with pytest.raises(InputError, match="overwrite"):
        report.save(path)
    report.save(path, overwrite=True)
    path.write_text("<title>Evaluation of my thesis</title>")
    with pytest.raises(InputError, match="not replaced"):
        report.save(path, overwrite=True)
    assert "thesis" in path.read_text()
    with pytest.raises(InputError, match=r"must be an \.html file"):
        report.save(tmp_path / "labels.txt")


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [([], {}, "at least one model"), ("a.pt", {"split": "valid"}, "train, val, test, got 'valid'")],
)
def test_invalid_arguments_are_rejected(models, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(models, make_dataset(), **options)
