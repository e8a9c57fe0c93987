"""Line-based differences between one of our cells (`base`) and the learner's version of it (`edited`)."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

_IMPORT = re.compile(r"^(?:from [\w.]+ )?import (?:\([^)]*\)|.*)$\n?", re.MULTILINE)


class Hunk(NamedTuple):
    """The learner replaced `base_lines[start:end]` with `lines`."""

    start: int
    end: int
    lines: list[str]


def extract_added_text(base: str, edited: str) -> str:
    """Return the lines that the learner added or changed, with a blank line between hunks."""
    paragraphs = ("\n".join(hunk.lines).strip("\n") for hunk in _compute_hunks(base, edited))
    return "\n\n".join(filter(str.strip, paragraphs))


def merge_edits(base: str, edited: str, new: str) -> str | None:
    """Apply the learner's edits to `new`, our next version of `base`. Return None if they conflict."""
    base_lines, lines = base.split("\n"), new.split("\n")
    new_indices = {-1: -1}  # of the lines that we did not change
    for block in SequenceMatcher(None, base_lines, lines, autojunk=False).get_matching_blocks():
        new_indices |= {block.a + offset: block.b + offset for offset in range(block.size)}
    for start, end, replacement in reversed(_compute_hunks(base, edited)):
        if start == len(base_lines):
            lines += replacement
            continue
        context = range(start, end) or range(start - 1, start)  # an insertion follows the previous line
        if context[0] not in new_indices:
            return None
        shift = new_indices[context[0]] - context[0]
        if any(new_indices.get(index) != index + shift for index in context):
            return None
        lines[start + shift : end + shift] = replacement
    return "\n".join(lines)


def remove_base_imports(base: str, edited: str) -> str:
    """Return `edited` without the import statements that it shares with `base`."""
    statements = {statement.strip() for statement in _IMPORT.findall(base)}
    return _IMPORT.sub(lambda match: "" if match[0].strip() in statements else match[0], edited).strip("\n")


def _compute_hunks(base: str, edited: str) -> list[Hunk]:
    lines = edited.split("\n")
    opcodes = SequenceMatcher(None, base.split("\n"), lines, autojunk=False).get_opcodes()
    return [Hunk(start, end, lines[first:last]) for tag, start, end, first, last in opcodes if tag != "equal"]
