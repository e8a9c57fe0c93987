"""Lessons 13 and 14 on real data, with the lines changed that a learner would change."""

import os
import shutil

import jupytext
import nbformat
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

from yolo_edu.course.paths import NOTEBOOKS
from yolo_edu.formats.download import MICROCONTROLLERS

pytestmark = pytest.mark.slow

# Every download goes through `requests`. The kernel's own sockets do not.
BLOCK_DOWNLOADS = """
import requests
def reject_request(*arguments, **options):
    raise AssertionError("The lesson tried to download something.")
requests.Session.request = reject_request
"""


def run_lesson(stem, replacements, assertions, working_directory):
    """Run lesson `stem` with `replacements`, then `assertions` in the same kernel. Return the output."""
    script = (NOTEBOOKS / f"{stem}.py").read_text(encoding="utf-8")
    for old, new in replacements.items():
        assert script.count(old) == 1, old
        script = script.replace(old, new)
    notebook = jupytext.reads(script, fmt="py:percent")
    setup_cell, assertion_cell = map(nbformat.v4.new_code_cell, (BLOCK_DOWNLOADS, assertions))
    notebook.cells = [setup_cell, *notebook.cells, assertion_cell]
    kernel_manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    environment = os.environ | {"YOLO_EDU_DOWNLOADS": str(working_directory / "downloads")}
    NotebookClient(notebook, kernel_manager).execute(cwd=working_directory, env=environment, cleanup_kc=True)
    printed = "".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", []))
    print(printed)
    return printed


def test_lesson_13_trains_on_deeppcb(real_data_directory, tmp_path):
    data_directory = str((real_data_directory / "DeepPCB/PCBData").resolve())
    replacements = {"DEEPPCB_DIRECTORY = None": f"DEEPPCB_DIRECTORY = {data_directory!r}"}
    assertions = """
print(map_by_iou)
assert metrics.label_counts.sum() == 3140 and val_boards == ["44000", "50600"]
assert sum(unseen) == 332 + 50 + 29  # of the boards that trainval lacks, and of the two validation boards
assert 0.65 < metrics.map50 < map_by_iou[0.33] < 0.986, map_by_iou
assert f_scores[detector.confidence] > 0.6
"""
    printed = run_lesson("13_deeppcb", replacements, assertions, tmp_path)
    assert "Running on DeepPCB." in printed and "1,500 images (1,000 train, 500 test)" in printed
    assert (tmp_path / "runs/deeppcb-1/inspector.onnx").is_file()


def test_lesson_14_runs_the_labelling_loop_on_real_photos(real_data_directory, tmp_path):
    (downloads := tmp_path / "downloads").mkdir()  # as after an earlier download
    shutil.copy(real_data_directory / "yolov5n.pt", downloads)
    photo_cache = downloads / f"{MICROCONTROLLERS.subdirectory}-{MICROCONTROLLERS.sha256[:8]}"
    shutil.copytree(real_data_directory / "microcontrollers", photo_cache)
    replacements = {
        "DOWNLOAD = False": "DOWNLOAD = True",
        '[{"minutes": 2}] * 2': '[{"epochs": 20}, {"epochs": 12}]',  # independent of the system load
    }
    assertions = """
assert "cup" in [pretrained.names[class_id] for class_id in pretrained_result.class_ids]
assert detector.names == ["Arduino_Nano", "ESP8266", "Heltec_ESP32_Lora", "Raspberry_Pi_3"]
assert repr(widget) == "40 of 142 images are labelled."
assert {image.path for image in report.images} <= {image.path for image in comparison.images}
assert comparison.map50 > 0.5
"""
    printed = run_lesson("14_your_own_data", replacements, assertions, tmp_path)
    assert "It knows 80 classes" in printed and "20 labelled photos" in printed
    for name in ("first-1/evaluation.html", "second-1/results.csv", "second-1/model.onnx"):
        assert (tmp_path / f"runs/lesson-14-{name}").is_file()
