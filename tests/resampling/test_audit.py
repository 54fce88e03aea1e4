"""A fast form of a statistic that is wrong on a few resamples is caught, and the call ends with the right result."""

import numpy as np
import pytest

from mcmc_engine.compiler import cache
from mcmc_engine.compiler.audit import Allowance
from mcmc_engine.resampling import auditing, bootstrap, general, jackknife, resampled
from tests.auditing import mended

pytestmark = pytest.mark.usefixtures("no_time_to_spare")

X = np.random.default_rng(1).exponential(size=2500)
Y = np.random.default_rng(2).integers(5, size=2500)


def plain_mean(x):
    return np.asarray(x).mean()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [50, 2048, 2500])
@pytest.mark.parametrize("scheme", [{}, {"block_size": 5}, "strata"])
@pytest.mark.parametrize(
    "statistic",
    [
        lambda x, y: x.std() / np.mean(y - 2.5),
        lambda x, y: np.mean(y - 2),
        lambda x, y: np.quantile(x, [0, 0.3, 0.5, 1]),
        lambda x, y: np.median(-x * y),
        lambda x, y: np.median(x) - y.var(),
    ],
)
def test_the_resamples_that_are_compared_are_those_that_were_used(statistic, scheme, size, monkeypatch):
    note, compared = auditing.StatisticAudit.note, []

    def compare_all(self, form, values, versions, *others, **options):
        for number in range(20):
            np.testing.assert_allclose(values[..., number], self._statistic(*versions.samples(number)), atol=1e-12)
        compared.append(versions.noun)
        note(self, form, values, versions, *others, **options)

    monkeypatch.setattr(auditing.StatisticAudit, "note", compare_all)
    options = {"strata": X[:size] > 1} if scheme == "strata" else scheme
    bootstrap((X[:size], Y[:size]), statistic, paired=True, n_resamples=50, seed=1, **options)
    assert compared == ["resample", "deletion"]


@pytest.mark.parametrize("wrong", [1.0, -1.0, np.nan])
def test_a_kernel_that_is_wrong_on_one_resample(wrong, monkeypatch):
    tiled_moments = resampled.tiled_moments

    def faulty(stream, keys, rows, indices, out):
        tiled_moments(stream, keys, rows, indices, out)
        out[123, 0, 0] = wrong

    monkeypatch.setattr(resampled, "tiled_moments", faulty)
    found = mended(lambda: bootstrap((X,), np.mean, n_resamples=300, seed=np.random.default_rng(1)), "resample 123")
    expected = bootstrap((X,), plain_mean, n_resamples=300, seed=np.random.default_rng(1))
    np.testing.assert_allclose(found.bootstrap_distribution, expected.bootstrap_distribution)


def test_a_sum_that_floats_cannot_hold(monkeypatch):
    monkeypatch.setattr(Allowance, "remains", True)  # The results all tie, so no extreme shows the fault.

    def parity(x):
        return x.sum() % 2

    data = np.array([2**53 + 2, 1, 1, 4, 6])
    values = mended(lambda: jackknife(data, parity), "worked out from means").values
    np.testing.assert_array_equal(values, [0, 1, 1, 0, 0])


def test_a_statistic_that_mixes_the_resamples_of_a_batch():
    def deviation(x, axis):
        return np.mean(np.abs(x - np.asarray(x).mean()), axis=axis)

    found = mended(lambda: bootstrap((X[:50],), deviation, n_resamples=200, seed=1), "on a batch")
    expected = bootstrap((X[:50],), lambda x: deviation(x, -1), n_resamples=200, seed=1)
    np.testing.assert_allclose(found.bootstrap_distribution, expected.bootstrap_distribution)
    np.testing.assert_allclose(found.confidence_interval, expected.confidence_interval)


@pytest.mark.parametrize("raises", [False, True])
def test_compiled_code_that_is_wrong_on_some_resamples(raises, monkeypatch):
    def run():
        return bootstrap((X,), lambda x: np.mean(x * x[::-1]), n_resamples=500, seed=1)

    monkeypatch.setattr(cache, "BETWEEN_CALLS", cache.CodeCache(most_entries=64))
    expected, right = run(), general.GeneralStatistic._run
    limit = np.quantile(expected.bootstrap_distribution, 0.99)

    def faulty(self, compiled, samples):
        values = right(self, compiled, samples)
        if raises and np.any(values > limit):
            raise IndexError("no such element")
        return values + (values > limit)

    monkeypatch.setattr(general.GeneralStatistic, "_run", faulty)
    found = mended(run, "compiled, it .* on resample .*Starting again, in Python")
    np.testing.assert_allclose(found.bootstrap_distribution, expected.bootstrap_distribution)


def test_an_error_in_python_is_the_users():
    def checked(x):
        if isinstance(x, np.ndarray) and x.mean() > X.mean() + 0.03:
            raise KeyError("too high")
        return x.mean()

    with pytest.raises(KeyError, match="too high") as error:
        bootstrap((X,), checked, seed=1)
    assert "on resample" in error.value.__notes__[-1]
