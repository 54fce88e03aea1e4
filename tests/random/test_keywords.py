"""Each method of `rng` takes the parameters of its namesake in `logpdf` as keywords, and means that family by them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mcmc_engine.compiler.policy import NUMBA, TRACED
from mcmc_engine.distributions.families import FAMILIES
from mcmc_engine.distributions.rng import Rng
from tests.logpdf.test_families import COV, EXAMPLES, MEAN, SHARES, assert_same_bits_as_python, draws_of
from tests.random.fit import assert_counts, assert_follows
from tests.random.test_scalar_draws import EXTREMES


@pytest.mark.parametrize("name", FAMILIES)
def test_keywords_draw_from_the_family(name):
    """`test_families.py` holds those draws to the density."""
    dimension = {"dimension": 3} if name in ("lkj_cholesky", "zero_sum_normal") else {}
    found = getattr(Rng.seeded(1), name)(**EXAMPLES[name], **dimension, size=20)
    np.testing.assert_array_equal(found, draws_of(name, 20), strict=True)


@pytest.mark.parametrize("route", [TRACED, NUMBA])
def test_both_sets_of_names_compile(route):
    def function(rng):
        total = (
            rng.normal(MEAN, sigma=2)[1] + rng.lognormal(mu=MEAN, sigma=2)[1] + rng.weibull(shape=2, scale=SHARES)[1]
        )
        total += rng.pareto(shape=2, scale=SHARES)[1] + rng.poisson(rate=SHARES)[1] + rng.gamma(2, rate=SHARES)[1]
        total += rng.negative_binomial(mu=30, phi=SHARES)[1] + rng.exponential(scale=SHARES)[1]
        total += rng.multinomial(n=90, p=SHARES)[0] + rng.normal_mixture(weights=SHARES, mu=MEAN, sigma=2)
        total += rng.ordered_probit(eta=0.5, cutpoints=(0.0, 1.0)) + rng.hurdle_poisson(rate=30, p_zero=0.1)
        return total + rng.inverse_wishart(df=4, scale=COV)[1, 0] + rng.zero_sum_normal(sigma=2, dimension=3)[1]

    assert_same_bits_as_python(function, route)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("normal", {"loc": 0, "mu": 1}),
        ("normal", {"sigma": 1, "scale": 1}),
        ("lognormal", {"mean": 0, "mu": 0}),
        ("poisson", {"lam": 1, "rate": 1}),
        ("negative_binomial", {"n": 3, "phi": 0.5}),
        ("negative_binomial", {"n": 3, "p": 0.5, "mu": 1, "phi": 1}),
        ("negative_binomial", {"mu": 3}),
        ("weibull", {"a": 2, "scale": 3}),
        ("pareto", {"a": 2, "scale": 3}),
        ("pareto", {"shape": 2}),
        ("multinomial", {"n": 2, "pvals": SHARES, "p": SHARES}),
    ],
)
def test_a_mix_of_names_is_refused(name, keywords):
    with pytest.raises(ValueError, match=rf"rng\.{name} takes either NumPy's .* or logpdf's"):
        getattr(Rng.seeded(1), name)(**keywords)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("normal", {"loc": 1, "scale": 2}),
        ("lognormal", {"mean": 1, "sigma": 2}),
        ("poisson", {"lam": 3}),
        ("negative_binomial", {"n": 3, "p": 0.2}),
        ("weibull", {"a": 2}),
        ("pareto", {"a": 2}),
        ("multinomial", {"n": 9, "pvals": SHARES}),
    ],
)
def test_numpys_keywords_are_its_positional_arguments(name, keywords):
    found = getattr(Rng.seeded(1), name)(**keywords, size=4)
    np.testing.assert_array_equal(found, getattr(Rng.seeded(1), name)(*keywords.values(), 4), strict=True)


def test_a_hurdle_is_cleared_however_unlikely_that_was():
    rng, size = Rng.seeded(1), 10**5
    assert (rng.hurdle_poisson(1e-200, 0, size) == 1).all()
    assert_follows(rng.hurdle_negative_binomial(3e-12, 1e-12, 0, size), stats.logser(0.75))
    counts = np.bincount(np.minimum(rng.hurdle_negative_binomial(0.5, np.inf, 0, size), 4))
    assert_counts(counts, [0, *stats.poisson(0.5).pmf([1, 2, 3]), stats.poisson(0.5).sf(3)])


@given(
    name=st.sampled_from(
        [name for name, family in FAMILIES.items() if not (family.variate_axes or family.parameter_axes)]
    ),
    values=st.lists(EXTREMES, min_size=4, max_size=4),
)
@settings(max_examples=500)
def test_any_parameters_give_an_error_or_a_draw_within_bounds(name, values):
    parameters = dict(zip(EXAMPLES[name], values, strict=False))
    try:
        draws = getattr(Rng.seeded(1), name)(**parameters, size=20)
    except ValueError as error:
        assert "needs" in str(error) or "above 2**" in str(error)
    else:
        low, high = FAMILIES[name].variate_bounds(parameters)
        assert np.all((low <= draws) & (draws <= high))
