"""The rename tables. `data/renames-N.toml` converts names of revision N - 1 to names of revision N."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

DATA_DIRECTORY = Path(__file__).with_name("data")


@dataclass(frozen=True)
class RenameTable:
    """One revision. Every key is spelled as before the revision. CONTRIBUTING.md has examples."""

    names: dict[str, str] = field(default_factory=dict)  # qualified names of modules and their definitions
    members: dict[str, str] = field(default_factory=dict)  # "receiver.attribute", or "*.attribute"
    keywords: dict[str, str] = field(default_factory=dict)  # "function.parameter"
    variables: dict[str, dict[str, str]] = field(default_factory=dict)  # global names, by lesson file name
    lessons: dict[str, str] = field(default_factory=dict)  # lesson file names

    def rename_qualified(self, qualified_name: str) -> str:
        """Return `qualified_name` with its longest prefix in `names` replaced."""
        if qualified_name in self.names:
            return self.names[qualified_name]
        parent, _, name = qualified_name.rpartition(".")
        return f"{self.rename_qualified(parent)}.{name}" if parent else name


def get_current_revision() -> int:
    return len(list(DATA_DIRECTORY.glob("renames-*.toml")))


def format_revision_comment() -> str:
    """Return the line with which a saved answer records the revision of its names. Without one, it is 0."""
    return f"# yolo_edu revision: {get_current_revision()}\n"


def load_tables(since_revision: int) -> list[RenameTable]:
    """Return the tables that convert `since_revision` to the current revision, oldest first."""
    revisions = range(since_revision + 1, get_current_revision() + 1)
    return [_load_table(DATA_DIRECTORY / f"renames-{revision}.toml") for revision in revisions]


def list_previous_names(lesson_name: str) -> list[str]:
    """Return the file names that the lesson `lesson_name` had in earlier revisions, newest first."""
    names = [lesson_name]
    for table in reversed(load_tables(0)):
        names += [old for old, new in table.lessons.items() if new == names[-1]]
    return names[1:]


@cache
def _load_table(path: Path) -> RenameTable:
    return RenameTable(**tomllib.loads(path.read_text(encoding="utf-8")))
