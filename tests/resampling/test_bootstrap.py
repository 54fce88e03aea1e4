import functools
import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mcmc_engine.compiler import policy
from mcmc_engine.resampling import bootstrap, general, intervals
from mcmc_engine.resampling.forms import prepare
from mcmc_engine.resampling.groups import as_groups
from mcmc_engine.resampling.summarised import SummarisedStatistic
from mcmc_kernels.random.stream import Stream
from mcmc_kernels.resampling.indices import fill_resamples
from mcmc_kernels.resampling.summaries import tiled_moments
from tests.random.fit import assert_counts, assert_follows, assert_mean

GENERATOR = np.random.default_rng(1)
X, Y = GENERATOR.exponential(size=41), GENERATOR.normal(size=30)
Z = X + GENERATOR.normal(size=41)
TABLE = GENERATOR.exponential(size=(20, 2, 3))


def opaque(statistic):
    """The same statistic, in a form that no fast kernel recognises."""
    return lambda *samples, axis=-1: statistic(*map(np.asarray, samples), axis=axis)


def difference(x, y, axis):
    return np.mean(x, axis=axis) - np.median(y, axis=axis)


def correlation(x, y, axis):
    return stats.pearsonr(x, y, axis=axis)[0]


@pytest.mark.parametrize(
    ("data", "statistic", "options"),
    [
        ((X,), np.mean, {"method": "percentile"}),
        ((X,), np.std, {"method": "basic", "alternative": "less"}),
        ((X,), np.var, {"confidence_level": 0.8, "alternative": "greater"}),
        ((X, Y), difference, {}),
        ((X, Z), correlation, {"paired": True}),
        ((TABLE,), np.mean, {}),
        ((TABLE.T,), stats.skew, {"axis": 2}),
        ((TABLE, TABLE[:9, :1] ** 2), difference, {"method": "basic"}),
        ((X,), lambda x, axis: np.stack([x.mean(axis), x.std(axis)]), {}),
    ],
)
def test_agrees_with_scipy(data, statistic, options):
    ours = bootstrap(data, statistic, seed=1, **options)
    # On the same resamples the intervals are equal, and the resamples have the same distribution.
    same = stats.bootstrap(data, statistic, n_resamples=0, bootstrap_result=ours, **options)
    np.testing.assert_allclose(ours.confidence_interval, same.confidence_interval, rtol=1e-9, strict=True)
    np.testing.assert_allclose(ours.standard_error, same.standard_error, rtol=1e-9, strict=True)
    theirs = stats.bootstrap(data, statistic, rng=1, **options).bootstrap_distribution
    assert stats.ks_2samp(ours.bootstrap_distribution, theirs, axis=-1, method="asymp").pvalue.min() > 1e-4


@pytest.mark.parametrize(
    "scheme", [{}, {"strata": np.arange(41) % 3}, {"block_size": 4}], ids=["simple", "strata", "blocks"]
)
@pytest.mark.parametrize(
    "statistic",
    [
        lambda x, z, axis: np.std(x - z, axis=axis, ddof=1) / x.mean(axis),
        lambda x, z, axis: np.sum(x > 1, axis=axis) + np.percentile(z, [0, 10, 50, 100], axis=axis),
        lambda x, z, axis: (np.median(x, axis=axis), np.quantile(np.abs(z), 0.33, axis=axis)),
    ],
)
def test_the_fast_kernels_give_what_the_statistic_gives(statistic, scheme):
    data, options = (np.stack([X, Z]), np.stack([Z, X**2])), {"paired": True, "axis": 1, "n_resamples": 500, "seed": 2}
    assert isinstance(prepare(statistic, as_groups(data, 1, True), None, None, None)[0], SummarisedStatistic)
    fast, plain = (bootstrap(data, form, **options, **scheme) for form in (statistic, opaque(statistic)))
    np.testing.assert_allclose(fast.bootstrap_distribution, plain.bootstrap_distribution, rtol=1e-12, atol=1e-14)
    if "block_size" not in scheme:  # There, one deletes blocks and the other adds up single deletions.
        np.testing.assert_allclose(fast.confidence_interval, plain.confidence_interval, rtol=1e-9)


@pytest.mark.parametrize(
    "statistic", [np.median, functools.partial(np.quantile, q=0.9), lambda x: np.quantile(x, 0.8) - np.quantile(x, 0.3)]
)
@pytest.mark.parametrize("n", [4, 5])
def test_quantiles_have_the_exact_bootstrap_distribution(statistic, n):
    data = np.array([0.0, 1.0, 10.0, 100.0, 1000.0])[:n]
    exact = np.round([statistic(np.array(resample)) for resample in itertools.product(data, repeat=n)], 6)
    values, counts = np.unique(exact, return_counts=True)
    found = bootstrap((data,), statistic, n_resamples=300_000, seed=3).bootstrap_distribution.round(6)
    assert np.isin(found, values).all()
    assert_counts(np.bincount(np.searchsorted(values, found), minlength=len(values)), counts)


@pytest.mark.parametrize("n", [3, 7, 2**15, 2**15 + 1, 100_003])
def test_indices_are_uniform_and_independent(n):
    keys = np.random.PCG64(n).random_raw((10**6 // n, 4))
    fill_resamples(as_groups([np.zeros(n)], 0, False)[0].scheme(), keys, out := np.empty((len(keys), n), np.int64))
    assert_follows(out.ravel(), stats.randint(0, n))
    classes = min(n, 8)
    for digits in (out.ravel() * classes // n, out.ravel() % classes):
        shares = np.bincount(np.arange(n) % classes)
        assert_counts(np.bincount(digits[:-1:2] * classes + digits[1::2]), np.outer(shares, shares).ravel())


@pytest.mark.parametrize("statistic", [np.mean, np.median])
def test_nominal_coverage(statistic):
    data = np.random.default_rng(4).gamma(3, size=(1000, 100))
    truth = getattr(stats.gamma(3), statistic.__name__)()
    found = [bootstrap((x,), statistic, n_resamples=999, confidence_level=0.9, seed=i) for i, x in enumerate(data)]
    low, high = np.array([result.confidence_interval for result in found]).T
    assert_mean(np.column_stack([truth < low, high < truth]), 0.05)


def test_bias_and_error_have_their_closed_forms():
    result = bootstrap((X,), np.var, n_resamples=10**6, seed=5)
    assert result.estimate == X.var()
    assert abs(result.bias + X.var() / len(X)) < 4 * result.standard_error / 1000
    labels = np.where(X > 1, "high", "low")
    within = sum((labels == label).sum() * X[labels == label].var() for label in ("high", "low")) / len(X) ** 2
    values = bootstrap((X,), np.mean, strata=labels, n_resamples=10**5, seed=5).bootstrap_distribution
    assert_mean((values - X.mean()) ** 2, within)
    block_means = np.array([np.roll(X[:40], -start)[:5].mean() for start in range(40)])
    values = bootstrap((X[:40],), np.mean, block_size=5, n_resamples=10**5, seed=5).bootstrap_distribution
    assert_mean((values - X[:40].mean()) ** 2, block_means.var() / 8)


@pytest.mark.parametrize("n", [1025, 2048, 5000])
def test_long_samples_are_resampled_exactly_in_tiles(n):
    def resampled(data, statistic):
        return bootstrap(
            data, statistic, paired=True, n_resamples=20_000, seed=n, method="basic"
        ).bootstrap_distribution

    # How often one observation is drawn, at each end of a tile and of the data, and how often a pair is drawn together.
    marks = (np.arange(n) == np.array([[0], [1023], [1024], [n - 2]])).T
    counts = resampled((marks,), np.sum)
    for row in counts:
        assert_counts(
            np.bincount(row.astype(int).clip(max=5)), np.diff(stats.binom(n, 1 / n).cdf([-1, 0, 1, 2, 3, 4, n]))
        )
    assert_mean(counts[0] * counts[2], 1 - 1 / n)
    x = np.sort(np.random.default_rng(n).exponential(size=n))
    mean, variance, twice = resampled((x, 2 * x), lambda x, y: (x.mean(), x.var(), y.mean()))
    assert_mean(
        np.column_stack([mean, (mean - x.mean()) ** 2, variance]), [x.mean(), x.var() / n, x.var() * (1 - 1 / n)]
    )
    np.testing.assert_allclose(twice, 2 * mean)


def test_an_offset_costs_no_digits():
    x = np.random.default_rng(1).normal(size=3000)
    rows, keys = (x + 1e9)[None], np.random.PCG64(1).random_raw((50, 4))
    found, plain = np.empty((2, 50, 1, 2))
    for data, out in ((rows, found), (rows - 1e9, plain)):
        tiled_moments(Stream.seeded(0), keys, data, np.empty(3000, np.uint32), out)
    np.testing.assert_allclose(found[..., 1], plain[..., 1], rtol=1e-9)


def test_strata_keep_their_places_and_blocks_their_order():
    labels, whole = np.arange(10) % 3, {"statistic": lambda x: x, "n_resamples": 200, "seed": 6}
    resamples = bootstrap((np.arange(10),), strata=labels, **whole, method="basic").bootstrap_distribution
    assert np.all(resamples % 3 == labels[:, None]) and len(np.unique(resamples[0])) == 4
    resamples = bootstrap((np.arange(10),), block_size=4, **whole, method="basic").bootstrap_distribution
    assert np.all(np.diff(resamples, axis=0)[[0, 1, 2, 4, 5, 6, 8]] % 10 == 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("statistic", [np.mean, np.median, np.std, np.max, opaque(np.mean)])
def test_equal_values_give_a_point(statistic):
    result = bootstrap((np.full(35, 0.1),), statistic, seed=1)
    low, high = result.confidence_interval
    assert low == high == pytest.approx(statistic(np.full(35, 0.1)), abs=1e-16)
    assert result.standard_error == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("statistic", [np.median, opaque(np.median), np.min])
def test_ties_give_a_finite_interval(statistic):
    data = np.repeat([1, 2, 3, 4, 5], [3, 9, 8, 9, 4])
    low, high = bootstrap((data,), statistic, seed=1).confidence_interval
    assert 1 <= low <= statistic(data) <= high <= 5 and low < high


def test_ties_with_the_estimate_survive_rounding():
    data = np.repeat([0.0, 1.0], [24, 6])
    plain, scaled = (bootstrap((x,), np.mean, seed=1).confidence_interval for x in (data, 0.1 * data + 0.7))
    np.testing.assert_allclose(0.1 * np.array(plain) + 0.7, scaled, rtol=1e-12)


def test_bca_is_linear_in_n():
    data, lengths = np.sort(np.random.default_rng(7).lognormal(size=2_000_000)), []
    low, high = bootstrap((data,), np.mean, n_resamples=20, seed=1).confidence_interval
    assert high - low < 8 * data.std() / np.sqrt(len(data)) and low < data.mean() < high

    def mean(x, axis):
        lengths.append(np.asarray(x).size)
        return x.mean(axis)

    groups = as_groups([data[::100]], 0, False)
    grouped = intervals.bca_acceleration(prepare(mean, groups, None, None, None)[0], groups)
    assert sum(lengths) <= 1001 * 20_000
    assert grouped == pytest.approx(stats.skew(data[::100]) / (6 * np.sqrt(20_000)), abs=0.003)


@pytest.mark.parametrize("statistic", [np.var, np.max])
def test_memory_does_not_grow_with_n_times_resamples(statistic):
    data = np.random.default_rng(8).normal(size=5000)
    bootstrap((data,), statistic, n_resamples=2, seed=1)
    tracemalloc.start()
    bootstrap((data,), statistic, n_resamples=5000, seed=1, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6  # The resamples would take 2e8.


def mean_step(x):
    total = 0.0
    for i in range(1, len(x)):
        total += abs(x[i] - x[i - 1])
    return total / len(x)


def test_compiled_called_threaded_and_batched_all_agree(monkeypatch):
    options = {"n_resamples": 2000, "seed": 9, "block_size": 3}
    called = bootstrap((X,), mean_step, **options, batch=7)
    monkeypatch.setattr(policy, "WORTH_COMPILING", 2000)
    runs, run = [], general.GeneralStatistic._run
    monkeypatch.setattr(general.GeneralStatistic, "_run", lambda *arguments: runs.append(1) or run(*arguments))
    compiled = bootstrap((X,), mean_step, **options, threads=4)
    assert runs
    np.testing.assert_allclose(compiled.bootstrap_distribution, called.bootstrap_distribution, rtol=1e-13)
    for statistic in (np.var, np.median):
        one, four = (bootstrap((X,), statistic, n_resamples=200_000, seed=9, threads=threads) for threads in (1, 4))
        np.testing.assert_array_equal(one.bootstrap_distribution, four.bootstrap_distribution)


@pytest.mark.parametrize(
    ("statistic", "compiled"),
    [(lambda x: np.mean(np.exp(x)) / np.mean(x * x[0]), True), (lambda x: np.mean(np.sort(x)[3:-3]), False)],
)
def test_numpy_calls_are_traced_or_left_to_numpy(statistic, compiled):
    prepared = prepare(statistic, as_groups([X], 0, False), None, None, None)[0]
    assert bool(prepared._compile([np.stack([X, Z])], 10**9)) == compiled


def test_an_earlier_result_is_kept_and_added_to():
    first = bootstrap((X,), np.mean, n_resamples=100, seed=1)
    more = bootstrap((X,), np.mean, n_resamples=100, seed=1, bootstrap_result=first).bootstrap_distribution
    np.testing.assert_array_equal(more[:100], first.bootstrap_distribution)
    assert len(np.unique(more)) == 200
    assert (
        bootstrap((X,), np.mean, n_resamples=0, bootstrap_result=first).confidence_interval == first.confidence_interval
    )


@pytest.mark.parametrize("statistic", [np.mean, np.ptp, max])
def test_data_and_seeds_as_users_hold_them(statistic):
    whole = np.arange(100, 200, 2) ** 2 % 251
    run = functools.partial(bootstrap, statistic=statistic, n_resamples=99)
    expected = run((whole.astype(float),), seed=1).confidence_interval
    held = [whole.tolist(), whole.astype(np.uint8), np.repeat(whole, 2)[::2], pd.Series(whole, whole, "Int64")]
    for data in [*held, *([sample] for sample in held), whole[None]]:
        assert run(data, rng=1).confidence_interval == expected
    for make in (np.random.default_rng, np.random.RandomState, np.random.SeedSequence):
        assert run(whole, random_state=make(1)).standard_error == run(whole, rng=make(1)).standard_error


def test_nan():
    gappy = np.append(X, np.nan)
    with pytest.raises(ValueError, match="nan on the data"):
        bootstrap((gappy,), np.median)
    assert np.isfinite(bootstrap((gappy,), np.nanmean, seed=1).confidence_interval).all()
    with pytest.warns(RuntimeWarning, match="NaN on"):
        assert np.isnan(bootstrap(([0, 0, 1],), lambda x: x.mean() / x.std(), seed=1).confidence_interval).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": ()}, "one or more samples"),
        ({"data": ([1.0],)}, "from 2"),
        ({"data": (np.ma.masked_greater(X, 1),)}, "masked"),
        ({"data": (X, Y), "paired": True}, "same length"),
        ({"statistic": "mean"}, "must be a function"),
        ({"statistic": np.unique, "vectorized": False}, "shape"),
        ({"statistic": lambda x, axis: np.max(x)}, "reduce that axis"),
        ({"axis": 1}, "axis must"),
        ({"method": "normal"}, "method must"),
        ({"alternative": "both"}, "alternative must"),
        ({"confidence_level": 95}, "such as 0.95"),
        ({"n_resamples": 0}, "n_resamples"),
        ({"batch": 0}, "batch"),
        ({"seed": 1, "rng": 2}, "only one"),
        ({"strata": [1, 2]}, "one label for each"),
        ({"strata": X}, "coarser"),
        ({"strata": [None] + ["a"] * 40}, "missing label"),
        ({"block_size": 30}, "at most half"),
        ({"block_size": 2, "strata": X > 1}, "not both"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        bootstrap(**{"data": (X,), "statistic": np.mean} | options)
