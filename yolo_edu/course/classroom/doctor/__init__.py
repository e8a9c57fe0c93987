"""The checks of `yolo-edu doctor`. Each returns a status, a summary and the fix for a problem."""

from collections.abc import Iterator

from yolo_edu.course.classroom.doctor.diagnostic import Diagnostic
from yolo_edu.course.classroom.doctor.environment import (
    check_kernel,
    check_memory,
    check_opencv,
    check_toolchain,
    check_versions,
)
from yolo_edu.course.classroom.doctor.smoke_test import check_device, check_inference, check_training
from yolo_edu.utils.errors import InputError

CHECKS = {
    "Versions": check_versions,
    "OpenCV": check_opencv,
    "Kernel": check_kernel,
    "Memory": check_memory,
    "Device": check_device,
    "C++": check_toolchain,
    "Training": check_training,
    "ONNX": check_inference,
}
REINSTALL_FIX = "Delete .venv, which holds none of your work, and run `python run.py doctor` again."


def run_checks() -> Iterator[tuple[str, Diagnostic]]:
    """Yield each check's name and result. An exception fails its check, and the remaining checks run."""
    for name, check in CHECKS.items():
        try:
            yield name, check()
        except Exception as error:  # a broken install can raise anything
            yield name, Diagnostic("FAIL", f"{type(error).__name__}: {error}", suggest_fix(error))


def suggest_fix(error: Exception) -> str:
    """Return the remedy for an exception that a check raised."""
    if isinstance(error, InputError):  # its message includes the remedy
        return ""
    if "DLL" in str(error) or ".dll" in str(error):
        return "Install Microsoft's Visual C++ Redistributable for x64, which PyTorch and ONNX Runtime need."
    return REINSTALL_FIX
