"""Applying the rename tables to a learner's code. All other text, including comments, is unchanged."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

from parso.utils import split_lines

from yolo_edu.course.migration.members import MemberRenamer
from yolo_edu.course.migration.receivers import is_module_attribute
from yolo_edu.course.migration.renames import RenameTable, load_tables
from yolo_edu.course.migration.scopes import (
    Node,
    Program,
    get_imported_name,
    get_scope,
    is_attribute,
    is_keyword_argument,
    is_variable,
)


class Edit(NamedTuple):
    start: tuple[int, int]  # line from 1, column from 0
    end: tuple[int, int]
    text: str


def rewrite_sources(sources: Sequence[str], revision: int, lesson_name: str = "") -> list[str]:
    """Return the code cells `sources`, written at `revision`, with the current names."""
    for table in load_tables(revision):
        rewriter = _Rewriter(Program(sources), table, table.variables.get(lesson_name, {}))
        sources = [rewriter.rewrite_cell(index, source) for index, source in enumerate(sources)]
        lesson_name = table.lessons.get(lesson_name, lesson_name)
    return list(sources)


def format_import(qualified_name: str, variable: str) -> str:
    """Return the statement that binds `variable` to `qualified_name`."""
    module, _, name = qualified_name.rpartition(".")
    statement = f"from {module} import {name}" if module else f"import {name}"
    return statement if name == variable else f"{statement} as {variable}"


class _Rewriter:
    def __init__(self, program: Program, table: RenameTable, lesson_variables: dict[str, str]) -> None:
        self.program, self.table, self.lesson_variables = program, table, lesson_variables
        self.members = MemberRenamer(program, table)
        self.star_modules = [
            ".".join(part.value for part in statement.get_from_names())
            for module in program.modules
            for statement in module.iter_imports()
            if statement.is_star_import()
        ]
        # Where a new name is already in use, the variable keeps its old name, and its import gains an `as`.
        self.conflicts: set[str] = set()
        for name in filter(is_variable, chain(*program.names)):
            new_name = self._rename_variable(name)
            if new_name != name.value and program.find_binding(name, new_name):
                self.conflicts.add(name.value)

    def rewrite_cell(self, index: int, source: str) -> str:
        edits: list[Edit] = []
        imports: set[str] = set()
        lines = split_lines(source, keepends=True)
        for name in self.program.names[index]:
            if edits and name.start_pos < edits[-1].end:
                continue
            if statement := name.search_ancestor("import_from", "import_name"):
                edits.append(self._rewrite_import(statement, lines[statement.start_pos[0] - 1]))
            elif is_attribute(name) and not is_module_attribute(self.program, name):
                attribute = self.members.rename_attribute(name, name.parent.get_previous_sibling())
                edits.append(Edit(name.start_pos, name.end_pos, attribute))
            elif is_keyword_argument(name):
                edits.append(Edit(name.start_pos, name.end_pos, self.members.rename_keyword(name)))
            elif is_variable(name):
                edits.append(self._rewrite_variable(name, imports))
        if imports:
            first_line = self.program.modules[index].children[0].start_pos[0]
            start = (first_line + source.lstrip().startswith("%%"), 0)  # a cell magic must stay first
            edits.append(Edit(start, start, "".join(f"{statement}\n" for statement in sorted(imports))))
        offsets = [0, 0, *accumulate(map(len, lines))]
        for start, end, text in sorted(edits, reverse=True):
            source = source[: offsets[start[0]] + start[1]] + text + source[offsets[end[0]] + end[1] :]
        return source

    def _find_qualified_name(self, name: Node) -> str | None:
        if binding := self.program.find_binding(name):
            return get_imported_name(binding)
        candidates = (f"{module}.{name.value}" for module in self.star_modules)
        return next((candidate for candidate in candidates if candidate in self.table.names), None)

    def _rename_variable(self, name: Node) -> str:
        binding, qualified_name = self.program.find_binding(name), self._find_qualified_name(name)
        scope = binding and get_scope(binding)
        if scope and scope.type == "classdef":
            return self.members.rename_override(name, scope)
        if name.value in self.conflicts:
            return name.value
        if qualified_name is None:
            return name.value if scope else self.lesson_variables.get(name.value, name.value)
        is_alias = binding and binding.get_previous_leaf() == "as"
        return name.value if is_alias else self.table.rename_qualified(qualified_name).rpartition(".")[2]

    def _rewrite_variable(self, name: Node, imports: set[str]) -> Edit:
        """Rename `name`, with its attributes if it is a module. Adds to `imports` what the result needs."""
        edit = Edit(name.start_pos, name.end_pos, variable := self._rename_variable(name))
        if (qualified_name := self._find_qualified_name(name)) is None:
            return edit
        new_root = self.table.rename_qualified(qualified_name)
        if not self.program.find_binding(name):  # it came from `import *`
            imports.add(format_import(new_root, variable))
        required_module = None
        for attribute in _iterate_attributes(name):
            parent, qualified_name = qualified_name, f"{qualified_name}.{attribute.value}"
            if new_name := self.table.names.get(qualified_name):
                module = new_name.rpartition(".")[0]
                has_moved = parent != "yolo_edu" and module != self.table.rename_qualified(parent)
                required_module = module if has_moved else None
                text = new_name if has_moved else variable + new_name.removeprefix(new_root)
                edit = Edit(name.start_pos, attribute.end_pos, text)
        if required_module:
            imports.add(f"import {required_module}")
        return edit

    def _rewrite_import(self, statement: Node, line: str) -> Edit:
        code = statement.get_code(include_prefix=False)
        if statement.type == "import_name" or statement.is_star_import():
            code = re.sub(r"\byolo_edu[\w.]*", lambda match: self.table.rename_qualified(match[0]), code)
            return Edit(statement.start_pos, statement.end_pos, code)
        groups, has_changed = defaultdict(list), False
        for name in statement.get_defined_names():
            new_name = self.table.rename_qualified(old_name := get_imported_name(name) or "")
            has_changed |= new_name != old_name
            prefix, _, alias = format_import(new_name, self._rename_variable(name)).rpartition("import ")
            groups[prefix].append(alias)
        if has_changed:
            indent = line[: statement.start_pos[1]]
            statements = [f"{prefix}import {', '.join(aliases)}" for prefix, aliases in groups.items()]
            comments = "".join(f"  {comment}" for comment in re.findall(r"#[^\r\n]*", code))
            code = ("; " if indent.strip() else f"\n{indent}").join(statements) + comments
        return Edit(statement.start_pos, statement.end_pos, code)


def _iterate_attributes(name: Node) -> Iterator[Node]:
    """Yield `b` and `c` for the `a` of `a.b.c(x).d`."""
    while (dot := name.get_next_leaf()) == "." and (name := dot.get_next_leaf()).type == "name":
        yield name
