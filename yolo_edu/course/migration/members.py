"""Renaming attributes, methods and keyword arguments, which depends on the type of their receiver."""

import re
from collections.abc import Iterator

from yolo_edu.course.migration.receivers import ANY_RECEIVER, iterate_bases, list_receivers
from yolo_edu.course.migration.renames import RenameTable
from yolo_edu.course.migration.scopes import Node, Program, get_scope, is_attribute, is_binding

RECORD_FACTORIES = ("namedtuple", "NamedTuple", "SimpleNamespace")


class MemberRenamer:
    """Each method returns the new spelling of the leaf `name`."""

    def __init__(self, program: Program, table: RenameTable) -> None:
        self._program, self._table = program, table
        self._own_members = set(self._iterate_own_members())

    def rename_attribute(self, name: Node, receiver: Node) -> str:
        receivers = list_receivers(self._program, receiver)
        if name.value in self._own_members and ANY_RECEIVER in receivers:
            receivers.remove(ANY_RECEIVER)
        return _look_up(self._table.members, receivers, name.value)

    def rename_override(self, name: Node, class_node: Node) -> str:
        return _look_up(self._table.members, list(iterate_bases(self._program, class_node)), name.value)

    def rename_keyword(self, name: Node) -> str:
        if (call := _find_call(name)) is None:
            return name.value
        function, first_argument = call
        match function.get_last_leaf().value:
            case "_replace":
                return self.rename_attribute(name, function.get_previous_sibling())
            case "replace":
                return self.rename_attribute(name, first_argument)
            case "partial":
                function = first_argument
        return _look_up(self._table.keywords, list_receivers(self._program, function), name.value)

    def _iterate_own_members(self) -> Iterator[str]:
        """Yield the attributes of the notebook's own classes and records, except those that override ours."""
        for names in self._program.names:
            for name in names:
                if is_attribute(name):
                    scope = name.is_definition() and name.search_ancestor("classdef")
                else:
                    scope = is_binding(name) and get_scope(name)
                if scope and scope.type == "classdef" and self.rename_override(name, scope) == name.value:
                    yield name.value
                if name.value in RECORD_FACTORIES and (bracket := name.get_next_leaf()) == "(":
                    yield from re.findall(r"\w+", bracket.parent.get_code())


def _look_up(entries: dict[str, str], receivers: list[str], name: str) -> str:
    return next((entries[key] for receiver in receivers if (key := f"{receiver}.{name}") in entries), name)


def _find_call(keyword: Node) -> tuple[Node, Node] | None:
    """Return the function and the first argument of the call that has `keyword`, even if it is unclosed."""
    bracket = keyword
    while bracket != "(":
        if (bracket := bracket.get_previous_sibling() or bracket.parent) is None:
            return None
    if (function := bracket.get_previous_sibling() or bracket.parent.get_previous_sibling()) is None:
        return None
    arguments = bracket.get_next_sibling() or keyword
    return function, arguments.children[0] if arguments.type == "arglist" else arguments
