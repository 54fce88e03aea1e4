"""Decides when draws turn out to have been warm-up: a chain left a faint mode late, or the chains must tune again."""

from collections.abc import Callable, Sequence

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.diagnostics import rough_ess
from mcmc_engine.chains.escapes import Escape, find_escapes
from mcmc_engine.chains.sinks import Sink
from mcmc_engine.chains.stopping import Stopping
from mcmc_engine.chains.tallies import Tallies
from mcmc_engine.methods.base import Trouble

# The draw counts at which a run looks for bias. They are round, as the draws that users ask for are.
_RETUNING_COUNTS = (500, 1000, 1500, 2000, 2500, 3000, 4000, 5000, 10_000)
_MIXING_COUNT, _SLOW_ESS = 1000, 25  # Draws for each step of a sweep; and a chain's ESS there that is too small.
_RETUNING_TIME = 0.3  # The share of `max_time` after which a run keeps its draws, since it could not replace them.
_CAUTION, _CAUTIOUS_DRAWS = 3, 20_000  # A factor on the default ESS, and the draws up to which it applies.
_SETTLING_DRAWS = 100  # After an escape, these and a tenth as many as went before it count as warm-up too.
_MOST_DISCARDED = 2  # Times the cap. A chain that drifts for ever is always escaping.


class Setbacks:
    """Its methods are for when no chain is running."""

    def __init__(self, chains: Sequence[Chain], sink: Sink, stopping: Stopping, tallies: Tallies) -> None:
        self._chains, self._sink, self._stopping, self._tallies = chains, sink, stopping, tallies
        # The draws that an earlier release stored stay where they are.
        has_inherited = sink.outdated or any(chain.earlier_draws for chain in chains)
        self._may_retune = bool(chains[0].step.retune) and chains[0].job.given_warmup is None and not has_inherited
        self._mixing_count = _MIXING_COUNT * chains[0].job.plan.steps_per_sweep
        self.escapes: list[Escape] = []  # Whose earlier draws are still in the posterior.

    def retuning_counts(self, check: int, cap: int) -> set[int]:
        """Where `retune` is due on the way to a stopping rule's check. Not at the cap, on which no draw may depend."""
        if not self._may_retune:
            return set()
        for_bias = {*_RETUNING_COUNTS, *([check] if check < cap else [])} if self._tallies.may_show_bias else set()
        return {self._mixing_count, *for_bias}

    def retune(self, seconds: float, falls_short: Callable[[], object]) -> bool:
        """Send the chains back to warm-up if their draws call for it. `seconds` are those spent so far."""
        max_time = self._stopping.max_time
        if max_time is not None and seconds > _RETUNING_TIME * max_time:
            return False
        if self._tallies.show_bias():
            trouble = Trouble.BIAS
        elif self._sink.count() == self._mixing_count and falls_short() and self._ess() < _SLOW_ESS * len(self._chains):
            trouble = Trouble.SLOW_MIXING
        else:
            return False
        retuned = [chain.retune(trouble) for chain in self._chains]
        return any(retuned)

    def draws_before_escapes(self, cap: int) -> int:
        """Warm-up lasts until every chain has left any faint mode. With no warm-up, the user asked to see that."""
        sink, chains = self._sink, self._chains
        self.escapes = find_escapes(chains, sink)
        latest = max((escape.draw for escape in self.escapes if escape.faint), default=0)
        count = min(latest + latest // 10 + _SETTLING_DRAWS, (latest + sink.count()) // 2)
        if not (latest and chains[0].job.warmup and all(chain.draws for chain in chains)):
            return 0
        is_faint = all(escape.faint for escape in self.escapes)  # If not, its draws are the only sign of another mode.
        return count if is_faint and sink.discarded + count <= _MOST_DISCARDED * cap else 0

    def allow_stop(self) -> bool:
        """A target that has set the run back has regions that chains seldom reach, and its ESS is then overstated."""
        if not self._sink.discarded or self._stopping.ess is not None or self._sink.count() > _CAUTIOUS_DRAWS:
            return True
        return self._ess() > _CAUTION * self._stopping.goal

    def _ess(self) -> float:
        return rough_ess(self._chains, self._sink)
