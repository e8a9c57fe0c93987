"""Benchmarks are not type-checked and need the peers to run, so their use of the package is checked here."""

import ast
import inspect
from annotationlib import Format

import pytest

from yolo_edu.course.paths import ROOT

BENCHMARKS = ROOT / "benchmarks"


def import_package_names(tree):
    """Execute each import of `yolo_edu` in `tree`, also in functions and strings, and return the names."""
    names = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom | ast.Constant):
            source = str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node)
            if source.startswith(("import yolo_edu", "from yolo_edu")):
                exec(source, names)
    return names


def check_package_usage(source):
    """Raise unless `source` imports existing names, and calls them with arguments that they accept."""
    tree = ast.parse(source)
    names = import_package_names(tree)
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.func.id in names:
            signature = inspect.signature(names[call.func.id], annotation_format=Format.FORWARDREF)
            arguments = [argument for argument in call.args if not isinstance(argument, ast.Starred)]
            bind = signature.bind if arguments == call.args else signature.bind_partial
            bind(*arguments, **{keyword.arg: keyword for keyword in call.keywords if keyword.arg})


@pytest.mark.parametrize(
    "path", sorted(BENCHMARKS.rglob("*.py")), ids=lambda path: path.relative_to(BENCHMARKS).as_posix()
)
def test_benchmark_uses_existing_names_and_parameters(path):
    check_package_usage(path.read_text("utf-8"))


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("def prepare():\n    from yolo_edu.ops.boxes import missing", ImportError),
        ("build_python_command('import yolo_edu.missing')", ImportError),
        ("from yolo_edu.formats import read_dataset; read_dataset('data', missing=1)", TypeError),
        ("from yolo_edu.formats import read_dataset; read_dataset()", TypeError),
    ],
)
def test_outdated_usage_is_detected(source, error):
    with pytest.raises(error, match="missing"):
        check_package_usage(source)
