"""A debugging case: one faulty pipeline, its metrics beside the reference's, and the diagnosis check."""

import difflib
import inspect
import textwrap
from dataclasses import dataclass
from functools import cache, cached_property

from yolo_edu.course.checker.exercise import CheckResult, Function, Question, print_reply
from yolo_edu.course.clinic.causes import CAUSES
from yolo_edu.course.clinic.pipeline import Pipeline
from yolo_edu.course.display import show, show_markdown
from yolo_edu.course.figures.clinic import plot_case_metrics
from yolo_edu.course.interrupts import InterruptHandler

DIAGNOSTIC_INSTRUCTION = "Run this, and then again with `reference` in place of `faulty`."
_BLANK_REPLY = '○ Not yet: replace "?" with a cause from the list, or read on and come back later.'


@cache
def _get_template_pipeline() -> Pipeline:
    """Return the pipeline whose run and ONNX file the others copy, so that edits to one affect no other."""
    return Pipeline()


@cache
def get_reference_pipeline() -> Pipeline:
    """Return the pipeline with no fault. It has the same data and seeds as every faulty pipeline."""
    with InterruptHandler():  # every later cell needs the result
        return Pipeline(_get_template_pipeline().training, _get_template_pipeline().onnx_path)


@dataclass(kw_only=True, eq=False, repr=False)
class DebuggingCase(Question):
    """Call `show_symptoms`, inspect `faulty_pipeline`, and pass the name of a cause to `check`."""

    diagnostic_code: str  # the last hint: code that exposes the fault
    pipeline_class: type[Pipeline]
    cause: str
    explanation: str

    @cached_property
    def faulty_pipeline(self) -> Pipeline:
        return self._build_pipeline(self.pipeline_class)

    @cached_property
    def fixed_pipeline(self) -> Pipeline:
        """The faulty pipeline, run again with the reference implementation of its faulty method."""
        methods = {self._faulty_method_name: getattr(Pipeline, self._faulty_method_name)}
        return self._build_pipeline(type("FixedPipeline", (self.pipeline_class,), methods))

    def show_symptoms(self, *, alt: str) -> Pipeline:
        """Show the metrics and loss curves of both pipelines, and return the faulty one."""
        with InterruptHandler():  # the next cells need the result
            pipelines = {"reference": get_reference_pipeline(), "faulty": self.faulty_pipeline}
            print_metrics(pipelines)
            show(plot_case_metrics(pipelines), alt=alt)
        return self.faulty_pipeline

    def check(self, diagnosis: str) -> None:
        """Print the reply to `diagnosis`. If it is correct, also show the fix."""
        result = self.grade(diagnosis)
        self._report_result(result)
        if result.status == "passed":
            self._show_fix()

    def grade(self, diagnosis: object, *, explain: bool = True) -> CheckResult:
        """Return the result that `check` prints. `explain` runs both pipelines to refute a wrong cause."""
        if not isinstance(diagnosis, str):
            return CheckResult("wrong", "✗ Not yet: give `check` the name of one cause, in quotes.")
        name = diagnosis.strip().lower().replace("_", "-").replace(" ", "-")
        if name in ("", "?"):
            return CheckResult("blank", _BLANK_REPLY)
        if name not in CAUSES:
            close_names = difflib.get_close_matches(name, CAUSES, n=1)
            advice = (
                f'Did you mean "{close_names[0]}"?' if close_names else f"Choose from {', '.join(CAUSES)}."
            )
            return CheckResult("wrong", f'✗ Not yet: "{diagnosis}" is not on the list. {advice}')
        cause = CAUSES[name]
        if name == self.cause:
            return CheckResult("passed", f"✓ Correct. {cause.fault}.")
        if not explain:
            return CheckResult("wrong", f'✗ Not yet: it is not "{name}".', name)
        actual, expected = cause.measure(self.faulty_pipeline), cause.measure(get_reference_pipeline())
        # They differ only if the learner has changed one of the two by hand.
        comparison = (
            "as in the reference pipeline" if actual == expected else f"while in the reference {expected}"
        )
        evidence = f"Here, {actual}, {comparison}."
        reply = f'✗ Not yet: it is not "{name}". With that fault, {cause.symptom}\n{evidence}'
        return CheckResult("wrong", reply, name)

    def hint(self, diagnosis: object = None) -> None:
        """Print one more hint than last time."""
        hint_count = len(self.hints) + 1
        self._print_next_hint(hint_count)
        if self._hints_given == hint_count:
            print(f"Hint {hint_count} of {hint_count}: {DIAGNOSTIC_INSTRUCTION}\n\n{self.diagnostic_code}")

    def reveal(self, diagnosis: object = None) -> None:
        """Show the cause, the fix, and the metrics after the fix."""
        print_reply(f'The cause is "{self.cause}". {CAUSES[self.cause].fault}.')
        self._show_fix()

    def format_diff(self) -> str:
        """Return the diff from the faulty method's source to the reference method's."""
        faulty_lines = _get_source_lines(getattr(self.pipeline_class, self._faulty_method_name))
        fixed_lines = _get_source_lines(getattr(Pipeline, self._faulty_method_name))
        _, _, _, *lines = difflib.unified_diff(faulty_lines, fixed_lines, n=len(faulty_lines))  # 3 headers
        return "\n".join(f"{line[0]} {line[1:]}" for line in lines)

    def format_fix(self) -> str:
        """Return `format_diff` with a legend, as Markdown."""
        legend = "The fix removes the lines marked `-`, and adds those marked `+`:"
        return f"{legend}\n\n```diff\n{self.format_diff()}\n```"

    @property
    def _faulty_method_name(self) -> str:
        """The name of the one method that `pipeline_class` overrides."""
        (name,) = _METHOD_NAMES & vars(self.pipeline_class).keys()
        return name

    def _build_pipeline(self, pipeline_class: type[Pipeline]) -> Pipeline:
        """Instantiate `pipeline_class`, repeating training and export only if the fault can affect them."""
        match CAUSES[self.cause].stage:
            case "evaluation" | "inference":
                return pipeline_class(_get_template_pipeline().training, _get_template_pipeline().onnx_path)
            case "export":
                return pipeline_class(_get_template_pipeline().training)
            case _:
                return pipeline_class()

    def _show_fix(self) -> None:
        print_reply(self.explanation)
        show_markdown(self.format_fix())
        print_metrics({"faulty": self.faulty_pipeline, "after the fix": self.fixed_pipeline})


_METHOD_NAMES = {
    name for name, value in vars(Pipeline).items() if inspect.isfunction(value) and name[0] != "_"
}


def print_metrics(pipelines: dict[str, Pipeline]) -> None:
    lines = [f"{'':14}  final loss  validation mAP50    deployed mAP50   detections"]
    for name, pipeline in pipelines.items():
        final_loss, val_map50, deployed_map50, detection_count = pipeline.metrics
        val_score = f"{val_map50:.2f} on {len(pipeline.dataset.split('val'))} tiles"
        app_score = f"{deployed_map50:.2f} on {len(pipeline.test_tiles)} tiles"
        lines.append(f"{name:14}  {final_loss:10.3f}  {val_score:>16}  {app_score:>16}  {detection_count:11}")
    print("\n".join(lines))


def _get_source_lines(method: Function) -> list[str]:
    """Return the source lines of `method`, without its one-line docstring."""
    return [line for line in textwrap.dedent(inspect.getsource(method)).splitlines() if '"""' not in line]
