"""Name resolution across a notebook's code cells. Unlike `ast`, parso also parses unfinished code."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import parso

type Node = Any  # a node or leaf of a parso tree
type Position = tuple[int, int, int]  # cell index, line, column

MAX_CELL_LENGTH = 100_000  # characters. A longer cell is pasted data, and is not parsed
_PYTHON_CELL_MAGIC = r"%%(?:time|capture|prun|debug|(?:write)?file .*\.py\b)"
_LINE_MAGIC = re.compile(
    r"(?:^|(?<==))([ \t]*)"
    r"(%(?:timeit|time|prun|pinfo2?|psource)(?: +-[nrsl] *\w+| +--?[a-z-]+)* "  # its argument is Python
    r"|(?:%%?[a-z]|!(?!=)|\?\?)[^\r\n]*)",
    re.MULTILINE,
)


class Program:
    """The parse tree of each cell, and the binding that each variable refers to."""

    def __init__(self, sources: Sequence[str]) -> None:
        self.modules: list[Node] = [parso.parse(_mask_magics(source)) for source in sources]  # type: ignore[no-untyped-call]
        self.names = [list(iterate_names(module)) for module in self.modules]
        self._cell_indices = {module: index for index, module in enumerate(self.modules)}
        self._bindings: dict[tuple[Node, str], list[Node]] = defaultdict(list)
        for names in self.names:
            for name in filter(is_binding, names):
                self._bindings[get_scope(name), name.value].append(name)

    @cached_property
    def global_names(self) -> set[str]:
        return {spelling for scope, spelling in self._bindings if scope is None}

    def get_position(self, node: Node) -> Position:
        line, column = node.start_pos
        return self._cell_indices[node.get_root_node()], line, column

    def find_binding(self, name: Node, spelling: str | None = None) -> Node | None:
        """Return the leaf that binds the variable `name`, or that would bind `spelling` in its position."""
        if spelling is None and is_binding(name):
            return name
        scope = innermost = get_scope(name)
        while scope is not None:
            bindings = self._bindings.get((scope, spelling or name.value))
            if bindings and (scope is innermost or scope.type != "classdef"):
                return self._select_binding(bindings, self.get_position(name))
            scope = get_scope(scope)
        return self.find_global_binding(spelling or name.value, self.get_position(name))

    def find_global_binding(self, spelling: str, position: Position) -> Node | None:
        bindings = self._bindings.get((None, spelling))
        return self._select_binding(bindings, position) if bindings else None

    def _select_binding(self, bindings: list[Node], position: Position) -> Node:
        """Return the last binding before `position`, or else the first: cells can run in any order."""
        for binding in reversed(bindings):
            if (self.get_position(binding)[0], *get_binding_end(binding)) <= position:
                return binding
        return bindings[0]


def iterate_names(node: Node) -> Iterator[Node]:
    """Yield the identifiers under `node`, in source order."""
    if node.type == "name":
        yield node
    for child in getattr(node, "children", ()):
        yield from iterate_names(child)


def is_attribute(name: Node) -> bool:
    return name.get_previous_leaf() == "."


def is_keyword_argument(name: Node) -> bool:
    return name.parent.type in ("argument", "error_node") and name.get_next_sibling() == "="


def is_variable(name: Node) -> bool:
    """Return whether `name` binds or reads a variable."""
    if statement := name.search_ancestor("import_from", "import_name"):
        return any(name is defined for defined in statement.get_defined_names())
    return not (is_attribute(name) or is_keyword_argument(name) or name.parent.type == "fstring_conversion")


def is_binding(name: Node) -> bool:
    return is_variable(name) and name.is_definition()


def get_binding_end(binding: Node) -> tuple[int, int]:
    """Return the line and column after which `binding` is in effect: for `x = f(x)`, the statement's end."""
    definition = binding.get_definition()
    return (definition if definition.type == "expr_stmt" else binding).end_pos


def get_imported_name(binding: Node | None) -> str | None:
    """Return the qualified name that `binding` imports, or None if it is not an import."""
    statement = binding and binding.search_ancestor("import_from", "import_name")
    if not statement:
        return None
    return ".".join(part.value for part in statement.get_path_for_name(binding))


def get_scope(node: Node) -> Node | None:
    """Return the function, class or comprehension in which `node` is evaluated, or None for the globals."""
    is_parameter = node.parent.type in ("param", "tfpdef") and node.parent.get_first_leaf() is node
    is_parameter |= node.parent.type == "param" and node.parent.name is node
    child, in_first_iterable = node, False
    while parent := child.parent:
        if parent.type in ("funcdef", "lambdef", "classdef"):
            if (is_parameter or child is parent.children[-1]) and not _is_declared_global(node, parent):
                return parent
        elif parent.type == "sync_comp_for":
            in_first_iterable = child is parent.children[3]
        elif parent.children[-1].type in ("sync_comp_for", "comp_for") and not parent.type.startswith(
            "comp_"
        ):
            if not in_first_iterable:
                return parent
            in_first_iterable = False
        child = parent
    return None


def _is_declared_global(node: Node, scope: Node) -> bool:
    names = scope.get_root_node().get_used_names().get(node.value, ()) if node.type == "name" else ()
    return any(
        name.parent.type == "global_stmt" and name.search_ancestor("funcdef") is scope for name in names
    )


def _mask_magics(source: str) -> str:
    """Replace IPython's syntax with Python of the same length. A cell in another language becomes empty."""
    if len(source) > MAX_CELL_LENGTH or re.match(rf"\s*(?!{_PYTHON_CELL_MAGIC})%%", source):
        return ""
    return _LINE_MAGIC.sub(lambda match: match[1] + "0;".ljust(len(match[2])), source)
