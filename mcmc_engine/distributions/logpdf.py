"""Normalised log-densities that work alike in plain Python and in compiled models.

Each is elementwise and broadcasts. It is -inf outside its support or for invalid parameters, and NaN for NaN input.
`__all__` lists the families. `censored`, `truncated` and `mixture` take a family of single numbers, and make another.
"""

from typing import TYPE_CHECKING

from mcmc_engine.distributions.censoring import censored as censored
from mcmc_engine.distributions.families import FAMILIES
from mcmc_engine.distributions.mixtures import mixture as mixture
from mcmc_engine.distributions.truncation import truncated as truncated

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    def __getattr__(name: str) -> Callable[..., Any]: ...

else:

    def __getattr__(name: str) -> None:
        advice = f"It has: {', '.join(sorted(FAMILIES))}."
        if name.lower().startswith("half"):
            advice = "For a half-normal or a half-Cauchy, use `normal` or `cauchy` on a parameter that is mc.Positive."
        raise AttributeError(f"logpdf has no `{name}`. {advice}")


globals().update({name: family.logpdf for name, family in FAMILIES.items()})
__all__ = sorted(FAMILIES)
