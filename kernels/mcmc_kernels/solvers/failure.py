"""How a solver says that it has no result, and why."""

from enum import IntEnum

import numpy as np

from mcmc_kernels.fallback import Undecided
from mcmc_kernels.jit import inline


class Cause(IntEnum):
    NOT_FINITE = 1
    STEP_TOO_SMALL = 2
    TOO_MANY_STEPS = 3
    STIFF = 4
    OUTSIDE_SPAN = 5
    INTEGRAL = 6
    BRACKET = 7
    NO_ROOT = 8
    CYCLE = 9


EXPLANATIONS = {
    Cause.NOT_FINITE: "the function that a solver was given was NaN or infinite",
    Cause.STEP_TOO_SMALL: "the step of an ODE solver shrank to nothing, as where a solution blows up or becomes NaN",
    Cause.TOO_MANY_STEPS: "an ODE solver took too many steps",
    Cause.STIFF: "an ODE was too stiff for its method (use method='LSODA')",
    Cause.OUTSIDE_SPAN: "a time lay outside the span of an ODE",
    Cause.INTEGRAL: "an integral did not converge (give `quad` its singularities as `points`)",
    Cause.BRACKET: "a function had the same sign at both ends of its bracket",
    Cause.NO_ROOT: "the search for a root did not converge",
    Cause.CYCLE: "a `while` loop came back to an earlier state, and so would never end",
}


class SolverFailure(Undecided):
    """Raised once the cause has been noted."""


@inline
def fail(failures: np.ndarray, cause: Cause) -> None:
    failures[0] = cause.value
    raise SolverFailure
