"""The types of values. Compiled code has three: truth values, 64-bit integers and 64-bit floats."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from mcmc_engine.compiler.functions.request import Obstacle

Shape = tuple[int, ...]
Kind = Literal["b", "i", "f"]  # As in NumPy's `dtype.kind`.

DTYPES: dict[Kind, np.dtype] = {"b": np.dtype(bool), "i": np.dtype(np.int64), "f": np.dtype(float)}
_KINDS: dict[str, Kind] = {"b": "b", "i": "i", "u": "i", "f": "f"}


def kind_of(dtype: np.dtype) -> Kind:
    if dtype.kind not in _KINDS:
        raise Obstacle(f"values of type {dtype} cannot be traced")
    return _KINDS[dtype.kind]


def widest_kind(kinds: Iterable[Kind]) -> Kind:
    return max(kinds, key="bif".index)
