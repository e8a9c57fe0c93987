"""Albumentations and ONNX Runtime use the network unless a variable is set before they load."""

import json
import os
import subprocess
import sys

import jupytext
import pytest

from yolo_edu.course.paths import list_lessons

OPT_OUT_VARIABLES = {"albumentations": "NO_ALBUMENTATIONS_UPDATE", "onnxruntime": "ORT_DISABLE_TELEMETRY"}

# Records each variable when its library is first imported, and blocks every connection made from Python.
MONITOR_CODE = f"""
import atexit, json, os, sys
values, attempts = {{}}, []

class ImportMonitor:
    def find_spec(name, path=None, target=None):
        if name in {OPT_OUT_VARIABLES}:
            values.setdefault(name, os.environ.get({OPT_OUT_VARIABLES}[name]))
            if values[name] != "1":
                raise SystemExit  # before it can open a connection

def block_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request"):
        attempts.append(event)
        raise OSError("no network")

sys.meta_path.insert(0, ImportMonitor)
sys.addaudithook(block_network)
atexit.register(lambda: print(json.dumps([values, attempts])))
"""
EXPECTED_OFFLINE = [dict.fromkeys(OPT_OUT_VARIABLES, "1"), []]


def run_monitored(code):
    """Run `code` in a new process. Return the recorded variables and the connection attempts."""
    environment = {
        name: value for name, value in os.environ.items() if name not in OPT_OUT_VARIABLES.values()
    }
    command = [sys.executable, "-X", "utf8", "-"]
    process = subprocess.run(
        command, input=MONITOR_CODE + code, env=environment, capture_output=True, encoding="utf-8"
    )
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout.splitlines()[-1])


def test_monitor_detects_a_library_imported_before_the_package():
    assert run_monitored("import onnxruntime, yolo_edu") == [{"onnxruntime": None}, []]


def test_libraries_stay_offline_when_imported_after_the_package():
    code = """
import yolo_edu.load.onnx
import albumentations, numpy, onnx.parser, onnxruntime
image = albumentations.HorizontalFlip(p=1)(image=numpy.eye(2, dtype="uint8"))["image"]
graph = '<ir_version: 8, opset_import: ["": 17]> g (uint8[2,2] x) => (uint8[2,2] y) { y = Identity(x) }'
session = onnxruntime.InferenceSession(onnx.parser.parse_model(graph).SerializeToString())
assert session.run(None, {"x": image})[0].tolist() == [[0, 1], [1, 0]]
"""
    assert run_monitored(code) == EXPECTED_OFFLINE


@pytest.mark.parametrize("script", list_lessons(".py"), ids=lambda script: script.stem)
def test_first_cell_of_lesson_sets_both_variables(script):
    first_cell = next(cell.source for cell in jupytext.read(script).cells if cell.cell_type == "code")
    lookup_code = (
        f"\nimport importlib.util\nfor name in {list(OPT_OUT_VARIABLES)}: importlib.util.find_spec(name)"
    )
    assert run_monitored(first_cell + lookup_code) == EXPECTED_OFFLINE
