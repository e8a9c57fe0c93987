"""The contracts in pyproject.toml: the layer order, and the forbidden imports."""

import subprocess
import sys

from yolo_edu.course.paths import ROOT


def test_import_contracts_hold():
    code = "from importlinter.cli import lint_imports; raise SystemExit(lint_imports(no_cache=True))"
    command = [sys.executable, "-X", "utf8", "-c", code]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")
    assert process.returncode == 0 and "3 kept, 0 broken" in process.stdout, process.stdout + process.stderr
