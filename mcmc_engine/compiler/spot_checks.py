"""Runs the work of one call, and then compares the fast forms of its functions with Python where the work went."""

import copy
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from mcmc_engine.compiler.audit import Allowance, Mismatch, audited

T = TypeVar("T")

_ROUNDING_OF_TYPICAL = 1e-12


class Checks(NamedTuple):
    """`check(i)` compares case i, and raises if it is wrong. The first `essential` of the `total` are always made."""

    check: Callable[[int], None]
    essential: int
    total: int


class Auditable(Protocol):
    def checks(self) -> Iterator[Checks]:
        """The comparisons that are due for the work done since this was last asked."""


def rounding_floor(values: np.ndarray) -> np.ndarray:
    """A result near zero is often a difference, which carries the rounding of a typical one among these rows."""
    sizes = np.sort(np.where(np.isfinite(values), np.abs(values), 0.0), axis=0)
    return _ROUNDING_OF_TYPICAL * sizes[3 * len(sizes) // 4]


def forgiving(expected: np.ndarray, found: np.ndarray, floor: np.ndarray | float) -> np.ndarray:
    """Python's result, or ours wherever the two are within the `floor`."""
    return np.where(np.abs(expected - found) <= floor, found, expected) if expected.shape == found.shape else expected


def _compare(functions: Sequence[Auditable], allowance: Allowance) -> None:
    due = []
    for of_function in [list(function.checks()) for function in functions]:
        trial = copy.copy(allowance)
        with trial.spending():
            for checks in of_function:
                for essential in range(checks.essential):
                    checks.check(essential)
        if trial.remains:  # Otherwise the function is slow in Python, and these few calls are all that it gets.
            due += of_function
    for cases in zip_longest(*(range(checks.essential, checks.total) for checks in due)):
        for checks, case in zip(due, cases, strict=True):
            if not allowance.remains:
                return
            if case is not None:
                with allowance.spending():
                    checks.check(case)


def with_audit(work: Callable[[], T], functions: Sequence[Auditable]) -> T:
    """The result of the work, which starts again whenever one of the functions is found wrong and steps down."""

    def attempt() -> T:
        allowance = Allowance()
        try:
            result = work()
        except Mismatch:
            for function in functions:  # What the abandoned attempt saw must not be held against the next.
                list(function.checks())
            raise
        except Exception:  # Wrong values may be the cause.
            _compare(functions, allowance)
            raise
        _compare(functions, allowance)
        return result

    return audited(attempt)
