"""`logcdf` and `logsf` on every route, and the factors that they make in a trace."""

import inspect
import pickle

import mpmath as mp
import numba
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import mcmc_engine as mc
from mcmc_engine import logcdf, logpdf, logsf
from mcmc_engine.compiler.functions.fingerprint import digest
from mcmc_engine.compiler.passes.factors import find_factors
from mcmc_engine.distributions.families import FAMILIES
from mcmc_engine.distributions.rng import Rng
from tests.logpdf.derived import points_of
from tests.logpdf.test_families import EXAMPLES, SHARES
from tests.logpdf.test_logpdf import CASES, grid
from tests.tracing.conftest import Subject

INF = np.inf


def test_names_and_arguments_are_those_of_logpdf():
    assert logcdf.__all__ == logsf.__all__ == sorted(name for name, family in FAMILIES.items() if family.has_tails)
    for module in (logcdf, logsf):
        for name in module.__all__:
            function = getattr(module, name)
            assert inspect.signature(function) == inspect.signature(getattr(logpdf, name))
            assert pickle.loads(pickle.dumps(function)) is function
    with pytest.raises(AttributeError, match=r"`logpdf.dirichlet` has no distribution function.*gamma"):
        _ = logsf.dirichlet
    with pytest.raises(TypeError, match=r"missing.*'shape'.*gamma\(x, shape, scale=None, rate=None\)"):
        logsf.gamma(1.0)
    with pytest.raises(TypeError, match="not both"):
        logsf.gamma(1, 2, 3, rate=4)


def test_the_two_sides_never_share_compiled_code():
    def model_of(tail):
        return lambda x: tail(x, 0, 1)

    assert len({digest(model_of(module.normal)) for module in (logpdf, logcdf, logsf)}) == 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", logcdf.__all__)
def test_tails_add_up_the_density(name):
    parameters, (first, _, last) = EXAMPLES[name], points_of(name)
    lower, upper = (np.exp(getattr(module, name)([first, last], **parameters)) for module in (logcdf, logsf))

    def density(x):
        return np.exp(getattr(logpdf, name)(x, **parameters))

    if FAMILIES[name].support.kind == "integer":
        between = density(np.arange(first + 1, last + 1)).sum()
    else:
        first = max(first, parameters["mu"] - np.pi) if FAMILIES[name].support.kind == "circle" else first
        between = integrate.quad(density, first, last)[0]
    np.testing.assert_allclose([lower[1] - lower[0], upper[0] - upper[1]], between, rtol=1e-7)
    np.testing.assert_allclose(lower + upper, 1, rtol=1e-14)
    assert getattr(logcdf, name)([-INF, INF], **parameters).tolist() == [-INF, 0]
    assert getattr(logsf, name)([-INF, INF], **parameters).tolist() == [0, -INF]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [name for name in CASES if name in logcdf.__all__])
def test_invalid_parameters_give_minus_infinity_and_nan_gives_nan(name):
    _, values, invalid = CASES[name]

    def with_column(position, column):
        return grid([column if i == position else item for i, item in enumerate(values)])

    for function in (getattr(logcdf, name), getattr(logsf, name)):
        assert np.all(function(*grid(values)) <= 0)
        for position, bad in invalid.items():
            assert np.all(function(*with_column(position, bad)) == -INF)
        for position in range(len(values)):
            assert np.isnan(function(*with_column(position, [np.nan]))).all()


def test_a_vector_parameter_is_judged_row_by_row():
    cutpoints = np.array([[0, 1, 2], [0, 2, 1], [0, np.nan, 2]])
    found = logsf.ordered_probit([[1], [-1]], 0.5, cutpoints)
    np.testing.assert_allclose(found, [[stats.norm.logsf(0.5), -INF, np.nan], [0, -INF, np.nan]], rtol=1e-14)


def test_far_tails():
    with mp.workdps(40):
        pairs = [
            (logsf.gamma(2000, 2.5, rate=3), mp.gammainc(2.5, 6000, mp.inf, regularized=True)),
            (logcdf.gamma(1e-200, 7, 2), mp.gammainc(7, 0, 0.5e-200, regularized=True)),
            (logcdf.gamma(40, 2), 1 - 41 * mp.exp(-40)),
            (logcdf.normal(-1e4, 1, 2), mp.ncdf(-5000.5)),
            (logsf.poisson(900, 2), mp.gammainc(901, 0, 2, regularized=True)),
            (logsf.weibull(1e3, 4, 2), mp.exp(-(500**4))),
            (logcdf.beta(1e-9, 300, 2), mp.betainc(300, 2, 0, 1e-9, regularized=True)),
        ]
        for found, probability in pairs:
            assert found == pytest.approx(float(mp.log(probability)), rel=1e-12, abs=0)
    assert logcdf.weibull(2, 1000, 0.1) == 0  # Valid parameters, though the density underflows at most points.


def test_data_as_users_hold_it():
    expected = stats.binom.logsf([130, 200, 254], 255, [[0.2], [0.5]])
    for hold in (list, pd.Series, lambda x: np.array(x, np.uint8)):
        np.testing.assert_allclose(logsf.binomial(hold([130, 200, 254]), 255, [[0.2], [0.5]]), expected, rtol=1e-11)
    assert isinstance(logsf.normal(1, 0, 2), float)
    assert np.isnan(logsf.normal(np.ma.array([1.0, 2.0], mask=[False, True]), 0, 1)).tolist() == [False, True]


@pytest.mark.parametrize("name", logcdf.__all__)
def test_gradients_in_the_value_and_every_parameter(name):
    lower, upper, points = getattr(logcdf, name), getattr(logsf, name), points_of(name)
    names, is_count = list(EXAMPLES[name]), FAMILIES[name].support.kind == "integer"
    if is_count:
        points = np.minimum(points, FAMILIES[name].variate_bounds(EXAMPLES[name])[1] - 1)
    fixed = {key: value for key, value in EXAMPLES[name].items() if key == "n"}
    shares = [key for key, value in EXAMPLES[name].items() if value is SHARES]

    def function(x, factors):
        parameters = {key: EXAMPLES[name][key] * factors[k] for k, key in enumerate(names)} | fixed
        for key in shares:
            powers = SHARES ** factors[names.index(key)]
            parameters[key] = powers / powers.sum()
        return np.sum(lower(x, **parameters) + 2 * upper(x, **parameters))

    factors = {"factors": np.ones(len(names))}
    point, data = (factors, {"x": points}) if is_count else (factors | {"x": points}, {})
    Subject(function, point, data, spread=1e-3).check()


def test_numba_gives_what_python_does():
    def function(x, shape):
        of_gamma = logsf.gamma(x, shape, rate=2) + 2 * logsf.gamma(x, shape, scale=2) + logcdf.gamma(x, shape)
        return of_gamma, logcdf.von_mises(x, 1.0, shape), logsf.student_t(x, nu=shape, mu=0, sigma=1)

    arguments = np.array([-1, 0.5, 3, 5000, np.nan]), np.array([[2.5], [-1]])
    np.testing.assert_allclose(numba.njit(function)(*arguments), function(*arguments), rtol=1e-13)


DATA = {"y": np.array([0.5, 2.0, 1.5, 2.0]), "cut": np.array([False, True, False, True]), "limit": np.ones(4)}
CENSORED = [("gamma", [0, 2]), ("right-censored gamma", [1, 3])]
FACTORS = {
    "selected": (lambda a, y, cut: np.where(cut, logsf.gamma(y, a), logpdf.gamma(y, a)).sum(), CENSORED),
    "masked": (lambda a, y, cut: logsf.gamma(y[cut], a).sum() + logpdf.gamma(y[~cut], a).sum(), CENSORED),
    "SciPy's": (lambda a, y, cut: np.where(cut, stats.gamma(a).logsf(y), stats.gamma.logpdf(y, a)).sum(), CENSORED),
    "shifted": (
        lambda a, y, cut: np.where(cut, stats.gamma.logcdf(y, a, -1), stats.gamma.logpdf(y, a, -1)).sum(),
        [("left-censored scipy.stats.gamma", [1, 3]), ("scipy.stats.gamma", [0, 2])],
    ),
    "alone": (lambda a, y: logsf.gamma(y, a).sum(), []),
    "of a parameter": (lambda a: logcdf.normal(a, 0, 1) + logpdf.normal(a, 0, 1), [("normal", [0])]),
    "of other data": (
        lambda a, y, limit: np.sum(logpdf.gamma(y, a) + logsf.gamma(limit, a)),
        [("gamma", [0, 1, 2, 3])],
    ),
    "a normaliser": (lambda a, y, cut: np.where(cut, -logsf.gamma(y, a), logpdf.gamma(y, a)).sum(), CENSORED[:1]),
    "a skew": (lambda a, y: np.sum(logpdf.normal(y, a, 1) + logcdf.normal(y, a, 2)), [("normal", [0, 1, 2, 3])]),
}


@pytest.mark.parametrize("name", FACTORS)
def test_a_tail_is_a_factor_only_where_it_censors_data(name):
    function, expected = FACTORS[name]
    factors = find_factors(Subject(function, {"a": 2.0}, DATA).compiled.traced.with_densities[0])
    assert sorted((factor.density.family, factor.elements.tolist()) for factor in factors) == expected
    for factor in factors:
        assert factor.density.is_tail == ("censored" in factor.density.family)


def test_a_tail_draws_from_its_base():
    total = Subject(FACTORS["masked"][0], {"a": 2.0}, DATA).compiled.traced.with_densities[0]
    (tail,) = (factor.density for factor in find_factors(total) if factor.density.is_tail)
    assert tail.base is FAMILIES["gamma"] and tail.variate_bounds({"shape": 2.0}) == (0, INF)
    assert np.array_equal(tail.draw_variate(Rng.seeded(1), (5,), {"shape": 2.0}), Rng.seeded(1).gamma(2.0, size=5))


def test_tails_leave_a_hierarchy_and_its_priors_as_they_are():
    def log_density(theta, tau, y, cut):
        prior = logpdf.exponential(tau) + logcdf.normal(tau, 50, 1) + logpdf.normal(theta, 0, tau).sum()
        return prior + np.where(cut, logsf.normal(y, theta, 1), logpdf.normal(y, theta, 1)).sum()

    params = {"theta": mc.Real(4), "tau": mc.Positive()}
    model = mc.Model(log_density, params=params, data={"y": DATA["y"], "cut": DATA["cut"]})
    text = model.explain()
    assert "y[4] ~ normal in 2 element(s), observed" in text and "y[4] ~ right-censored normal in 2 element(s)" in text
    assert "terms that are no factor, in tau." in text and "NUTS rescales theta" in text
    assert np.median(model.structure.prior_quantiles.quantiles) == pytest.approx(np.log(np.log(2)), abs=0.4)
