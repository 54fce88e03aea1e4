"""Where draws go. This one keeps them in memory; `store` has the other."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.tables import Key, Tables, new_tables
from mcmc_engine.chains.trace import build_groups, to_arviz


class Room(NamedTuple):
    """Tables whose rows are for draws `first` up to `last` of one chain."""

    tables: Tables
    first: int
    last: int


class Sink(Protocol):
    earlier_seconds: float  # Spent by the calls that this one continues,
    settled: bool  # and whether the last of them ran to its end.

    def reserve(self, draws: int) -> None:
        """Prepare for this many draws a chain, while none is running."""

    def room(self, chain: Chain) -> Room:
        """On the chain's thread, before it advances."""

    def commit(self, chain: Chain, room: Room) -> None:
        """On the chain's thread, after it has advanced."""

    def tick(self, attrs: Mapping[str, Any]) -> None:
        """On the main thread, many times a second."""

    def count(self) -> int:
        """The number of draws that every chain has."""

    def read(self, key: Key, stride: int, elements: slice = ...) -> np.ndarray:
        """Every `stride`-th of those draws, as (chain, draw, element)."""

    def finish(self, attrs: Mapping[str, Any]) -> None:
        """The run is over, for whatever reason."""

    def trace(self) -> Any:
        """The result, for ArviZ."""


class Memory:
    earlier_seconds, settled = 0.0, False

    def __init__(self, chains: Sequence[Chain]) -> None:
        self._chains, self._capacity = chains, 0
        self._tables = new_tables(chains[0].variables, len(chains), 0)
        self._rooms: list[Room] = []
        self.groups: dict[str, Any] = {}

    def reserve(self, draws: int) -> None:
        # One variable at a time, and new memory is not taken until it is written, so growth costs little.
        for key, variable in self._chains[0].variables.items():
            table = np.empty((len(self._chains), draws, *variable.shape), variable.dtype)
            table[:, : self._capacity] = self._tables[key]
            self._tables[key] = table
        self._capacity = draws
        self._rooms = [
            Room({key: table[chain.index] for key, table in self._tables.items()}, 0, draws) for chain in self._chains
        ]

    def room(self, chain: Chain) -> Room:
        return self._rooms[chain.index]

    def commit(self, chain: Chain, room: Room) -> None:
        pass

    def tick(self, attrs: Mapping[str, Any]) -> None:
        pass

    def _begun(self) -> list[int]:
        """A chain with no draws yet is left out, since it would cut all the others to none."""
        return [chain.index for chain in self._chains if chain.draws] or [chain.index for chain in self._chains]

    def count(self) -> int:
        return min(self._chains[index].draws for index in self._begun())

    def _rows(self, key: Key, rows: slice) -> np.ndarray:
        table, begun = self._tables[key][:, rows], self._begun()
        return table if len(begun) == len(table) else table[begun]

    def read(self, key: Key, stride: int, elements: slice = slice(None)) -> np.ndarray:
        rows = self._rows(key, slice(0, self.count(), stride))
        return rows.reshape(*rows.shape[:2], int(np.prod(rows.shape[2:])))[..., elements]

    def finish(self, attrs: Mapping[str, Any]) -> None:
        rows = slice(self.count())
        self.groups = build_groups(
            self._chains[0].job.model, {key: self._rows(key, rows) for key in self._tables}, attrs
        )

    def trace(self) -> Any:
        return to_arviz(self.groups)
