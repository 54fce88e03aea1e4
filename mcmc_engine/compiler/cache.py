"""Keeps compiled functions in memory, under a digest of all that they read, for the next call that can use them.

A model has a cache of its own, since its code holds its data and must go when it does. Calls that have no model share
`BETWEEN_CALLS`. Machine code on disk is the back end's.
"""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import NamedTuple

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.fingerprint import digest_and_size
from mcmc_engine.compiler.functions.request import Obstacle
from mcmc_engine.compiler.policy import IN_PYTHON, ROUTES, Policy

Key = tuple[str, Hashable]  # The digest of a function, and whatever else its code depends on.


class _Entry(NamedTuple):
    compiled: Compiled | None  # None where all that is worth keeping is why it runs in Python.
    obstacles: tuple[Obstacle, ...] = ()
    size: int = 0  # The bytes of data that it holds.
    pinned: bool = False  # Whether it stays for as long as a run has found fault with it.

    @property
    def rank(self) -> int:
        """How far down the routes it is."""
        return ROUTES.index(self.compiled.route) if self.compiled else len(ROUTES)


class CodeCache:
    """Drops the functions that have gone unused for longest, down to its limits. Any thread may use it."""

    def __init__(self, most_entries: int, most_bytes: float = math.inf) -> None:
        self._most_entries, self._most_bytes = most_entries, most_bytes
        self._entries: OrderedDict[Key, _Entry] = OrderedDict()
        self._lock = threading.Lock()  # Never held while a user's function runs or compiles.

    def __iter__(self) -> Iterator[Compiled]:
        with self._lock:
            return iter([entry.compiled for entry in self._entries.values() if entry.compiled])

    def shared(self, function: Callable[..., object], purpose: Hashable, build: Callable[[], Compiled]) -> Compiled:
        """The one `Compiled` for this very function, so that what a run finds wrong holds for all the owner's runs."""
        digest, size = digest_and_size(function)
        key = digest, (id(function), purpose)  # The entry keeps the function alive, so no other can take its id.
        known = self._find(key)
        if known and known.compiled and known.compiled.stands_for(known.compiled.function):  # Which may be `Bound`.
            return known.compiled
        compiled = build()
        with self._lock:
            rival = self._entries.get(key)
            if rival and rival.compiled and rival is not known:  # Another thread has just built it too.
                return rival.compiled
            self._store(key, _Entry(compiled, size=size, pinned=True))
        return compiled

    def private(
        self,
        function: Callable[..., object],
        label: str,
        purpose: Hashable,
        policy: Policy,
        build: Callable[[Policy], Compiled],
    ) -> Compiled:
        """A `Compiled` that is the caller's alone, though its code may be shared with any function that reads the same.

        If the caller finds that code wrong, later callers do not get it. Those that have it already are left to their
        own audits, since they must not change route halfway. The cache holds no reference to `function`.
        """
        if not policy.compiles:
            return build(policy)
        digest, size = digest_and_size(function)
        key = digest, (policy, purpose)
        known = self._find(key)
        if known and not known.compiled:  # Another attempt would fail too, and slowly.
            compiled = build(IN_PYTHON)
            compiled.obstacles = list(known.obstacles)
            return compiled
        if known and known.compiled and known.compiled.stands_for(function):
            compiled = known.compiled.copy_for(function, label)
        else:
            compiled = build(policy)
            entry = _detached(compiled, size)
            with self._lock:
                self._store(key, entry)
        compiled.on_change_of_route = partial(self._lower, key, size)
        return compiled

    def _find(self, key: Key) -> _Entry | None:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def _lower(self, key: Key, size: int, compiled: Compiled) -> None:
        """Take over a caller's change of route, unless another caller has gone further down already."""
        entry = _detached(compiled, size)
        with self._lock:
            if key not in self._entries or self._entries[key].rank < entry.rank:
                self._store(key, entry)

    def _store(self, key: Key, entry: _Entry) -> None:
        """The caller holds the lock."""
        self._entries.pop(key, None)
        if entry.size > self._most_bytes:
            return
        self._entries[key] = entry
        size = sum(kept.size for kept in self._entries.values())
        for oldest, kept in list(self._entries.items())[:-1]:
            if len(self._entries) <= self._most_entries and size <= self._most_bytes:
                break
            if not (kept.pinned and kept.compiled and kept.compiled.demoted):
                size -= self._entries.pop(oldest).size


def _detached(compiled: Compiled, size: int) -> _Entry:
    """An entry that holds the frozen copy of a function and not the user's own, or its data."""
    if not compiled.compiled:
        return _Entry(None, tuple(compiled.obstacles))
    return _Entry(compiled.copy_for(compiled.frozen, compiled.label), size=size + compiled.example_bytes)


def for_model() -> CodeCache:
    return CodeCache(most_entries=1024)  # More than the steps of any one sweep.


BETWEEN_CALLS = CodeCache(most_entries=64, most_bytes=32 * 2**20)
