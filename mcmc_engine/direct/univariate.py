"""Draws a proposal of one number with its family's kernel, and gives its density by the family's formula."""

import math
from functools import partial

import numpy as np

from mcmc_engine.compiler.policy import WITHOUT_NUMBA
from mcmc_engine.compiler.positional import ThreadBinding, compile_positional
from mcmc_engine.direct.proposals import Sampler
from mcmc_engine.distributions.family import SCIPY_NAMES
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.distributions.scipy_stats import Univariate
from mcmc_engine.distributions.values import Numbers, Parameters
from mcmc_kernels.direct.affine import shift_and_scale
from mcmc_kernels.direct.blocks import apply_in_runs

_RUN = 256  # Points in one call of a compiled formula.
_WORTH_TRACING = 2**18  # Points. For fewer, NumPy is done before a formula is traced and its code is found.


def _log_density(scipy_name: str, parameters: Parameters, standard: Numbers, log_scale: Numbers) -> Numbers:
    """Of a standard variate, which no rounding of a shift has moved onto or over a bound.

    The family goes by its name in SciPy, which is all that the cache of compiled functions needs to tell it apart.
    """
    base, _ = SCIPY_NAMES[scipy_name]
    return base.formula(standard, **parameters) - log_scale


class UnivariateKernel:
    """One of SciPy's distributions that a family names, with valid parameters that are single numbers."""

    def __init__(self, form: Univariate, parameters: dict[str, float]) -> None:
        self._form, self._parameters = form, parameters
        self._standard_parameters = form.standard_parameters(parameters)
        self._loc, self._scale = parameters["loc"], parameters.get("scale", 1.0)

    def _standard_draws(self, rng: Rng, count: int) -> np.ndarray:
        fill = self._form.declared.fill
        if not fill:
            return self._form.base.draw_variate(rng, (count,), self._standard_parameters)
        standard = np.empty(count)
        fill(rng.stream, standard, *self._form.shapes(self._parameters))
        return standard

    def _moved(self, standard: np.ndarray) -> np.ndarray:
        """The same array, changed in place."""
        if self._form.is_discrete:
            standard += int(self._loc)
        elif self._loc != 0.0 or self._scale != 1.0:
            shift_and_scale(standard, self._loc, self._scale)
        return standard

    def points(self, rng: Rng, count: int) -> np.ndarray:
        return self._moved(self._standard_draws(rng, count))

    def densities(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(self._form.log_density(points, self._parameters))

    def sampler(self, evaluations: float) -> Sampler:
        # The shapes are constants, so the formula leaves out what only other shapes need. All scales share the code.
        log_density = partial(_log_density, self._form.declared.name, self._standard_parameters)
        log_scale, binding = math.log(self._scale), ThreadBinding()
        compiled = None
        if evaluations >= _WORTH_TRACING:
            example = self._standard_draws(Rng.seeded(0), _RUN), np.array(log_scale)
            compiled = compile_positional(log_density, "The proposal's density", [example], policy=WITHOUT_NUMBA)

        def log_densities(standard: np.ndarray) -> np.ndarray:
            if compiled is None or len(standard) < _RUN:
                return np.asarray(log_density(standard, log_scale))
            routine, (argument, scale_argument), _, result = binding.to(compiled)
            scale_argument[()] = log_scale
            values = np.empty(len(standard))
            apply_in_runs(routine, argument, result, standard, values, _RUN)
            return values

        def sample(rng: Rng, count: int) -> tuple[np.ndarray, np.ndarray]:
            standard = self._standard_draws(rng, count)
            values = log_densities(standard)
            return self._moved(standard), values

        return sample
