"""The Numba form of a formula that Numba cannot compile: it is traced on single numbers, and Numba calls that code."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np
from numba import types

from mcmc_engine.compiler.backend.broadcast import define, elementwise
from mcmc_engine.compiler.backend.numba_route.graph_calls import callable_in_numba
from mcmc_engine.compiler.frontend import dispatch, paths
from mcmc_engine.compiler.frontend.array import node_of, wrap
from mcmc_engine.compiler.graph.leaves import INPUT
from mcmc_engine.compiler.graph.node import Node, make
from mcmc_engine.distributions.family import Family
from mcmc_engine.distributions.forms import as_floats
from mcmc_engine.distributions.values import NamedFormula
from mcmc_kernels.native.codegen import Type


@cache
def _compiled(formula: NamedFormula, names: tuple[str, ...]) -> Callable[..., float]:
    """The first name is the variate's."""

    def run() -> list[Node]:
        variate, *parameters = (wrap(make(INPUT, (), (), "f", name)) for name in names)
        return [node_of(formula(variate, dict(zip(names[1:], parameters, strict=True))))]

    with np.errstate(all="ignore"):
        (result,), _ = paths.explore(run, paths.Recording(dispatch.call, keeps_densities=False))
    return callable_in_numba(result, names)


class NumbaCall:
    """One call of a function that takes a family's arguments, given by their types, and the means to implement it.

    `names` are all the function's parameters in order. Those that the call omits, or gives as None, reach no formula.
    """

    def __init__(
        self, family: Family, names: Sequence[str], kinds: Sequence[Type], keywords: Mapping[str, Type]
    ) -> None:
        if family.parameter_axes:
            raise TypeError(f"`{family.family}` has a vector parameter, whose length a compiled formula cannot know")
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None) for name in names]
        bound = inspect.Signature(parameters).bind(*kinds, **keywords).arguments
        self._names = names
        self._given = [name for name, kind in bound.items() if not isinstance(kind, types.NoneType | types.Omitted)]
        self._formulas: dict[str, Callable[..., float]] = {}

    def each(self, formula: NamedFormula, variate: str) -> str:
        """Source for the formula on each element of this argument, and of those given after it, which broadcast."""
        names, callee = self._given[self._given.index(variate) :], f"formula{len(self._formulas)}"
        self._formulas[callee] = _compiled(formula, tuple(names))
        return f"elementwise({callee}, np.float64, None, {', '.join(f'as_floats({name})' for name in names)})"

    def implementation(self, lines: list[str], **helpers: object) -> Callable[..., object]:
        """It has all the parameters, since Numba tells one implementation from another by their types alone."""
        helpers |= {"elementwise": elementwise, "as_floats": as_floats, **self._formulas}
        return define(", ".join(f"{name}=None" for name in self._names), lines, **helpers)
