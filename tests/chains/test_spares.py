import numpy as np
import pytest

import mcmc_engine as mc
from bench import datasets, models
from mcmc_engine.chains.chain import Chain

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")


def funnel():
    """It diverges, so its chains tune again."""
    return mc.Model(
        lambda v, x: -(v**2) / 18 - np.sum(np.abs(x) * np.exp(-v) + v), params={"v": mc.Real(), "x": mc.Real(3)}
    )


@pytest.mark.parametrize("build", [lambda: models.eight_schools(datasets.EIGHT_SCHOOLS), funnel])
def test_a_run_on_used_chains_gives_the_bits_of_one_on_new_chains(build, monkeypatch):
    calls = [{}, {"chains": 2}, {"init": {"v" if build is funnel else "mu": 1.0}}, {"thin": 2}, {"chains": 5}, {}]
    model, reused, start_over = build(), [], Chain.start_over
    monkeypatch.setattr(Chain, "start_over", lambda *call: reused.append(1) or start_over(*call))
    traces = [mc.sample(model, draws=1000, seed=seed, **options) for seed, options in enumerate(calls)]
    assert len(reused) >= 8
    for seed, (options, trace) in enumerate(zip(calls, traces, strict=True)):
        fresh = mc.sample(build(), draws=1000, seed=seed, **options)
        assert trace.posterior.equals(fresh.posterior)
        assert trace.sample_stats.equals(fresh.sample_stats)
