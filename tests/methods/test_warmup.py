"""The default warm-up lasts as long as it must, and comes back if the draws call for it."""

import io
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.chains import progress
from mcmc_engine.chains.chain import Chain
from mcmc_engine.methods import metropolis_warmup, nuts_warmup
from tests.exact import assert_follows, assert_mean
from tests.long_runs.kinds import assert_same
from tests.long_runs.test_store import advance_until

converges = pytest.mark.filterwarnings("error::mcmc_engine.ConvergenceWarning")
quiet = pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")


@cache
def walled():
    """A normal that a very stiff spring cuts off at 1, which no step that suits the rest can meet."""
    return mc.Model(lambda x: -0.5 * x * x - 3e3 * np.maximum(x - 1, 0) ** 2, params={"x": mc.Real()})


@quiet
def test_it_is_short_on_an_easy_model_and_long_on_a_hard_one(normal):
    hard = mc.Model(lambda p: logpdf.dirichlet(p, 0.05), params={"p": mc.Simplex(30)})
    easy_steps, hard_steps = (mc.sample(model, draws=10, seed=1).posterior.attrs["warmup"] for model in (normal, hard))
    assert easy_steps < 250 and hard_steps > 600


@quiet
@pytest.mark.parametrize("warmup", [0, 1, 7, 16, 40, 333])
def test_a_warmup_that_is_given_is_obeyed_whatever_follows(warmup):
    trace = mc.sample(walled(), warmup=warmup, draws=2000, seed=1)
    assert trace.posterior.attrs["warmup"] == warmup
    assert warmup < 333 or trace.sample_stats["diverging"].any()


@converges
@pytest.mark.parametrize("options", [{}, {"draws": 5000}, {"method": mc.Gibbs({"x": mc.NUTS()})}], ids=str)
def test_after_divergences_the_run_tunes_again_and_drops_its_draws(options):
    trace = mc.sample(walled(), seed=1, **options)
    assert not trace.sample_stats["diverging"].any() and trace.posterior.attrs["warmup"] > 800
    assert trace.posterior.sizes["draw"] == options.get("draws", trace.posterior.sizes["draw"])
    grid = np.linspace(-8, 1.2, 100_001)
    assert_mean(
        trace.posterior["x"], np.average(grid, weights=np.exp(-0.5 * grid**2 - 3e3 * np.maximum(grid - 1, 0) ** 2))
    )


@converges
def test_after_slow_mixing_it_tunes_for_longer(monkeypatch):
    first_fit = nuts_warmup.Warmup._fit

    def spoilt(warmup, step, trajectory):
        is_last = first_fit(warmup, step, trajectory)
        if is_last and warmup._record.rounds == 1:
            warmup._nuts.tree.metric.scales[0] *= 1e-5
        return is_last

    monkeypatch.setattr(nuts_warmup.Warmup, "_fit", spoilt)
    posterior = mc.sample(mc.Model(lambda x: -0.5 * x @ x, params={"x": mc.Real(3)}), draws=1000, seed=1).posterior
    assert posterior.attrs["warmup"] > 2000
    assert_follows(posterior["x"][..., 0], stats.norm())


@converges
def test_a_random_walk_that_mixes_slowly_tunes_for_longer_and_resumes_exactly(monkeypatch, tmp_path):
    tune = metropolis_warmup.Warmup.tune

    def only_in_the_second_round(warmup, step):
        if warmup._progress.retuned_at:
            tune(warmup, step)

    monkeypatch.setattr(metropolis_warmup.Warmup, "tune", only_in_the_second_round)
    model = mc.Model(lambda x: -0.5 * (x[0] ** 2 + 1e4 * (x[1] - x[0]) ** 2), params={"x": mc.Real(2)})
    trace = mc.sample(model, mc.Metropolis(), draws=6000, seed=1)
    assert trace.posterior.attrs["warmup"] == 6000 + 2000 + 12_000
    assert_follows(trace.posterior["x"][..., 0], stats.norm())
    with pytest.warns(mc.ConvergenceWarning):
        mc.sample(model, mc.Metropolis(), draws=1500, seed=1, store=tmp_path)
    assert_same(trace, mc.sample(model, mc.Metropolis(), draws=6000, store=tmp_path))


def test_divergences_that_no_tuning_mends_are_still_reported():
    model = mc.Model(lambda x: -0.5 * x * x - 1e16 * np.maximum(x - 1, 0) ** 2, params={"x": mc.Real()})
    with pytest.warns(mc.ConvergenceWarning, match="divergent"):
        assert not mc.sample(model, draws=1000, seed=1).posterior.attrs["converged"]


@quiet
def test_a_run_that_is_cut_anywhere_in_any_round_equals_an_unbroken_one(tmp_path, monkeypatch):
    whole, advance = mc.sample(walled(), draws=3000, seed=1, threads=1), Chain.advance
    for cut in (30, 120, 400, 700, 760, 1100):

        def interrupted(chain, *arguments, cut=cut):
            if chain.clock.step >= cut:
                raise KeyboardInterrupt
            advance_until(chain, cut, advance, *arguments)

        with monkeypatch.context() as patch:
            patch.setattr(Chain, "advance", interrupted)
            part = mc.sample(walled(), draws=3000, seed=1, store=tmp_path, threads=1)
        assert part.posterior.attrs["stop_reason"] == "interrupted"
    with ThreadPoolExecutor(2) as pool:
        resumed = mc.sample(walled(), draws=3000, store=tmp_path, executor=pool)
    assert_same(whole, resumed)
    assert resumed.posterior.attrs["warmup"] == whole.posterior.attrs["warmup"]
    assert resumed.warmup_sample_stats["diverging"].any()


def test_a_run_cut_short_in_warmup_says_how_far_it_got():
    def slow(x):
        time.sleep(0.002)
        return -0.5 * x**2

    model = mc.Model(slow, params={"x": mc.Real()}, jit=False)
    pattern = r"Warm-up had made ([\d,]+) of about 20,000 steps .* the rest would take about (\d+) (seconds|minutes)"
    with pytest.warns(mc.ConvergenceWarning, match=pattern):
        mc.sample(model, warmup=5000, max_time=1, seed=1)


@quiet
@pytest.mark.parametrize("options", [{}, {"draws": 4000}], ids=str)
def test_the_bar_never_runs_backwards_and_shows_ess_and_divergences(options, monkeypatch):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    silent = mc.sample(walled(), thin=100, seed=1, **options)
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "_DELAY", 0)
    assert_same(silent, mc.sample(walled(), thin=100, seed=1, **options))
    shown = [int(number) for number in re.findall(r"(\d+)%\|", terminal.getvalue())]
    assert len(set(shown)) > 3 and shown == sorted(shown) and shown[-1] == 100
    assert re.search(r"ESS [\d,]+, divergences \d", terminal.getvalue())
