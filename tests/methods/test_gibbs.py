import numpy as np
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from tests.exact import assert_follows, assert_mean

pytestmark = pytest.mark.filterwarnings("error::mcmc_engine.ConvergenceWarning")


def bivariate(x, y):
    return -(x**2 - 1.8 * x * y + y**2) / (2 * 0.19)


def draw_x(rng, y):
    return rng.normal(0.9 * y, np.sqrt(0.19))


def draw_y(rng, x):
    return rng.normal(0.9 * x, np.sqrt(0.19))


PAIR = {"x": mc.Real(), "y": mc.Real()}


@pytest.fixture(scope="module")
def pair():
    return mc.Model(bivariate, params=PAIR)


@pytest.mark.parametrize("scan", ["systematic", "random"])
@pytest.mark.parametrize("other", [mc.Metropolis(), mc.Slice(), mc.NUTS()], ids=lambda method: type(method).__name__)
def test_an_exact_step_leaves_no_stale_density_for_the_next(pair, other, scan):
    trace = mc.sample(pair, mc.Gibbs({"x": draw_x, "y": other}, scan=scan), draws=50_000, seed=1)
    x, y = trace.posterior["x"].values, trace.posterior["y"].values
    assert_mean(x * y, 0.9)
    assert_mean((y - 0.9 * x) ** 2, 0.19)
    np.testing.assert_allclose(trace.sample_stats["lp"], bivariate(x, y), rtol=1e-10, atol=1e-10)


def test_exact_steps_need_no_density():
    model = mc.Model(params=PAIR)
    posterior = mc.sample(model, mc.Gibbs({"x": draw_x, "y": draw_y}), ess=5000, seed=1).posterior
    assert_mean(posterior["x"] * posterior["y"], 0.9)
    with pytest.raises(mc.ModelError, match="no density, so y"):
        mc.sample(model, mc.Gibbs({"x": draw_x}))


def test_a_parameter_left_out_gets_a_step_that_the_trace_reports(pair):
    assert mc.sample(pair, mc.Gibbs({"x": draw_x}), seed=1).posterior.attrs["method"] == "Gibbs(x: draw_x; y: normal)"
    trace = mc.sample(mc.Model(bivariate, params=PAIR, jit=False), mc.Gibbs({"x": draw_x}), seed=1)
    assert trace.posterior.attrs["method"] == "Gibbs(x: draw_x; y: Slice)"
    assert trace.sample_stats["n_evaluations_y"].min() >= 1


def test_a_block_is_drawn_at_once_and_follows_a_changed_closure():
    centre = np.zeros(1)

    def draw(rng):
        x = rng.normal(centre[0], 1)
        return x, rng.binomial(1, 0.25, 3), rng.dirichlet(np.ones(2))

    model = mc.Model(params={"x": mc.Real(), "k": mc.Integer(0, 1, 3), "p": mc.Simplex(2)})
    for centre[0] in (0.0, 7.0):
        posterior = mc.sample(model, mc.Gibbs({("x", "k", "p"): draw}), seed=1).posterior
        assert_mean(posterior["x"], centre[0])
    assert posterior["k"].dtype == np.int64
    assert_mean(posterior["k"][..., 2], 0.25)


def test_an_indicator_that_is_certain_neither_underflows_nor_warns():
    y = 5 + np.random.default_rng(0).normal(size=1000)
    model = mc.Model(
        lambda k, y: np.sum(logpdf.normal(y, np.where(k == 0, 5.0, 1000.0), 1)),
        params={"k": mc.Integer(0, 1)},
        data={"y": y},
    )
    posterior = mc.sample(model, init={"k": 1}, seed=1).posterior
    assert posterior.attrs["converged"] and not posterior["k"].values.any()


@pytest.mark.parametrize("method", [None, mc.Metropolis(), mc.Tempering(rungs=4)], ids=repr)
def test_mixed_models_get_a_sound_sweep(method):
    def density(small, wide, x):
        counts = np.sum(logpdf.binomial(small + 2, 5, 0.3)) + logpdf.poisson(wide, 900.0)
        return counts + logpdf.normal(x, small[0], 2)

    model = mc.Model(density, params={"small": mc.Integer(-2, 3, 2), "wide": mc.Integer(0, np.inf), "x": mc.Real()})
    posterior = mc.sample(model, method, ess=4000, seed=1).posterior
    assert_follows(posterior["wide"], stats.poisson(900))
    assert_mean(posterior["small"][..., 1] == -2, 0.7**5)
    assert_mean(posterior["x"] * posterior["small"][..., 0], 1.05 + 0.25)


@pytest.mark.parametrize("jit", [True, False])
@pytest.mark.parametrize(
    ("value", "complaint"), [(np.nan, "NaN"), (-1.0, "outside the support"), (np.inf, "outside"), (None, "wrong shape")]
)
def test_a_bad_draw_names_the_conditional_the_chain_and_its_input(value, complaint, jit):
    size, fill = (3, 1.0) if value is None else (2, value)

    def draw_scale(x):
        return np.full(size, fill) if x > 2.5 else np.ones(2)

    model = mc.Model(lambda x: -0.5 * x**2, params={"x": mc.Real(), "scale": mc.Positive(2)}, jit=jit)
    with pytest.raises(mc.ModelError, match=rf"draw_scale for scale .*{complaint}.* in chain \d, given x=[2-9]"):
        mc.sample(model, mc.Gibbs({"scale": draw_scale}), seed=1)


def test_steps_that_cannot_work_are_refused(pair):
    with pytest.raises(mc.ModelError, match="`z`"):
        mc.sample(pair, mc.Gibbs({"z": draw_x}))
    with pytest.raises(TypeError, match=r"Slice\(\)"):
        mc.Gibbs({"x": mc.Slice})
    with pytest.raises(mc.ModelError, match="temperature"):
        mc.sample(pair, mc.Tempering(mc.Gibbs({"x": draw_x})))
    with pytest.raises(mc.ModelError, match="integer `k`"):
        mc.sample(mc.Model(lambda k: 0.0, params={"k": mc.Integer(0, 1)}), mc.NUTS())
