"""The sketch's quantiles, judged by their ranks among the numbers that it was given."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from mcmc_kernels.sketch import EDGES, add_to_sketches, pooled_quantiles

PROBABILITIES = np.array([0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975])
SHAPE = (4, 1000, 200)  # Chain, draw and element.


def sketched(draws):
    chains, count, size = draws.shape
    edges, masses = np.zeros((chains, size, EDGES)), np.zeros((chains, size, EDGES), np.float32)
    work = np.zeros(EDGES)
    for chain, own in enumerate(draws.astype(float)):
        for draw in range(count):
            add_to_sketches(edges[chain], masses[chain], own[draw], 1, draw + 1, work)
    return edges.swapaxes(0, 1).copy(), masses.swapaxes(0, 1).copy()


def rank_errors(draws, quantiles):
    """How far each probability is from the ranks that its quantile has among the draws."""
    below = np.array([(draws < row).mean(axis=(0, 1)) for row in quantiles])
    up_to = np.array([(draws <= row).mean(axis=(0, 1)) for row in quantiles])
    wanted = PROBABILITIES.reshape(-1, *[1] * (below.ndim - 1))
    return np.maximum(np.maximum(below - wanted, wanted - up_to), 0)


def slow(rng):
    return signal.lfilter([np.sqrt(1 - 0.99**2)], [1, -0.99], rng.normal(size=SHAPE), axis=1)


STREAMS = {
    "normal": lambda rng: rng.normal(size=SHAPE),
    "autocorrelated": slow,
    "drifting": lambda rng: rng.normal(size=SHAPE).cumsum(axis=1),
    "skewed": lambda rng: rng.lognormal(0, 5, SHAPE),
    "cauchy": lambda rng: rng.standard_cauchy(SHAPE),
    "slow cauchy": lambda rng: stats.cauchy.ppf(stats.norm.cdf(slow(rng))),
    "a mode each": lambda rng: rng.normal(size=SHAPE) + 100 * np.arange(4)[:, None, None],
    "two modes": lambda rng: rng.normal(size=SHAPE) + 1000 * (rng.random(SHAPE) < np.linspace(0.02, 0.98, 200)),
    "spike and slab": lambda rng: rng.normal(size=SHAPE) * (slow(rng) > 0),
    "repeats": lambda rng: np.repeat(rng.normal(size=SHAPE)[:, ::10], 10, axis=1),
    "many values": lambda rng: rng.poisson(20, SHAPE) / 2,
}


@pytest.mark.parametrize("name", STREAMS)
def test_ranks_are_as_close_as_the_docs_say(name):
    draws = STREAMS[name](np.random.default_rng(1))
    errors = rank_errors(draws, pooled_quantiles(*sketched(draws), PROBABILITIES))
    assert np.sqrt(np.mean(errors**2)) < 0.006 and errors.max() < 0.035


def test_a_few_values_give_exact_quantiles():
    draws = np.random.default_rng(1).poisson(3, SHAPE)
    assert rank_errors(draws, pooled_quantiles(*sketched(draws), PROBABILITIES)).max() < 1e-9


@given(st.lists(st.floats(-1e100, 1e100) | st.sampled_from([0.0, 1.0, np.nan, np.inf]), min_size=40, max_size=200))
def test_a_sketch_keeps_its_order_its_mass_and_its_range(values):
    values = np.array([0.5, *values])
    edges, masses = sketched(values[None, :, None])
    finite, held = values[np.isfinite(values)], edges[np.isfinite(edges)]
    assert (np.diff(held) >= 0).all() and (held[0], held[-1]) == (finite.min(), finite.max())
    assert (masses >= 0).all() and masses.sum() == pytest.approx(finite.size, rel=1e-5)
    quantiles = pooled_quantiles(edges, masses, PROBABILITIES)[:, 0]
    assert (np.diff([finite.min(), *quantiles, finite.max()]) >= 0).all()
