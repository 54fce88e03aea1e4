"""The independence proposals of Metropolis: exact whatever is fitted, and worth their calls."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import stats

import mcmc_engine as mc
from bench import black_boxes
from bench.black_boxes import FAR_FROM_NORMAL, NEARLY_NORMAL, BlackBox, WalkAlone, counted_run
from mcmc_engine import logpdf
from mcmc_engine.chains.chain import Chain
from mcmc_engine.methods.base import Method
from mcmc_engine.methods.mixture import natural_bounds, new_frame, set_mixture
from mcmc_engine.methods.mixture_fit import Fit
from mcmc_engine.methods.sweep import plan_sweep
from tests.exact import assert_follows, assert_mean
from tests.long_runs.kinds import assert_same
from tests.long_runs.test_store import advance_until

pytestmark = pytest.mark.filterwarnings("error::mcmc_engine.ConvergenceWarning")

ROOT = np.array([[0.5, 0.0], [-0.4, 0.6]])
BAD_FITS = {
    "narrow": Fit.single(np.array([1.0, 0.5]), np.diag([0.4, 0.5])),
    "out of reach": Fit.single(np.array([1.0, 0.5]), np.diag([0.1, 0.15])),
    "tilted t": Fit.single(np.array([0.3, 1.5]), 2 * ROOT, 5.0),
    "mixture": Fit(np.array([0.8, 0.2]), np.array([[1.5, 0.3], [0.2, 2.0]]), np.array([ROOT, np.diag([1.5, 0.3])])),
}


class Installed(Method):
    """Metropolis with this fit in place of any of its own."""

    def __init__(self, fit, log_ceiling, is_natural=False):
        self.fit, self.log_ceiling, self.is_natural = fit, log_ceiling, is_natural

    def prepare(self, model, names):
        plan = mc.Metropolis().prepare(model, names)
        low, high = natural_bounds(model, names) if self.is_natural else np.outer([-1, 1], [np.inf] * 2)

        def start(state):
            step = plan.start(state)
            walk, independence = step.routine, step.routine.independence
            set_mixture(independence.mixture, new_frame(np.zeros(2), low, high, walk.target.periods), self.fit)
            independence.share, independence.log_ceiling = 0.8, self.log_ceiling
            return step

        return replace(plan, start=start)


def draws_with(model, method):
    return mc.sample(model, method, warmup=0, draws=10_000, thin=20, seed=1).posterior


@cache
def skewed_and_heavy():
    return mc.Model(lambda x: -x[0] - np.exp(-x[0]) - 3.5 * np.log1p(x[1] ** 2 / 6), params={"x": mc.Real(2)})


@pytest.mark.parametrize("log_ceiling", [-1.0, 1.0, np.inf])
@pytest.mark.parametrize("name", BAD_FITS)
def test_a_bad_fit_leaves_it_exact(name, log_ceiling):
    x = draws_with(skewed_and_heavy(), Installed(BAD_FITS[name], log_ceiling))["x"].values
    assert_follows(x[..., 0], stats.gumbel_r())
    assert_follows(x[..., 1], stats.t(6))


@cache
def bounded():
    def log_density(x):
        return logpdf.gamma(x[0], 1.5, 1) + logpdf.beta(x[1] / 2, 2, 1.2)

    return mc.Model(log_density, params={"x": mc.Interval([0, 0], [np.inf, 2])})


@pytest.mark.parametrize("is_natural", [False, True])
@pytest.mark.parametrize("name", ["tilted t", "mixture"])
def test_so_does_one_that_spills_over_bounds(name, is_natural):
    x = draws_with(bounded(), Installed(BAD_FITS[name], 0.0, is_natural))["x"].values
    assert_follows(x[..., 0], stats.gamma(1.5))
    assert_follows(x[..., 1], stats.beta(2, 1.2, scale=2))


def test_so_does_one_that_spills_round_a_circle():
    model = mc.Model(lambda x: np.cos(x[0]) + 0.3 * np.cos(x[1]), params={"x": mc.Periodic(-np.pi, np.pi, 2)})
    x = draws_with(model, Installed(BAD_FITS["tilted t"], 2.0))["x"].values
    assert_follows(x[..., 0], stats.vonmises_line(1.0))
    assert_follows(x[..., 1], stats.vonmises_line(0.3))


def test_so_does_one_for_a_block_that_other_steps_also_move():
    class AfterSlice(Installed):
        def prepare(self, model, names):
            return plan_sweep({("slice",): mc.Slice().prepare(model, names), names: super().prepare(model, names)})

    x = draws_with(skewed_and_heavy(), AfterSlice(BAD_FITS["mixture"], 1.0))["x"].values
    assert_follows(x[..., 0], stats.gumbel_r())
    assert_follows(x[..., 1], stats.t(6))


def test_a_block_of_a_sweep_learns_them_and_stays_exact():
    model = mc.Model(
        lambda x, y: -0.5 * y**2 - 0.5 * np.sum((x - 0.3 * y) ** 2), params={"x": mc.Real(4), "y": mc.Real()}
    )
    posterior = mc.sample(model, mc.Gibbs({"x": mc.Metropolis(), "y": mc.Slice()}), draws=20_000, seed=1).posterior
    assert posterior.attrs["independence_share"] > 0
    assert_follows(posterior["x"][..., 0] - 0.3 * posterior["y"], stats.norm())
    assert_follows(posterior["y"], stats.norm())


def test_what_warmup_learns_of_a_sharp_banana_is_exact():
    model = mc.Model(lambda x: -0.5 * x[0] ** 2 - 2 * (x[1] - x[0] ** 2) ** 2, params={"x": mc.Real(2)})
    posterior = mc.sample(model, mc.Metropolis(), draws=20_000, thin=20, seed=1).posterior
    x = posterior["x"].values
    assert posterior.attrs["independence_share"] > 0
    assert_follows(x[..., 0], stats.norm())
    assert_follows(x[..., 1] - x[..., 0] ** 2, stats.norm(0, 0.5))


def test_they_get_no_share_where_they_do_not_pay():
    model = mc.Model(lambda x: -np.sum(np.abs(x) ** 0.5), params={"x": mc.Real(30)})
    with pytest.warns(mc.ConvergenceWarning):
        posterior = mc.sample(model, mc.Metropolis(), warmup=5000, draws=10, seed=1).posterior
    assert posterior.attrs["independence_share"] == 0


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize(
    ("name", "marginal"),
    [
        ("8 correlated normals", stats.norm()),
        ("the same, offset and with sds from 0.001 to 1,000", stats.norm(black_boxes.MEANS[7], black_boxes.SDS[7])),
        ("8-d t with 7 degrees of freedom", stats.t(black_boxes.FREEDOM)),
    ],
    ids=["normal", "scaled", "t"],
)
def test_a_black_box_of_eight_parameters_takes_few_calls(name, marginal, seed):
    calls, trace = counted_run(NEARLY_NORMAL[name], seed)
    assert calls <= 20_000 and trace.posterior.attrs["stop_reason"] == "ess"
    assert_follows(trace.posterior["x"][..., 7], marginal)


def test_bounds_far_from_the_mass_cost_no_calls():
    calls, trace = counted_run(BlackBox(lambda x: black_boxes.normal(x - 6), mc.Interval(0, 50, 8)), seed=1)
    assert calls <= 20_000
    assert_follows(trace.posterior["x"][..., 0], stats.norm(6))


@pytest.mark.parametrize("name", FAR_FROM_NORMAL)
def test_other_shapes_take_fewer_calls_than_a_random_walk(name):
    assert counted_run(FAR_FROM_NORMAL[name], 1)[0] < counted_run(FAR_FROM_NORMAL[name], 1, WalkAlone())[0]


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_short_run_finds_a_shoulder_in_one_parameter(seed):
    def log_density(x):
        first = np.logaddexp(np.log(0.9) - 0.5 * x[0] ** 2, np.log(0.1 / 4) - 0.5 * ((x[0] - 8) / 4) ** 2)
        return first - 0.5 * x[1:] @ x[1:]

    assert_mean(counted_run(BlackBox(log_density, mc.Real(8)), seed)[1].posterior["x"][..., 0], 0.8)


def oblique_shoulder(x):
    along = np.sum(x) / 8**0.5
    first = np.logaddexp(np.log(0.9) - 0.5 * along**2, np.log(0.1 / 4) - 0.5 * ((along - 8) / 4) ** 2)
    return first - 0.5 * (np.sum(x**2) - along**2)


@pytest.mark.parametrize("seed", range(4))
def test_a_warmup_that_would_end_early_first_finds_an_oblique_shoulder(seed):
    x = counted_run(BlackBox(lambda x: oblique_shoulder(x + 3), mc.Real(8)), seed)[1].posterior["x"].values + 3
    assert_mean(x.sum(axis=-1) / 8**0.5, 0.8)


def test_a_cheap_density_keeps_its_whole_warmup_and_so_finds_an_oblique_shoulder():
    model = mc.Model(oblique_shoulder, params={"x": mc.Real(8)})
    for seed in range(5):
        posterior = mc.sample(model, mc.Metropolis(), seed=seed).posterior
        assert posterior.attrs["warmup"] >= 24_000
        assert_mean(posterior["x"].values.sum(axis=-1) / 8**0.5, 0.8)


def test_they_go_far_out_but_not_absurdly_far():
    tried = []

    def log_density(x):
        tried.append(float(x))
        return -0.5 * x**2

    model = mc.Model(log_density, params={"x": mc.Real()}, jit=False)
    posterior = mc.sample(model, draws=10_000, seed=1, threads=1).posterior
    assert posterior.attrs["independence_share"] > 0
    assert 10 < np.max(np.abs(tried[-30_000:])) < 15


@pytest.mark.parametrize("box", [NEARLY_NORMAL["curve fit of 8"], FAR_FROM_NORMAL["banana"]], ids=["curve", "banana"])
def test_a_warmup_that_ends_early_may_be_cut_anywhere(box, tmp_path, monkeypatch):
    model = mc.Model(box.log_density, params={"x": box.support}, jit=False)
    whole, advance = mc.sample(model, draws=1500, seed=1, threads=1), Chain.advance
    assert whole.posterior.attrs["warmup"] < 2000 and whole.posterior.attrs["independence_share"] > 0
    for cut in (5, 13, 100, 163, 400, 700, 1000, 1300):

        def interrupted(chain, *arguments, cut=cut):
            if chain.clock.step >= cut:
                raise KeyboardInterrupt
            advance_until(chain, cut, advance, *arguments)

        with monkeypatch.context() as patch, pytest.warns(mc.ConvergenceWarning, match="Interrupted"):
            patch.setattr(Chain, "advance", interrupted)
            part = mc.sample(model, draws=1500, seed=1, store=tmp_path, threads=1)
        assert part.posterior.attrs["stop_reason"] == "interrupted"
    with ThreadPoolExecutor(2) as pool:
        resumed = mc.sample(model, draws=1500, store=tmp_path, executor=pool)
    assert_same(whole, resumed)
    assert resumed.posterior.attrs["warmup"] == whole.posterior.attrs["warmup"]


def test_a_run_cut_short_says_that_warmup_may_take_less(monkeypatch):
    advance = Chain.advance

    def interrupted(chain, *arguments):
        if chain.clock.step >= 5:
            raise KeyboardInterrupt
        advance_until(chain, 5, advance, *arguments)

    monkeypatch.setattr(Chain, "advance", interrupted)
    with pytest.warns(mc.ConvergenceWarning, match="of up to 32,000 steps"):
        mc.sample(mc.Model(black_boxes.normal, params={"x": mc.Real(8)}, jit=False), seed=1, threads=1)
