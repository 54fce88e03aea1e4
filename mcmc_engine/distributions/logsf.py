"""The log of each family's survival function, `log P(X > x)`, with the names and arguments of `logpdf`.

Each is elementwise, broadcasts, and stays accurate where the probability itself would underflow or round to 1. It is
-inf for invalid parameters, and NaN for NaN input.
"""

from collections.abc import Callable
from typing import Any

from mcmc_engine.distributions.distribution_functions import UPPER, public_functions, refuse_attribute

_FUNCTIONS = public_functions(UPPER)
globals().update(_FUNCTIONS)
__all__ = sorted(_FUNCTIONS)


def __getattr__(name: str) -> Callable[..., Any]:
    refuse_attribute(UPPER, name)
