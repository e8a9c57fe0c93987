"""Detecting an answer that delegates the exercise to a reference implementation."""

import inspect
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

_LIBRARY_PREFIXES = (str(Path(__file__).parents[2]), sys.prefix, sys.base_prefix, "<frozen", "<string>")


def is_learner_file(file_name: str) -> bool:
    return not file_name.startswith(_LIBRARY_PREFIXES)


def find_delegated_call(run_answer: Callable[[], object], references: Iterable[Any]) -> str | None:
    """Profile `run_answer`, and return the name of the first of `references` that the answer calls, or None.

    Only direct calls from the learner's code count, unless the answer contains none of the learner's code.
    """
    names = {code: reference.__name__ for reference in references for code in _list_code_objects(reference)}
    all_calls, direct_calls, has_learner_code = [], [], False

    def record_call(frame: FrameType, event: str, _: object) -> None:
        nonlocal has_learner_code
        if event == "call":
            has_learner_code |= is_learner_file(frame.f_code.co_filename)
            if name := names.get(frame.f_code):
                all_calls.append(name)
                if frame.f_back and is_learner_file(frame.f_back.f_code.co_filename):
                    direct_calls.append(name)

    previous_profiler = sys.getprofile()
    sys.setprofile(record_call)
    try:
        run_answer()
    finally:
        sys.setprofile(previous_profiler)
    return next(iter(direct_calls if has_learner_code else all_calls), None)


def _list_code_objects(definition: Any) -> list[CodeType]:
    members = vars(definition).values() if inspect.isclass(definition) else [definition]
    return [inspect.unwrap(member).__code__ for member in members if inspect.isfunction(member)]
