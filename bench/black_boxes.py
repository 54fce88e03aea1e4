"""Log-densities that run in Python with no gradient, for counting the calls that a run makes."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import mcmc_engine as mc
from mcmc_engine.methods.base import Method, Names, Plan

SIZE = 8
CORRELATIONS = 0.9 ** np.abs(np.subtract.outer(np.arange(SIZE), np.arange(SIZE)))
WHITENING = np.linalg.inv(np.linalg.cholesky(CORRELATIONS))
MEANS, SDS = np.array([5, -1, 100, 3, -40, 1e3, 2e3, -1e4]), np.logspace(-3, 3, SIZE)
FREEDOM = 7


class BlackBox(NamedTuple):
    log_density: Callable[[np.ndarray], float]
    support: Any


class WalkAlone(Method):
    """Metropolis without its independence proposals."""

    def prepare(self, model: mc.Model, names: Names) -> Plan:
        plan = mc.Metropolis().prepare(model, names)
        return plan.local or plan


def normal(x: np.ndarray) -> float:
    return -0.5 * np.sum((WHITENING @ x) ** 2)


def student_t(x: np.ndarray) -> float:
    return -0.5 * (FREEDOM + SIZE) * np.log1p(np.sum((WHITENING @ x) ** 2) / FREEDOM)


def gumbel(x: np.ndarray) -> float:
    scores = WHITENING @ x
    return -np.sum(scores + np.exp(-scores))


def banana(x: np.ndarray) -> float:
    return -0.5 * x[0] ** 2 - 0.5 * (x[1] - 0.3 * x[0] ** 2) ** 2


def _logistic_regression() -> BlackBox:
    rng = np.random.default_rng(0)
    design = rng.normal(size=(200, SIZE)) @ np.linalg.cholesky(CORRELATIONS).T
    signs = np.sign(design @ rng.normal(0, 0.5, SIZE) + rng.logistic(size=200))
    return BlackBox(lambda x: -np.sum(np.logaddexp(0, -signs * (design @ x))) - x @ x / 50, mc.Real(SIZE))


def _curve_fit() -> BlackBox:
    """A decay, a peak and a sloping baseline, with the log of the noise, under a uniform prior."""
    times = np.linspace(0, 10, 100)

    def curve(x: np.ndarray) -> np.ndarray:
        return x[0] * np.exp(-x[1] * times) + x[2] * np.exp(-0.5 * ((times - x[3]) / x[4]) ** 2) + x[5] + x[6] * times

    y = curve(np.array([5, 0.8, 3, 5, 0.7, 1, 0.1])) + np.random.default_rng(0).normal(0, 0.2, times.size)

    def log_density(x: np.ndarray) -> float:
        return -0.5 * np.sum((y - curve(x)) ** 2) * np.exp(-2 * x[7]) - times.size * x[7]

    return BlackBox(log_density, mc.Interval([0, 0.1, 0, 3, 0.1, -8, -4, -5], [16, 3, 10, 9, 2, 8, 4, 3]))


NEARLY_NORMAL = {
    "8 correlated normals": BlackBox(normal, mc.Real(SIZE)),
    "the same, offset and with sds from 0.001 to 1,000": BlackBox(lambda x: normal((x - MEANS) / SDS), mc.Real(SIZE)),
    "8-d t with 7 degrees of freedom": BlackBox(student_t, mc.Real(SIZE)),
    "logistic regression of 8": _logistic_regression(),
    "curve fit of 8": _curve_fit(),
}
FAR_FROM_NORMAL = {
    "banana": BlackBox(banana, mc.Real(2)),
    "8 correlated Gumbels": BlackBox(gumbel, mc.Real(SIZE)),
}


def counted_run(box: BlackBox, seed: int, method: Method | None = None) -> tuple[int, Any]:
    """Every call of the function, from building the model on, and the trace. One thread keeps them in this process."""
    calls = 0

    def log_density(x: np.ndarray) -> float:
        nonlocal calls
        calls += 1
        return box.log_density(x)

    with warnings.catch_warnings(action="error", category=mc.ConvergenceWarning):
        model = mc.Model(log_density, params={"x": box.support}, jit=False)
        trace = mc.sample(model, method, seed=seed, threads=1, progress=False)
    return calls, trace
