import io
import sys

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats

import mcmc_engine as mc
from bench.black_boxes import WalkAlone
from tests.exact import assert_follows, assert_mean

quiet = pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")


@pytest.mark.parametrize("method", [mc.Metropolis(), mc.NUTS()], ids=repr)
@pytest.mark.parametrize("ess", [None, 6000])
def test_a_run_stops_once_arviz_would_be_satisfied(schools, method, ess):
    posterior = mc.sample(schools, method, ess=ess, seed=1).posterior
    assert posterior.attrs["stop_reason"] == "ess"
    elements = np.concatenate([np.atleast_3d(variable.values) for variable in posterior.data_vars.values()], axis=2)
    found = [
        (array_stats.ess(x), array_stats.ess(x, method="tail", prob=(0.05, 0.95))) for x in elements.transpose(2, 0, 1)
    ]
    assert (ess or 1000) <= np.min(found) < 4 * (ess or 1000)
    assert max(array_stats.rhat(x) for x in elements.transpose(2, 0, 1)) <= 1.01


def test_draws_cap_a_run_that_asks_for_ess(schools):
    with pytest.warns(mc.ConvergenceWarning) as caught:
        posterior = mc.sample(schools, mc.Metropolis(), draws=1200, ess=5000, seed=1).posterior
    assert posterior.sizes["draw"] == 1200 and not posterior.attrs["converged"]
    assert any("(ESS) is short of 5000" in str(item.message) for item in caught)
    assert caught[0].filename == __file__


@quiet
def test_thin_and_keep_pick_from_the_same_chain(schools):
    whole = mc.sample(schools, mc.Metropolis(), draws=600, seed=1).posterior
    part = mc.sample(schools, mc.Metropolis(), draws=200, thin=3, keep=["theta"], seed=1).posterior
    assert list(part.data_vars) == ["theta"]
    np.testing.assert_array_equal(part["theta"], whole["theta"][:, 2::3])
    np.testing.assert_allclose(whole["theta"], whole["mu"] + whole["tau"] * whole["z"], atol=1e-12)


@quiet
def test_starts_are_used_and_left_alone(normal):
    starts = [{"x": np.array(2.0)}, {"x": np.array(200.0)}]
    first = mc.sample(normal, mc.Metropolis(), chains=2, init=starts, warmup=0, draws=10, seed=1).posterior["x"][:, 0]
    assert abs(first[0]) < 15 and first[1] > 185
    assert [start["x"] for start in starts] == [2, 200]


def test_chains_are_uncorrelated_and_the_reported_seed_repeats_them(normal):
    x = mc.sample(normal, mc.Slice(), draws=20_000, seed=1).posterior["x"].values
    assert np.abs(np.corrcoef(x)[np.triu_indices(4, 1)]).max() < 4 / np.sqrt(20_000)
    first = mc.sample(normal, mc.Slice(), draws=2000).posterior
    again = mc.sample(normal, mc.Slice(), draws=2000, seed=first.attrs["seed"]).posterior
    np.testing.assert_array_equal(first["x"], again["x"])


@pytest.mark.parametrize("jit", [True, False])
def test_an_asymmetric_proposal_gets_its_hastings_correction(jit):
    def stretch(rng, x, n):
        factor = np.exp(rng.normal(0.3, 0.7))
        return (x * factor, n + rng.integers(-2, 3)), np.log(factor) * (1 - 0.6 / 0.49)

    model = mc.Model(
        lambda x, n: mc.logpdf.gamma(x, 3, 2) + mc.logpdf.poisson(n, 2.0),
        params={"x": mc.Positive(), "n": mc.Integer(0, np.inf)},
        jit=jit,
    )
    posterior = mc.sample(model, mc.Metropolis(proposal=stretch), draws=4000, thin=5, seed=1).posterior
    assert_follows(posterior["x"], stats.gamma(3, scale=2))
    assert_mean(posterior["n"] == 0, np.exp(-2))


def test_metropolis_is_frozen_after_warmup_and_finds_its_acceptance_rate(schools):
    accepted = mc.sample(schools, WalkAlone(), draws=50_000, seed=1).sample_stats["acceptance_rate"]
    assert 0.18 < accepted.mean() < 0.33
    with pytest.warns(mc.ConvergenceWarning):  # With no warm-up nothing may adapt, however long the run.
        narrow = mc.Model(lambda x: -0.5 * (x / 1e-4) ** 2, params={"x": mc.Real()})
        trace = mc.sample(narrow, mc.Metropolis(), warmup=0, draws=50_000, init={"x": 0}, seed=1)
    assert trace.sample_stats["acceptance_rate"].mean() < 1e-3


def test_the_progress_bar_shows_on_a_terminal_only(normal, monkeypatch, capsys):
    options = {"draws": 1000, "thin": 5000, "seed": 1}
    mc.sample(normal, mc.Metropolis(), **options)
    assert capsys.readouterr() == ("", "")
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr(sys, "stderr", terminal)
    mc.sample(normal, mc.Metropolis(), **options)
    assert "steps/s" in terminal.getvalue() and "<" in terminal.getvalue()


def test_benchmark_has_a_row_for_each_method(schools):
    table = mc.benchmark(schools)
    assert list(table.index) == ["NUTS", "Metropolis", "DifferentialEvolution", "Slice"]
    assert (table[["compile_time", "steps_per_second", "ess_per_second"]] > 0).all(axis=None)
    assert table["ess"].min() >= 2000
