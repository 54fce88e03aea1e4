"""Derived steps with the rest of the engine: their check, `check_gibbs`, tempering, stores and workers."""

import numpy as np
import pytest
from distributed import Client, LocalCluster
from scipy import stats
from scipy.special import logsumexp

import mcmc_engine as mc
from bench import datasets, latent_models
from mcmc_engine import logpdf
from mcmc_engine.distributions import textbook
from mcmc_engine.model.steps import labels, local
from mcmc_engine.model.steps.derivation import Derivation
from tests.exact import assert_follows, assert_mean
from tests.long_runs.kinds import assert_same
from tests.steps.enumeration import assert_matches, enumerated

pytestmark = pytest.mark.filterwarnings("error::mcmc_engine.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(6, 3))
Y = np.array([-1.2, 0.4, 0.1, 1.9, 0.8, 2.2])


def mixture(z, mu, tau, w, y):
    prior = np.sum(logpdf.normal(mu, 0, 2)) + logpdf.gamma(tau, 3, rate=3) + logpdf.dirichlet(w, 1)
    return prior + np.sum(logpdf.categorical(z, w)) + np.sum(logpdf.normal(y, mu[z], tau**-0.5))


def selection(z, share, beta, variance, y):
    prior = logpdf.beta(share, 2, 2) + np.sum(logpdf.bernoulli(z, share)) + np.sum(logpdf.normal(beta, 0, 1))
    return prior + logpdf.inverse_gamma(variance, 3, 2) + np.sum(logpdf.normal(y, X @ (z * beta), np.sqrt(variance)))


def series(z, beta, y):
    moves = logpdf.bernoulli(z[0], 0.5) + np.sum(logpdf.bernoulli(z[1:], 0.2 + 0.6 * z[:-1]))
    return moves + np.sum(logpdf.normal(beta, 0, 1)) + np.sum(logpdf.bernoulli_logit(y, X @ beta + 2 * z))


def second_order(z, y):
    moves = np.sum(logpdf.bernoulli(z[:2], 0.5)) + np.sum(logpdf.bernoulli(z[2:], 0.1 + 0.4 * (z[1:-1] + z[:-2])))
    return moves + np.sum(logpdf.normal(y, z, 1))


def counts(n, shape, rate, means, y):
    prior = logpdf.gamma(shape, 4) + logpdf.gamma(rate, 4, rate=4) + np.sum(logpdf.gamma(means, shape, rate=rate))
    return prior + np.sum(logpdf.poisson(n, means)) + np.sum(logpdf.binomial(y, n, 0.5))


def matrices(precision, covariance, y):
    prior = logpdf.wishart(precision, 4, np.eye(2)) + logpdf.inverse_wishart(covariance, 5, np.eye(2))
    first = np.sum(logpdf.multivariate_normal(y[:3], np.zeros(2), np.linalg.inv(precision)))
    return prior + first + np.sum(logpdf.multivariate_normal(y[3:], np.zeros(2), covariance))


BITS = mc.Integer(0, 1, 6)
MODELS = {
    mixture: ({"z": BITS, "mu": mc.Ordered(2), "tau": mc.Positive(), "w": mc.Simplex(2)}, Y),
    selection: (
        {"z": mc.Integer(0, 1, 3), "share": mc.Interval(0, 1), "beta": mc.Real(3), "variance": mc.Positive()},
        Y,
    ),
    series: ({"z": BITS, "beta": mc.Real(3)}, (Y > 0.3) * 1),
    second_order: ({"z": BITS}, Y),
    counts: (
        {"n": mc.Integer(0, np.inf, 6), "shape": mc.Positive(), "rate": mc.Positive(), "means": mc.Positive(6)},
        np.arange(6),
    ),
    matrices: ({"precision": mc.Covariance(2), "covariance": mc.Covariance(2)}, X[:, :2]),
}
STEPS = {
    mixture: "mu: normal; tau: gamma; w: Dirichlet; z: table",
    selection: "share: beta; beta: normal block; variance: inverse gamma; z: incremental",
    series: "beta: Pólya-Gamma; z: forward-backward",
    second_order: "z: coloured sweep",
    counts: "shape, rate: Slice(rate: integrated out, gamma); means: gamma; n: local walk",
    matrices: "precision: Wishart; covariance: inverse Wishart",
}
each_model = pytest.mark.parametrize("function", MODELS, ids=lambda function: function.__name__)


def build(function):
    params, y = MODELS[function]
    return mc.Model(function, params=params, data={"y": y})


@each_model
def test_each_step_passes_check_gibbs(function, monkeypatch):
    names, steps = [], Derivation.steps

    def noted(derivation, block):
        names.extend(step.name for step in steps(derivation, block))
        return steps(derivation, block)

    monkeypatch.setattr(Derivation, "steps", noted)
    assert mc.check_gibbs(build(function), mc.Gibbs(), replicates=3000).passed
    assert all(step.rpartition(": ")[2] in names for step in STEPS[function].split("; ") if "Slice" not in step)


@each_model
def test_each_step_is_named_and_resumes_in_a_store(function, tmp_path):
    for folder, method in enumerate((mc.Gibbs(), None)):
        whole = mc.sample(build(function), method, draws=10_000, seed=1, threads=1)
        assert not method or whole.posterior.attrs["method"] == f"Gibbs({STEPS[function]})"
        mc.sample(build(function), method, draws=5000, seed=1, store=tmp_path / str(folder))
        assert_same(whole, mc.sample(build(function), method, draws=10_000, store=tmp_path / str(folder)))
    text = build(function).explain()
    assert all(f"{step.split(': ')[1].partition('(')[0]} for " in text for step in STEPS[function].split("; "))


def test_dask_gives_the_local_draws():
    cluster = LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        for function, method in [(mixture, None), (series, None), (selection, None), (counts, mc.Gibbs())]:
            model, options = build(function), {"draws": 10_000, "chains": 2, "seed": 1}
            assert_same(mc.sample(model, method, **options), mc.sample(model, method, executor=client, **options))


def test_a_store_from_a_sweep_between_modes_resumes_with_its_labels_summed_out(tmp_path, monkeypatch):
    def density(x, k):
        return np.logaddexp(logpdf.normal(x, 0, 1), logpdf.normal(x, 30, 1)) + 0.5 * k

    params = {"x": mc.Real(), "k": mc.Integer(0, 1)}
    with monkeypatch.context() as patch:
        patch.setattr(mc.Model, "marginal", lambda model: None)
        first = mc.sample(mc.Model(density, params=params), draws=2000, seed=1, store=tmp_path).posterior
        kept = first["x"].values.copy()
    assert first.attrs["method"].startswith("Gibbs") and len(first.attrs["modes"]) == 2
    posterior = mc.sample(mc.Model(density, params=params), draws=12_000, store=tmp_path).posterior
    assert "summed out" in posterior.attrs["method"]
    np.testing.assert_array_equal(posterior["x"][:, :2000], kept)
    assert_mean(posterior["x"][:, 2000:] > 15, 0.5)


def test_a_start_that_only_init_gives_still_lets_steps_be_checked():
    def density(x, gate):
        return -x * x - (gate - 4321.5) ** 2 if abs(gate - 4321.5) < 1e-3 else -np.inf

    model = mc.Model(density, params={"x": mc.Real(), "gate": mc.Real()})
    assert "could not be confirmed" in model.explain()
    assert "x: normal" in mc.sample(model, mc.Gibbs(), init={"gate": 4321.5}, seed=1).posterior.attrs["method"]


def test_steps_that_are_given_take_precedence():
    def draw_w(rng, z):
        return rng.dirichlet(np.array([7.0 - z.sum(), 1.0 + z.sum()]))

    posterior = mc.sample(build(mixture), mc.Gibbs({"tau": mc.Slice(), "w": draw_w}), seed=1).posterior
    assert posterior.attrs["method"] == "Gibbs(tau: Slice; w: draw_w; mu: normal; z: table)"


def test_a_wrong_conjugate_step_is_refuted_and_replaced(monkeypatch):
    monkeypatch.setitem(textbook._OF_NUMBERS, "poisson", lambda k, rate: k * textbook.log(rate) - 1.01 * rate)
    model = mc.Model(lambda x: -x + np.sum(logpdf.poisson(np.arange(6), x)), params={"x": mc.Positive()})
    posterior = mc.sample(model, mc.Gibbs(), seed=1).posterior
    assert posterior.attrs["method"] == "Gibbs(x: Slice)" and "could not be confirmed" in model.explain()
    assert_follows(posterior["x"], stats.gamma(16, scale=1 / 7))


def test_a_label_that_two_rows_tie_is_never_taken_for_independent(monkeypatch):
    """Even if the analysis of the rows were to say so."""
    monkeypatch.setattr(
        labels.Latent, "_reads", lambda latent, part, reads=labels.Latent._reads: one(reads(latent, part))
    )

    def one(reads):
        reads = reads.copy()
        reads.data[np.setdiff1d(np.arange(reads.nnz), reads.indptr)] = False
        reads.eliminate_zeros()
        return reads

    def density(z, t):
        return logpdf.normal(t, 0, 1) + np.sum(logpdf.normal(Y[:4], t * (z[1:] - z[:-1]), 1))

    params = {"z": mc.Integer(0, 1, 5), "t": mc.Real()}
    posterior = mc.sample(mc.Model(density, params=params), draws=5000, seed=1).posterior
    assert posterior.attrs["method"] == "Gibbs(t: normal; z: enumeration)"
    assert_matches(posterior, *enumerated(density, params, {}, np.linspace(-5, 5, 41)))


@pytest.mark.parametrize("method", [mc.Slice(), mc.Metropolis(), mc.DifferentialEvolution()], ids=repr)
def test_a_step_evaluates_only_the_factors_that_it_touches(method):
    def density(x, others, y):
        return (
            logpdf.student_t(x, 9, 0, 1) + np.sum(logpdf.normal(others, x, 2)) + np.sum(logpdf.laplace(y, others[0], 1))
        )

    model = mc.Model(density, params={"x": mc.Real(), "others": mc.Real(2)}, data={"y": np.linspace(-1, 1, 5000)})
    assert Derivation.of(model).local_density(("x",)).program.work < 0.1 * model.structure.value_work
    trace = mc.sample(model, mc.Gibbs({"x": method, "others": mc.NUTS()}), seed=1, max_time=60)
    assert_mean(trace.posterior["x"], 0)
    assert_mean((trace.posterior["others"][..., 1] - trace.posterior["x"]) ** 2, 4)
    point = {name: trace.posterior[name].values[0, -1] for name in model.params}
    np.testing.assert_allclose(trace.sample_stats["lp"][0, -1], model.log_density(**point))


def test_a_part_that_misses_a_factor_is_not_used(monkeypatch):
    whole = local.linear_parts
    monkeypatch.setattr(
        local, "linear_parts", lambda *given, **more: (found := whole(*given, **more))._replace(parts=found.parts[1:])
    )
    assert Derivation.of(build(counts)).local_density(("shape",)) is None


def test_pumps_match_nuts():
    model = latent_models.pumps(datasets.load("pumps", None)).model
    reference = mc.sample(model, draws=100_000, seed=1, keep=["a", "b"]).posterior
    posterior = mc.sample(model, mc.Gibbs(), draws=5000, seed=1).posterior
    for statistic in (lambda draws: draws["a"], lambda draws: draws["b"], lambda draws: draws["a"] * draws["b"]):
        assert_mean(statistic(posterior), float(statistic(reference).mean()))


@pytest.mark.parametrize("method", [None, mc.Gibbs()], ids=repr)
def test_tempered_steps_give_the_posterior_and_the_evidence(method):
    def log_prior(z, mu, share):
        return logpdf.normal(mu, 0, 2) + logpdf.beta(share, 2, 2) + np.sum(logpdf.bernoulli(z, share))

    params = {"z": mc.Integer(0, 1, 4), "mu": mc.Real(), "share": mc.Interval(0, 1)}
    model = mc.Model(log_prior=log_prior, log_likelihood=lambda z, mu: logpdf.normal(Y[2:], z * mu, 0.7), params=params)
    posterior = mc.sample(model, mc.Tempering(method, rungs=6), draws=5000, seed=1).posterior
    assert posterior.attrs["method"] == "Tempering(Gibbs(mu: normal; share: beta; z: table))"

    def without_share(z, mu):
        return (
            logpdf.normal(mu, 0, 2)
            + stats.betabinom.logpmf(z.sum(), 4, 2, 2)
            - np.log([1, 4, 6, 4, 1][z.sum()])
            + np.sum(logpdf.normal(Y[2:], z * mu, 0.7))
        )

    values, chances = enumerated(without_share, {"z": params["z"], "mu": mc.Real()}, {}, np.linspace(-10, 10, 101))
    assert_matches(posterior, values, chances)
    evidence = logsumexp([without_share(*point) for point in zip(*values.values(), strict=True)]) + np.log(0.2)
    assert abs(posterior.attrs["log_evidence"] - evidence) < 4 * posterior.attrs["log_evidence_se"]


@pytest.mark.parametrize("function", [mixture, selection, series, counts], ids=lambda function: function.__name__)
def test_steps_that_are_tempered_toward_a_reference_match_the_plain_sweep(function):
    model = build(function)
    reference = mc.sample(model, mc.Gibbs(), draws=200_000, seed=2).posterior
    posterior = mc.sample(model, mc.Tempering(mc.Gibbs(), rungs=16), ess=1000, seed=1).posterior
    assert STEPS[function].split("; ")[-1] in posterior.attrs["method"]
    for name in model.params:
        first = (..., *[0] * len(model.params[name].shape))
        assert_mean(posterior[name][first], float(reference[name][first].mean()))
