"""Independent draws, beside SciPy's UNU.RAN samplers and vectorised NumPy.

Our times include all the set-up that a call does, after one call that has compiled the user's function. SciPy's
samplers are timed without their set-up. The peers draw from SFC64, NumPy's quickest generator.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy import special, stats
from scipy.stats import sampling

from bench.harness import Row, best_seconds
from mcmc_engine import direct
from mcmc_engine.direct.frozen import as_proposal
from mcmc_kernels.random.stream import Stream, fill_open_uniform

SIZE = 10**7
GENERATOR = np.random.Generator(np.random.SFC64(1))
OURS = {"seed": 1, "threads": 1}


def rate(job: Callable[[], object], size: int = SIZE) -> float:
    """Millions of draws a second."""
    return size / best_seconds(job, repeats=4, budget=2.0) / 1e6


def warm_rate(job: Callable[[int], object], size: int = SIZE) -> float:
    job(size)
    return rate(partial(job, size), size)


def scaling(name: str, job: Callable[[int], object], at_full_size: float) -> Row:
    ratio = 10 * warm_rate(job, SIZE // 10) / at_full_size
    return Row(f"{name}, ten times the draws", "times the cost", ratio, target=12, lower_is_better=True)


def one_dimension(floor: float) -> Iterator[Row]:
    densities = {
        "normal": (lambda x: -x * x / 2, lambda x: -x, special.ndtr, (-np.inf, np.inf), 0),
        "gamma(3)": (lambda x: 2 * np.log(x) - x, lambda x: 2 / x - 1, stats.gamma(3).cdf, (0, np.inf), 2),
    }
    for name, (log_density, slope, cdf, support, centre) in densities.items():
        peer = SimpleNamespace(
            pdf=lambda x, f=log_density, low=support[0]: np.exp(f(x)) if low < x < np.inf else 0.0,
            dpdf=lambda x, f=log_density, g=slope, low=support[0]: np.exp(f(x)) * g(x) if low < x < np.inf else 0.0,
        )
        options = {"domain": support, "center": centre, "random_state": GENERATOR}

        invert = partial(direct.inverse_transform, log_density=log_density, support=support, **OURS)
        ours, theirs = warm_rate(invert), warm_rate(sampling.NumericalInversePolynomial(peer, **options).rvs)
        yield Row(f"inverse_transform, {name}", "M draws/s", ours, theirs, "NumericalInversePolynomial", target=3)
        u = GENERATOR.random(10**6)
        error = np.abs(cdf(direct.QuantileTable(log_density=log_density, support=support).ppf(u)) - u).max()
        yield Row(f"inverse_transform, {name}", "u-error", error, target=1e-10, lower_is_better=True)

        adapt = partial(direct.adaptive_rejection, log_density, support=support, **OURS)
        adapted, theirs = warm_rate(adapt), warm_rate(sampling.TransformedDensityRejection(peer, **options).rvs)
        yield Row(
            f"adaptive_rejection, {name}", "M draws/s", adapted, theirs, "TransformedDensityRejection", target=1.5
        )
    for name, job, speed in (("inverse_transform", invert, ours), ("adaptive_rejection", adapt, adapted)):
        yield Row(f"{name}, floor", "M draws/s", speed, floor, "writing uniforms")
        yield scaling(name, job, speed)


def numpy_rejection(
    log_density: Callable, draw: Callable, log_proposal: Callable, bound: float, size: int
) -> np.ndarray:
    """In batches that stay in the cache, with exponentials in place of the logs of uniforms."""
    out, filled, batch = np.empty((size, *draw(1).shape[1:])), 0, 2**14
    while filled < size:
        x = draw(batch)
        accepted = log_density(x) - log_proposal(x) + GENERATOR.standard_exponential(batch) > bound
        kept = np.compress(accepted, x, axis=0)[: size - filled]
        out[filled : filled + len(kept)] = kept
        filled += len(kept)
    return out


def rejection() -> Iterator[Row]:
    cases = {
        "beta under a uniform": (
            lambda x: 1.7 * np.log(x) + 5.3 * np.log1p(-x),
            stats.uniform(),
            GENERATOR.random,
            lambda x: 0.0,
        ),
        "normal under a Cauchy": (
            lambda x: -x * x / 2,
            stats.cauchy(),
            lambda n: np.tan(np.pi * (GENERATOR.random(n) - 0.5)),
            lambda x: -np.log(np.pi + np.pi * x * x),
        ),
        "3-d quartic under a normal": (
            lambda x: -(x[..., 0] ** 2 * x[..., 1] ** 2 + x[..., 0] ** 2 + x[..., 1] ** 2 + x[..., 2] ** 2) / 2,
            stats.multivariate_normal(np.zeros(3)),
            lambda n: GENERATOR.standard_normal((n, 3)),
            lambda x: -0.5 * np.einsum("ij,ij->i", x, x) - 1.5 * np.log(2 * np.pi),
        ),
        "two modes under a normal": (
            lambda x: np.log(0.3 * np.exp(-2 * (x + 1) ** 2) + 0.7 * np.exp(-2 * (x - 1) ** 2)),
            stats.norm(0, 1.5),
            lambda n: 1.5 * GENERATOR.standard_normal(n),
            lambda x: x * x * (-0.5 / 1.5**2) - np.log(1.5 * np.sqrt(2 * np.pi)),
        ),
    }
    size = SIZE // 2
    for name, (log_density, proposal, draw, log_proposal) in cases.items():
        ours = partial(direct.rejection, log_density, proposal, **OURS)
        result = ours(size)
        speed = rate(partial(ours, size), size)
        theirs = rate(partial(numpy_rejection, log_density, draw, log_proposal, result.log_bound, size), size)
        yield Row(f"rejection, {name}", "M draws/s", speed, theirs, "NumPy, given the bound", target=2)
    floor = warm_rate(partial(as_proposal(proposal).draw, **OURS)) * result.acceptance_rate
    yield Row("rejection, floor", "M draws/s", speed, floor, "drawing the proposals")
    yield scaling("rejection", ours, warm_rate(ours))

    def numpy_importance(size: int) -> object:
        x = draw(size)
        log_weights = log_density(x) - log_proposal(x)
        weights = np.exp(log_weights - log_weights.max())
        return weights / weights.sum(), weights.sum() ** 2 / (weights @ weights)

    weigh = partial(direct.importance, log_density, proposal, **OURS)
    speed = warm_rate(weigh)
    yield Row(f"importance, {name}", "M draws/s", speed, warm_rate(numpy_importance), "NumPy, without Pareto k")
    yield scaling("importance", weigh, speed)


def rows(data: Path | None) -> Iterator[Row]:
    floor = warm_rate(lambda size: fill_open_uniform(Stream.seeded(1), np.empty(size)))
    yield from one_dimension(floor)
    yield from rejection()
    weights = GENERATOR.exponential(size=1000)
    ours = warm_rate(partial(direct.discrete, weights, **OURS))
    theirs = warm_rate(sampling.DiscreteAliasUrn(weights, random_state=GENERATOR).rvs)
    yield Row("discrete, 1,000 weights", "M draws/s", ours, theirs, "DiscreteAliasUrn")
    yield Row("discrete, floor", "M draws/s", ours, floor, "writing uniforms")
    more = warm_rate(partial(direct.discrete, GENERATOR.exponential(size=10_000), **OURS))
    yield Row("discrete, ten times the weights", "times the cost", ours / more, target=2, lower_is_better=True)
