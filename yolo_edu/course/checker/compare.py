"""Describing the first difference between a learner's result and the expected one."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_tensor(value: Any) -> bool:
    """Duck-typed, so that the first lessons start without importing torch."""
    return hasattr(value, "requires_grad") and hasattr(value, "detach")


def convert_to_array(value: Any) -> NDArray[Any]:
    return np.asarray(value.detach().cpu() if is_tensor(value) else value)


def get_named_parts(value: Any) -> dict[str, Any] | None:
    """Return the items of a dataclass, mapping, tuple or list by name, or None for any other `value`."""
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    if isinstance(value, tuple | list):
        names = getattr(value, "_fields", [f"item {index}" for index in range(len(value))])
        return dict(zip(names, value, strict=True))
    return None


def describe_difference(
    actual: Any, expected: Any, *, tolerance: float, columns: Sequence[str] = (), name: str = "result"
) -> str | None:
    """Return a phrase such as "your top is 218, and it should be 226", or None if the values are equal.

    `tolerance` is absolute. `columns` names the items of a plain tuple, or the last axis of an array.
    """
    if isinstance(expected, str) or expected is None:
        is_equal = isinstance(actual, type(expected)) and actual == expected
        return None if is_equal else f"your {name} is {actual!r:.200}, and it should be {expected!r}"
    expected_items = get_named_parts(expected)
    if expected_items is None:
        return _compare_types(actual, expected, name) or _compare_arrays(
            convert_to_array(actual), convert_to_array(expected), tolerance, columns, name
        )
    actual_items = get_named_parts(actual.tolist() if isinstance(actual, np.ndarray) else actual)
    labels = list(expected_items)
    if type(expected) is tuple and len(columns) == len(labels):
        labels, columns = list(columns), ()
    requirement = f"{len(labels)} items" + (f" ({', '.join(labels)})" if len(labels) <= 8 else "")
    if actual_items is None:
        return f"your {name} is of type {type(actual).__name__}, and it should have {requirement}"
    if len(actual_items) != len(labels):
        return f"your {name} has {len(actual_items)} items, and it should have {requirement}"
    if isinstance(expected, Mapping):
        if missing_keys := [key for key in expected_items if key not in actual_items]:
            return f"your {name} lacks the key {missing_keys[0]!r}"
        actual_items = {key: actual_items[key] for key in expected_items}
    for label, *items in zip(labels, actual_items.values(), expected_items.values(), strict=True):
        item_name = label if name == "result" else f"{name}'s {label}"
        if difference := describe_difference(*items, tolerance=tolerance, columns=columns, name=item_name):
            return difference
    return None


def _compare_types(actual: Any, expected: Any, name: str) -> str | None:
    received = f"your {name} is of type {type(actual).__name__}"
    if is_tensor(expected):
        if not is_tensor(actual):
            return f"{received}, and it should be a torch tensor"
        if expected.requires_grad and not actual.requires_grad:
            return f"your {name} is detached from the autograd graph (by .detach(), .item() or a new tensor?)"
    elif isinstance(expected, np.ndarray):
        if not isinstance(actual, np.ndarray | np.generic):
            return f"{received}, and it should be a NumPy array"
    elif not (isinstance(actual, int | float | np.generic | np.ndarray) or is_tensor(actual)):
        return f"{received}, and it should be a number"
    return None


def _compare_arrays(
    actual: NDArray[Any], expected: NDArray[Any], tolerance: float, columns: Sequence[str], name: str
) -> str | None:
    if actual.shape != expected.shape:
        return f"your {name} has shape {actual.shape}, and it should have shape {expected.shape}"
    if actual.dtype.kind not in "biuf":
        return f"your {name} has dtype {actual.dtype.name}, and it should have a numeric dtype"
    relative_tolerance = 1e-5 if expected.dtype.kind == "f" else 0
    # `equal_nan`, because a known mistake may return NaN.
    is_close = np.isclose(actual, expected, relative_tolerance, tolerance, equal_nan=True)
    if not is_close.all():
        index = tuple(np.argwhere(~is_close)[0].tolist())
        element = _format_element(index, name, columns if expected.shape[-1:] == (len(columns),) else ())
        received, required = _format_number(actual[index]), _format_number(expected[index])
        return f"your {element} is {received}, and it should be {required}"
    allowed_kinds = {"b": "b", "i": "iu", "u": "iu"}.get(expected.dtype.kind, "biuf")
    if expected.size and actual.dtype.kind not in allowed_kinds:
        required = "bool" if allowed_kinds == "b" else "an integer type"
        return (
            f"your {name} has the right value, but its type is {actual.dtype.name} and should be {required}"
        )
    return None


def _format_element(index: tuple[int, ...], name: str, columns: Sequence[str]) -> str:
    """Return "result at [1, 2]" or, if `columns` names the last axis, "top in row 1" or "top at [0, 2]"."""
    if columns:
        name, index = columns[index[-1]], index[:-1]
        if len(index) == 1:
            return f"{name} in row {index[0]}"
    return f"{name} at {list(index)}" if index else name


def _format_number(value: np.generic) -> str:
    return f"{value:.6g}" if isinstance(value, np.floating) else str(value)
