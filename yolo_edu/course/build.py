"""Build a lesson's executed notebook from its script: `python -m yolo_edu.course.build 02 05`."""

import argparse
import os
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import jupytext
import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

from yolo_edu.course.display import WIDGET_VIEW
from yolo_edu.course.expectations import TESTING_VARIABLE
from yolo_edu.course.paths import get_lesson_number, list_lessons
from yolo_edu.course.stored_images import remove_html_images
from yolo_edu.utils.files import atomic_file

METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def run_lesson(script: Path) -> nbformat.NotebookNode:
    """Execute `script` in a new kernel of this interpreter, and return the notebook with its outputs."""
    kernel_manager = AsyncKernelManager(
        kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), transport_encryption="auto"
    )
    client = NotebookClient(jupytext.read(script, fmt="py:percent"), kernel_manager, coalesce_streams=True)
    with TemporaryDirectory() as working_directory:  # lessons write `runs/` there
        environment = os.environ | {TESTING_VARIABLE: "1"}
        return client.execute(cwd=working_directory, env=environment, cleanup_kc=True)


def build_notebook(script: Path) -> str:
    """Execute `script`, and save its notebook without timestamps or machine-specific metadata.

    Return a summary of the file size and the execution times.
    """
    notebook = run_lesson(script)
    timings = _format_timings(notebook)
    notebook.metadata = nbformat.from_dict(METADATA)
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        cell.metadata = nbformat.from_dict({"tags": cell.metadata.tags} if "tags" in cell.metadata else {})
        if cell.cell_type == "code":  # a widget needs a kernel, so only its static image is stored
            cell.outputs = [output for output in cell.outputs if set(output.get("data", ())) != {WIDGET_VIEW}]
            remove_html_images(cell)
    with atomic_file(script.with_suffix(".ipynb"), overwrite=True) as temporary_path:
        temporary_path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")
    script.touch()  # JupyterLab will not open a notebook that is newer than its script
    return f"{script.stem}: {script.with_suffix('.ipynb').stat().st_size // 1000} KB, {timings}"


def _format_timings(notebook: nbformat.NotebookNode) -> str:
    """Format the execution time of the notebook, of its slowest ordinary cell and of each training cell."""
    training_seconds: list[float] = []
    other_seconds: list[float] = []
    for cell in notebook.cells:
        if timestamps := cell.metadata.get("execution"):
            start, end = (
                datetime.fromisoformat(timestamps[f"iopub.status.{state}"]) for state in ("busy", "idle")
            )
            is_training = "training" in cell.metadata.get("tags", ())
            (training_seconds if is_training else other_seconds).append((end - start).total_seconds())
    fields = [f"{sum(training_seconds + other_seconds):.0f} s", f"slowest cell {max(other_seconds):.0f} s"]
    return ", ".join(fields + [f"training {seconds:.0f} s" for seconds in training_seconds])


def main() -> None:
    scripts = {get_lesson_number(script): script for script in list_lessons(".py")}
    parser = argparse.ArgumentParser(prog="python -m yolo_edu.course.build", description=__doc__)
    parser.add_argument("lessons", nargs="+", choices=[*scripts, "all"])
    selected = parser.parse_args().lessons
    for number in scripts if "all" in selected else selected:
        print(build_notebook(scripts[number]), flush=True)


if __name__ == "__main__":
    main()
