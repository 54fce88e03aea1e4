"""Finite mixtures of one family, with the component summed out."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.backend.overloads import shared
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.distributions.derived import Derivations, Derived
from mcmc_engine.distributions.families.categorical import CATEGORICAL_LOGIT
from mcmc_engine.distributions.family import Family
from mcmc_engine.distributions.forms import as_floats
from mcmc_engine.distributions.graph_forms import NumbaCall
from mcmc_engine.distributions.guards import TOLERANCE, penalty
from mcmc_engine.distributions.last_axes import column, log_sum_exp_last, select, sum_last
from mcmc_engine.distributions.operations import where
from mcmc_engine.distributions.validity import is_invalid, missing
from mcmc_engine.distributions.values import Array, Draws, Numbers, Parameters
from mcmc_kernels.native.codegen import Type


@shared
def _summed_out(terms: Any, penalties: Any, weights: Array) -> Numbers:
    unnormalised = select(np.abs(sum_last(weights) - 1) > TOLERANCE, -np.inf, 0.0)
    return log_sum_exp_last(terms) + (sum_last(penalties) + unnormalised)


class Mixture(Derived):
    """Every parameter has an axis of components, which is its last but for any that `base` gives it."""

    function_name, prefix = "mixture", "mixture of"
    own_names = ("weights",)

    def __init__(self, base: Family) -> None:
        super().__init__(base)
        self.parameter_axes = {
            name: 1 + base.parameter_axes.get(name, 0) for name in (*base.parameter_names, "weights")
        }

    def with_components(self, parameters: Mapping[str, object]) -> Parameters:
        """The parameters as floats. One that the components share is repeated for each."""
        arrays = {name: as_floats(value) for name, value in parameters.items()}
        if not np.ndim(arrays["weights"]):
            raise ValueError("logpdf.mixture needs a weight for each component, such as [p, 1 - p]")
        count = arrays["weights"].shape[-1]
        for name, value in arrays.items():
            shape, axes = np.shape(value), self.parameter_axes[name]
            if len(shape) < axes:
                arrays[name] = np.broadcast_to(value, (count, *[1] * (axes - 1 - len(shape)), *shape))
            elif shape[-axes] not in (1, count):
                raise ValueError(
                    f"logpdf.mixture has {count} weight(s), but `{name}` has shape {shape}. Give it an axis with a "
                    f"value for each component, or write `{name}[..., None]` if they share a value for each row"
                )
        return arrays

    def _term(self, x: Numbers, parameters: Parameters) -> Numbers:
        """One component's part of the density."""
        weight, density = parameters["weights"], self.base.formula(x, **self.of_base(parameters))
        return where(weight <= 0, -np.inf, np.log(weight) + density)

    def _penalty(self, x: Numbers, parameters: Parameters) -> Numbers:
        """An invalid component rules the whole mixture out, where its density alone would only drop it."""
        is_wrong = is_invalid(self.base, self.of_base(parameters)) | (parameters["weights"] < 0)
        return penalty(is_wrong) + missing(self.base, parameters)

    def formula(self, x: Any, parameters: Mapping[str, Any]) -> Numbers:
        terms, penalties = self._term(column(x), parameters), self._penalty(x, parameters)
        return _summed_out(terms, penalties, parameters["weights"])

    def in_numba(self, kinds: Sequence[Type], keywords: Mapping[str, Type]) -> Callable[..., object]:
        call = NumbaCall(self.base, ["family", "x", "weights", *self.base.parameter_names], kinds, keywords)
        terms, penalties = call.each(self._term, "x"), call.each(self._penalty, "x")
        lines = ["x = column(as_floats(x))", f"return summed_out({terms}, {penalties}, as_floats(weights))"]
        return call.implementation(lines, column=column, summed_out=_summed_out)

    def variate_bounds(self, parameters: Parameters) -> tuple[Numbers, Numbers]:
        low, high = self.base.variate_bounds(self.of_base(parameters))
        return np.min(np.atleast_1d(low), axis=-1), np.max(np.atleast_1d(high), axis=-1)

    def draw_variate(self, rng: Generator, shape: Shape, parameters: Parameters) -> Draws:
        parameters = self.with_components(parameters)
        weights = np.asarray(parameters["weights"])
        if not (np.all(weights >= 0) and np.all(np.abs(weights.sum(axis=-1) - 1) <= TOLERANCE)):
            raise ValueError("a draw from a mixture needs weights that are not negative, and that sum to 1")
        with np.errstate(divide="ignore"):
            components = CATEGORICAL_LOGIT.draw_variate(rng, shape, {"eta": np.log(weights)})
        index, chosen = (*np.indices(shape, sparse=True), components), {}
        for name, value in self.of_base(parameters).items():
            own = np.shape(value)[np.ndim(value) - self.base.parameter_axes.get(name, 0) :]
            chosen[name] = np.broadcast_to(value, (*shape, weights.shape[-1], *own))[index]
        return self.base.draw_variate(rng, shape, chosen)


def mixture(
    family: Callable[..., object], x: ArrayLike, weights: ArrayLike, *parameters: ArrayLike, **keywords: ArrayLike
) -> Numbers:
    """The log-density of a weighted sum of members of one family.

    Parameters
    ----------
    family
        A function of `logpdf`, such as `logpdf.normal`. Its parameters follow `weights`, by position or by name. Each
        has the components along its last axis, unless it is one number that they share.
    weights
        The probability of each component, along the last axis. They sum to 1.
    """
    distribution = MIXTURES.of(family)
    given = distribution.bind(x, parameters, keywords) | {"weights": weights}
    return distribution.logpdf(x, distribution.with_components(given))


MIXTURES = Derivations(Mixture, mixture)
