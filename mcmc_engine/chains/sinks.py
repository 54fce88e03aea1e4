"""Where draws go. This one keeps them in memory; `store` has the other."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.summary_group import POSTERIOR_SUMMARY, summary_group
from mcmc_engine.chains.tables import Key, Tables, Variable, new_tables
from mcmc_engine.chains.trace import Groups, build_groups
from mcmc_engine.methods.base import Attributes


class DrawBuffer(NamedTuple):
    """Tables whose rows are for draws `first` up to `last` of one chain."""

    tables: Tables
    first: int
    last: int


class Sink(Protocol):
    earlier_seconds: float  # Spent by the calls that this one continues,
    ended: bool  # and whether the last of them ran to its end.
    discarded: int  # The first draws of each chain, which turned out to be warm-up. `count` and `read` leave them out.
    outdated: bool  # Whether it is still just as another sampler left it.
    variables: dict[Key, Variable]  # Those that `read` can give.

    def reserve(self, draws: int, attrs: Attributes) -> None:
        """Prepare for this many draws a chain, while none is running."""

    def buffer(self, chain: Chain) -> DrawBuffer:
        """On the chain's thread, before it advances."""

    def commit(self, chain: Chain, buffer: DrawBuffer) -> None:
        """On the chain's thread, after it has advanced."""

    def tick(self, attrs: Attributes) -> None:
        """On the main thread, many times a second."""

    def count(self) -> int:
        """The number of draws that every chain has."""

    def read(self, key: Key, draws: range, elements: slice = ...) -> np.ndarray:
        """Some of those draws, as (chain, draw, element)."""

    def discard(self, count: int, attrs: Attributes) -> None:
        """Take the first of those draws out of the posterior, while no chain is running."""

    def finish(self, attrs: Attributes) -> None:
        """The run is over, for whatever reason."""

    def result(self) -> Groups:
        """The groups of the trace."""


class Memory:
    earlier_seconds, discarded = 0.0, 0
    ended = outdated = False

    def __init__(self, chains: Sequence[Chain], data: Groups) -> None:
        """`data` are those groups of the trace, made while a failure would cost no draws."""
        self._chains, self.variables = chains, chains[0].variables
        self._tables = new_tables(self.variables, len(chains), 0)
        self._data = data
        self._buffers: list[DrawBuffer] = []
        self.attrs: Attributes = {}

    def reserve(self, draws: int, attrs: Attributes) -> None:
        held = max(chain.draws for chain in self._chains) - self.discarded
        # One variable at a time, and new memory is not taken until it is written, so growth costs little.
        for key, variable in self.variables.items():
            table = np.empty((len(self._chains), draws, *variable.shape), variable.dtype)
            table[:, :held] = self._tables[key][:, :held]
            self._tables[key] = table
        span = (self.discarded, self.discarded + draws)
        self._buffers = [
            DrawBuffer({key: table[chain.index] for key, table in self._tables.items()}, *span)
            for chain in self._chains
        ]

    def discard(self, count: int, attrs: Attributes) -> None:
        self._tables = {key: table[:, count:] for key, table in self._tables.items()}
        self.discarded += count

    def buffer(self, chain: Chain) -> DrawBuffer:
        return self._buffers[chain.index]

    def commit(self, chain: Chain, buffer: DrawBuffer) -> None:
        pass

    def tick(self, attrs: Attributes) -> None:
        pass

    def _begun(self) -> list[int]:
        """A chain with no draws yet is left out, since it would cut all the others to none."""
        return [chain.index for chain in self._chains if chain.draws] or [chain.index for chain in self._chains]

    def count(self) -> int:
        return min(self._chains[index].draws for index in self._begun()) - self.discarded

    def _rows(self, key: Key, rows: slice) -> np.ndarray:
        table, begun = self._tables[key][:, rows], self._begun()
        return table if len(begun) == len(table) else table[begun]

    def read(self, key: Key, draws: range, elements: slice = slice(None)) -> np.ndarray:
        rows = self._rows(key, slice(draws.start, draws.stop, draws.step))
        return rows.reshape(*rows.shape[:2], math.prod(rows.shape[2:]))[..., elements]

    def finish(self, attrs: Attributes) -> None:
        self.attrs = attrs

    def tables(self) -> Tables:
        return {key: self._rows(key, slice(self.count())) for key in self._tables}

    def summaries(self) -> Groups:
        job = self._chains[0].job
        if not job.summarised:
            return {}
        return {POSTERIOR_SUMMARY: summary_group(job, [chain.memory for chain in self._chains], self.discarded)}

    def result(self) -> Groups:
        return build_groups(self._chains[0].job.model, self.tables(), self.attrs) | self._data | self.summaries()
