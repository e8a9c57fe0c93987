"""The learner's progress: the recorded result of each check, and the next step.

A result is an empty file, such as `.progress/PAD.passed`. No file is ever rewritten or deleted, so
concurrent kernels need no lock, and a later result cannot replace a pass.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from yolo_edu.course.display import show_markdown
from yolo_edu.course.expectations import is_testing
from yolo_edu.course.migration.alignment import EXERCISE_CALL
from yolo_edu.course.outline import ExerciseEntry, LessonOutline, load_outline
from yolo_edu.course.paths import find_lesson_directory

type Status = Literal["open", "tried", "passed"]
STATUSES: tuple[Status, ...] = get_args(Status.__value__)  # from worst to best
SYMBOLS = {"passed": "✓", "tried": "✗", "open": "○"}

RECORD_DIRECTORY_NAME = ".progress"
# The first release recorded nothing, but it saved these exercises' passing answers in `my_detector`.
SAVED_ANSWER_CONSTANTS = {
    "letterbox": "LETTERBOX",
    "c3": "C3_BLOCK",
    "decode": "DECODE",
    "matching": "POSITIVES",
    "ciou": "CIOU",
    "step": "STEP",
    "nms": "NMS",
}


@dataclass
class Progress:
    statuses: dict[str, Status]  # by exercise constant
    latest_constant: str | None  # of the most recent check

    def get_status(self, exercise: ExerciseEntry) -> Status:
        return self.statuses.get(exercise.constant, "open")

    def find_next_step(self) -> tuple[LessonOutline, ExerciseEntry] | None:
        """Return the first exercise not yet passed, from the start of the most recently checked lesson."""
        lessons = load_outline()
        constants = [{exercise.constant for exercise in lesson.exercises} for lesson in lessons]
        start = next((index for index, names in enumerate(constants) if self.latest_constant in names), 0)
        steps = (
            (lesson, entry) for lesson in lessons[start:] + lessons[:start] for entry in lesson.exercises
        )
        return next((step for step in steps if self.get_status(step[1]) != "passed"), None)


def record_status(constant: str, status: Status) -> None:
    """Record a check of the exercise `constant`. In a read-only directory, this does nothing."""
    if not is_testing():
        with suppress(OSError):
            directory = (find_lesson_directory() or Path()) / RECORD_DIRECTORY_NAME
            directory.mkdir(exist_ok=True)
            (directory / f"{constant}.{status}").touch()


def load_progress(directory: Path) -> Progress:
    """Return the best result of each exercise in `directory`, which holds the learner's lessons."""
    results = [*_iterate_unrecorded_results(directory), *_iterate_recorded_results(directory)]
    statuses = dict(sorted(results, key=lambda result: STATUSES.index(result[1])))
    current = {exercise.constant for lesson in load_outline() for exercise in lesson.exercises}
    return Progress(statuses, next((name for name, _ in reversed(results) if name in current), None))


def _iterate_recorded_results(directory: Path) -> Iterator[tuple[str, Status]]:
    """Yield each recorded (constant, status), oldest first."""
    records = [
        (path.stat().st_mtime_ns, path.stem, status)
        for status in STATUSES
        for path in (directory / RECORD_DIRECTORY_NAME).glob(f"*.{status}")
    ]
    return ((constant, status) for _, constant, status in sorted(records))


def _iterate_unrecorded_results(directory: Path) -> Iterator[tuple[str, Status]]:
    """Yield the (constant, status) that saved answers and notebooks' outputs show, in the course's order."""
    saved = {
        constant
        for part, constant in SAVED_ANSWER_CONSTANTS.items()
        if (directory / "my_detector" / f"{part}.py").is_file()
    }
    for lesson in load_outline():
        yield from ((entry.constant, "passed") for entry in lesson.exercises if entry.constant in saved)
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):  # missing or corrupt
            for cell in json.loads((directory / lesson.file_name).read_bytes())["cells"]:
                constants = set(EXERCISE_CALL.findall("".join(cell["source"])))
                reply = "".join("".join(output.get("text", "")) for output in cell.get("outputs", ()))
                if len(constants) == 1 and ("✓ Correct" in reply or "✗ Not yet" in reply):
                    is_own = "does not count as yours" not in " ".join(reply.split())
                    yield constants.pop(), "passed" if "✓ Correct" in reply and is_own else "tried"


def format_summary(progress: Progress) -> tuple[str, str]:
    """Return a sentence with the count of passed exercises, and a sentence with the next step."""
    statuses = [progress.get_status(exercise) for lesson in load_outline() for exercise in lesson.exercises]
    count = f"{statuses.count('passed')} of {len(statuses)} exercises passed."
    if (step := progress.find_next_step()) is None:
        return count, "You have finished the course."
    return count, f"Next: lesson {step[0].number}, {step[1].title.rstrip('.')}"


def format_progress(progress: Progress) -> str:
    """Return the report for a terminal. Its words need no symbols, which a legacy console cannot print."""
    lines = []
    for lesson in load_outline():
        numbers: dict[Status, list[str]] = {status: [] for status in reversed(STATUSES)}
        for exercise in lesson.exercises:
            numbers[progress.get_status(exercise)].append(_get_label(exercise))
        groups = (f"{status} {', '.join(labels)}" for status, labels in numbers.items() if labels)
        lines.append(f"{lesson.number:4}{lesson.title:32} {'; '.join(groups)}")
    return "\n".join([*lines, "", *format_summary(progress)])


def show_progress() -> None:
    """Display each lesson's exercises as passed, tried or open, and the next step."""
    progress = load_progress(find_lesson_directory() or Path())
    count, next_step = format_summary(progress)
    legend = ", ".join(f"{symbol} {status}" for status, symbol in SYMBOLS.items())
    lines = [f"**{count}** {next_step}", "", f"| Lesson | Exercises: {legend} |", "|:--|:--|"]
    for lesson in load_outline():
        cells = (
            f"{SYMBOLS[progress.get_status(entry)]}\xa0{_get_label(entry)}" for entry in lesson.exercises
        )
        lines.append(f"| [{lesson.number} {lesson.title}]({lesson.file_name}) | {'\u2003'.join(cells)} |")
    show_markdown("\n".join(lines))


def _get_label(exercise: ExerciseEntry) -> str:
    """Return "2" for "Exercise 2: Pad the image", and "case 2" for "Case 2: Nothing happens"."""
    return exercise.title.partition(":")[0].removeprefix("Exercise ").lower()
