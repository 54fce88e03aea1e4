"""Draws a proposal of one number with its family's kernel, and gives its density by the family's formula."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.policy import WITHOUT_NUMBA
from mcmc_engine.compiler.positional import ThreadBinding
from mcmc_engine.direct.proposals import Sampler
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.distributions.scipy_stats import Univariate
from mcmc_engine.distributions.values import Numbers
from mcmc_kernels.direct.affine import shift_and_scale
from mcmc_kernels.direct.blocks import apply_in_runs

_RUN = 256  # Points in one call of a compiled formula.
_WORTH_TRACING = 2**17  # Points. For fewer, NumPy is done before a formula is traced and its code is found.


def _standard_draws(form: Univariate, shapes: dict[str, float], rng: Rng, count: int) -> np.ndarray:
    if not form.declared.fill:
        return form.base.draw_variate(rng, (count,), form.standard_parameters(shapes))
    standard = np.empty(count)
    form.declared.fill(rng.stream, standard, *shapes.values())
    return standard


def _log_density_function(form: Univariate, shapes: dict[str, float]) -> Callable[..., Numbers]:
    """As a function of the standard variate, which no rounding of a shift has moved onto or over a bound."""
    formula, parameters = form.base.formula, form.standard_parameters(shapes)
    return lambda standard, log_scale: formula(standard, **parameters) - log_scale


@lru_cache(maxsize=64)
def _compiled(form: Univariate, shapes: tuple[tuple[str, float], ...]) -> Compiled:
    """The shapes are constants, so the formula leaves out what only other shapes need. All scales share the code."""
    example = {"standard": _standard_draws(form, dict(shapes), Rng.seeded(0), _RUN), "log_scale": np.array(0.5)}
    function = _log_density_function(form, dict(shapes))
    return Compiled(function, "The proposal's density", [example], dtype=float, policy=WITHOUT_NUMBA)


class UnivariateKernel:
    """One of SciPy's distributions that a family names, with valid parameters that are single numbers."""

    def __init__(self, form: Univariate, parameters: dict[str, float]) -> None:
        self._form, self._parameters = form, parameters
        self._shapes = {name: parameters[name] for name in form.shape_names}
        self._loc, self._scale = parameters["loc"], parameters.get("scale", 1.0)

    def _moved(self, standard: np.ndarray) -> np.ndarray:
        """The same array, changed in place."""
        if self._form.is_discrete:
            standard += int(self._loc)
        else:
            shift_and_scale(standard, self._loc, self._scale)
        return standard

    def points(self, rng: Rng, count: int) -> np.ndarray:
        return self._moved(_standard_draws(self._form, self._shapes, rng, count))

    def densities(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(self._form.log_density(points, self._parameters))

    def sampler(self, evaluations: float) -> Sampler:
        in_numpy, log_scale = _log_density_function(self._form, self._shapes), math.log(self._scale)
        compiled = _compiled(self._form, tuple(self._shapes.items())) if evaluations >= _WORTH_TRACING else None
        binding = ThreadBinding()

        def log_densities(standard: np.ndarray) -> np.ndarray:
            if compiled is None or len(standard) < _RUN:
                return np.asarray(in_numpy(standard, log_scale))
            routine, (argument, scale_argument), _, result = binding.to(compiled)
            scale_argument[()] = log_scale
            values = np.empty(len(standard))
            apply_in_runs(routine, argument, result, standard, values, _RUN)
            return values

        def sample(rng: Rng, count: int) -> tuple[np.ndarray, np.ndarray]:
            standard = _standard_draws(self._form, self._shapes, rng, count)
            values = log_densities(standard)
            return self._moved(standard), values

        return sample
