"""An exercise, which compares the learner's code with a reference solution and diagnoses known mistakes."""

import sys
import textwrap
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from yolo_edu.course.checker.answers import save_answer
from yolo_edu.course.checker.compare import describe_difference, is_tensor
from yolo_edu.course.checker.delegation import find_delegated_call, is_learner_file
from yolo_edu.course.checker.muting import mute_output
from yolo_edu.course.checker.standalone import NotStandaloneError
from yolo_edu.course.display import show, show_source
from yolo_edu.course.figures.comparison import plot_comparison, plot_values
from yolo_edu.course.outline import load_outline
from yolo_edu.course.progress import Status, record_status
from yolo_edu.utils.errors import InputError

Function = Callable[..., Any]  # or a class

HELP_OFFER = "Stuck? Write `.hint` in place of `.check`, or `.reveal` for a solution."
_BLANK_REPLY = (
    "○ Not yet: replace `raise NotImplementedError` with your code, or read on and come back later."
)
_NOT_CALLABLE_REPLY = "✗ Not yet: pass `check` the function itself, with no parentheses after its name."
_MUTATED_INPUT_MESSAGE = (
    "your result is right, but your code also modified its input in place, and the caller still needs that "
    "input. A slice shares its array's memory and `+=` writes into it, so work on a copy"
)


class Case(NamedTuple):
    """A test case. In a reply, `description` follows the word "for": "a 1920×1200 image"."""

    description: str
    arguments: tuple[Any, ...]


class Mistake(NamedTuple):
    """A common incorrect implementation, `wrong`. An answer with the same output gets its `advice`."""

    name: str
    wrong: Function
    advice: str | Callable[..., str]  # a function receives the case's arguments, so that it can quote them


class CheckResult(NamedTuple):
    status: Literal["blank", "wrong", "passed"]
    reply: str
    mistake: str | None = None  # the name of the diagnosed mistake
    case: Case | None = None  # the case to plot
    actual: Any = None  # the learner's output for `case`


class _CallResult(NamedTuple):
    value: Any = None
    error: Exception | None = None
    mutated_input: bool = False
    has_output: bool = False  # whether it printed or displayed anything


def call_function(function: Function, *arguments: Any) -> Any:
    return function(*arguments)


def call_for_array(function: Function, *arguments: Any) -> Any:
    """An `Exercise.run` that converts a returned list or tuple to an array."""
    output = function(*arguments)
    return np.array(output) if isinstance(output, list | tuple) else output


@dataclass(kw_only=True, eq=False)
class Question:
    """The base class of `Exercise` and of the clinic's `DebuggingCase`."""

    title: str
    difficulty: Literal["easy", "medium", "hard"]
    minutes: int
    hints: Sequence[str]
    _hints_given: int = field(default=0, init=False)

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.difficulty}, {self.minutes} minutes)"

    @property
    def constant(self) -> str | None:
        """The name of this question in its module, such as "PAD"."""
        modules = [
            module for name, module in sys.modules.copy().items() if name.startswith("yolo_edu.course")
        ]
        variables = (item for module in modules for item in vars(module).items())
        return next((name for name, value in variables if value is self), None)

    def _report_result(self, result: CheckResult, *, is_own: bool = True) -> None:
        """Print the reply and record the status. A pass counts only if the answer `is_own`."""
        print_reply(result.reply if result.status == "passed" else f"{result.reply}\n{HELP_OFFER}")
        statuses: dict[str, Status] = {"blank": "open", "wrong": "tried", "passed": "passed"}
        if constant := self.constant:
            record_status(constant, statuses[result.status] if is_own else "tried")

    def _print_next_hint(self, hint_count: int) -> None:
        self._hints_given = min(self._hints_given + 1, hint_count)
        for number, hint in enumerate(self.hints[: self._hints_given], start=1):
            print_reply(f"Hint {number} of {hint_count}: {hint}")


@dataclass(kw_only=True, eq=False)
class Exercise(Question):
    """A reference solution with test cases. The lesson defines the stub, and passes it to `check`."""

    solution: Function
    mistakes: Sequence[Mistake]
    worked: Sequence[Case]  # small enough to compute by hand; run before the generated cases
    generate: Callable[[np.random.Generator], Case]
    generated_count: int = 20
    run: Function = call_function  # run(candidate, *arguments) returns the output to compare
    draw: Callable[..., None] = plot_values  # draw(axes, output, *arguments), for expected and actual output
    columns: Sequence[str] = ()  # the names of a tuple's items or of an array's last axis, for replies
    tolerance: float = 1e-5  # absolute
    references: Sequence[Function] = ()  # the package's implementations; calling one earns no credit
    part: str | None = None  # a passing answer is saved as this part of the learner's detector
    retired: bool = False  # no longer in a lesson, but copies and submissions of earlier editions check it

    def check(self, candidate: Function) -> None:
        """Print a reply about `candidate`, and plot its output beside the expected output."""
        result = self.grade(candidate)
        if result.case is not None and self._run_case(candidate, result.case).has_output:
            print_reply(f"Your code's own output, for {result.case.description}:")
            with suppress(Exception):  # the reply describes it
                self.run(candidate, *deepcopy(result.case.arguments))
        delegated_name = self.find_delegation(candidate) if result.status == "passed" else None
        self._report_result(result, is_own=not delegated_name)
        if delegated_name:
            print_reply(
                f"But the package's `{delegated_name}` computes the result, so this does not count as yours."
            )
        elif result.status == "passed":
            self._save_part(candidate)
        if result.case is not None and result.actual is not None:
            description, arguments = result.case
            expected = self._run_case(self.solution, result.case).value
            figure = plot_comparison(self.draw, expected, result.actual, arguments)
            summary = "They agree." if result.status == "passed" else "They differ."
            show(figure, alt=f"The expected result beside yours, for {description}. {summary}")

    def hint(self, candidate: object = None) -> None:
        """Print one more hint than last time. `candidate` is ignored, so that `hint` can replace `check`."""
        self._print_next_hint(len(self.hints))

    def reveal(self, candidate: object = None) -> None:
        """Display the source of the reference solution."""
        show_source(self.solution)

    def build_cases(self) -> list[Case]:
        """Return the worked cases, then `generated_count` random ones from a fixed seed."""
        generator = np.random.default_rng(0)
        return [*self.worked, *(self.generate(generator) for _ in range(self.generated_count))]

    def grade(self, candidate: Function, *, explain: bool = True) -> CheckResult:
        """Run `candidate` until a case fails. `explain=False` skips the diagnosis of the mistake."""
        if not callable(candidate):
            return CheckResult("wrong", _NOT_CALLABLE_REPLY)
        cases = self.build_cases()
        for case in cases:
            expected, actual = self._run_case(self.solution, case), self._run_case(candidate, case)
            if expected.error is not None:
                raise expected.error
            # PyTorch raises this too, for a dtype that an operator is "not implemented for".
            if isinstance(actual.error, NotImplementedError) and "implemented for" not in str(actual.error):
                return CheckResult("blank", self._describe_blank(actual.error))
            if failure := self._describe_failure(actual, expected):
                reply = f"✗ Not yet: for {case.description}, {failure}."
                if mistake := self._diagnose_mistake(candidate, case, cases) if explain else None:
                    advice = mistake.advice(*case.arguments) if callable(mistake.advice) else mistake.advice
                    reply += f"\nLikely mistake: {mistake.name}. {advice}"
                return CheckResult("wrong", reply, mistake.name if mistake else None, case, actual.value)
        reply = f"✓ Correct on all {len(cases)} inputs. The figure is for {cases[0].description}."
        return CheckResult("passed", reply, None, cases[0], self._run_case(candidate, cases[0]).value)

    def find_delegation(self, candidate: Function) -> str | None:
        """Return the name of the reference implementation that `candidate` delegates to, or None."""
        cases = self.build_cases()[: len(self.worked) + 1]
        return find_delegated_call(
            lambda: [self._run_case(candidate, case) for case in cases], [self.solution, *self.references]
        )

    def _save_part(self, candidate: Function) -> None:
        """Save a passing `candidate`, if this exercise has a `part`."""
        if self.part:
            try:
                path = save_answer(self.part, candidate, lambda saved: self.grade(saved).status == "passed")
            except (NotStandaloneError, InputError, OSError) as error:
                print_reply(f"It could not be saved for your own detector: {str(error).rstrip('.')}.")
            else:
                print_reply(f"Saved as {path.as_posix()}, for your own project.")

    def _run_case(self, candidate: Function, case: Case) -> _CallResult:
        """Run `candidate` on a deep copy of the arguments, so that it cannot modify `case`."""
        arguments = deepcopy(case.arguments)
        value, error = None, None
        with mute_output() as captured:
            try:
                value = self.run(candidate, *arguments)
            except Exception as raised:
                error = raised
        has_output = bool(captured.stdout or captured.outputs)
        if error is not None:
            return _CallResult(error=error, has_output=has_output)
        mutated_input = any(
            describe_difference(argument, original, tolerance=0)
            for argument, original in zip(arguments, case.arguments, strict=True)
            if isinstance(original, np.ndarray) or is_tensor(original)
        )
        return _CallResult(value, mutated_input=mutated_input, has_output=has_output)

    def _describe_blank(self, error: NotImplementedError) -> str:
        """Return the reply to `error`. If another exercise's stub raised it, the reply names that one."""
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        stub_name, constant = frame.f_code.co_qualname.partition(".")[0], self.constant
        for lesson in load_outline():
            is_own_lesson = any(entry.constant == constant for entry in lesson.exercises)
            for entry in lesson.exercises:
                if is_own_lesson and entry.stub_name == stub_name and entry.constant != constant:
                    return (
                        f"○ Not yet: your code uses `{stub_name}`, which is still blank. "
                        f'Complete "{entry.title}" first, and run its cell and then this one.'
                    )
        return _BLANK_REPLY

    def _describe_failure(self, actual: _CallResult, expected: _CallResult) -> str | None:
        if actual.error is not None:
            return _describe_error(actual.error)
        if actual.value is None:
            return "your code returned None. It needs a `return`"
        difference = describe_difference(
            actual.value, expected.value, tolerance=self.tolerance, columns=self.columns
        )
        return difference or (_MUTATED_INPUT_MESSAGE if actual.mutated_input else None)

    def _diagnose_mistake(self, candidate: Function, failed_case: Case, cases: list[Case]) -> Mistake | None:
        """Of the mistakes that match `candidate` on `failed_case`, return the one that matches most cases."""

        def is_match(mistake: Mistake, case: Case) -> bool:
            actual, known = self._run_case(candidate, case), self._run_case(mistake.wrong, case)
            if actual.error or known.error:
                return repr(actual.error) == repr(known.error)
            is_equal = not describe_difference(actual.value, known.value, tolerance=self.tolerance)
            return is_equal and actual.mutated_input == known.mutated_input

        matches = [mistake for mistake in self.mistakes if is_match(mistake, failed_case)]
        return max(matches, key=lambda mistake: sum(is_match(mistake, case) for case in cases), default=None)


def _describe_error(error: Exception) -> str:
    """Describe `error`, with the last line of the learner's code in its traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.line for frame in frames if frame.line and is_learner_file(frame.filename)]
    location = f" at `{lines[-1]}`" if lines else ""
    return f"your code raised {type(error).__name__}{location}: {str(error).strip().rstrip('.')}"


def print_reply(text: str) -> None:
    """Print `text`, wrapped to 100 columns with a hanging indent."""
    for index, line in enumerate(text.splitlines()):
        print(textwrap.fill(line, 100, initial_indent="  " if index else "", subsequent_indent="  "))
