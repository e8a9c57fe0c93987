"""Widgets, exercise checks, `doctor` and `grade`. They have no peers, so each has a target time."""

import csv
from importlib import import_module
from itertools import cycle
from pathlib import Path
from shutil import copytree

import numpy as np
from timing import Call, Job, build_cli_command

WIDGETS = ("letterbox", "augmentation", "matching", "iou", "features", "nms", "confidence")
SLIDER_VALUE_COUNT = 9
REDRAW_SECONDS = 0.15  # above this, a figure visibly lags its slider
CHECK_SECONDS = 1
DOCTOR_SECONDS = 60  # as its help text states
GRADE_STARTUP_SECONDS, STUDENT_SECONDS = 15, 5.5  # so that a class of 30 takes three minutes


def list_control_values(control):
    """Return values across the range of `control`, ending with its current value."""
    if isinstance(control.value, bool):
        values = [not control.value]
    elif hasattr(control, "options"):
        values = control.options.values() if isinstance(control.options, dict) else control.options
    else:
        steps = np.linspace(0, (control.max - control.min) / control.step, SLIDER_VALUE_COUNT).round()
        values = [type(control.value)(control.min + step * control.step) for step in np.unique(steps)]
    return [*(value for value in values if value != control.value), control.value]


def prepare_redraw(name):
    """Each call changes one control. The result is the image's size in kilobytes.

    The changes are shuffled, so that the first second of them is a representative sample.
    """
    widget = getattr(import_module(f"yolo_edu.course.widgets.{name}"), f"build_{name}_widget")()
    controls = widget.controls.values()
    changes = [(control, value) for control in controls for value in list_control_values(control)]
    indices = cycle(np.random.default_rng(0).permutation(len(changes)))

    def change_control():
        previous_image = widget.image.value
        while widget.image.value is previous_image:  # a control may already have that value
            control, value = changes[next(indices)]
            control.value = value
        return len(widget.image.value) // 1000

    return change_control


def prepare_check(part, is_correct, input_directory):
    """Time the feedback and its figure. The result is the number of saved answers: 1 if `is_correct`."""
    from yolo_edu.course.checker.answers import load_answer, save_answer
    from yolo_edu.course.project.parts import get_part_exercise

    exercise = get_part_exercise(part)
    solution_copy = load_answer(save_answer(part, exercise.solution, lambda _: True, input_directory))

    def check_answer():
        exercise.check(solution_copy if is_correct else exercise.mistakes[-1].wrong)
        return len(list(Path().rglob("*.py")))

    return check_answer


def write_solved_lessons(directory):
    """Write a student's copy of every lesson, with the reference solutions and the correct diagnoses."""
    import nbformat

    from yolo_edu.course.checker.exercise import Exercise
    from yolo_edu.course.checker.standalone import build_standalone_source
    from yolo_edu.course.classroom.grading.lessons import list_exercises, load_exercise
    from yolo_edu.course.paths import get_lesson_number, list_lessons

    directory.mkdir(parents=True)
    for lesson in list_lessons(".ipynb"):
        notebook, number = nbformat.read(lesson, 4), get_lesson_number(lesson)
        code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        for name in list_exercises(number):
            cell = next(cell for cell in code_cells if f"{name}.check(" in cell.source)
            if isinstance(exercise := load_exercise(number, name), Exercise):
                cell.source = f"{build_standalone_source(exercise.solution, 'answer')}\n{name}.check(answer)"
            else:
                cell.source = f"{name}.check({exercise.cause!r})"
        nbformat.write(notebook, directory / lesson.name)


def count_passed_exercises(directory):
    with (directory / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        return sum(row.count("passed") for row in csv.reader(file))


def generate_jobs(input_directory):
    for name in WIDGETS:
        yield Job("Redraw a widget", "function", name, Call(prepare_redraw, name), {}, REDRAW_SECONDS)

    for part in ("letterbox", "c3", "matching"):
        for label, is_correct in (("correct", True), ("incorrect", False)):
            workload = Call(prepare_check, part, is_correct, input_directory)
            yield Job("Check an exercise", "function", f"{part}, {label}", workload, {}, CHECK_SECONDS)

    yield Job("`doctor`", "command", "every check", build_cli_command("doctor"), {}, DOCTOR_SECONDS)

    write_solved_lessons(solved_directory := input_directory / "solved")
    for student_count in (1, 10):
        class_directory = input_directory / f"class-of-{student_count}"
        for index in range(student_count):
            copytree(solved_directory, class_directory / f"student-{index}")
        yield Job(
            "`grade`",
            "command",
            f"{student_count} × every lesson, solved",
            build_cli_command("grade", class_directory),
            peers={},
            target_seconds=GRADE_STARTUP_SECONDS + student_count * STUDENT_SECONDS,
            read_result=count_passed_exercises,
            timeout_seconds=300,
        )
