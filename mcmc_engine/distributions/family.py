"""The record of a family of distributions."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from mcmc_engine.compiler.frontend.array import Traced
from mcmc_engine.compiler.frontend.densities import as_density
from mcmc_engine.compiler.graph.densities import Density
from mcmc_engine.distributions.forms import array_formula, as_operand, scalar_formula

FAMILIES: dict[str, "Family"] = {}


class Family(Density):
    """A family of distributions, which is also the primitive that a call of its log-density records."""

    def __init__(self, formula: Callable[..., Any], variate_axes: int, parameter_axes: Mapping[str, int]) -> None:
        super().__init__(f"logpdf.{formula.__name__}", formula.__name__, variate_axes, parameter_axes)
        self._names = tuple(inspect.signature(formula).parameters)
        form = array_formula if variate_axes or parameter_axes else scalar_formula
        self.logpdf = form(formula, self._recorded)
        FAMILIES[self.family] = self

    def _recorded(self, value: Any, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Any:
        if not isinstance(value, Traced):
            return value
        given = dict(zip(self._names, arguments, strict=False)) | dict(keywords)
        parameters = {name: as_operand(given[name]) for name in self._names[1:] if name in given}
        return as_density(self, value, as_operand(given[self._names[0]]), parameters)


def family(variate_axes: int = 0, **parameter_axes: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda formula: Family(formula, variate_axes, parameter_axes).logpdf
