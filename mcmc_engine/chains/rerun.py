"""Makes a chain's draws a second time, for running summaries that have lost some of the posterior.

A summary cannot give back the draws that turn out to have been warm-up, so it forgets them all. Those that stay in
the posterior follow from the seed, and a new chain that repeats the old one's steps sees them again.
"""

from collections import deque
from collections.abc import Callable, Sequence

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.sinks import DrawBuffer
from mcmc_engine.chains.tables import new_tables, row_bytes

_BUFFER_BYTES = 2**21


def may_rerun(chain: Chain, discarded: int) -> bool:
    """Whether its summaries lack draws that a rerun could supply."""
    if not chain.summaries or chain.earlier_draws:  # Another sampler made those.
        return False
    return chain.summaries.coverage.first > discarded and chain.summaries.coverage.reruns_left > 0


def partial_summaries(chains: Sequence[Chain], discarded: int) -> list[str]:
    """A warning, if the summaries lack any of the posterior's draws."""
    missing = max(chain.summaries.coverage.first if chain.summaries else 0 for chain in chains) - discarded
    if missing <= 0:
        return []
    return [
        f"posterior_summary lacks the first {missing:,} draws of a chain, which were made before its summaries began. "
        "For summaries of them all, run afresh with no max_time."
    ]


class Rerun:
    def __init__(self, original: Chain, discarded: int) -> None:
        assert original.summaries
        self._original, self._summaries, self._discarded = original, original.summaries, discarded
        self._returns = deque(original.summaries.returns)
        self.chain = Chain(original.job, original.index)
        self._rows = max(_BUFFER_BYTES // row_bytes(self.chain.variables), 1)
        self._tables = new_tables(self.chain.variables, self._rows)

    def proceed(self, advance: Callable[[Chain, DrawBuffer, int], None]) -> bool:
        """Go some of the way, and say whether there is more."""
        chain = self.chain
        assert chain.summaries
        while self._returns and self._returns[0][0] == chain.draws:
            chain.retune(self._returns.popleft()[1])
        if chain.draws == self._discarded:
            chain.summaries.restart(may_rerun=False)
        if chain.draws == self._original.draws:
            return False
        stops = [self._discarded, self._original.draws, chain.draws + self._rows, *(at for at, _ in self._returns)]
        goal = min(stop for stop in stops if stop > chain.draws)
        advance(chain, DrawBuffer(self._tables, chain.draws, goal), goal)
        chain.sightings.clear()
        return True

    def conclude(self) -> None:
        """Hand over the summaries, unless it went another way, as it does if a function has randomness of its own."""
        assert self.chain.summaries
        # The original may be some steps past its last draw, if it was paused between two.
        self.chain.step_to(self._original.clock.step)
        if self.chain.state.point.values.tobytes() == self._original.state.point.values.tobytes():
            self._summaries.restore(self.chain.summaries.memory)
        self._summaries.coverage.reruns_left = 0
