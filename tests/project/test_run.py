"""run.py, on a stub project that installs without the network."""

import os
import runpy
import shutil
import subprocess
import sys

import pytest

from yolo_edu.course.paths import ROOT

PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import os, zipfile

def build_editable(directory, config_settings=None, metadata_directory=None):
    if os.environ.get("BUILD") == "fails":
        raise SystemExit(1)
    with zipfile.ZipFile(os.path.join(directory, "stub-1-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("stub.pth", os.getcwd())
        wheel.writestr("stub-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: stub\\nVersion: 1")
        wheel.writestr("stub-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("stub-1.dist-info/RECORD", "")
    return "stub-1-py3-none-any.whl"
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())  # run.py sets variables
    directory = tmp_path / "my course é"
    directory.mkdir()
    shutil.copy(ROOT / "run.py", directory)
    files = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND, "constraints.txt": ""}
    files["yolo_edu.py"] = "import sys; print(sys.argv[1:]); sys.exit(7)"
    for name, text in files.items():
        (directory / name).write_text(text, encoding="utf-8")
    return directory


def run_script(project, *arguments, **variables):
    environment = os.environ | {"PIP_NO_INDEX": "1", "PYTHONUTF8": "1"} | variables
    command = [sys.executable, project / "run.py", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=environment, cwd=project.parent)


@pytest.mark.slow
def test_installs_only_when_needed_and_passes_the_command_through(project):
    def triggers_install():
        process = run_script(project, "detect", "a b.jpg")
        assert (process.returncode, process.stdout) == (7, "['detect', 'a b.jpg']\n"), process.stderr
        return bool(process.stderr)

    assert triggers_install()
    assert not triggers_install()

    (project / "constraints.txt").write_text("six==1.16.0", encoding="utf-8")
    (added_by_user := project / ".venv" / "user-file").touch()
    failed = run_script(project, "detect", BUILD="fails")
    assert failed.returncode == 1
    assert "Run the same command" in failed.stderr
    assert triggers_install()
    assert added_by_user.exists()

    project = project.rename(project.with_name("moved"))
    assert triggers_install()


@pytest.mark.slow
def test_interrupted_install_recreates_the_venv(project, monkeypatch):
    real_call = subprocess.call

    def interrupt_pip(command, **options):
        if "pip" not in command:
            return real_call(command)
        (project / ".venv" / "half-written").touch()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(subprocess, "call", interrupt_pip)
        runpy.run_path(str(project / "run.py"))["install_environment"]("")
    assert run_script(project, "lab").returncode == 7
    assert not (project / ".venv" / "half-written").exists()


@pytest.fixture
def script(project):
    """run.py's own global names, which a test may replace."""
    return runpy.run_path(str(project / "run.py"))["main"].__globals__


def test_python_version_matches_the_project(script):
    assert script["PYTHON_VERSION"] == (ROOT / ".python-version").read_text(encoding="utf-8").strip()
    assert script["is_supported_python"](sys.executable)
    assert not script["is_supported_python"]("no-such-python")


def test_unsupported_python_exits_before_creating_the_venv(project):
    launcher = project / "run.py"
    launcher.write_bytes(
        launcher.read_bytes().replace(b'PYTHON_VERSION = "3.14"', b'PYTHON_VERSION = "3.99"')
    )
    process = run_script(project, "lab")
    assert process.returncode == 1
    assert "need the standard Python 3.99" in process.stderr and "python.org" in process.stderr
    assert not (project / ".venv").exists()


def test_unsupported_python_finds_a_supported_one(script):
    script["is_supported_python"] = lambda *python: python == ("py", "-3.14")
    assert script["find_supported_python"]() == ["py", "-3.14"]


@pytest.mark.parametrize(
    ("platform", "message"),
    [
        (("Darwin", "x86_64", "15.1"), "Intel Macs"),
        (("Darwin", "arm64", "13.6.1"), "macOS 14"),
        (("Linux", "x86_64", "2.17"), "glibc 2.28"),
        (("Linux", "x86_64", ""), "glibc 2.28"),  # Alpine
        (("Linux", "armv7l", "2.36"), "64-bit"),
        (("FreeBSD", "amd64", ""), "FreeBSD"),
    ],
)
def test_unsupported_platform_exits_with_an_alternative(project, script, platform, message):
    script["detect_platform"] = lambda: platform
    with pytest.raises(SystemExit, match=f"{message}.*virtual machine or a JupyterHub"):
        script["main"](["lab"])
    assert not (project / ".venv").exists()


@pytest.mark.parametrize(
    ("root_length", "long_paths_enabled", "is_rejected"),
    [(95, False, False), (96, False, True), (200, True, False)],
)
def test_install_rejects_a_root_too_long_for_windows(script, root_length, long_paths_enabled, is_rejected):
    script |= {"ROOT": "x" * root_length, "are_long_paths_enabled": lambda: long_paths_enabled}
    script["is_supported_python"] = lambda *_: sys.exit("install continued")
    message = "at most 95, but it has 96" if is_rejected else "install continued"
    with pytest.raises(SystemExit, match=message):
        script["install_environment"]("")


@pytest.mark.parametrize(
    "platform", [("Darwin", "arm64", "26.0"), ("Linux", "aarch64", "2.28"), ("Windows", "AMD64", "")]
)
def test_supported_platforms_are_accepted(script, platform):
    assert script["get_platform_error"](*platform) == ""


@pytest.mark.skipif(sys.platform == "darwin", reason="a Mac has one build of PyTorch")
@pytest.mark.parametrize(("flag", "build"), [("--cpu", "cpu"), ("--cuda", "cu132")])
def test_torch_build_flag_selects_the_index_and_persists(project, script, monkeypatch, flag, build):
    calls = []
    monkeypatch.setattr(subprocess, "call", lambda command, **_: calls.append(" ".join(command)) or 0)
    for pin, flags in (("2.16.0", [flag]), ("2.17.0", [])):
        (project / "constraints.txt").write_text(f"torch=={pin}\ntorchinfo==1.8.0", encoding="utf-8")
        calls.clear()
        script["main"]([*flags, "cpp"])
        first, second = [call for call in calls if " pip " in call]
        assert first.endswith(f"--index-url https://download.pytorch.org/whl/{build} torch=={pin}+{build}")
        assert "--index-url" not in second


def test_pack_installs_offline_from_its_wheels(project, script, monkeypatch):
    calls = []
    monkeypatch.setattr(subprocess, "call", lambda command, **_: calls.append(" ".join(command)) or 0)
    (project / "wheels").mkdir()
    script["main"](["--cpu", "cpp"])
    (pip_call,) = [call for call in calls if " pip " in call]
    assert "--no-index --find-links wheels" in pip_call


@pytest.mark.parametrize(
    ("options", "selection", "mypy_count"), [([], ["-m", "not slow"], 1), (["--all"], [], 3)]
)
@pytest.mark.parametrize(("failing", "status"), [(None, 0), ("ruff", 1), ("mypy", 1), ("pytest", 1)])
def test_every_check_runs_and_any_failure_sets_the_status(
    project, script, monkeypatch, capfd, options, selection, mypy_count, failing, status
):
    calls = []

    def run_fake_process(command, **_):
        calls.append(command)
        return subprocess.CompletedProcess(command, failing in command, b"mypy output\n")

    monkeypatch.setattr(subprocess, "run", run_fake_process)
    monkeypatch.setattr(subprocess, "call", lambda command, **_: run_fake_process(command).returncode)
    assert script["main"](["--here", "test", *options]) == status
    assert {command[0] for command in calls} == {sys.executable}
    assert sorted(command[2] for command in calls) == ["mypy"] * mypy_count + ["pytest", "ruff", "ruff"]
    assert capfd.readouterr().out.count("mypy output") == mypy_count
    (pytest_command,) = [command for command in calls if command[2] == "pytest"]
    assert pytest_command[3:] == ["--nbval", *selection, *script["PARALLEL_OPTIONS"]]
    assert "--dist=loadfile" in pytest_command  # a notebook's cells must share a process
    assert not (project / ".venv").exists()
