"""Run the course with nothing installed but Python. The first run creates .venv, at pinned versions.

python run.py lab            open the lessons in JupyterLab
python run.py doctor         check this computer
python run.py test           ruff, mypy, pytest and nbval; further options go to pytest
python run.py test --all     also the slow tests, and mypy for the other platforms
python run.py cpp            install the C++ libraries, and build the detectors in cpp/
python run.py pack DIR       copy all that a class needs into a directory, for an offline install
python run.py book           build the course as a web site
python run.py ...            any other yolo-edu command; try --help

Before the command:
--cpu     install PyTorch's small build. On Linux the default one is 3 GB of CUDA
--cuda    install PyTorch's build for NVIDIA GPUs. On Windows the default one has none
--here    use the active environment (conda, say), with no .venv
"""

# Old Pythons must reach the message about their version, so this file avoids new syntax.
import hashlib
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
from multiprocessing.pool import ThreadPool
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
VENV_PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
FINGERPRINT_FILE = VENV / "installed.txt"  # the fingerprint of the last complete install
IN_PROGRESS_FILE = VENV / "unfinished.txt"  # remains only after an interrupted install
TORCH_BUILD_FILE = VENV / "torch-build.txt"
WHEELS_DIRECTORY = ROOT / "wheels"  # only in a pack
DOWNLOADS_DIRECTORY = ROOT / "downloads"  # only in a pack

PYTHON_VERSION = "3.14"  # ONNX Runtime has no build for 3.15 yet
TORCH_BUILDS = {"--cpu": "cpu", "--cuda": "cu132"}
TORCH_INDEX = "https://download.pytorch.org/whl/"
TOOL_SCRIPTS = {"cpp": "cpp/build.py", "pack": "tools/pack.py", "book": "tools/book.py"}
# A worker takes whole files, as a notebook's cells share a kernel, in the order that tests/conftest.py sets.
PARALLEL_OPTIONS = ["--numprocesses=logical", "--maxprocesses=4", "--dist=loadfile", "--no-loadscope-reorder"]
FALLBACK_ADVICE = "Use a Linux virtual machine or a JupyterHub instead: docs/install.md says how."
MAX_WINDOWS_ROOT_LENGTH = 95  # paths under ROOT add up to 162 characters, and Windows allows 259 in total


def main(arguments: "list[str]") -> int:  # a SyntaxError here means Python 2: run this with python3
    flags: list[str] = []
    while arguments and arguments[0] in ("--here", *TORCH_BUILDS):
        flags, arguments = [*flags, arguments[0]], arguments[1:]
    command_name = arguments[0] if arguments else "--help"
    python = sys.executable if "--here" in flags else str(VENV_PYTHON)
    if "--here" not in flags:
        build = next(
            (TORCH_BUILDS[flag] for flag in flags if flag in TORCH_BUILDS), read_text(TORCH_BUILD_FILE)
        )
        if not VENV_PYTHON.exists() or read_text(FINGERPRINT_FILE) != compute_fingerprint(build):
            install_environment(build)
        if command_name in ("pack", "book") and run_pip_install(
            "--quiet", "--editable", ".[" + command_name + "]"
        ):
            sys.exit("The extra libraries for `" + command_name + "` need the network, and did not install.")
    if DOWNLOADS_DIRECTORY.is_dir():
        os.environ.setdefault("YOLO_EDU_DOWNLOADS", str(DOWNLOADS_DIRECTORY))
    if command_name == "test":
        return run_checks(python, arguments[1:])
    if command_name in TOOL_SCRIPTS:
        return subprocess.call([python, str(ROOT / TOOL_SCRIPTS[command_name]), *arguments[1:]])
    if command_name == "--help":
        print(__doc__, flush=True)
    command = [python, "-P", "-m", "yolo_edu", *arguments]
    if os.name != "nt":
        os.execv(python, command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Windows has no exec. The command handles Ctrl+C itself.
    return subprocess.call(command)


def read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8") if path.exists() else ""


def compute_fingerprint(build: str) -> str:
    """Hash the pins, PyTorch's `build` and `ROOT`, to which .venv holds absolute paths."""
    pins = (ROOT / "constraints.txt").read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    return hashlib.sha256(pins + bytes(ROOT) + build.encode()).hexdigest()


def get_platform_error(system: str, machine: str, release: str) -> str:
    """Return why the libraries cannot be installed on this platform, and the remedy, or "" if they can.

    `release` is the version of macOS, or on Linux of glibc.
    """
    version = [int(number) for number in re.findall(r"\d+", release)]
    if system == "Darwin" and machine != "arm64":
        return "PyTorch has no build for Intel Macs. " + FALLBACK_ADVICE
    if system == "Darwin" and version < [14]:
        return "PyTorch needs macOS 14 or later. Update macOS. Or: " + FALLBACK_ADVICE
    if system == "Linux" and (machine not in ("x86_64", "aarch64") or version < [2, 28]):
        return "PyTorch needs a 64-bit Linux with glibc 2.28 or later, such as Debian 10. " + FALLBACK_ADVICE
    if system not in ("Darwin", "Linux", "Windows"):
        return "PyTorch has no build for " + system + ". " + FALLBACK_ADVICE
    return ""


def are_long_paths_enabled() -> bool:
    """Whether paths may exceed 259 characters. On Windows that is a registry setting, off by default."""
    if sys.platform == "win32":
        import winreg

        try:
            key_path = r"SYSTEM\CurrentControlSet\Control\FileSystem"
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key_path) as key:
                return bool(winreg.QueryValueEx(key, "LongPathsEnabled")[0])
        except OSError:
            return False
    return True


def check_root_length() -> None:
    """Exit if pip would fail partway, because a path in .venv exceeds the Windows limit."""
    root_length = len(str(ROOT))
    if root_length > MAX_WINDOWS_ROOT_LENGTH and not are_long_paths_enabled():
        sys.exit(
            f"Windows limits paths to 260 characters, so this directory's path may have at most "
            f"{MAX_WINDOWS_ROOT_LENGTH}, but it has {root_length}: {ROOT}\n"
            "Move the directory to a shorter path, such as C:\\yolo-edu, and run the same command there."
        )


def detect_platform() -> "tuple[str, str, str]":
    is_emulated = "ARM64" in platform.version()  # an Intel Python on Apple silicon reports x86_64
    machine = "arm64" if platform.system() == "Darwin" and is_emulated else platform.machine()
    return platform.system(), machine, platform.mac_ver()[0] or platform.libc_ver()[1]


def is_supported_python(*python: str) -> bool:
    """Whether the command `python` starts an interpreter for which the libraries have wheels."""
    try:
        process = subprocess.run(
            [*python, str(ROOT / "run.py"), "--is-supported"], cwd=ROOT, capture_output=True
        )
    except OSError:
        return False
    return process.stdout.strip() == b"yes"


def is_current_python_supported() -> bool:
    platform_prefixes = {"win32": "win-amd64", "darwin": "macosx"}
    is_intel_mac = sys.platform == "darwin" and platform.machine() != "arm64"
    return (
        sys.version.startswith(PYTHON_VERSION + ".")
        and sysconfig.get_platform().startswith(platform_prefixes.get(sys.platform, ""))
        and not is_intel_mac
        and not sysconfig.get_config_var("Py_GIL_DISABLED")
    )


def find_supported_python() -> "list[str]":
    """Return the command of this Python if it is supported, or else of another installed one."""
    for python in ([sys.executable], ["python" + PYTHON_VERSION], ["py", "-" + PYTHON_VERSION]):
        if is_supported_python(*python):
            return python
    sys.exit(
        "This is Python " + sys.version.split()[0] + " for " + sysconfig.get_platform() + ". The course's "
        "libraries need the standard Python "
        + PYTHON_VERSION
        + " (on Windows for x64, on a Mac for Apple silicon).\n"
        "Install it beside this one from https://www.python.org, and run the same command again.\n"
        "Or, if you have uv: uv run --no-project --python " + PYTHON_VERSION + " run.py lab"
    )


def run_pip_install(*arguments: str) -> int:
    offline = ["--no-index", "--find-links", WHEELS_DIRECTORY.name] if WHEELS_DIRECTORY.is_dir() else []
    command = [
        str(VENV_PYTHON),
        "-m",
        "pip",
        "install",
        "--constraint",
        "constraints.txt",
        *offline,
        *arguments,
    ]
    os.environ["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
    return subprocess.call(command, cwd=ROOT, stdout=sys.stderr)


def install_environment(build: str) -> None:
    """Create or update .venv. Progress goes to stderr, so that stdout has only the command's output."""
    platform_error = get_platform_error(*detect_platform())
    if platform_error:
        sys.exit(platform_error)
    check_root_length()
    if build == TORCH_BUILDS["--cuda"] and sys.platform == "darwin":
        sys.exit("A Mac has no CUDA. Omit --cuda: the default build uses Apple's GPU.")
    base_python = (
        find_supported_python()
        if IN_PROGRESS_FILE.exists() or not is_supported_python(str(VENV_PYTHON))
        else None
    )
    source = "from the wheels directory" if WHEELS_DIRECTORY.is_dir() else "which needs the network once"
    print("Installing into .venv, " + source + ". It takes a few minutes.", file=sys.stderr)
    if sys.platform == "linux" and not build and not WHEELS_DIRECTORY.is_dir():
        advice = "With no NVIDIA GPU, press Ctrl+C and use `python run.py --cpu ...`."
        print("PyTorch's default build for Linux is 3 GB of CUDA. " + advice, file=sys.stderr)
    if base_python and VENV.exists():
        shutil.rmtree(VENV)
    VENV.mkdir(exist_ok=True)
    IN_PROGRESS_FILE.touch()
    FINGERPRINT_FILE.write_bytes(b"")
    if base_python and subprocess.call([*base_python, "-m", "venv", str(VENV)], cwd=ROOT, stdout=sys.stderr):
        sys.exit("Python could not create .venv. On Debian or Ubuntu, install the python3-venv package.")
    status = install_torch(build) or run_pip_install("--editable", ".[test]")
    if status >= 0:  # pip was not killed, so no package is partly written
        IN_PROGRESS_FILE.unlink()
    if status != 0:
        sys.exit("The install did not finish. Run the same command to try again, or see docs/install.md.")
    TORCH_BUILD_FILE.write_text(build, encoding="utf-8")
    FINGERPRINT_FILE.write_text(compute_fingerprint(build), encoding="utf-8")


def install_torch(build: str) -> int:
    """Only PyTorch comes from its own index. A Mac has one build, and a pack contains its own."""
    if not build or sys.platform == "darwin" or WHEELS_DIRECTORY.is_dir():
        return 0
    pin = re.findall(r"^torch==[\d.]+", read_text(ROOT / "constraints.txt"), re.MULTILINE)[0]
    return run_pip_install("--no-deps", "--index-url", TORCH_INDEX + build, pin + "+" + build)


def run_checks(python: str, options: "list[str]") -> int:
    """Run ruff, then mypy and pytest concurrently. Every check runs, even after one has failed."""
    pytest = ["pytest", "--nbval", *PARALLEL_OPTIONS, *(option for option in options if option != "--all")]
    mypy_checks = [["mypy"]]
    if "--all" in options:  # each platform has its own cache, since a change of platform invalidates one
        for name in sorted({"darwin", "linux", "win32"} - {sys.platform}):
            mypy_checks.append(["mypy", "--platform", name, "--cache-dir", ".mypy_cache/" + name])
    else:
        pytest[2:2] = ["-m", "not slow"]
    os.environ["OMP_NUM_THREADS"] = "1"  # there is already one worker for each core

    def run_captured(check: "list[str]") -> "subprocess.CompletedProcess[bytes]":
        command = [python, "-m", *check]
        return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    failed = []
    with ThreadPool(1) as pool:
        mypy_results = pool.map_async(run_captured, mypy_checks)
        for check in (["ruff", "check"], ["ruff", "format", "--check"], pytest):
            print("==", *check, flush=True)
            if subprocess.call([python, "-m", *check], cwd=ROOT):
                failed.append(" ".join(check))
        for check, process in zip(mypy_checks, mypy_results.get()):
            print("==", *check, flush=True)
            sys.stdout.buffer.write(process.stdout)
            if process.returncode:
                failed.append(" ".join(check))
    print("Failed: " + "; ".join(failed) if failed else "All checks passed.")
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        if sys.argv[1:] == ["--is-supported"]:
            print("yes" if is_current_python_supported() else "no")
        else:
            sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
