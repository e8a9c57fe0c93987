"""Seeded synthetic circuit boards with their labels, so that the course needs no download."""

from yolo_edu.datasets.boards.components import COMPONENTS, component_board
from yolo_edu.datasets.boards.defects import DEFECTS, defect_board
from yolo_edu.datasets.boards.generate import generate_boards

__all__ = ["COMPONENTS", "DEFECTS", "component_board", "defect_board", "generate_boards"]
