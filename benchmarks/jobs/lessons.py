"""Each lesson, run in a new kernel with its exercises unsolved. The result is the number of code cells."""

from timing import Call, Job

from yolo_edu.course.paths import list_lessons

BASE_SECONDS = 30  # for the kernel's start and all cells without the training tag
TRAINING_CELL_SECONDS = 60  # for each cell with that tag


def prepare_lesson(script):
    from yolo_edu.course.build import run_lesson

    return lambda: sum(cell.cell_type == "code" for cell in run_lesson(script).cells)


def generate_jobs(input_directory):
    for script in list_lessons(".py"):
        lines = script.read_text("utf-8").splitlines()
        training_cell_count = sum(line.startswith("# %%") and '"training"' in line for line in lines)
        target_seconds = BASE_SECONDS + training_cell_count * TRAINING_CELL_SECONDS
        workload = Call(prepare_lesson, script)
        yield Job("Run All", "lesson", script.stem, workload, {}, target_seconds, timeout_seconds=600)
