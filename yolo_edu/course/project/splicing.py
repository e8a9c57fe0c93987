"""Replacing one definition in a project file with a saved answer, and everything that the answer uses."""

import ast
import builtins
import importlib
import io
import itertools
import re
import symtable
import tokenize
from collections.abc import Mapping
from typing import NamedTuple

from yolo_edu.course.checker.standalone import (
    NotStandaloneError,
    build_standalone_source,
    iterate_global_names,
)


class Import(NamedTuple):
    module: str
    member: str | None = None  # None for `import module`

    @property
    def qualified_name(self) -> str:
        return f"{self.module}.{self.member}" if self.member else self.module

    def format_statement(self, name: str) -> str:
        statement = f"from {self.module} import {self.member}" if self.member else f"import {self.module}"
        return statement if name == (self.member or self.module) else f"{statement} as {name}"


def parse_bindings(source: str) -> dict[str, Import | str]:
    """Map each name that `source` binds at its top level to its import, or to the text of its statement."""
    bindings: dict[str, Import | str] = {}
    lines = source.split("\n")
    for node in ast.parse(source).body:
        first_line = min(child.lineno for child in [node, *getattr(node, "decorator_list", [])])
        text = "\n".join(lines[first_line - 1 : node.end_lineno])
        match node:
            case ast.Import(aliases):
                bindings |= {alias.asname or alias.name: Import(alias.name) for alias in aliases}
            case ast.ImportFrom(str(module), aliases):
                bindings |= {alias.asname or alias.name: Import(module, alias.name) for alias in aliases}
            case ast.FunctionDef(name) | ast.ClassDef(name):
                bindings[name] = text
            case _:
                names = (child for child in ast.walk(node) if isinstance(child, ast.Name))
                bindings |= {name.id: text for name in names if isinstance(name.ctx, ast.Store)}
    return bindings


def get_answer_name(bindings: Mapping[str, Import | str]) -> str:
    """Return the name that the learner gave to a saved answer, whose file ends with `answer = name`."""
    alias = re.fullmatch(r"answer = (\w+)", str(bindings["answer"]))
    return alias[1] if alias else "answer"


def find_block(source: str, block: str) -> re.Match[str] | None:
    """Find the unedited statements `block` in `source`. An indented line added after them is an edit."""
    return re.search(rf"^{re.escape(block)}$(?!\s*^[ \t]+\S)", source, re.MULTILINE)


def rename_identifiers(source: str, new_names: Mapping[str, str]) -> str:
    """Apply `new_names` to the identifiers in `source`, but not to attributes, strings or comments."""
    lines, tokens = source.split("\n"), list(tokenize.generate_tokens(io.StringIO(source).readline))
    for previous, token in reversed(list(itertools.pairwise([tokens[-1], *tokens]))):
        if token.type == tokenize.NAME and token.string in new_names and previous.string != ".":
            (row, start), (_, end) = token.start, token.end
            lines[row - 1] = lines[row - 1][:start] + new_names[token.string] + lines[row - 1][end:]
    return "\n".join(lines)


class Splicer:
    """Replaces the statements `old_block` in the file `sources[module]`.

    `installed_answers` maps the text of each answer that is already in the project to its name there.
    """

    def __init__(
        self, sources: Mapping[str, str], module: str, old_block: str, installed_answers: Mapping[str, str]
    ) -> None:
        location = find_block(sources[module], old_block)
        assert location is not None
        self.before, self.after = sources[module][: location.start()], sources[module][location.end() :]
        self.bound = parse_bindings(self.before + self.after)
        self.module, self.installed_answers = module, installed_answers
        self.modules_by_name = {
            name: file
            for file, source in sources.items()
            for name, binding in parse_bindings(source).items()
            if isinstance(binding, str) and binding.startswith(("def ", "class ", "@"))
        }
        self.imports: list[str] = []
        self.statements: list[str] = []

    def splice(self, answer_source: str, name: str) -> tuple[str, str]:
        """Return the file's new text, in which the answer is called `name`, and the new block within it."""
        self.bound[name] = ""
        self._add_module(answer_source, name)
        block = "\n\n\n".join(self.statements)
        if re.search(r"^\s*(from|import) yolo_edu\b", block, re.MULTILINE):
            raise NotStandaloneError("it imports `yolo_edu` inside a function")
        imports = (
            node for node in ast.parse(self.before).body if isinstance(node, ast.Import | ast.ImportFrom)
        )
        lines, end = self.before.split("\n"), max((node.end_lineno or 0 for node in imports), default=0)
        return "\n".join([*lines[:end], *self.imports, *lines[end:]]) + block + self.after, block

    def _add_module(self, source: str, new_name: str) -> None:
        """Add the `answer` of `source` as `new_name`, after the names that it depends on."""
        bindings = parse_bindings(_flatten_package_modules(source))
        new_names = {(answer_name := get_answer_name(bindings)): new_name}

        def add_statement(name: str) -> None:
            text = str(bindings[name])
            used_names = [*iterate_global_names(symtable.symtable(text, "answer", "exec")), name]
            for used_name in used_names:
                if used_name in bindings and used_name not in new_names:
                    add_dependency(used_name, bindings[used_name])
            renames = {old: new_names[old] for old in used_names if old in new_names}
            self.statements.append(rename_identifiers(text, renames))

        def add_dependency(name: str, binding: Import | str) -> None:
            if isinstance(binding, Import):
                new_names[name] = self._add_import(name, binding)
            elif binding in self.installed_answers:
                new_names[name] = self._import_from_project(self.installed_answers[binding])
            else:
                new_names[name] = self._reserve_name(name, binding)
                add_statement(name)

        add_statement(answer_name)

    def _add_import(self, name: str, imported: Import) -> str:
        """Return the file's name for `imported`. One from `yolo_edu` becomes the project's, or a copy."""
        if imported.module.partition(".")[0] == "yolo_edu" and imported.member:
            if imported.member in self.modules_by_name:
                return self._import_from_project(imported.member)
            definition = getattr(importlib.import_module(imported.module), imported.member)
            name = self._reserve_name(name, "")
            self._add_module(build_standalone_source(definition, "answer"), name)
            return name
        existing = self.bound.get(name)
        if not (isinstance(existing, Import) and existing.qualified_name == imported.qualified_name):
            name = self._reserve_name(name, imported)
            self.imports.append(imported.format_statement(name))
        return name

    def _import_from_project(self, name: str) -> str:
        module = self.modules_by_name[name]
        return name if module == self.module else self._add_import(name, Import(module, name))

    def _reserve_name(self, name: str, binding: Import | str) -> str:
        """Bind `name` or, if it is taken, the first free one of `name_2`, `name_3` and so on."""
        candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        name = next(item for item in candidates if item not in self.bound and not hasattr(builtins, item))
        self.bound[name] = binding
        return name


def _flatten_package_modules(source: str) -> str:
    """Rewrite `module.member` as an imported name, for each module of `yolo_edu` that `source` imports."""
    for name, binding in parse_bindings(source).items():
        if isinstance(binding, Import) and binding.module.startswith("yolo_edu.") and not binding.member:
            pattern = rf"(?<![.\w]){name}\.(\w+)"
            members = sorted(set(re.findall(pattern, source)))
            imports = (f"from {binding.module} import {member} as {name}_{member}\n" for member in members)
            source = "".join(imports) + re.sub(pattern, rf"{name}_\1", source)
    return source
