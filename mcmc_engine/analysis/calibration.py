"""Simulation-based calibration (Talts et al. 2018).

If data come from a draw of the prior, that draw is also one of their posterior, so its rank among a sampler's draws is
uniform. The log-density is ranked too, since a sampler that ignored the data would pass on the parameters alone.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmc_engine.analysis.prior import JointDraws
from mcmc_engine.analysis.verdict import Verdict
from mcmc_engine.arguments import Seed, resolve_seed, whole_number
from mcmc_engine.chains.tables import POSTERIOR, STATS
from mcmc_engine.errors import ConvergenceWarning, warn
from mcmc_engine.many.batch import Refits
from mcmc_engine.many.cases import Case
from mcmc_engine.many.fit import Fit
from mcmc_engine.methods.base import Method
from mcmc_engine.model.binding import Function
from mcmc_engine.model.model import Model

DRAWS = 99  # Of each fit, evenly spaced.
LOG_DENSITY = "log density"

_ESS = 400
_FALSE_ALARMS = 1e-3  # The chance that a right model and sampler fail.
_MOST_PANELS, _BINS = 12, 10


@dataclass(frozen=True)
class Calibration(Verdict):
    """The outcome of `calibrate`. It is true if every variable passed."""

    ranks: dict[str, np.ndarray]  # As (replicate, ...): how many of 99 draws lie below the value that made the data.
    z_scores: dict[str, np.ndarray]  # For each element, how far its ranks' mean or spread is off, in standard errors.
    wrong: list[str]

    def __repr__(self) -> str:
        if self.passed:
            return f"Passed: the ranks are uniform over {len(self.ranks[LOG_DENSITY])} replicates."
        names = " and ".join(
            f"`{name}` (off by {self.z_scores[name].max():.0f} standard errors)" for name in self.wrong
        )
        return f"Failed: the ranks of {names} are not uniform, so the sampler does not draw from the posterior."

    def plot(self) -> Any:
        """A Matplotlib figure with a histogram of each variable's worst element, over a band for 99% of right bars.

        A slope shows bias. A valley shows draws that are too narrow, and a hill draws that are too wide.
        """
        import matplotlib.pyplot as plt
        from scipy.stats import binom

        names = sorted(self.ranks, key=lambda name: -self.z_scores[name].max())[:_MOST_PANELS]
        columns = min(len(names), 4)
        rows = math.ceil(len(names) / columns)
        figure, panels = plt.subplots(
            rows, columns, figsize=(3 * columns, 2.4 * rows), squeeze=False, layout="constrained"
        )
        for name, panel in zip(names, panels.flat, strict=False):
            worst = np.unravel_index(self.z_scores[name].argmax(), self.z_scores[name].shape)
            ranks = np.moveaxis(self.ranks[name], 0, -1)[worst]
            panel.axhspan(*binom.interval(0.99, len(ranks), 1 / _BINS), color="0.85", zorder=0)
            panel.hist(ranks, _BINS, range=(0, DRAWS + 1), color="C3" if name in self.wrong else "C0", rwidth=0.9)
            panel.set_title(f"{name}{list(map(int, worst)) or ''}", parse_math=False)
            panel.set_xlabel("rank")
        for panel in panels.flat[len(names) :]:
            panel.set_axis_off()
        return figure


def calibrate(
    model: Model,
    replicates: int = 200,
    seed: Seed = None,
    *,
    method: Method | None = None,
    prior: Function | None = None,
    function: Function | None = None,
    **options: Any,
) -> Calibration:
    """Test a model and a sampler, by fitting data that were simulated from the prior.

    The result has `.passed`, `.ranks` and `.plot()`, and a failure also warns.

    Parameters
    ----------
    method, options
        As in `sample`, for each fit. By default a fit runs to an ESS of 400.
    prior, function
        As in `sample_prior`.
    """
    from scipy.special import ndtri

    if not isinstance(model, Model):
        raise TypeError(f"calibrate takes a Model, and fits it itself; got {type(model).__name__}.")
    count, number = whole_number("replicates", replicates, least=20), resolve_seed(seed)
    refits = Refits(model, method, number, options if "draws" in options else {"ess": _ESS} | options)
    joint = JointDraws(model, count, number, "mc.calibrate(model, ", prior, function)
    joint.require_generative()
    truths = [{name: table[replicate] for name, table in joint.parameters.items()} for replicate in range(count)]
    ranks: dict[str, np.ndarray] = {name: np.empty(table.shape, int) for name, table in joint.parameters.items()}
    ranks[LOG_DENSITY] = np.empty(count, int)

    def rank(replicate: int, fit: Fit) -> None:
        ties = np.random.default_rng([number, replicate])
        for name, value in truths[replicate].items():
            ranks[name][replicate] = _rank(value, fit.arrays[POSTERIOR, name], ties)
        ranks[LOG_DENSITY][replicate] = _rank(fit.log_density, fit.arrays[STATS, "lp"], ties)

    refits.run([Case(model.with_labels(joint.data(k)), point=truth) for k, truth in enumerate(truths)], rank)
    z_scores = {
        name: _z_scores(table) * (model.params[name].varies if name in model.params else 1)
        for name, table in ranks.items()
    }
    limit = -ndtri(_FALSE_ALARMS / (4 * sum(np.size(item) for item in z_scores.values())))
    result = Calibration(ranks, z_scores, [name for name, item in z_scores.items() if item.max() > limit])
    if not result.passed:
        warn(repr(result), ConvergenceWarning)
    return result


def _rank(truth: Any, draws: np.ndarray, ties: np.random.Generator) -> np.ndarray:
    flat = draws.reshape(-1, *draws.shape[2:])
    if len(flat) < DRAWS:
        raise ValueError(f"Each fit needs at least {DRAWS} draws in all; one has {len(flat)}.")
    spaced = flat[np.linspace(0, len(flat) - 1, DRAWS).astype(int)]
    is_tied = np.isclose(spaced, truth, rtol=1e-14, atol=0)
    return np.sum((spaced < truth) & ~is_tied, axis=0) + ties.integers(is_tied.sum(axis=0), endpoint=True)


def _z_scores(ranks: np.ndarray) -> np.ndarray:
    """The larger of those of the mean and of the mean square, about the middle."""
    possible, found = np.arange(DRAWS + 1) - DRAWS / 2, ranks - DRAWS / 2
    scores = [(np.mean(found**power, axis=0) - np.mean(possible**power)) / np.std(possible**power) for power in (1, 2)]
    return np.abs(scores).max(axis=0) * np.sqrt(len(ranks))
