"""Support code for the lessons: figures, the source viewer and checked exercises."""

from yolo_edu.course.display import show, show_source
from yolo_edu.course.expectations import expect
from yolo_edu.course.paths import DATA
from yolo_edu.course.progress import show_progress

__all__ = ["DATA", "expect", "show", "show_progress", "show_source"]
