"""The wheel, installed outside the checkout, as on Windows: non-ASCII paths, and a cp437 console."""

import json
import os
import subprocess
import sys
import time

import pytest

from yolo_edu.course.paths import ROOT, list_lessons

pytestmark = pytest.mark.slow

LEGACY_CONSOLE = {"PYTHONIOENCODING": "cp437", "PYTHONUTF8": "0"}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A working directory. Its `site` has the package, installed from a wheel."""
    directory = tmp_path_factory.mktemp("wheel") / "小明 的 电脑"
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.check_call([*pip, "wheel", *offline, "--wheel-dir", directory, ROOT])
    subprocess.check_call(
        [*pip, "install", *offline, "--target", directory / "site", *directory.glob("*.whl")]
    )
    return directory


def start_python(workspace, *arguments, **variables):
    environment = os.environ | LEGACY_CONSOLE | {"PYTHONPATH": str(workspace / "site")} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "cp437"}
    return subprocess.Popen([sys.executable, *arguments], cwd=workspace, env=environment, **pipes)


def run_python(workspace, *arguments):
    with start_python(workspace, *arguments) as process:
        output = process.communicate()[0]
    assert process.returncode == 0 and "Traceback" not in output, output
    return output


def test_lab_opens_copies_of_lessons_that_run(workspace):
    assert "site" in run_python(
        workspace, "-c", "from yolo_edu.course import DATA; print(ascii(DATA.parts[-4]))"
    )
    command = ["-m", "yolo_edu", "lab", "课程 一", "--no-browser", "--port", "0"]
    with start_python(workspace, *command, JUPYTER_RUNTIME_DIR=str(workspace / "runtime")) as server:
        try:
            deadline = time.monotonic() + 120
            while not list(workspace.glob("runtime/jpserver-*-open.html")):
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            root_directory = json.loads(next(workspace.glob("runtime/jpserver-*.json")).read_bytes())[
                "root_dir"
            ]
        finally:
            server.terminate()
    assert (workspace / "课程 一").samefile(root_directory)
    copies = {path.name for path in (workspace / "课程 一").glob("*.ipynb")}
    assert copies == {lesson.name for lesson in list_lessons(".ipynb")}
    run_python(workspace, "-c", "from nbclient.cli import main; main()", "课程 一/00_start_here.ipynb")


def test_commands_run_from_labels_to_detections(workspace):
    def run_subcommand(*arguments):
        return run_python(workspace, "-m", "yolo_edu", *arguments)

    run_subcommand("data", "boards", "电路 板", "--count", "10")
    data_yaml = workspace / "电路 板" / "data.yaml"
    data_yaml.write_bytes(data_yaml.read_bytes().replace(b"open", "断路".encode()))
    run_subcommand("check", "电路 板")
    run_subcommand("train", "电路 板", "--epochs", "1", "--out", "训练 一")
    run_subcommand("eval", "训练 一/best.pt", "电路 板")
    run_subcommand("export", "训练 一/best.pt", "--out", "模型 一.onnx")
    run_subcommand("detect", "模型 一.onnx", "电路 板/images/val", "--out", "结果 一")
    assert list((workspace / "结果 一").rglob("*.jpg")) or list((workspace / "结果 一").rglob("*.png"))
    for name in ("doctor", "grade", "lab", "train", "detect"):
        run_subcommand(name, "--help")


def test_spawned_workers_get_the_same_batches(workspace):
    """A learner may use DataLoader's worker processes, which Windows spawns, so the images must pickle."""
    (workspace / "workers.py").write_text(
        """
from torch.utils.data import DataLoader
from yolo_edu.datasets.boards import generate_boards
from yolo_edu.formats import read_dataset, write_dataset
from yolo_edu.structures import LabelledImage
from pathlib import Path

if __name__ == "__main__":
    write_dataset(generate_boards(4), Path("\\u5de5 \\u4f5c"))
    images = read_dataset(Path("\\u5de5 \\u4f5c")).split("train")
    options = dict(batch_size=None, collate_fn=LabelledImage.read)
    spawned = list(DataLoader(images, num_workers=1, multiprocessing_context="spawn", **options))
    print(len(spawned), all((a == b.read()).all() for a, b in zip(spawned, images)))
""",
        encoding="utf-8",
    )
    assert run_python(workspace, "workers.py").endswith("2 True\n")
