"""Grading a class: one report for each student, from the notebooks that they submitted."""

import logging
import multiprocessing
from pathlib import Path

from tqdm import tqdm

from yolo_edu.course.classroom.grading.lessons import identify_lessons, parse_lesson_number, select_exercises
from yolo_edu.course.classroom.grading.processes import run_tasks
from yolo_edu.course.classroom.grading.submissions import list_submissions, read_submission
from yolo_edu.course.classroom.grading.table import StudentReport
from yolo_edu.course.classroom.grading.worker import GRADES, GradingTask
from yolo_edu.utils.parallel import parallel_imap

logger = logging.getLogger(__name__)


def grade_class(directory: Path, timeout_seconds: float = 20) -> list[StudentReport]:
    """Return a report for each subdirectory or file in `directory`. This runs the students' code."""
    submissions = list_submissions(directory)
    logger.warning("Running the students' code, which can do whatever you can on this computer.")
    multiprocessing.set_forkserver_preload([f"{__name__}.preload"])
    reports = parallel_imap(lambda submission: grade_student(submission, timeout_seconds), submissions)
    return list(tqdm(reports, "Grading", len(submissions), unit="student", leave=False, disable=None))


def grade_student(submission: Path, timeout_seconds: float) -> StudentReport:
    """Grade one student's directory or file. Of several notebooks for one lesson, the best grade counts."""
    report = StudentReport(submission.name if submission.is_dir() else submission.stem)
    tasks = []
    for file_name, notebook in read_submission(submission, report.notes):
        lessons = identify_lessons(notebook) or parse_lesson_number(f"{notebook.title} {file_name}")
        if not lessons:
            report.notes.append(f"{file_name} has no exercise of any lesson.")
        tasks += [
            GradingTask(notebook, lesson, name)
            for lesson in lessons
            for name in select_exercises(lesson, notebook)
        ]
    if not tasks and not report.notes:
        report.notes.append("There are no notebooks.")
    for task, grade in zip(tasks, run_tasks(tasks, timeout_seconds), strict=False):
        key = task.lesson, task.exercise
        report.grades[key] = max(report.grades.get(key, "missing"), grade, key=GRADES.index)
    return report
