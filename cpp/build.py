"""Install the C++ libraries and build both detectors into cpp/build. `python run.py cpp` runs this."""

import hashlib
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

CPP_DIRECTORY = Path(__file__).resolve().parent
ENV_DIRECTORY = CPP_DIRECTORY / ".env"
BUILD_DIRECTORY = CPP_DIRECTORY / "build"
ENV_FILE = CPP_DIRECTORY / "environment.yml"
FINGERPRINT_FILE = ENV_DIRECTORY / "installed.txt"
NO_TOOLCHAIN_MESSAGE = (
    "The C++ compiler and libraries come from conda-forge, so this needs micromamba, mamba or conda. "
    "See https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
)


def find_conda() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def compute_fingerprint() -> bytes:
    return hashlib.sha256(ENV_FILE.read_bytes() + bytes(CPP_DIRECTORY)).hexdigest().encode()


def is_installed() -> bool:
    """Whether cpp/.env is complete, and matches environment.yml."""
    return FINGERPRINT_FILE.exists() and FINGERPRINT_FILE.read_bytes() == compute_fingerprint()


def install_toolchain(conda: str) -> None:
    for directory in (ENV_DIRECTORY, BUILD_DIRECTORY):
        shutil.rmtree(directory, ignore_errors=True)
    options = ["--yes", "--quiet", "-p", str(ENV_DIRECTORY), "-f", str(ENV_FILE)]
    subprocess.check_call([conda, "env", "create", *options])
    FINGERPRINT_FILE.write_bytes(compute_fingerprint())


def build_programs(conda: str) -> None:
    torch = find_spec("torch")
    assert torch and torch.origin, "Run this with the Python that has yolo-edu."
    cmake = [conda, "run", "-p", str(ENV_DIRECTORY), "cmake"]
    prefix = ENV_DIRECTORY / "Library" if os.name == "nt" else ENV_DIRECTORY
    options = ["-GNinja", "-DCMAKE_BUILD_TYPE=Release", f"-DCMAKE_PREFIX_PATH={prefix}"]
    options.append(f"-DTORCH_FOLDER={Path(torch.origin).parent}")
    subprocess.check_call([*cmake, "-S", CPP_DIRECTORY, "-B", BUILD_DIRECTORY, *options])
    subprocess.check_call([*cmake, "--build", BUILD_DIRECTORY])


def main() -> None:
    if not (conda := find_conda()):
        sys.exit(NO_TOOLCHAIN_MESSAGE)
    try:
        if not is_installed():
            install_toolchain(conda)
        build_programs(conda)
    except subprocess.CalledProcessError:
        sys.exit("The build failed with the error above. See docs/cpp.md.")
    print(f"Built {BUILD_DIRECTORY / 'detect-onnx'} and {BUILD_DIRECTORY / 'detect-torch'}.")


if __name__ == "__main__":
    main()
