"""Displays, builds and runs the C++ detector from a notebook."""

import json
import os
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import torch

from yolo_edu.course.display import show_markdown
from yolo_edu.course.paths import ROOT
from yolo_edu.structures import Detections

CPP_DIRECTORY = ROOT / "cpp"
NOT_BUILT_MESSAGE = (
    "The C++ detector is not built, so the cells that run it will do nothing. To build it:\n"
    "1. Install micromamba: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html\n"
    "   (mamba or conda will do too). On Windows, also install Visual Studio's C++ tools.\n"
    "2. In a new terminal, in the course's directory, run `python run.py cpp`.\n"
    "3. Run this cell again."
)


def show_cpp(file_name: str, start_prefix: str, end_prefix: str = "}") -> None:
    """Display the lines of cpp/src/`file_name` from the one with `start_prefix` to one with `end_prefix`."""
    lines = (CPP_DIRECTORY / "src" / file_name).read_text("utf-8").splitlines()
    start = next(index for index, line in enumerate(lines) if line.lstrip().startswith(start_prefix))
    indent = lines[start].removesuffix(lines[start].lstrip())  # skips nested closing braces
    stop = next(index for index in range(start, len(lines)) if lines[index].startswith(indent + end_prefix))
    source = textwrap.dedent("\n".join(lines[start : stop + 1]))
    show_markdown(f"From `cpp/src/{file_name}`:\n\n```cpp\n{source}\n```")


def build_programs(*, download: bool = False) -> bool:
    """Compile the programs if the toolchain is installed or `download` is true. Return whether they exist."""
    script = runpy.run_path(str(CPP_DIRECTORY / "build.py"))
    if script["find_conda"]() and (download or script["is_installed"]()):
        command = [sys.executable, str(CPP_DIRECTORY / "build.py")]
        process = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
        if process.returncode:
            raise RuntimeError(f"\n{process.stdout[-3000:]}{process.stderr[-1000:]}")
    is_built = _get_program_path("detect-onnx").exists()
    print("The C++ detector is built." if is_built else NOT_BUILT_MESSAGE)
    return is_built


def run_program(program: str, *arguments: object) -> subprocess.CompletedProcess[str]:
    """Run `program`, detect-onnx or detect-torch, with `arguments`, and capture its output."""
    dll_directories = [
        CPP_DIRECTORY / ".env/Library/bin",
        Path(torch.__file__).with_name("lib"),
    ]  # for Windows
    environment = os.environ | {
        "PATH": os.pathsep.join([*map(str, dll_directories), os.environ.get("PATH", "")])
    }
    command = [str(_get_program_path(program)), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)


def detect_objects(program: str, model_path: Path, image_path: Path, names: list[str]) -> Detections:
    """Return the detections that `program` prints for `image_path`."""
    process = run_program(program, model_path, image_path)
    if process.returncode:
        raise RuntimeError(f"{program} exited with status {process.returncode}. {process.stderr}")
    return parse_detections(process.stdout, names)


def parse_detections(line: str, names: list[str]) -> Detections:
    """Parse one line of the program's JSON output."""
    records = json.loads(line)["detections"]
    return Detections(
        np.array([record["box"] for record in records], float).reshape(-1, 4),
        np.array([record["score"] for record in records], float),
        np.array([names.index(record["name"]) for record in records], int),
    )


def _get_program_path(name: str) -> Path:
    return CPP_DIRECTORY / "build" / (name + (".exe" if os.name == "nt" else ""))
