"""A learner's directory from the first release: migrated, graded and run."""

import csv
import re
import shutil

import jupytext
import nbformat
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from paths import TESTS

from yolo_edu.course import paths as course_paths
from yolo_edu.course.checker.answers import LEGACY_PARTS
from yolo_edu.course.classroom.copies import copy_course
from yolo_edu.course.classroom.grading import grade_student
from yolo_edu.course.classroom.grading.table import write_grade_table
from yolo_edu.course.migration.editions import load_first_editions
from yolo_edu.course.migration.notebook import APPENDIX_HEADING
from yolo_edu.course.project.assembly import write_project

STORED = TESTS / "stored" / "format-1"
STORED_NOTEBOOKS = sorted((STORED / "my-lessons").glob("*.ipynb"))
UNEDITED_LESSON = "03_augmentation.ipynb"


def mark_as_run(path):
    return path.read_bytes().replace(b'"execution_count": null', b'"execution_count": 1')


@pytest.fixture(scope="module")
def update_directory(tmp_path_factory):
    """Return `copy_course` for the lessons' scripts, whose built notebooks may be out of date."""
    notebooks = tmp_path_factory.mktemp("notebooks")
    for script in course_paths.list_lessons(".py"):
        lesson = jupytext.read(script)
        for index, cell in enumerate(lesson.cells):
            cell.id = f"cell-{index}"
        nbformat.write(lesson, notebooks / f"{script.stem}.ipynb")

    def update(directory):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(course_paths, "NOTEBOOKS", notebooks)
            copy_course(directory)

    return update


@pytest.fixture(scope="module")
def directory(tmp_path_factory, update_directory):
    directory = shutil.copytree(STORED / "my-lessons", tmp_path_factory.mktemp("migrated") / "learner")
    (directory / UNEDITED_LESSON).write_bytes(mark_as_run(directory / UNEDITED_LESSON))
    update_directory(directory)
    return directory


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def read_sources(path):
    return [cell.source for cell in nbformat.read(path, 4).cells]


def test_old_notebooks_are_kept_byte_for_byte(directory):
    assert len(STORED_NOTEBOOKS) == 10
    for path in STORED_NOTEBOOKS:
        backup = (directory / f"{path.stem}.old-1.ipynb").read_bytes()
        assert backup == (mark_as_run(path) if path.name == UNEDITED_LESSON else path.read_bytes())


def test_second_migration_changes_nothing(directory, update_directory):
    before = read_files(directory)
    update_directory(directory)
    assert read_files(directory) == before


def test_lesson_that_was_only_run_becomes_the_new_edition(directory, update_directory, tmp_path):
    update_directory(tmp_path)
    assert (directory / UNEDITED_LESSON).read_bytes() == (tmp_path / UNEDITED_LESSON).read_bytes()


def test_notes_stay_beside_their_cells(directory):
    sources = read_sources(directory / "02_letterbox.ipynb")
    index = sources.index("My note: the longer side decides. Ask about `place` in class.")
    assert "FITTED_SIZE.check" in sources[index - 1] and "r = min(size / height" in sources[index - 1]
    assert sources[index + 1].startswith("%%time\nmine = compute_letterbox(")
    assert (sources[0], sources[-1]) == (
        "*My copy. Started on Monday.*",
        "- (mine) The padding is 114, not 0.",
    )
    assert APPENDIX_HEADING not in sources


@pytest.mark.parametrize("path", STORED_NOTEBOOKS, ids=lambda path: path.stem)
def test_every_learner_line_survives(directory, path):
    def normalize_lines(sources):
        return [
            re.sub(r"(?<!\w)[A-Za-z_][\w.]*", "name", line)
            for source in sources
            for line in source.splitlines()
        ]

    (edition,) = [edition for edition in load_first_editions() if edition.lesson_name == path.name]
    our_lines = normalize_lines(cell.source for cell in edition.cells)
    assert set(normalize_lines(read_sources(path))) <= {
        *our_lines,
        *normalize_lines(read_sources(directory / path.name)),
    }


def test_saved_answers_still_pass(directory, tmp_path):
    statuses = write_project(tmp_path, directory / "my_detector")
    assert [statuses[part] for part in LEGACY_PARTS] == ["yours"] * 7


def read_grades(path):
    (row,) = csv.DictReader(path.read_text("utf-8-sig").replace(" bed ", " case ").splitlines())
    return row


@pytest.mark.slow
@pytest.mark.parametrize("release", ["format-1", "revision-1"])
@pytest.mark.parametrize("is_migrated", [False, True])
def test_grades_are_unchanged(update_directory, tmp_path, release, is_migrated):
    stored = STORED.with_name(release)
    submission = shutil.copytree(stored / "my-lessons", tmp_path / "learner")
    if is_migrated:
        update_directory(submission)
        for path in submission.glob("*.ipynb"):
            if not (stored / "my-lessons" / path.name).exists():
                path.unlink()
    write_grade_table([grade_student(submission, timeout_seconds=300)], tmp_path / "grades.csv")
    actual, expected = (read_grades(parent / "grades.csv") for parent in (tmp_path, stored))
    if is_migrated:  # a new exercise is blank, and a retired one is kept only if it has an answer
        actual, expected = (
            {re.sub(r" of \d+", "", column): grade for column, grade in row.items() if grade != "blank"}
            for row in (actual, expected)
        )
    assert actual == expected


def test_answer_to_a_retired_exercise_moves_to_the_end_with_its_check(update_directory, tmp_path):
    directory = shutil.copytree(STORED.with_name("revision-1") / "my-lessons", tmp_path / "learner")
    update_directory(directory)
    sources = read_sources(directory / "14_your_own_data.ipynb")
    assert APPENDIX_HEADING in sources
    assert "np.cumsum" in sources[-1] and "\nexercises.BURST_NUMBERS.check(assign_bursts)" in sources[-1]


@pytest.mark.parametrize(
    ("lesson", "passed_count", "expected_text"),
    [
        ("01_boxes_and_formats", 2, "[20.] [4.]"),
        ("02_letterbox", 2, "16 (64, 64) 3"),
        pytest.param("05_backbone", 2, "32 2 (1, 3, 32, 32)", marks=pytest.mark.slow),
        pytest.param("06_neck_and_head", 2, "my_detector/answers/decode.py", marks=pytest.mark.slow),
        pytest.param("07_matching", 2, "my_detector/answers/matching.py", marks=pytest.mark.slow),
        pytest.param("08_loss", 2, "my_detector/answers/ciou.py", marks=pytest.mark.slow),
        pytest.param("09_training", 1, "my run is in", marks=pytest.mark.slow),
        pytest.param("10_nms_and_evaluation", 1, "my_detector/answers/nms.py", marks=pytest.mark.slow),
    ],
)
def test_migrated_lesson_runs(directory, tmp_path, lesson, passed_count, expected_text):
    """Lessons 01 and 02 run completely, and the others as far as the learner's last code cell."""
    notebook = nbformat.read(directory / f"{lesson}.ipynb", 4)
    if lesson > "03":
        our_sources = [cell.source for cell in jupytext.read(course_paths.NOTEBOOKS / f"{lesson}.py").cells]
        while notebook.cells[-1].cell_type != "code" or notebook.cells[-1].source in our_sources:
            notebook.cells.pop()
    kernel = AsyncKernelManager(
        kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), transport_encryption="auto"
    )
    NotebookClient(notebook, kernel, allow_errors=True).execute(cwd=tmp_path, cleanup_kc=True)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    errors = [
        output.evalue
        for cell in notebook.cells
        for output in cell.get("outputs", ())
        if output.output_type == "error" and "return loss * (1 - \n" not in cell.source  # left unfinished
    ]
    assert errors == []
    text = "".join(output.get("text", "") for output in outputs)
    assert text.count("✓ Correct") == passed_count and expected_text in text
