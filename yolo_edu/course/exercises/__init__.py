"""The exercises, one module per lesson. These modules contain the solutions."""

import importlib
import pkgutil

from yolo_edu.course.checker.exercise import Exercise


def collect_exercises() -> dict[str, Exercise]:
    """Return every exercise by its qualified name, such as "letterbox.FITTED_SIZE"."""
    return {
        f"{module.name}.{name}": value
        for module in pkgutil.iter_modules(__path__)
        for name, value in vars(importlib.import_module(f"{__name__}.{module.name}")).items()
        if isinstance(value, Exercise)
    }
