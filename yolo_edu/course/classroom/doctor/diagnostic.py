"""The result of one check."""

from typing import Literal, NamedTuple


class Diagnostic(NamedTuple):
    status: Literal["ok", "note", "FAIL"]  # "note": a feature is limited, but the course runs
    summary: str
    fix: str = ""
