"""Type aliases for arrays, and dispatch between NumPy and torch without importing torch."""

import sys
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import torch

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Array = TypeVar("Array", Floats, "torch.Tensor")


def get_array_module(values: Floats | torch.Tensor) -> Any:
    """The module `numpy` if `values` is a NumPy array or scalar, and `torch` if it is a tensor."""
    # A tensor's owner has imported torch. Importing it here would break the import linter's "no torch" rule.
    return np if isinstance(values, np.ndarray | np.generic) else sys.modules["torch"]
