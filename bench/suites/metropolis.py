"""Metropolis against BlackJAX and emcee, how it scales, and how often it calls a black box."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import mcmc_engine as mc
from bench import datasets, models
from bench.black_boxes import FAR_FROM_NORMAL, NEARLY_NORMAL, BlackBox, WalkAlone, counted_run
from bench.efficiency import ess_per_second, ours
from bench.harness import Row, best_seconds, peak_memory, two_cores
from mcmc_engine.methods.base import Method
from mcmc_engine.threads import run_jobs
from mcmc_kernels.random.stream import Stream
from mcmc_kernels.samplers.metropolis import fill_uniform

SIZE, DRAWS = 10, 250_000  # A chain, so that we and BlackJAX each store a million.
SEEDS = 20


def looped(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i] * x[i]
    return -0.5 * total


def steps_per_second(model: mc.Model, draws: int, method: Method | None = None, **options: object) -> float:
    """Stored draws over the time of the whole call: warm-up steps cost time but are not counted."""
    run = ours(model, method or mc.Metropolis(), draws=draws, **options)
    return 4 * draws / min(run(seed)[0] for seed in range(max(2, min(3, 4 * 10**6 // draws))))


def blackjax_steps(density: Callable, start: np.ndarray, root: np.ndarray, steps: int) -> float:
    """One jitted scan that stores its draws, given the best proposal for nothing."""
    import blackjax
    import jax

    walk = blackjax.additive_step_random_walk(density, blackjax.mcmc.random_walk.normal(root))

    def step(state, key):
        state, _ = walk.step(key, state)
        return state, state.position

    program = jax.jit(lambda key: jax.lax.scan(step, walk.init(start), jax.random.split(key, steps))[1])
    program(jax.random.key(0)).block_until_ready()
    return steps / best_seconds(lambda: program(jax.random.key(1)).block_until_ready())


def emcee_rate(moves: list | None) -> float:
    """With a vectorised density, and started from the target so that it needs no warm-up."""
    import emcee

    walkers, steps = 64, 10_000
    sampler = emcee.EnsembleSampler(walkers, SIZE, lambda x: -0.5 * np.sum(x * x, axis=1), moves=moves, vectorize=True)
    start = np.random.default_rng(0).normal(size=(walkers, SIZE))
    seconds = best_seconds(lambda: sampler.run_mcmc(start, steps), repeats=1)
    return walkers * steps / sampler.get_autocorr_time(tol=0).max() / seconds


def variates_per_second(threads: int) -> float:
    def job() -> None:
        stream, noise = Stream.seeded(0), np.empty(100_000)
        for _ in range(2000):
            fill_uniform(stream, noise)

    return 2e8 * threads / best_seconds(lambda: run_jobs([job] * threads, threads), 7)


def best_in_turns(*rates: Callable[[], float]) -> list[float]:
    """Each rate's best over three rounds, so that a drift in the host's speed falls on all alike."""
    return np.max([[rate() for rate in rates] for _ in range(3)], axis=0).tolist()


def long_run(draws: int) -> None:
    mc.sample(models.normal({}, SIZE), mc.Metropolis(), draws=draws, seed=1)


def most_calls(box: BlackBox, method: Method | None = None) -> int:
    return max(counted_run(box, seed, method)[0] for seed in range(1, SEEDS + 1))


def call_rows() -> Iterator[Row]:
    unit = f"calls, worst of {SEEDS} seeds"
    for name, box in NEARLY_NORMAL.items():
        yield Row(f"in Python: {name}", unit, most_calls(box), target=20_000, lower_is_better=True)
    for name, box in FAR_FROM_NORMAL.items():
        alone = most_calls(box, WalkAlone())
        yield Row(f"in Python: {name}", unit, most_calls(box), alone, "our random walk alone", 1, lower_is_better=True)


def rows(data: Path | None) -> Iterator[Row]:
    yield from call_rows()
    loop, array = mc.Model(looped, params={"x": mc.Real(SIZE)}), models.normal({}, SIZE)
    rate, floor = steps_per_second(array, DRAWS), variates_per_second(1) / SIZE
    yield Row("10-d normal", "steps/s", rate, floor, "floor: its variates alone")
    tenfold = steps_per_second(array, 10 * DRAWS)
    yield Row("10-d normal, ten times the draws", "steps/s", tenfold, rate, "a million draws")
    floor = 10**7 / best_seconds(lambda: np.ones((10**7, SIZE + 1)), repeats=1)
    yield Row("10-d normal, ten times the draws", "steps/s", tenfold, floor, "floor: writing them to new memory")
    with two_cores():
        for case, draws, thin in (("stored", DRAWS, 1), ("thinned", DRAWS // 10, 200)):
            one, two = best_in_turns(*(partial(steps_per_second, array, draws, thin=thin, threads=n) for n in (1, 2)))
            yield Row(f"10-d normal, {case}, two threads", "steps/s", two * thin, one * thin, "one thread", 1.8)
        limit = variates_per_second(2) / variates_per_second(1)
        yield Row("the host's own limit: bare variates, two threads over one", "x", limit)
    extra = peak_memory(long_run, 5 * 10**6) - peak_memory(long_run, 20_000)
    yield Row(
        "peak memory over the trace's size",
        "x",
        extra / (4 * 5e6 * (8 * (SIZE + 1) + 1)),
        target=1.3,
        lower_is_better=True,
    )
    start = time.perf_counter()
    sampling = mc.sample(array, mc.Metropolis(), draws=10**6, seed=1).posterior.attrs["sampling_time"]
    share = 1 - sampling / (time.perf_counter() - start)
    yield Row("share of the call outside sampling", "", share, target=0.1, lower_is_better=True)

    import emcee
    import jax
    import jax.numpy as jnp

    root = np.full(SIZE, 2.38 / SIZE**0.5)
    peer, looping, vectorised, walking = best_in_turns(
        lambda: blackjax_steps(lambda x: -0.5 * jnp.sum(x * x), np.zeros(SIZE), root, 10**6),
        lambda: steps_per_second(loop, DRAWS),
        lambda: steps_per_second(array, DRAWS),
        lambda: steps_per_second(array, DRAWS, WalkAlone()),
    )
    yield Row("10-d normal as a loop", "steps/s", looping, peer, "BlackJAX", 6)
    yield Row("10-d normal as an expression", "steps/s", vectorised, peer, "BlackJAX", 8)
    yield Row("the same, by our random walk alone", "steps/s", walking, peer, "BlackJAX", 8)
    peer = max(emcee_rate(None), emcee_rate([(emcee.moves.DEMove(), 1.0)]))
    # Thinning would throw away draws of Metropolis, which are nearly independent here.
    for method, draws, thin, target in (
        (mc.Metropolis(), DRAWS, 1, 300),
        (mc.DifferentialEvolution(), 10**5, 10, None),
    ):
        rate = ess_per_second(ours(loop, method, draws=draws, thin=thin))
        yield Row(
            f"10-d normal, {type(method).__name__}", "ESS/s", rate, peer, "emcee, the better of two moves", target
        )

    wells = models.wells(datasets.load("wells", data))
    X, sign = wells.data["X"], 2.0 * wells.data["switched"] - 1
    draws = mc.sample(wells, seed=1).posterior["b"].values.reshape(-1, 4)
    root, signed = np.linalg.cholesky(np.cov(draws.T)) * 2.38 / 2, X * sign[:, None]
    peer = blackjax_steps(lambda b: jax.nn.log_sigmoid(signed @ b).sum() - b @ b / 50, draws[0], root, 20_000)
    yield Row("wells", "steps/s", steps_per_second(wells, 150_000), peer, "BlackJAX", 3)
