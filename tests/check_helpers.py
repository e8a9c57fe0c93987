"""Running the dataset checks in tests."""

from yolo_edu.datasets.checks import check_dataset
from yolo_edu.formats import read_dataset
from yolo_edu.structures import AnnotatedDataset


def run_checks(data, **options):
    """Return the report on `data`, which is a dataset or its path."""
    dataset = data if isinstance(data, AnnotatedDataset) else read_dataset(data, strict=False)
    return check_dataset(dataset, **options)


def find_problems(data, **options):
    """Map each problem's code to its severity and its suspects' file names."""
    return {
        problem.code: (problem.severity, [suspect.path.name for suspect in problem.suspects])
        for problem in run_checks(data, **options).problems
    }


def write_label_file(directory, stem, text):
    (directory / "labels/train" / f"{stem}.txt").write_text(text, encoding="utf-8")
