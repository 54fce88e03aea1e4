"""The cost of one gradient of a Stan program that BridgeStan has compiled."""

import ctypes
from pathlib import Path

import numpy as np

from bench.harness import best_seconds

_CALLS = 50


def microseconds(library: Path, data: Path, constrained: np.ndarray | None = None) -> float:
    """With constants dropped, as its samplers have it. It is taken at these values, or else near the origin."""
    stan = ctypes.CDLL(str(library))
    stan.bs_model_construct.restype = ctypes.c_void_p
    model = ctypes.c_void_p(stan.bs_model_construct(str(data).encode(), 1, None))
    position = np.random.default_rng(0).uniform(-0.1, 0.1, stan.bs_param_unc_num(model))
    gradient, value = np.empty_like(position), np.empty(1)
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in (position, value, gradient)]
    if constrained is not None:
        stan.bs_param_unconstrain(model, constrained.ctypes.data_as(ctypes.c_void_p), pointers[0], None)

    def job() -> None:
        for _ in range(_CALLS):
            if stan.bs_log_density_gradient(model, True, True, *pointers, None):
                raise ValueError(f"{library.name} has no gradient at this point")

    return best_seconds(job, repeats=5) / _CALLS * 1e6
