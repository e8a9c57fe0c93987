"""Checks of the environment. Each has its own imports, so that a broken library fails only that check."""

import os
import platform
import runpy
import subprocess
import sys
from importlib import metadata
from typing import Any

from packaging.requirements import Requirement

from yolo_edu.course.classroom.doctor.diagnostic import Diagnostic

GIGABYTE = 2**30


def get_installed_version(package_name: str) -> str | None:
    """Return the version of `package_name`, or of its GPU build, such as onnxruntime-gpu, or None."""
    names = package_name, f"{package_name}-gpu"
    return next((package.version for name in names for package in metadata.distributions(name=name)), None)


def check_versions() -> Diagnostic:
    """Compare each installed dependency with its requirement in pyproject.toml."""
    unsatisfied = []
    for requirement in map(Requirement, metadata.requires("yolo-edu") or []):
        if (
            requirement.marker is None and requirement.name != "opencv-python-headless"
        ):  # it has its own check
            version = get_installed_version(requirement.name)
            if version is None or not requirement.specifier.contains(version, prereleases=True):
                unsatisfied.append((requirement, version or "missing"))
    if unsatisfied:
        summary = ", ".join(f"{requirement.name} is {version}" for requirement, version in unsatisfied)
        return Diagnostic(
            "FAIL",
            summary,
            _format_pip_command("install", *(f'"{requirement}"' for requirement, _ in unsatisfied)),
        )
    versions = (f"{name} {get_installed_version(name)}" for name in ("yolo-edu", "torch", "onnxruntime"))
    return Diagnostic("ok", f"Python {platform.python_version()}, {', '.join(versions)}")


def check_opencv() -> Diagnostic:
    builds = sorted(
        {package.name for package in metadata.distributions() if package.name.startswith("opencv")}
    )
    if len(builds) > 1 and "CONDA_PREFIX" not in os.environ:  # conda's one build registers two names
        fix = (
            _format_pip_command("uninstall", "--yes", *builds)
            + ", then "
            + _format_pip_command("install", "opencv-python-headless")
        )
        return Diagnostic("FAIL", f"{' and '.join(builds)} overwrite each other's files", fix)
    import cv2

    return Diagnostic("ok", f"one build, {cv2.__version__}")


def check_kernel() -> Diagnostic:
    """Start the kernel that `lab` uses, and import this package in it."""
    from jupyter_client.manager import run_kernel

    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    client: Any
    with run_kernel(kernel_name="python3", stderr=subprocess.DEVNULL) as client:
        code = f"import sys, yolo_edu; assert sys.prefix == {sys.prefix!r}"
        reply = client.execute_interactive(code, timeout=120, output_hook=lambda _: None)
    if reply["content"]["status"] == "ok":
        return Diagnostic("ok", "it starts, and has this package")
    fix = f'`"{sys.executable}" -m ipykernel install --sys-prefix`'
    return Diagnostic("FAIL", "the notebooks would run in another Python", fix)


def check_memory() -> Diagnostic:
    import psutil

    ram = psutil.virtual_memory()
    summary = f"{ram.available / GIGABYTE:.1f} GB free of {ram.total / GIGABYTE:.1f}"
    if ram.available < 2 * GIGABYTE:
        fix = (
            "Training needs about 2 GB. Close other programs, and shut down the kernels of finished lessons."
        )
        return Diagnostic("note", summary, fix)
    return Diagnostic("ok", summary)


def check_toolchain() -> Diagnostic:
    from yolo_edu.course.paths import ROOT

    if any((ROOT / "cpp" / "build").glob("detect-onnx*")):
        return Diagnostic("ok", "the detector is built")
    if runpy.run_path(str(ROOT / "cpp" / "build.py"))["find_conda"]():
        return Diagnostic("note", "not built yet; only lesson 12 uses it", "`python run.py cpp`")
    fix = "Install micromamba or conda, then `python run.py cpp`."
    return Diagnostic("note", "no toolchain; only lesson 12 uses it", fix)


def _format_pip_command(*arguments: str) -> str:
    return f'`"{sys.executable}" -m pip {" ".join(arguments)}`'
