"""Eigenvalues where their gradient is delicate. `test_functions` holds the ordinary cases."""

import numpy as np
import pytest
from scipy import stats
from threadpoolctl import threadpool_info, threadpool_limits

import mcmc_engine as mc
from tests.exact import assert_mean

Y = np.array([0.3, -1.1, 0.9, 2.0, 0.4, -0.2])


def normal_by_eigenvectors(covariance):
    values, vectors = np.linalg.eigh(covariance)
    return -0.5 * np.sum((vectors.T @ Y) ** 2 / values + np.log(values))


def test_eigenvalues_that_are_always_equal(subject):
    subject(lambda a, b: normal_by_eigenvectors(a * np.eye(6) + b * np.ones((6, 6))), {"a": 1.5, "b": 0.7}).check()


@pytest.mark.parametrize("length", [30.0, 300.0, 3000.0])
def test_eigenvalues_that_crowd_at_the_noise(subject, length):
    squares = np.subtract.outer(np.arange(6.0), np.arange(6.0)) ** 2

    def density(log_length, noise):
        return normal_by_eigenvectors(np.exp(-squares / np.exp(2 * log_length)) + noise * np.eye(6))

    subject(density, {"log_length": np.log(length), "noise": 0.5}).check()


def test_a_matrix_that_is_not_finite_gives_nan(subject):
    item = subject(lambda a: np.linalg.eigvalsh(np.array([[a, 1.0], [1.0, 2.0]])), {"a": 1.0})
    assert item.traced and np.isnan(item.value(a=np.inf)).all()


def test_nuts_samples_a_density_that_uses_eigh():
    def density(b):
        return normal_by_eigenvectors(np.eye(6) + b * np.ones((6, 6))) - b

    trace = mc.sample(mc.Model(density, params={"b": mc.Positive()}), seed=1)
    assert trace.posterior.attrs["method"] == "NUTS"
    grid = (np.arange(2000) + 0.5) / 100
    weights = [stats.multivariate_normal.pdf(Y, cov=np.eye(6) + b) * np.exp(-b) for b in grid]
    assert_mean(trace.posterior["b"].values, np.average(grid, weights=weights))


@pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")
def test_a_seed_gives_the_same_bits_whatever_blas_is_set_to():
    noise = np.random.default_rng(0).normal(size=(300, 300))  # Large enough for BLAS to use its threads.

    def derived(x):
        return {"vector": np.linalg.eigh(noise + x * np.diag(noise[0])).eigenvectors[-1] ** 2}

    model, found = mc.Model(lambda x: -(x**2), params={"x": mc.Real()}, derived=derived), []
    for count in (1, 2):
        with threadpool_limits(count, "blas"):
            trace = mc.sample(model, mc.Slice(), draws=5, warmup=0, chains=2, seed=1)
            assert {item["num_threads"] for item in threadpool_info() if item["user_api"] == "blas"} == {count}
        found.append(trace.posterior["vector"].values)
    np.testing.assert_array_equal(*found)
