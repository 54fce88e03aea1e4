import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mcmc_engine.compiler import policy
from mcmc_engine.resampling import bootstrap, general, intervals, jackknife, reweighted
from mcmc_engine.resampling.forms import prepare
from mcmc_engine.resampling.groups import as_groups
from mcmc_engine.resampling.summarised import SummarisedStatistic
from tests.auditing import mended
from tests.random.fit import assert_counts, assert_mean

pytestmark = pytest.mark.filterwarnings("error")  # The audit must have nothing to mend.

GENERATOR = np.random.default_rng(1)
LABELS = GENERATOR.permutation(np.repeat(np.arange(12), [1, 2, 3, 4, 5, 9] * 2))
X = GENERATOR.exponential(size=12)[LABELS] + GENERATOR.normal(size=48)
Y = X + GENERATOR.normal(size=48)


def in_batches(statistic):
    return lambda *samples, axis: statistic(*map(np.asarray, samples), axis=axis)


def one_by_one(statistic):
    return lambda *samples: statistic(*map(np.asarray, samples), axis=-1)


ROUTES = pytest.mark.parametrize("route", [lambda f: f, in_batches, one_by_one], ids=["kernel", "batch", "python"])


@ROUTES
@pytest.mark.parametrize("statistic", [np.mean, np.sum, np.var, np.median])
def test_three_unequal_clusters_have_the_enumerated_distribution(statistic, route):
    data, labels = np.array([0.0, 1, 10, 100, 1000, 10_000]), np.array(list("cbcabc"))
    exact = [
        statistic(np.concatenate([data[labels == label] for label in drawn]))
        for drawn in itertools.product("abc", repeat=3)
    ]
    values, counts = np.unique(np.round(exact, 4), return_counts=True)
    found = bootstrap((data,), route(statistic), clusters=labels, n_resamples=5000, seed=1).bootstrap_distribution
    assert np.isin(found.round(4), values).all()
    assert_counts(np.bincount(np.searchsorted(values, found.round(4)), minlength=len(values)), counts)


def test_variances_have_their_closed_forms():
    run = functools.partial(bootstrap, n_resamples=100_000, seed=2)
    values = run((X,), np.mean, clusters=np.arange(48) % 8).bootstrap_distribution
    assert_mean((values - X.mean()) ** 2, X.reshape(6, 8).mean(axis=0).var() / 8)
    totals = np.bincount(LABELS, X)
    values = run((X,), np.sum, clusters=LABELS, strata=LABELS < 4).bootstrap_distribution
    assert_mean((values - X.sum()) ** 2, 4 * totals[:4].var() + 8 * totals[4:].var())
    values = run((X, Y[:20]), lambda x, y: x.sum() - y.sum(), clusters=(LABELS, np.arange(20) // 2))
    exact = 12 * totals.var() + 10 * Y[:20].reshape(10, 2).sum(axis=1).var()
    assert_mean((values.bootstrap_distribution - values.estimate) ** 2, exact)


def test_coverage_under_intraclass_correlation():
    generator, missed = np.random.default_rng(3), []
    for seed in range(400):
        labels = np.repeat(np.arange(100), generator.integers(2, 15, 100))
        data = generator.normal(size=100)[labels] + generator.normal(size=len(labels))
        run = functools.partial(bootstrap, (data,), np.mean, n_resamples=499, confidence_level=0.9, seed=seed)
        missed.append([np.prod(run(**scheme).confidence_interval) > 0 for scheme in ({"clusters": labels}, {})])
    clustered, plain = np.transpose(missed)
    assert_mean(clustered, 0.1)
    assert plain.mean() > 0.3


@pytest.mark.parametrize("strata", [None, LABELS % 3], ids=["simple", "strata"])
@pytest.mark.parametrize("method", ["BCa", "basic"])
@pytest.mark.parametrize(
    "statistic",
    [
        lambda x, y, axis: np.std(x - y, axis=axis, ddof=1) / np.mean(x * x, axis=axis),
        lambda x, y, axis: np.sum(x > 1, axis=axis) + np.percentile(y, [50, 0, 51, 10, 100], axis=axis),
        lambda x, y, axis: (np.median(x, axis=axis), np.quantile(np.abs(y), 0.33, axis=axis)),
    ],
)
def test_the_fast_kernels_give_what_the_statistic_gives(statistic, method, strata):
    data, scheme = (np.column_stack([X, Y]), np.column_stack([Y, X**2])), {"clusters": LABELS, "strata": strata}
    assert isinstance(prepare(statistic, as_groups(data, 0, True, **scheme), None, None, None)[0], SummarisedStatistic)
    run = functools.partial(bootstrap, data, paired=True, n_resamples=300, method=method, seed=4, **scheme)
    fast, plain = run(statistic), run(in_batches(statistic))
    np.testing.assert_allclose(fast.bootstrap_distribution, plain.bootstrap_distribution, rtol=1e-12, atol=1e-14)
    np.testing.assert_allclose(fast.confidence_interval, plain.confidence_interval, rtol=1e-9)


@pytest.mark.parametrize("statistic", [np.mean, np.var, np.median, functools.partial(np.quantile, q=0.3)])
@given(
    st.lists(st.tuples(st.integers(-3, 3) | st.sampled_from([0.25, 1e12]), st.integers(0, 4)), max_size=12),
    st.sampled_from([0, 1e6, 1e12]),
)
def test_outliers_offsets_and_ties_cost_no_digits(statistic, rows, offset):
    values, labels = np.array([(1, 0), (2, 1), *rows]).T
    run = functools.partial(bootstrap, clusters=labels, n_resamples=20, method="basic", seed=5)

    def exact(x):
        x = np.asarray(x)
        return np.var(x - x[0]) if statistic is np.var else statistic(x)

    x, close = values + offset, functools.partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-12)
    close(run((x,), statistic).bootstrap_distribution, run((x,), exact).bootstrap_distribution)
    deleted = jackknife(x, statistic, clusters=labels)
    close(deleted.values, [exact(x[labels != label]) for label in dict.fromkeys(labels)])


@ROUTES
def test_bca_is_scipys_on_the_numbers_of_the_clusters(route):
    def of_clusters(numbers):
        return np.var(np.concatenate([X[number == LABELS] for number in numbers]))

    ours = bootstrap((X,), route(np.var), clusters=LABELS, n_resamples=999, seed=6)
    theirs = stats.bootstrap((np.arange(12),), of_clusters, n_resamples=0, bootstrap_result=ours)
    np.testing.assert_allclose(ours.confidence_interval, theirs.confidence_interval, rtol=1e-9)


def test_many_clusters_are_deleted_in_sets():
    generator = np.random.default_rng(7)
    labels = generator.integers(4000, size=10_000)
    data = generator.exponential(size=4000)[labels]
    groups = as_groups((data,), 0, False, clusters=labels)
    exact, in_sets = (
        intervals.bca_acceleration(prepare(statistic, groups, None, None, None)[0], groups)
        for statistic in (np.mean, in_batches(np.mean))
    )
    assert exact > 0.006 and in_sets == pytest.approx(exact, abs=0.003)


@ROUTES
def test_the_jackknife_of_equal_clusters_is_that_of_their_means(route):
    result = jackknife(X, route(np.mean), clusters=np.arange(48) % 8)
    assert result.standard_error == pytest.approx(X.reshape(6, 8).mean(axis=0).std(ddof=1) / np.sqrt(8))


@ROUTES
def test_the_jackknife_deletes_from_one_unpaired_sample_at_a_time(route):
    def difference(x, y, axis):
        return np.median(x, axis=axis) - np.std(y, axis=axis)

    pairs = np.arange(20) // 2
    expected = [difference(X[label != LABELS], Y[:20], 0) for label in dict.fromkeys(LABELS)]
    expected += [difference(X, Y[:20][pairs != label], 0) for label in range(10)]
    np.testing.assert_allclose(jackknife((X, Y[:20]), route(difference), clusters=(LABELS, pairs)).values, expected)


def test_equal_clusters_take_each_others_places():
    rows = np.arange(12)
    run = functools.partial(bootstrap, (rows,), lambda x: x, n_resamples=100, method="basic", seed=8)
    found = run(clusters=rows % 4, strata=rows % 2).bootstrap_distribution
    assert np.all(found // 4 == rows[:, None] // 4) and np.all(found % 2 == rows[:, None] % 2)
    assert np.all(found[4:] - found[:-4] == 4)
    np.testing.assert_array_equal(run(clusters=rows).bootstrap_distribution, run().bootstrap_distribution)


def slope(x, y):
    mean, above, below = x.mean(), 0.0, 0.0
    for i in range(len(x)):
        above, below = above + (x[i] - mean) * y[i], below + (x[i] - mean) ** 2
    return above / below


def traceable_slope(x, y):
    return np.sum((x - x.mean()) * y) / np.sum((x - x.mean()) ** 2)


@pytest.mark.parametrize(
    ("statistic", "labels", "route"),
    [(slope, LABELS, "numba"), (traceable_slope, np.arange(48) % 8, "traced"), (traceable_slope, LABELS, None)],
)
def test_compiled_code_suits_every_length(statistic, labels, route, monkeypatch):
    run = functools.partial(bootstrap, (X, Y), paired=True, clusters=labels, n_resamples=300, seed=9)
    expected = run(lambda x, y: np.polyfit(x, y, 1)[0], batch=7)
    monkeypatch.setattr(policy, "WORTH_COMPILING", 2000)
    routes, right = set(), general.GeneralStatistic._run
    monkeypatch.setattr(general.GeneralStatistic, "_run", lambda *given: routes.add(given[1].route) or right(*given))
    found = run(statistic, threads=3)
    assert routes == ({route} if route else set())
    np.testing.assert_allclose(found.bootstrap_distribution, expected.bootstrap_distribution, rtol=1e-10)
    np.testing.assert_allclose(found.confidence_interval, expected.confidence_interval, rtol=1e-9)


@pytest.mark.parametrize(("statistic", "count"), [(np.var, 200_000), (np.median, 100_000), (np.ptp, 1000)])
def test_threads_and_batches_change_nothing(statistic, count):
    run = functools.partial(bootstrap, (X,), statistic, clusters=LABELS, n_resamples=count, seed=10)
    one, other = run(threads=1), run(threads=4, batch=3)
    np.testing.assert_array_equal(one.bootstrap_distribution, other.bootstrap_distribution)


def test_an_earlier_result_is_kept_and_added_to():
    run = functools.partial(bootstrap, (X,), np.mean, clusters=LABELS, seed=1)
    first = run(n_resamples=50)
    more = run(n_resamples=50, bootstrap_result=first).bootstrap_distribution
    np.testing.assert_array_equal(more[:50], first.bootstrap_distribution)
    assert len(np.unique(more)) == 100
    assert run(n_resamples=0, bootstrap_result=first).confidence_interval == first.confidence_interval


def test_a_kernel_that_is_wrong_on_one_resample(monkeypatch, no_time_to_spare):
    right = reweighted.pooled_moments

    def faulty(*arguments):
        right(*arguments)
        arguments[-1][123, 0, 0] = 50.0

    monkeypatch.setattr(reweighted, "pooled_moments", faulty)
    run = functools.partial(bootstrap, (X,), clusters=LABELS, n_resamples=300, seed=1)
    found = mended(lambda: run(np.mean), "resample 123")
    np.testing.assert_allclose(found.bootstrap_distribution, run(one_by_one(np.mean)).bootstrap_distribution)


@pytest.mark.parametrize("statistic", [np.mean, np.median, np.std])
def test_equal_values_give_a_point(statistic):
    result = bootstrap((np.full(48, 0.1),), statistic, clusters=LABELS, seed=1)
    assert result.standard_error == 0 and result.confidence_interval.low == pytest.approx(result.estimate, abs=1e-16)


@pytest.mark.parametrize("statistic", [np.mean, np.ptp])
def test_data_and_labels_as_users_hold_them(statistic):
    whole, names = np.rint(20 * X + 100), np.array([f"school {label}" for label in LABELS])
    run = functools.partial(bootstrap, statistic=statistic, n_resamples=99, seed=1)
    expected = run((whole,), clusters=LABELS).confidence_interval
    frozen = np.repeat(LABELS, 2)[::2]
    frozen.flags.writeable = False
    unused = pd.Categorical(names, ["none", *np.unique(names)])
    dates = pd.Timestamp("2020-01-01") - pd.to_timedelta(LABELS, "D")
    for labels in [names, names.tolist(), (names,), pd.Series(names), unused, dates, frozen, LABELS / 2]:
        assert run((whole,), clusters=labels).confidence_interval == expected
    for data in [whole.tolist(), whole.astype(np.uint8), pd.Series(whole, dtype="Int64")]:
        assert run(data, clusters=LABELS).confidence_interval == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clusters": ["a"] * 48}, "at least two"),
        ({"clusters": LABELS[1:]}, "clusters needs one label for each of 48"),
        ({"clusters": np.where(LABELS == 3, np.nan, LABELS)}, "clusters has a missing label"),
        ({"clusters": np.ma.masked_equal(LABELS, 3)}, "clusters has masked"),
        ({"data": (pd.Series(X),), "clusters": pd.Series(LABELS)[::-1]}, "their clusters have pandas labels"),
        ({"clusters": pd.Series(LABELS), "strata": pd.Series(LABELS < 4)[::-1]}, "pandas labels"),
        ({"data": (X, Y)}, "clusters needs 2 array.*paired=True"),
        ({"strata": X > 1}, "one cluster but in different strata"),
        ({"strata": LABELS}, "Every stratum has one cluster"),
        ({"block_size": 2}, "clusters or block_size, not both"),
        ({"statistic": lambda x: x}, "shape must not depend"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        bootstrap(**{"data": (X,), "statistic": np.mean, "clusters": LABELS} | options)
