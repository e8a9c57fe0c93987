"""The bug clinic: each symptom is real, each fix removes it, and only the correct diagnosis passes.

Every test that trains is marked slow.
"""

from dataclasses import replace

import nbformat
import pytest
import torch

from yolo_edu.course.clinic import cases
from yolo_edu.course.clinic.case import get_reference_pipeline
from yolo_edu.course.clinic.causes import CAUSES
from yolo_edu.course.clinic.pipeline import Pipeline
from yolo_edu.course.paths import ROOT
from yolo_edu.datasets.boards import DEFECTS
from yolo_edu.datasets.checks import check_dataset
from yolo_edu.inference.drawing import draw_boxes
from yolo_edu.ops.nms import non_max_suppression

NOTEBOOK_PATH = ROOT / "notebooks" / "16_bug_clinic.ipynb"
ALL_CASES = (cases.WORKED_CASE, *cases.CASES)


# Each case's symptom, as a predicate on the metrics of a pipeline and of the reference pipeline.
SYMPTOMS = {
    "corners": lambda actual, reference: actual.deployed_map50 < 0.2 and actual.val_map50 > 0.3,
    "class-names": lambda actual, reference: (
        actual.deployed_map50 < 0.25 and actual.detection_count == reference.detection_count
    ),
    "optimiser": lambda actual, reference: (
        actual.final_loss > 2 * reference.final_loss
        and actual.val_map50 < 0.2
        and actual.detection_count == 0
    ),
    "leak": lambda actual, reference: actual.val_map50 > reference.val_map50 + 0.08,
    "pixel-range": lambda actual, reference: (
        actual.deployed_map50 < 0.2 and actual.detection_count > 10 * reference.detection_count
    ),
    "image-index": lambda actual, reference: (
        actual.final_loss > 2 * reference.final_loss and actual.val_map50 < reference.val_map50 - 0.15
    ),
    "warm-up": lambda actual, reference: (
        0.2 < actual.val_map50 < reference.val_map50 - 0.15 and actual.detection_count < 5
    ),
    "confidence-cut": lambda actual, reference: actual.val_map50 < reference.val_map50 - 0.15,
    "residuals": lambda actual, reference: actual.deployed_map50 < reference.deployed_map50 - 0.1,
    "anchor-units": lambda actual, reference: (
        actual.final_loss < 0.8 * reference.final_loss and actual.val_map50 < 0.05
    ),
    "batch-norm": lambda actual, reference: (
        actual.deployed_map50 < reference.deployed_map50 - 0.08
        and actual.detection_count > 1.4 * reference.detection_count
    ),
}


@pytest.fixture(scope="module", params=ALL_CASES, ids=lambda case: case.cause)
def case(request):
    """Module scope orders the tests by case, so that usually only one xdist worker trains each pipeline."""
    return request.param


@pytest.fixture(scope="module")
def untrained_pipeline():
    """A reference pipeline trained for zero steps."""
    return Pipeline(Pipeline().train([]))


@pytest.mark.slow
def test_reference_pipeline_converges():
    reference = get_reference_pipeline()
    assert min(reference.metrics.val_map50, reference.metrics.deployed_map50) > 0.6
    assert not check_dataset(reference.dataset).problems


@pytest.mark.slow
def test_fault_causes_symptom_and_fix_removes_it(case):
    reference, has_symptom = get_reference_pipeline().metrics, SYMPTOMS[case.cause]
    assert has_symptom(case.faulty_pipeline.metrics, reference), case.faulty_pipeline.metrics
    assert not has_symptom(case.fixed_pipeline.metrics, reference)
    assert case.fixed_pipeline.metrics == pytest.approx(reference, abs=0.02)


@pytest.mark.slow
def test_first_differing_metric_identifies_stage(case):
    actual, reference = case.faulty_pipeline.metrics, get_reference_pipeline().metrics
    first_name = next(name for name in actual._fields if getattr(actual, name) != getattr(reference, name))
    expected_names = {"evaluation": "val_map50", "export": "deployed_map50", "inference": "deployed_map50"}
    assert first_name == expected_names.get(CAUSES[case.cause].stage, "final_loss")


@pytest.mark.slow
def test_correct_diagnosis_passes_and_measurements_refute_others(case):
    assert case.grade(case.cause).status == "passed"
    measure = CAUSES[case.cause].measure
    assert measure(case.faulty_pipeline) != measure(get_reference_pipeline())
    for name in CAUSES.keys() - {case.cause}:
        result = case.grade(name)
        assert result.status == "wrong"
        assert CAUSES[name].symptom in result.reply
        assert result.reply.endswith("as in the reference pipeline."), result.reply


class FirstDotPipeline(Pipeline):
    def get_label_file_name(self, image_path):
        return image_path.name.split(".")[0] + ".txt"


class DrawnBoxesPipeline(Pipeline):
    def load_sample(self, image):
        sample = super().load_sample(image)
        return sample._replace(image=draw_boxes(*sample, DEFECTS))


class HeadBiasesPipeline(Pipeline):
    def build_network(self):
        network = super().build_network()
        for conv in network.head.m:
            torch.nn.init.constant_(conv.bias, 0.3)
        return network


class BgrPipeline(Pipeline):
    def preprocess(self, images):
        return super().preprocess(images[..., ::-1])


class ClassAgnosticNmsPipeline(Pipeline):
    def build_app(self):
        def suppress(boxes, scores, class_ids, *options):
            return non_max_suppression(boxes, scores, 0 * class_ids, *options)

        return replace(super().build_app(), suppress=suppress)


ABSENT_FAULTS = {
    "first-dot": FirstDotPipeline,
    "drawn-boxes": DrawnBoxesPipeline,
    "head-biases": HeadBiasesPipeline,
    "bgr": BgrPipeline,
    "nms-classes": ClassAgnosticNmsPipeline,
}


def test_each_cause_has_one_case_or_is_absent():
    assert sorted([*(case.cause for case in ALL_CASES), *ABSENT_FAULTS]) == sorted(CAUSES)


@pytest.mark.parametrize("name", ABSENT_FAULTS)
def test_measurement_detects_absent_fault(name, untrained_pipeline):
    measure = CAUSES[name].measure
    faulty = ABSENT_FAULTS[name](untrained_pipeline.training, untrained_pipeline.onnx_path)
    assert measure(faulty) != measure(untrained_pipeline)


def test_fix_diff_is_minimal(case):
    markers = "".join(line[0] for line in case.format_diff().splitlines())
    assert markers.strip() in ("+", "-+", "--+")


@pytest.mark.slow
def test_diagnostic_code_distinguishes_faulty_from_reference(case, capsys):
    imports, outputs = nbformat.read(NOTEBOOK_PATH, as_version=4).cells[1].source, []
    for pipeline in (case.faulty_pipeline, get_reference_pipeline()):
        exec(f"{imports}\n{case.diagnostic_code}", {"faulty": pipeline})  # only the lesson's imports
        outputs.append(capsys.readouterr().out)
    assert outputs[0] != outputs[1]


@pytest.mark.slow
def test_check_and_reveal_show_diff_and_fixed_metrics(case, capsys):
    for action in (lambda: case.check(case.cause), case.reveal):
        action()
        printed = capsys.readouterr().out
        assert "```diff" in printed
        assert f"{case.fixed_pipeline.metrics.deployed_map50:.2f}" in printed.partition("after the fix")[2]


def test_hint_prints_one_more_hint_per_call(capsys):
    case = replace(cases.CASE_1)
    for hint_count in (1, 2, 3, 3):
        case.hint()
        printed = capsys.readouterr().out
        assert printed.count("Hint ") == hint_count
        assert (case.diagnostic_code in printed) == (hint_count == 3)


@pytest.mark.parametrize(
    ("answer", "status", "text"),
    [
        ("?", "blank", "come back later"),
        (" ", "blank", "come back later"),
        ("Class names", "passed", "Correct"),
        ("optimizer", "wrong", 'Did you mean "optimiser"?'),
        ("gremlins!", "wrong", "Choose from corners, "),
        (3, "wrong", "in quotes"),
    ],
)
def test_grade_handles_blank_and_mistyped_diagnoses(answer, status, text):
    result = cases.CASE_1.grade(answer)
    assert result.status == status
    assert text in result.reply


def test_pipeline_copies_training_result_and_onnx_file(untrained_pipeline):
    pipeline = Pipeline(untrained_pipeline.training, untrained_pipeline.onnx_path)
    pipeline.training.network.head.anchors.zero_()
    assert untrained_pipeline.training.network.head.anchors.all()
    assert not pipeline.training.criterion.anchors_cells.any()
    assert pipeline.onnx_path.read_bytes() == untrained_pipeline.onnx_path.read_bytes()
    pipeline.onnx_path.unlink()
    assert untrained_pipeline.onnx_path.exists()


@pytest.mark.parametrize("number", range(1, len(cases.CASES) + 1))
def test_lesson_presents_case_without_revealing_cause(number):
    case = cases.CASES[number - 1]
    cells = nbformat.read(NOTEBOOK_PATH, as_version=4).cells
    (start,) = (
        index for index, cell in enumerate(cells) if f"### Case {number}: {case.heading}\n" in cell.source
    )
    _, symptoms, _, diagnosis = cells[start : start + 4]
    assert diagnosis.source == f'cases.CASE_{number}.check("?")'
    assert diagnosis.outputs[0].text.startswith("○ Not yet")
    introduction = cells[start].source.partition("### Case")[2]
    text = f"{case.title} {symptoms.source} {symptoms.outputs[0].text} {introduction}"
    assert not [name for name in CAUSES if name in text.lower()]
    assert case.cause not in repr(case)
