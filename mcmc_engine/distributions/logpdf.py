"""Normalised log-densities that work alike in plain Python and in compiled models.

Each is elementwise and broadcasts. It is -inf outside its support or for invalid parameters, and NaN for NaN input.
"""

from typing import TYPE_CHECKING

from mcmc_engine.distributions.families import FAMILIES

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    def __getattr__(name: str) -> Callable[..., Any]: ...


globals().update({name: family.logpdf for name, family in FAMILIES.items()})
__all__ = sorted(FAMILIES)
