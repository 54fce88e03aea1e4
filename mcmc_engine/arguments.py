"""Checks on the plain arguments that many public calls share, and the random streams that a seed stands for."""

import math
import numbers
from typing import TypeGuard

import numpy as np

Seed = int | np.integer | np.random.Generator | None


def _is_real(value: object) -> TypeGuard[float]:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def whole_number(name: str, value: object, *, least: int = 0) -> int:
    """`value` as an int. A float such as 1e6 will do, if it is whole."""
    if _is_real(value) and least <= value < 2**63 and value == int(value):
        return int(value)
    raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")


def positive_number(name: str, value: object) -> float:
    if not _is_real(value) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive, finite number; got {value!r}.")
    return float(value)


def resolve_seed(seed: Seed) -> int:
    """The integer that reproduces a run. It fits 63 bits, so that netCDF and JSON can hold it."""
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**63))
    if isinstance(seed, bool) or not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**63:
        raise ValueError(f"seed must be an integer from 0 to 2**63 - 1, a NumPy Generator or None; got {seed!r}.")
    return int(seed)


def stream_keys(seed: int, count: int, purpose: int = 0) -> np.ndarray:
    """The starting states of `count` independent streams. The first few do not depend on how many follow."""
    return np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(purpose,))).random_raw((count, 4))
