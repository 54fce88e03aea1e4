"""Evaluates a model's target at rows of unconstrained positions. As in `blocks.py`, `at` survives an exception."""

import numpy as np

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.instructions import copy
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.struct import Indices, Matrix, Vector
from mcmc_kernels.target import NO_DENSITY, Target
from mcmc_kernels.transforms import shortest_way


@inline
def _leads_back(target: Target, position: Vector, tolerances: Vector) -> bool:
    """Whether the values still tell their position.

    Rounding may have put a value on its bound, or an effect on its mean. The density of the values then goes on at
    one height over endless positions, which would pass for mass.
    """
    invoke(target.transform)
    for i in range(position.size):
        if not abs(shortest_way(target.position[i] - position[i], target.periods[i])) < tolerances[i]:
            return False
    return True


@kernel
def log_densities_at(target: Target, positions: Matrix, tolerances: Vector, out: Vector, at: Indices, end: int) -> None:
    """With the Jacobian. It is NaN where a term is, or where a solver failed."""
    point = target.point
    for row in range(at[0], end):
        at[0] = row
        faults = point.nans + point.failures
        copy(positions[row], target.trial)
        invoke(target)
        if point.nans + point.failures > faults:
            out[row] = np.nan
        elif target.trial_log_density > NO_DENSITY and _leads_back(target, positions[row], tolerances):
            out[row] = target.trial_log_density
        else:
            out[row] = -np.inf
    at[0] = end


@kernel
def values_at(target: Target, positions: Matrix, out: Matrix) -> None:
    """On the natural scale. No function of the user's is called."""
    target.with_density = False
    for row in range(len(positions)):
        copy(positions[row], target.trial)
        invoke(target)
        copy(target.point.values, out[row])
    target.with_density = True
