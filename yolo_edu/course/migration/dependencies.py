"""Restoring the imports and variables that a migrated cell reads, if they are undefined or shadowed."""

from collections.abc import Sequence
from typing import NamedTuple

from yolo_edu.course.migration.rewriting import format_import
from yolo_edu.course.migration.scopes import (
    Node,
    Position,
    Program,
    get_binding_end,
    get_imported_name,
    get_scope,
    is_binding,
    is_variable,
    iterate_names,
)


class Origin(NamedTuple):
    """A cell of the notebook from which a migrated cell was taken."""

    program: Program
    cell_index: int


class _Definition(NamedTuple):
    program: Program  # the notebook that it came from
    imported_name: str | None


class Namespace:
    """The global names that the migrated notebook has defined so far."""

    def __init__(self, learner_program: Program, learner_names: set[str]) -> None:
        """`learner_names` are the globals that the learner introduced. The new edition may use them too."""
        self._learner_program, self._learner_names = learner_program, learner_names
        self._definitions: dict[str, _Definition] = {}

    def add_cell(self, source: str, origins: Sequence[Origin]) -> list[str]:
        """Record the cell's definitions. Return the statements from `origins` that must run before it."""
        cell, statements = Program([source]), []
        for name in filter(is_variable, cell.names[0]):
            binding = cell.find_binding(name)
            if binding and (get_scope(binding) or _is_defined_before(binding, name)):
                continue
            for program, cell_index in origins:
                if name.value in program.global_names:
                    statements += self._restore_name(name.value, program, (cell_index, 0, 0))
                    break
        self._record_bindings(cell.modules[0], origins[0].program)
        return statements

    def _restore_name(self, spelling: str, program: Program, position: Position) -> list[str]:
        """Return the statements that give `spelling` the meaning that it has at `position` in `program`."""
        if (binding := program.find_global_binding(spelling, position)) is None:
            return []
        required = _Definition(program, get_imported_name(binding))
        if self._is_available(spelling, required):
            return []
        if required.imported_name and binding.get_definition().type == "import_from":
            self._definitions[spelling] = required
            return [format_import(required.imported_name, spelling)]
        if program.get_position(binding) >= position:
            return []
        statements = []
        for node in _list_defining_statements(binding, program, position):
            for name in filter(is_variable, iterate_names(node)):
                if _is_read(name) and (source := program.find_binding(name)) and not get_scope(source):
                    statements += self._restore_name(name.value, program, program.get_position(node))
            statements.append(node.get_code(include_prefix=False).rstrip())
            self._record_bindings(node, program)
        return statements

    def _is_available(self, spelling: str, required: _Definition) -> bool:
        if (current := self._definitions.get(spelling)) is None:
            return False
        if required.imported_name and required.imported_name == current.imported_name:
            return True
        is_old_import = any(
            program is self._learner_program and name for program, name in (required, current)
        )
        return required.program is current.program or not (is_old_import or spelling in self._learner_names)

    def _record_bindings(self, node: Node, program: Program) -> None:
        for name in filter(is_binding, iterate_names(node)):
            if get_scope(name) is None:
                self._definitions[name.value] = _Definition(program, get_imported_name(name))


def _is_read(name: Node) -> bool:
    operator = name.get_next_leaf()
    is_augmented = name.parent.type == "expr_stmt" and operator.value[1:].endswith("=")  # as in `x += 1`
    return is_augmented or not is_binding(name)


def _is_defined_before(binding: Node, name: Node) -> bool:
    """Return whether the cell's own `binding` is in effect when `name` is evaluated."""
    if binding is name:
        return not _is_read(name)
    return get_binding_end(binding) <= name.start_pos or name.search_ancestor("funcdef") is not None


def _list_defining_statements(binding: Node, program: Program, end: Position) -> list[Node]:
    """Return the statement of `binding`, and those after it in its cell that may mutate the value."""
    first, *rest = (node for node in binding.get_root_node().children if node.end_pos > binding.start_pos)
    return [first] + [
        node
        for node in rest
        if program.get_position(node) < end
        and (
            node.type in ("for_stmt", "while_stmt", "with_stmt")
            or node.get_first_leaf().value == binding.value
        )
        and any(name.value == binding.value for name in iterate_names(node))
    ]
