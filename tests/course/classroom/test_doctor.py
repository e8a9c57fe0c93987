"""`yolo-edu doctor`, on this environment and on broken ones."""

import json
import sys

import pytest

from yolo_edu.course.classroom import doctor
from yolo_edu.course.classroom.doctor import environment


def install_fake_package(directory, monkeypatch, name, version):
    (info := directory / f"{name.replace('-', '_')}-{version}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n", encoding="utf-8")
    monkeypatch.syspath_prepend(directory)


@pytest.mark.slow
def test_doctor_passes_in_this_environment(run_command):
    output = run_command("doctor").stdout
    assert "the loss decreases; the longest training cell will take about" in output
    assert output.endswith("Ready for the course.\n")


def test_outdated_library_is_reported_with_fix(tmp_path, monkeypatch):
    assert environment.check_versions().status == "ok"
    install_fake_package(tmp_path, monkeypatch, "numpy", "1.26.4")
    status, summary, fix = environment.check_versions()
    assert (status, summary) == ("FAIL", "numpy is 1.26.4") and 'pip install "numpy>=2' in fix


def test_onnxruntime_gpu_satisfies_the_onnxruntime_requirement(tmp_path, monkeypatch):
    list_distributions = environment.metadata.distributions
    monkeypatch.setattr(
        environment.metadata,
        "distributions",
        lambda name: [] if name == "onnxruntime" else list_distributions(name=name),
    )
    assert environment.check_versions()[:2] == ("FAIL", "onnxruntime is missing")
    install_fake_package(tmp_path, monkeypatch, "onnxruntime-gpu", "1.99.0")
    status, summary, _ = environment.check_versions()
    assert status == "ok" and "onnxruntime 1.99.0" in summary


def test_an_unknown_device_variable_does_not_advise_reinstalling(monkeypatch):
    monkeypatch.setenv("YOLO_EDU_DEVICE", "tpu")
    monkeypatch.setattr(doctor, "CHECKS", {"Device": doctor.CHECKS["Device"]})
    diagnostic = dict(doctor.run_checks())["Device"]
    assert diagnostic.status == "FAIL" and "Set YOLO_EDU_DEVICE" in diagnostic.summary and not diagnostic.fix


def test_conflicting_opencv_builds_are_reported(tmp_path, monkeypatch):
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    install_fake_package(tmp_path, monkeypatch, "opencv-python", "4.10.0")
    status, _, fix = environment.check_opencv()
    assert status == "FAIL" and "uninstall --yes opencv-python opencv-python-headless" in fix


def test_kernel_in_another_python_is_reported(tmp_path, monkeypatch):
    (kernel := tmp_path / "kernels" / "python3").mkdir(parents=True)
    launch = (
        "from ipykernel import kernelapp; import sys; sys.prefix = 'other'; kernelapp.launch_new_instance()"
    )
    spec = {"argv": [sys.executable, "-c", launch, "-f", "{connection_file}"], "display_name": "Other"}
    (kernel / "kernel.json").write_text(json.dumps(spec), encoding="utf-8")
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    monkeypatch.setenv("JUPYTER_PREFER_ENV_PATH", "1")
    assert environment.check_kernel()[:2] == ("FAIL", "the notebooks would run in another Python")


def test_exception_in_check_does_not_stop_later_checks(monkeypatch):
    def raise_dll_error():
        raise ImportError("DLL load failed while importing _C")

    monkeypatch.setattr(doctor, "CHECKS", {"Device": raise_dll_error, "Memory": environment.check_memory})
    diagnostics = dict(doctor.run_checks())
    assert diagnostics["Device"].status == "FAIL" and "Visual C++" in diagnostics["Device"].fix
    assert "GB free" in diagnostics["Memory"].summary
