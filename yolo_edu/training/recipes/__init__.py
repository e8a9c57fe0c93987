"""A recipe: the settings of a run, read from YAML, and the function that builds its `TrainingComponents`."""

from yolo_edu.training.recipes.loading import (
    RECIPE_TYPES,
    apply_yolov5_file,
    dump_recipe,
    load_recipe,
    override_recipe,
)
from yolo_edu.training.recipes.settings import ClassicRecipe, FastRecipe, Recipe

__all__ = [
    "RECIPE_TYPES",
    "ClassicRecipe",
    "FastRecipe",
    "Recipe",
    "apply_yolov5_file",
    "dump_recipe",
    "load_recipe",
    "override_recipe",
]
