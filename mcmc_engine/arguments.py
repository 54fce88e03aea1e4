"""Checks on the plain arguments that many public calls share."""

import math
import numbers
from typing import Any

import numpy as np

Seed = int | np.integer | np.random.Generator | None


def whole_number(name: str, value: Any, *, least: int = 0) -> int:
    """`value` as an int. A float such as 1e6 will do, if it is whole."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and least <= value < 2**63 and value == int(value)):
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")
    return int(value)


def positive_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive, finite number; got {value!r}.")
    return float(value)


def resolve_seed(seed: Seed) -> int:
    """The integer that reproduces a run. It fits 63 bits, so that netCDF and JSON can hold it."""
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**63))
    if isinstance(seed, bool) or not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**63:
        raise ValueError(f"seed must be an integer from 0 to 2**63 - 1, a NumPy Generator or None; got {seed!r}.")
    return int(seed)
