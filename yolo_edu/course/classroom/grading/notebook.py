"""Evaluating one expression of a notebook by running only the statements that it depends on."""

import ast
import importlib
import symtable
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from IPython import get_ipython
from IPython.display import display

from yolo_edu.course.checker.magics import get_written_module, remove_magics, unwrap_cell
from yolo_edu.course.checker.standalone import iterate_global_names

MUTATING_METHODS = {
    *("add", "append", "clear", "discard", "extend", "fill", "insert"),
    *("pop", "remove", "reverse", "setdefault", "sort", "update"),
}  # and PyTorch's in-place methods, whose names end in "_"
KERNEL_GLOBALS = {"__name__": "__main__", "__IPYTHON__": True, "display": display, "get_ipython": get_ipython}


class Notebook(NamedTuple):
    title: str
    code_cells: tuple[str, ...]
    directory: str = ""  # from which it imports the student's own modules
    edition_name: str = ""  # the file name of the lesson that it is a copy of
    edition_constants: frozenset[str] = frozenset()  # the exercises that the lesson had then


class CheckCall(NamedTuple):
    """One `exercise.check(answer)`."""

    statement_index: int
    exercise: ast.expr
    answer: ast.expr


@dataclass
class Statement:
    node: ast.stmt
    file_name: str  # for tracebacks
    written_names: set[str]
    read_names: set[str]

    def execute(self, namespace: dict[str, Any]) -> None:
        exec(compile(ast.Module([self.node], []), self.file_name, "exec"), namespace)


class NotebookCode:
    """The top-level statements of a notebook."""

    def __init__(self, notebook: Notebook) -> None:
        self.notebook = notebook
        self.statements: list[Statement] = []
        self.invalid_cells: list[str] = []
        for number, source in enumerate(notebook.code_cells, start=1):
            try:
                nodes = remove_magics(unwrap_cell(source)).body
            except SyntaxError, ValueError, RecursionError:
                self.invalid_cells.append(source)
                continue
            for node in _split_imports(nodes):
                try:
                    self.statements.append(Statement(node, f"cell {number}", *_collect_names(node)))
                except SyntaxError, RecursionError:  # such as a top-level `await`
                    self.invalid_cells.append(source)
        for index, statement in enumerate(self.statements):
            mutated_names = set(self._find_names_mutated_by_call(index))
            statement.written_names |= mutated_names
            statement.read_names |= mutated_names
        self.check_calls = list(self._find_check_calls())
        self.checks = {ast.unparse(call.exercise): call for call in self.check_calls}  # the last of each

    def evaluate_expression(
        self, expression: ast.expr, statement_index: int, errors: list[Exception] | None = None
    ) -> Any:
        """Return the value of `expression` at `statement_index`, running only its dependencies.

        As in a kernel, a statement that raises does not stop later ones. Its exception is added to `errors`.
        """
        namespace = dict(KERNEL_GLOBALS)
        for statement in self.statements:  # `from x import *` may set any name
            if isinstance(statement.node, ast.ImportFrom) and statement.node.names[0].name == "*":
                with suppress(Exception):
                    statement.execute(namespace)
        pending = sorted(self._find_dependencies(_collect_names(ast.Expr(expression))[1], statement_index))
        while pending:
            failures: dict[int, Exception] = {}
            for index in pending:
                try:
                    self.statements[index].execute(namespace)
                except Exception as error:
                    failures[index] = error
            deferred = [index for index, error in failures.items() if isinstance(error, NameError)]
            pending = [] if deferred == pending else deferred  # a later cell may have defined the name
            if errors is not None:
                errors += [error for index, error in failures.items() if index not in pending]
        return eval(ast.unparse(expression), namespace)

    def expose_modules(self) -> None:
        """Make importable the modules beside the notebook, and those that its `%%writefile` cells write."""
        for file_name, text in filter(None, map(get_written_module, self.notebook.code_cells)):
            Path(file_name).write_text(text, encoding="utf-8")
        sys.path += [path for path in (str(Path.cwd()), self.notebook.directory) if path not in sys.path]
        importlib.invalidate_caches()

    def find_binding(self, name: str, use_index: int) -> int | None:
        """Return the index of the last statement before `use_index` to set `name`, or else the first."""
        indices = [
            index for index, statement in enumerate(self.statements) if name in statement.written_names
        ]
        return max((index for index in indices if index < use_index), default=next(iter(indices), None))

    def _find_dependencies(self, names: set[str], use_index: int) -> set[int]:
        """Return the indices of the statements that give `names` their values at `use_index`."""
        stack, visited, indices = [(name, use_index) for name in names], set(), set()
        while stack:
            name, use_index = use = stack.pop()
            if use in visited or (index := self.find_binding(name, use_index)) is None:
                continue
            visited.add(use)
            indices.add(index)
            statement = self.statements[index]
            if isinstance(statement.node, ast.FunctionDef | ast.ClassDef):
                stack += [
                    (dependency, use_index) for dependency in statement.read_names
                ]  # looked up when it is called
                stack += [(dependency, index) for dependency in _find_header_names(statement.node)]
            else:
                stack += [(dependency, index) for dependency in statement.read_names]
        return indices

    def _find_check_calls(self) -> Iterator[CheckCall]:
        for index, statement in enumerate(self.statements):
            for node in ast.walk(statement.node):
                match node:
                    case ast.Call(ast.Attribute(exercise, "check"), [answer]) | ast.Call(
                        ast.Attribute(exercise, "check"), [], [ast.keyword(_, answer)]
                    ):
                        yield CheckCall(index, exercise, answer)

    def _find_names_mutated_by_call(self, index: int) -> Iterator[str]:
        """Yield the `table` of `fill(table)`, if the notebook defines `fill` and that changes `table`."""
        match self.statements[index].node:
            case ast.Expr(ast.Call(ast.Name(name), arguments, keywords)):
                definition_index = self.find_binding(name, index)
            case _:
                return
        function = None if definition_index is None else self.statements[definition_index].node
        if isinstance(function, ast.FunctionDef):
            parameters = [parameter.arg for parameter in function.args.args]
            arguments_by_parameter = dict(zip(parameters, arguments, strict=False))
            arguments_by_parameter |= {keyword.arg: keyword.value for keyword in keywords if keyword.arg}
            global_reads = _collect_names(function)[1]
            for node in function.body:
                yield from node.names if isinstance(node, ast.Global) else ()
                for mutated in _iterate_mutated_names(node):
                    if mutated in arguments_by_parameter:
                        yield from _get_root_name(arguments_by_parameter[mutated])
                    elif mutated in global_reads:
                        yield mutated


def _split_imports(nodes: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Give each imported name its own statement, so that a name removed from the package fails alone."""
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            yield from (
                ast.copy_location(ast.ImportFrom(node.module, [alias], node.level), node)
                for alias in node.names
            )
        else:
            yield node


def _find_header_names(definition: ast.FunctionDef | ast.ClassDef) -> set[str]:
    """Return the names that executing `definition` reads: in decorators, defaults and base classes."""
    parts = definition.bases if isinstance(definition, ast.ClassDef) else definition.args.defaults
    return _collect_names(ast.Expr(ast.Tuple([*definition.decorator_list, *parts])))[1]


def _collect_names(node: ast.stmt) -> tuple[set[str], set[str]]:
    """Return the global names that `node` assigns or mutates, and those that it reads."""
    scope = symtable.symtable(ast.unparse(node), "cell", "exec")
    assigned = {
        symbol.get_name() for symbol in scope.get_symbols() if symbol.is_assigned() or symbol.is_imported()
    }
    mutated = set(_iterate_mutated_names(node))
    return assigned | mutated, set(iterate_global_names(scope)) | mutated


def _iterate_mutated_names(node: ast.AST) -> Iterator[str]:
    """Yield the `x` of `x += 1`, `x[0] = 1`, `x.y = 1` and `x.append(1)`, outside any definition."""
    match node:
        case ast.FunctionDef() | ast.ClassDef() | ast.Lambda():
            return
        case (
            ast.AugAssign(target)
            | ast.Subscript(target, _, ast.Store())
            | ast.Attribute(target, _, ast.Store())
        ):
            yield from _get_root_name(target)
        case ast.Expr(ast.Call(ast.Attribute(target, method))) if (
            method in MUTATING_METHODS or method.endswith("_")
        ):
            yield from _get_root_name(target)
    for child in ast.iter_child_nodes(node):
        yield from _iterate_mutated_names(child)


def _get_root_name(node: ast.expr) -> list[str]:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return [node.id] if isinstance(node, ast.Name) else []
