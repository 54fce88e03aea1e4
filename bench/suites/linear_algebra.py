"""The gradient of a Gaussian process, in each of the ways that it is written, beside LAPACK called by hand."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy import linalg, stats
from scipy.linalg import blas, lapack

import mcmc_engine as mc
from bench.harness import Row, best_seconds
from mcmc_engine import logpdf
from mcmc_engine.blas import one_thread

SIZES = (500, 1000, 2000)
POINT = {"amplitude": 1.3, "length": 0.8, "noise": 0.4}


def by_logpdf(y, covariance):
    return logpdf.multivariate_normal(y, 0.0, covariance)


def by_scipy_stats(y, covariance):
    return stats.multivariate_normal.logpdf(y, np.zeros(len(y)), covariance)


def by_cholesky(y, covariance):
    factor = np.linalg.cholesky(covariance)
    whitened = linalg.solve_triangular(factor, y, lower=True)
    return -0.5 * whitened @ whitened - np.sum(np.log(np.diag(factor)))


def by_cho_solve(y, covariance):
    factor = linalg.cho_factor(covariance)
    return -0.5 * y @ linalg.cho_solve(factor, y) - np.sum(np.log(np.diag(factor[0])))


def by_slogdet(y, covariance):
    return -0.5 * (y @ np.linalg.solve(covariance, y) + np.linalg.slogdet(covariance)[1])


FORMS = {
    "logpdf.multivariate_normal": by_logpdf,
    "stats.multivariate_normal": by_scipy_stats,
    "cholesky and solve_triangular": by_cholesky,
    "cho_factor and cho_solve": by_cho_solve,
    "solve and slogdet": by_slogdet,
}


def observations(size: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 10, size))
    return x, np.sin(x) + 0.3 * rng.normal(size=size)


def process(form: Callable, x: np.ndarray, y: np.ndarray) -> mc.Model:
    def log_density(amplitude, length, noise, x, y):
        squares = (x[:, None] - x) ** 2
        return form(y, amplitude**2 * np.exp(-0.5 * squares / length**2) + noise**2 * np.eye(len(x)))

    return mc.Model(log_density, params=dict.fromkeys(POINT, mc.Positive()), data={"x": x, "y": y})


def by_hand(x: np.ndarray, y: np.ndarray) -> Callable[..., list[float]]:
    """The distances are made once, every array is reused, and only one triangle of the adjoint is formed."""
    squares = np.asfortranarray((x[:, None] - x) ** 2)
    kernel, work, diagonal = np.empty_like(squares), np.empty_like(squares), np.diag_indices(len(x))

    def gradient(amplitude: float, length: float, noise: float) -> list[float]:
        np.exp(np.multiply(squares, -0.5 / length**2, out=kernel), out=kernel)
        np.multiply(kernel, amplitude**2, out=work)
        work[diagonal] += noise**2
        factor, _ = lapack.dpotrf(work, lower=True, overwrite_a=True)
        weights, _ = lapack.dpotrs(factor, y, lower=True)
        inverse, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)
        adjoint = blas.dsyr(-1.0, weights, lower=True, a=inverse, overwrite_a=True)
        trace = np.trace(adjoint)
        adjoint *= kernel
        by_length = np.vdot(adjoint.T, squares.T)
        return [amplitude * (trace - 2 * adjoint.sum()), -(amplitude**2) * by_length / length**3, -noise * trace]

    return gradient


def compare(name: str, size: int) -> Iterator[Row]:
    x, y = observations(size)
    start = time.perf_counter()
    model = process(FORMS[name], x, y)
    found = model.gradient(**POINT)
    building = time.perf_counter() - start
    peer = by_hand(x, y)
    with one_thread():
        np.testing.assert_allclose(list(found.values()), peer(**POINT), rtol=1e-7)
        theirs = best_seconds(lambda: peer(**POINT), repeats=10)
    ours = best_seconds(lambda: model.gradient(**POINT), repeats=10)
    label = f"Gaussian process of {size:,}, {name}"
    yield Row(f"{label}: gradient", "ms", 1000 * ours, 1000 * theirs, "LAPACK by hand", 1 / 1.2, lower_is_better=True)
    yield Row(f"{label}: build and first gradient", "gradients", building / ours, lower_is_better=True)


def rows(data: Path | None) -> Iterator[Row]:
    for form in FORMS.values():  # The kernels are loaded once in a process.
        process(form, *observations(200)).gradient(**POINT)
    for size in SIZES:
        for name in FORMS:
            yield from compare(name, size)
