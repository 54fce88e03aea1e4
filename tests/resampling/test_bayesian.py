import functools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import accuracy_score

from mcmc_engine.compiler import policy
from mcmc_engine.resampling import bayesian_bootstrap, general, reweighted
from mcmc_engine.resampling.groups import as_groups
from mcmc_engine.resampling.summarised import SummarisedStatistic
from mcmc_engine.resampling.weighting import prepare_weighted
from tests.auditing import mended
from tests.random.fit import assert_counts, assert_follows, assert_mean, assert_moments

pytestmark = pytest.mark.filterwarnings("error")  # The audit must have nothing to mend.

GENERATOR = np.random.default_rng(1)
X, Y = GENERATOR.exponential(size=(2, 30))
LABELS = GENERATOR.permutation(np.repeat(np.arange(8), [1, 2, 5, 7] * 2))
SCHEMES = pytest.mark.parametrize(
    "scheme",
    [{}, {"strata": LABELS < 3}, {"clusters": LABELS}, {"clusters": LABELS, "strata": LABELS < 3}],
    ids=["simple", "strata", "clusters", "both"],
)


def draws(data, statistic, n_resamples=50_000, **options):
    return bayesian_bootstrap(data, statistic, n_resamples=n_resamples, seed=1, **options).bootstrap_distribution


def weights_of(size, n_resamples, **options):
    """The weights of each draw, as rows."""
    return draws((np.zeros(size),), lambda x, weights, axis: np.moveaxis(weights + 0, -1, 0), n_resamples, **options).T


def batched_mean(x, weights, axis):
    return np.sum(x * weights, axis=axis)


def dot(x, weights):
    return x @ weights


def dirichlet_variance(x):
    return x.var() / (len(x) + 1)


@pytest.mark.parametrize("statistic", [np.mean, np.average, batched_mean, dot])
def test_the_mean_has_its_exact_posterior(statistic):
    assert_moments(draws((X,), statistic), X.mean(), dirichlet_variance(X))
    assert_follows(draws((np.arange(12) < 3,), statistic), stats.beta(3, 9))


def test_the_interval_is_that_of_the_beta_law():
    run = functools.partial(bayesian_bootstrap, [1, 0, 0, 1, 0, 0, 0], np.mean, confidence_level=0.8, seed=2)
    law, result, error = stats.beta(2, 5), run(), np.sqrt(0.8 * 0.2 / 9999)
    np.testing.assert_allclose(law.cdf(result.confidence_interval), [0.1, 0.9], atol=4 * np.sqrt(0.1 * 0.9 / 9999))
    low, high = run(alternative="less").confidence_interval
    assert low == -np.inf and law.cdf(high) == pytest.approx(0.8, abs=4 * error)
    assert result.estimate == 2 / 7 and abs(result.bias) < 4 * law.std() / np.sqrt(9999)
    assert result.standard_error == pytest.approx(result.bootstrap_distribution.std(ddof=1))


@pytest.mark.parametrize(("statistic", "level"), [(np.median, 0.5), (functools.partial(np.quantile, q=0.2), 0.2)])
def test_a_quantile_has_its_binomial_posterior(statistic, level):
    data, found = np.sort(X[:6]), draws((X[:6],), statistic)
    assert np.isin(found, data).all()
    assert_counts(np.bincount(np.searchsorted(data, found), minlength=6), stats.binom(5, level).pmf(range(6)))


def test_strata_clusters_and_unpaired_samples_have_their_closed_forms():
    assert_mean(draws((X,), np.var), X.var() * 30 / 31)
    high = X > 1
    variance = sum(part.mean() ** 2 * dirichlet_variance(X[part]) for part in (high, ~high))
    assert_moments(draws((X,), np.mean, strata=high), X.mean(), variance)
    means = X.reshape(5, 6).mean(axis=0)
    assert_moments(draws((X,), np.mean, clusters=np.arange(30) % 6), X.mean(), dirichlet_variance(means))
    assert_moments(draws((X,), np.sum, clusters=LABELS), X.sum(), 64 * dirichlet_variance(np.bincount(LABELS, X)))
    apart = draws((X, Y), lambda x, y: x.mean() - y.mean())
    assert_moments(apart, X.mean() - Y.mean(), dirichlet_variance(X) + dirichlet_variance(Y))
    paired = draws((X, Y), lambda x, y: x.mean() - y.mean(), paired=True)
    assert_moments(paired, X.mean() - Y.mean(), dirichlet_variance(X - Y))


def test_weights_are_in_the_order_of_the_data():
    weights = weights_of(30, 20_000, clusters=LABELS, strata=LABELS < 3)
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    of_clusters = weights[:, np.unique(LABELS, return_index=True)[1]]
    np.testing.assert_array_equal(weights, of_clusters[:, LABELS])
    np.testing.assert_allclose(of_clusters[:, :3].sum(axis=1) / of_clusters.sum(axis=1), 3 / 8)
    assert_follows(of_clusters[:, 7] / of_clusters[:, 3:].sum(axis=1), stats.beta(1, 4))


@SCHEMES
def test_summaries_are_weighted_as_numpy_weights_them(scheme):
    def plain(x, y):
        return np.mean(x * y), np.std(x), np.percentile(y, 35), np.median(x), np.quantile(x, 0), np.quantile(x, 1)

    def weighted(x, y, weights):
        quantile = functools.partial(np.quantile, weights=weights, method="inverted_cdf")
        deviation = np.sqrt(np.cov(x, aweights=weights, ddof=0))
        return (x * y) @ weights, deviation, quantile(y, 0.35), quantile(x, 0.5), x.min(), x.max()

    data = np.column_stack([X, Y]), np.column_stack([Y, -X])
    fast, slow = (draws(data, statistic, 100, paired=True, **scheme) for statistic in (plain, weighted))
    np.testing.assert_allclose(fast, slow, rtol=1e-12, strict=True)


def test_sums_and_degrees_of_freedom_count_the_observations():
    def statistic(x):
        return np.sum(x > 1), np.mean(x > 1), x.var(ddof=1), x.var()

    total, share, unbiased, variance = draws((X,), statistic, 100)
    np.testing.assert_allclose([total, unbiased], [30 * share, variance * 30 / 29])


@given(
    st.lists(st.integers(-3, 3) | st.sampled_from([0.25, 1e12]), min_size=2, max_size=12),
    st.sampled_from([0, 0.1, 1e6]),
)
def test_outliers_offsets_and_ties_cost_no_digits(values, offset):
    x, weights = np.array(values) + offset, weights_of(len(values), 20)
    mean, variance, median = draws((x,), lambda x: (x.mean(), x.var(), np.median(x)), 20)
    np.testing.assert_allclose(mean, weights @ x, rtol=1e-9, atol=1e-12)
    exact = np.einsum("ri,rj,ij->r", weights, weights, np.subtract.outer(x, x) ** 2) / 2
    np.testing.assert_allclose(variance, exact, rtol=1e-9)
    np.testing.assert_array_equal(median, [np.quantile(x, 0.5, weights=w, method="inverted_cdf") for w in weights])


def test_rounding_does_not_decide_a_quantile_between_two_strata():
    lower = np.median(X) > X
    assert np.all(draws((X,), np.median, 1000, strata=lower) == X[lower].max())


def test_a_share_of_missing_values_is_weighted():
    gappy = np.where(X > 1, np.nan, X)
    np.testing.assert_array_equal(draws((gappy,), lambda x: np.mean(np.isnan(x)), 20), draws((X > 1,), np.mean, 20))


def test_a_mean_that_cancels_is_still_weighted():
    table = stats.zscore(np.random.default_rng(2).normal(size=(200, 3)))
    np.testing.assert_allclose(draws((table,), np.mean, 50), draws((table,), dot, 50), atol=1e-14)


@SCHEMES
def test_np_average_runs_in_kernels_and_only_it_is_weighted(scheme):
    def difference(x, y, weights):
        return np.average(x, weights=weights[0]) - np.average(y * y, weights=weights[1])

    twice = {name: (labels, labels) for name, labels in scheme.items()}
    groups = as_groups((X, Y), 0, False, **twice)
    assert isinstance(prepare_weighted(difference, groups, None, None, None)[0], SummarisedStatistic)
    expected = draws((X, Y), lambda x, y, weights: x @ weights[0] - (y * y) @ weights[1], 100, **twice)
    np.testing.assert_allclose(draws((X, Y), difference, 100, **twice), expected, atol=1e-14)
    centred = draws((X,), lambda x, weights: np.average(x, weights=weights) - x.mean(), 100, **scheme)
    np.testing.assert_allclose(centred, draws((X,), dot, 100, **scheme) - X.mean(), atol=1e-14)


def test_a_sample_may_be_called_weights():
    found = draws((X, Y), lambda heights, weights: np.mean(weights / heights**2), 20, paired=True)
    np.testing.assert_array_equal(found, draws((Y / X**2,), np.mean, 20))


def test_sample_weight_averages_one():
    counted = functools.partial(accuracy_score, normalize=False)
    found = draws((X > 1, Y > 1), counted, 30, paired=True)
    np.testing.assert_allclose(found, 30 * draws(((X > 1) == (Y > 1),), np.mean, 30))


def looped(x, weights):
    total = 0.0
    for i in range(len(x)):
        if x[i] > 0:
            total += weights[i] * x[i]
    return total


@pytest.mark.parametrize("statistic", [dot, looped])
def test_a_statistic_with_weights_is_compiled(statistic, monkeypatch):
    monkeypatch.setattr(policy, "WORTH_COMPILING", 2000)
    runs, run = [], general.GeneralStatistic._run
    monkeypatch.setattr(general.GeneralStatistic, "_run", lambda *arguments: runs.append(1) or run(*arguments))
    np.testing.assert_allclose(draws((X,), statistic, 300, threads=3), draws((X,), np.mean, 300), rtol=1e-12)
    assert runs


@pytest.mark.parametrize(("statistic", "count"), [(np.var, 100_000), (np.median, 100_000), (batched_mean, 500)])
def test_threads_and_batches_change_nothing(statistic, count):
    run = functools.partial(draws, (X,), statistic, count)
    np.testing.assert_array_equal(run(threads=1), run(threads=4, batch=3))


@pytest.mark.parametrize("statistic", [np.var, batched_mean])
def test_memory_does_not_grow_with_n_times_resamples(statistic):
    data = np.random.default_rng(3).normal(size=5000)
    draws((data,), statistic, 2)
    tracemalloc.start()
    draws((data,), statistic, 5000, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e7  # The weights would take 2e8.


@pytest.mark.parametrize("statistic", [np.mean, np.average, lambda x: x.std() / np.median(x)])
def test_a_kernel_that_is_wrong_on_one_draw(statistic, monkeypatch, no_time_to_spare):
    run = functools.partial(draws, (np.column_stack([X, Y]),), statistic, 300, clusters=LABELS)
    expected, right = run(), reweighted.pooled_moments

    def faulty(*arguments):
        right(*arguments)
        arguments[-1][123, 0] = 5000.0

    monkeypatch.setattr(reweighted, "pooled_moments", faulty)
    np.testing.assert_allclose(mended(run, "weighting 123"), expected)


@pytest.mark.parametrize("statistic", [np.mean, np.average, np.median, dot])
def test_data_as_users_hold_them(statistic):
    whole = np.rint(20 * X)
    expected, frozen = draws((whole,), statistic, 20), np.repeat(whole, 2)[::2]
    frozen.flags.writeable = False
    for data in [whole.tolist(), whole.astype(np.uint8), frozen, pd.Series(whole, whole, "Int64")]:
        np.testing.assert_allclose(draws(data, statistic, 20), expected, rtol=1e-14)
    np.testing.assert_allclose(draws(pd.DataFrame({"a": whole, "b": -whole}), statistic, 20)[0], expected, rtol=1e-14)
    np.testing.assert_allclose(draws((np.stack([X, whole]),), statistic, 20, axis=1)[1], expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statistic": np.max}, "takes no weights.*Give it an argument `weights`"),
        ({"statistic": lambda x: np.asarray(x).mean()}, "takes no weights"),
        ({"statistic": lambda x, weights: x.mean()}, "never uses weights"),
        ({"statistic": lambda x, axis, sample_weight=None: x.mean(axis)}, "never uses sample_weight"),
        ({"data": (X, Y), "statistic": lambda x, y, weights: x @ weights[0] - y.mean()}, r"never uses weights\[1\]"),
        ({"statistic": functools.partial(np.average, weights=Y)}, "weights of its own"),
        ({"data": (X > 1, Y > 1), "statistic": accuracy_score}, "paired=True"),
        ({"data": (X, Y), "statistic": lambda x, y, weights: (x * y) @ weights}, "weights is a tuple"),
        ({"data": (np.append(X, np.nan),)}, "nan on the data"),
        ({"statistic": "mean"}, "must be a function"),
        ({"confidence_level": 95}, "such as 0.95"),
        ({"alternative": "both"}, "alternative must"),
        ({"n_resamples": 0}, "n_resamples"),
        ({"clusters": np.zeros(30)}, "at least two"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        bayesian_bootstrap(**{"data": (X,), "statistic": np.mean} | options)
