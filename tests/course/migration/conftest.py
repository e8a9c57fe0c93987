import pytest

from yolo_edu.course.migration import renames

EXAMPLE_TABLE = """
[names]
"yolo_edu.boxes" = "yolo_edu.ops.boxes"
"yolo_edu.boxes.area" = "yolo_edu.ops.boxes.compute_area"
"yolo_edu.boxes.iou" = "yolo_edu.ops.overlap.compute_iou"
"yolo_edu.beds" = "yolo_edu.cases"
"yolo_edu.run.Watcher" = "yolo_edu.run.Callback"
"yolo_edu.exercises.CENTRE" = "yolo_edu.exercises.CENTER"

[members]
"*.stepped" = "on_step_end"
"Watcher.stepped" = "on_step_end"
"*.rate" = "learning_rate"
"best.scores" = "metrics"

[keywords]
"train.watchers" = "callbacks"
"Watcher.limit" = "max_count"

[variables."01_a.ipynb"]
photo = "image"
centre = "compute_center"
"""


@pytest.fixture
def example_table(tmp_path, monkeypatch):
    """Replace the shipped rename tables with one that never changes."""
    (tmp_path / "renames-1.toml").write_text(EXAMPLE_TABLE, encoding="utf-8")
    monkeypatch.setattr(renames, "DATA_DIRECTORY", tmp_path)
