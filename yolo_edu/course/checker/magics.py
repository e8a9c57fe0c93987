"""Converting IPython's syntax to plain Python, for notebook code that runs without a kernel."""

import ast
import re

from IPython.core.inputtransformer2 import TransformerManager

EXECUTING_MAGICS = {"capture", "prun", "time", "timeit"}  # their argument is Python code


def unwrap_cell(source: str) -> str:
    """Return a cell with magics as `get_ipython()` calls, or its body if it starts with such as `%%time`."""
    code: str = TransformerManager().transform_cell(source)
    match ast.parse(code).body:
        case [ast.Expr(call)]:
            match _parse_shell_call(call):
                case ["run_cell_magic", name, _, body] if name in EXECUTING_MAGICS:
                    return unwrap_cell(body)
    return code


def remove_magics(code: str) -> ast.Module:
    """Parse `code`, with `%time x` as `x`, `%run a.py` as an import, and other magics and `!` as None."""
    tree: ast.Module = _MagicRemover().visit(ast.parse(code))
    return ast.fix_missing_locations(tree)


def get_written_module(source: str) -> tuple[str, str] | None:
    """Return the file name and the text of a `%%writefile name.py` cell."""
    match = re.fullmatch(r"\s*%%(?:write)?file +(\w+\.py) *\r?\n(.*)", source, re.DOTALL)
    return (match[1], match[2]) if match else None


class _MagicRemover(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | list[ast.stmt]:
        return _inline_magic(node.value) or self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match _inline_magic(node):
            case [ast.Expr(value)]:
                return value
        return ast.Constant(None) if _parse_shell_call(node) else self.generic_visit(node)


def _inline_magic(node: ast.expr) -> list[ast.stmt]:
    """Return the statements that `node` executes, if it is a line magic."""
    match _parse_shell_call(node):
        case ["run_line_magic", name, line] if name in EXECUTING_MAGICS:
            options = r"^(?:-[nrsl] *\w+ +|--?[a-z-]+ +)*"
            return remove_magics(unwrap_cell(re.sub(options, "", line))).body
        case ["run_line_magic", "run", line] if script := re.fullmatch(
            r"(?:-i +)?(?:\./)?(\w+)(\.py)?", line
        ):
            return [ast.ImportFrom(script[1], [ast.alias("*")], 0)]
    return []


def _parse_shell_call(node: ast.expr) -> list[str]:
    """Return the method name and the string arguments of `get_ipython().method(...)`, or an empty list."""
    match node:
        case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), arguments):
            return [
                method,
                *(str(argument.value) for argument in arguments if isinstance(argument, ast.Constant)),
            ]
    return []
