"""A template must give each data set the density that a model of its own would."""

import numpy as np
import pytest
from scipy import special, stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.many.cases import Case
from mcmc_engine.many.fitter import Fitter
from mcmc_engine.many.forms import find_forms
from mcmc_engine.many.template import Template
from mcmc_engine.model.compilation import CompiledParts
from tests.exact import assert_follows
from tests.many import lines

PARAMS = {"a": mc.Real(), "b": mc.Real(3), "s": mc.Positive()}


def prior(a, b, s):
    return logpdf.normal(a, 0, 1) + np.sum(logpdf.normal(b, 0, 1)) + logpdf.lognormal(s, 0, 1)


LIKELIHOODS = {
    "a design": lambda a, b, s, X, y: logpdf.student_t(y, 4, a + X @ b, s),
    "counts": lambda a, b, X, k: logpdf.poisson(k, np.exp(a + X[:, 0] * b[0])),
    "by hand": lambda a, s, y: -len(y) * np.log(s) - np.sum((y - a) ** 2) / (2 * s**2),
    "its shape": lambda a, s, y: -y.shape[0] * np.log(s) - sum((y - a) ** 2) / (2 * s**2) + y.size,
    "standardised": lambda a, b, s, X, y: logpdf.normal(y, a + b[0] * (X[:, 0] - X[:, 0].mean()) / X[:, 0].std(), s),
    "groups": lambda b, s, group, y: logpdf.normal(y, b[group], s),
    "SciPy": lambda a, s, y, k: stats.norm.logpdf(y, a, s) - special.gammaln(k + 1),
    "logistic": lambda a, b, X, k: logpdf.bernoulli_logit(k > 1, a + X @ b),
    "a mixture": lambda a, s, y: np.logaddexp(logpdf.normal(y, a, s), logpdf.normal(y, 0, 1)) - np.log(s + y**2),
    "a scalar": lambda a, y, noise: logpdf.normal(y, a, noise),
    "where": lambda a, s, y: np.where(y > 0, logpdf.normal(y, a, s), mc.logcdf.normal(0, a, s)),
}


def dataset(rng, length):
    return {
        "X": rng.normal(size=(length, 3)),
        "y": rng.normal(size=length),
        "k": rng.poisson(2, length),
        "group": rng.integers(3, size=length),
        "noise": rng.uniform(1, 2),
    }


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_padded_rows_change_neither_the_density_nor_its_gradient(name):
    rng = np.random.default_rng(0)
    datasets = [dataset(rng, length) for length in (9, 2, 40, 17)]
    model = mc.Model(log_prior=prior, log_likelihood=LIKELIHOODS[name], params=PARAMS, data=datasets[0])
    template = Template(model, find_forms(model, list(map(Case, datasets)))[0][0])
    for data in datasets:
        point = {"a": rng.normal(), "b": rng.normal(size=3), "s": rng.uniform(0.5, 2)}
        shared, own = template.on(model.with_other_data(data)), model.with_data(data)
        assert shared.log_density(**point) == pytest.approx(own.log_density(**point), rel=1e-12)
        for key, slope in own.gradient(**point).items():
            np.testing.assert_allclose(shared.gradient(**point)[key], slope, rtol=1e-10, atol=1e-12)


def test_work_on_the_data_alone_is_not_in_the_gradient():
    datasets = [dataset(np.random.default_rng(0), length) for length in (9, 2, 40, 17)]
    model = mc.Model(log_prior=prior, log_likelihood=LIKELIHOODS["SciPy"], params=PARAMS, data=datasets[0])
    assert "gamma" not in Template(model, find_forms(model, list(map(Case, datasets)))[0][0]).source


@pytest.fixture
def models_built(monkeypatch):
    built, changed = [], CompiledParts.changed
    monkeypatch.setattr(CompiledParts, "changed", lambda *call: built.append(1) or changed(*call))
    return built


def test_data_sets_of_many_lengths_are_traced_once(models_built):
    mc.sample_many(lines.model(), lines.datasets(20), seed=1)
    assert len(models_built) == 1


def test_a_hierarchy_is_rescaled_in_a_template(models_built):
    def schools(mu, tau, theta, y, sd):
        prior = logpdf.normal(mu, 0, 5) + logpdf.normal(tau, 0, 5) + np.sum(logpdf.normal(theta, mu, tau))
        return prior + np.sum(logpdf.normal(y, theta, sd))

    rng, params = np.random.default_rng(0), {"mu": mc.Real(), "tau": mc.Positive(), "theta": mc.Real(8)}
    datasets = [{"y": rng.normal(0, 12, 8), "sd": rng.uniform(9, 18, 8)} for _ in range(6)]
    fits = mc.sample_many(mc.Model(schools, params=params, data=datasets[0]), datasets, seed=1)
    assert len(models_built) == 1
    assert fits.fit_stats["converged"].values.all()
    assert not fits.sample_stats["diverging"].any()


def series(a, y):
    return logpdf.normal(a, 0, 1) + np.sum(logpdf.normal(y[1:], a * y[:-1], 1))


def assert_exact_series(fits, datasets):
    for number, y in enumerate(datasets):
        precision = 1 + y[:-1] @ y[:-1]
        assert_follows(fits.posterior["a"][number], stats.norm(y[1:] @ y[:-1] / precision, precision**-0.5))


def test_a_function_that_cannot_take_padding_is_traced_for_each_length(models_built):
    rng = np.random.default_rng(0)
    datasets = [rng.normal(size=length) for length in [10] * 5 + [20] * 5 + [13]]
    fits = mc.sample_many(mc.Model(series, params={"a": mc.Real()}, data={"y": datasets[0]}), datasets, seed=1)
    assert len(models_built) == 4  # To try padding, for each common length, and for the odd one.
    assert_exact_series(fits, datasets)


def test_a_users_step_never_sees_padding():
    def draw(rng, y):
        return rng.normal(np.sum(y) / (len(y) + 1), (len(y) + 1) ** -0.5)

    def log_density(a, y):
        return logpdf.normal(a, 0, 1) + np.sum(logpdf.normal(y, a, 1))

    datasets = [np.full(length, 2.0) for length in (1, 3, 9, 30)]
    model = mc.Model(log_density, params={"a": mc.Real()}, data={"y": datasets[0]})
    fits = mc.sample_many(model, datasets, mc.Gibbs({"a": draw}), seed=1)
    for number, y in enumerate(datasets):
        assert_follows(fits.posterior["a"][number], stats.norm(y.sum() / (len(y) + 1), (len(y) + 1) ** -0.5))


def test_an_index_out_of_range_is_that_fits_error():
    rng = np.random.default_rng(0)
    datasets = [dataset(rng, length) for length in (9, 2, 40, 17, 5)]
    datasets[3]["group"][4] = 3
    model = mc.Model(log_prior=prior, log_likelihood=LIKELIHOODS["groups"], params=PARAMS, data=datasets[0])
    with pytest.warns(mc.ConvergenceWarning, match="1 of 5 fits failed"):
        errors = mc.sample_many(model, datasets, seed=1).fit_stats["error"].values
    assert ["out of bounds" in error for error in errors] == [False, False, False, True, False]


def test_the_audit_sends_a_fit_that_its_template_gets_wrong_to_a_model_of_its_own(monkeypatch, no_time_to_spare):
    """Here the padding counts, which the first data set cannot show, since it has none."""
    monkeypatch.setattr("mcmc_engine.compiler.frontend.masked.Masked.filled", lambda self, value: self.whole)
    datasets, runs, run = [*lines.datasets(1, lengths=(64, 65)), *lines.datasets(5)], [], Fitter._run
    monkeypatch.setattr(Fitter, "_run", lambda self, model, *rest: runs.append(model) or run(self, model, *rest))
    fits = mc.sample_many(lines.model(), datasets, seed=1, threads=1)
    assert [type(model) for model in runs[:3]] == [Template, Template, mc.Model]
    for number, data in enumerate(datasets):
        (mean, _), (sd, _) = lines.posterior(data)
        assert_follows(fits.posterior["a"][number], stats.norm(mean, sd))
