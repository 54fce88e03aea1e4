"""The guards that give -inf outside a support, or for an invalid parameter.

A guard returns a harmless stand-in for a bad value, and a penalty of 0 or -inf to add to the result. So no formula
makes a NaN of its own, a NaN argument passes through, and a test on a scalar stays outside the loop over the rows.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from numba.extending import overload

from mcmc_engine.compiler.backend.overloads import OPTIONS, shared
from mcmc_engine.distributions.operations import where
from mcmc_engine.distributions.values import Numbers, Truths

FAR = 1e150  # Stands for infinity where that would make a NaN. Its square is finite.
LARGEST_COUNT = 1e300
LOG_TINY = -600.0  # The log of a probability or rate that is negligible beside 1, but does not underflow.
TOLERANCE = 1e-5  # How far a sum may be from 1, or a matrix from symmetry. Data in single precision must pass.

_NOTED: ContextVar[list[Truths] | None] = ContextVar("noted", default=None)


@contextmanager
def noting_guards() -> Iterator[list[Truths]]:
    """Gives the test of each penalty that a formula adds meanwhile, in Python or in a trace.

    No such test may hold of a NaN. So with NaN as the variate, those that hold show which parameters are invalid.
    """
    tests: list[Truths] = []
    token = _NOTED.set(tests)
    try:
        yield tests
    finally:
        _NOTED.reset(token)


def penalty(bad: Truths) -> Numbers:
    if (tests := _NOTED.get()) is not None:
        tests.append(bad)
    return where(bad, -np.inf, 0.0)


overload(penalty, jit_options=OPTIONS, strict=False)(lambda bad: lambda bad: where(bad, -np.inf, 0.0))


@shared
def guard(value: Numbers, bad: Truths, stand_in: Numbers) -> tuple[Numbers, Numbers]:
    return where(bad, stand_in, value), penalty(bad)


@shared
def finite(value: Numbers) -> tuple[Numbers, Numbers]:
    return guard(value, np.abs(value) == np.inf, 0.0)


@shared
def positive(value: Numbers) -> tuple[Numbers, Numbers]:
    return guard(value, (value <= 0) | (value == np.inf), 1.0)


@shared
def nonnegative(value: Numbers) -> tuple[Numbers, Numbers]:
    return guard(value, (value < 0) | (value == np.inf), 1.0)


@shared
def probability(value: Numbers) -> tuple[Numbers, Numbers]:
    return guard(value, (value < 0) | (value > 1), 0.5)


@shared
def count(value: Numbers, most: Numbers) -> tuple[Numbers, Numbers]:
    """A whole number from 0 to `most`."""
    return guard(value, (value < 0) | (value > most) | (np.floor(value) < value), 0.0)


@shared
def standardise(x: Numbers, loc: Numbers, scale: Numbers) -> tuple[Numbers, Numbers]:
    """The standard score, and the log of its derivative."""
    scale, invalid = positive(scale)
    return (x - loc) / scale, invalid - np.log(scale)
