"""Streams draws to a Zarr store, with checkpoints. docs/store-format.md describes the files."""

import json
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.sinks import DrawBuffer
from mcmc_engine.chains.stopping import StopReason
from mcmc_engine.chains.summary_group import summary_group
from mcmc_engine.chains.tables import POSTERIOR, STATS, WARMUP, Key, Variable, new_tables, row_bytes
from mcmc_engine.chains.trace import Groups, library_attrs
from mcmc_engine.errors import StoreError
from mcmc_engine.methods.base import Attributes
from mcmc_engine.store import checkpoint
from mcmc_engine.store.chunks import Checksums, Chunks
from mcmc_engine.store.disk import replace, sync
from mcmc_engine.store.files import (
    CHECKPOINT,
    CHECKSUMS,
    FORMAT_VERSION,
    METADATA,
    RUN,
    SUMMARY_FILE,
    Folder,
    Json,
    damaged,
)
from mcmc_engine.store.identity import identify, identify_run
from mcmc_engine.store.layout import chunk_rows, lay_out
from mcmc_engine.store.names import array_names
from mcmc_engine.store.reader import open_groups
from mcmc_engine.store.summary_file import pack_summary
from mcmc_engine.store.variables import Joined, gaps, join

_BUFFER_BYTES = 2**21
_LOADED_BYTES = 2**24  # A trace up to this size comes back in memory, and so outlives its folder.
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 1.0, 60.0  # Seconds between checkpoints,
_INTERVAL_IN_CHECKPOINTS = 40  # which grow so that they take a small share of the run.


class Store:
    """Opening one that exists verifies it, and writes nothing.

    If another sampler wrote it, its checkpoint and its account of the method stay until there is a draw to add.
    """

    discarded: int
    variables: dict[Key, Variable]  # They include those that only an earlier sampler recorded.

    def __init__(self, folder: Folder, chains: Sequence[Chain], planned: int | None, attrs: Attributes) -> None:
        self._folder, self._chains = folder, chains
        job, recorded = chains[0].job, chains[0].variables
        self._description = checkpoint.describe(chains[0])
        self._lock = threading.Lock()  # Over `_saved`, `_unsynced` and the checksums.
        self._unsynced: dict[str, int] = {}  # For each file, the number of the last write to it.
        self._writes, self._due = 0, time.monotonic() + _SHORTEST_INTERVAL
        self._abandoned = False
        if folder.root is None:
            array_names(name for part in job.summarised.values() for name in part)  # It refuses one that is too long.
            run = {"format_version": FORMAT_VERSION, "identity": identify(job), "verdicts": job.model.verdicts()}
            run["chunk_rows"] = chunk_rows(recorded, planned)
            unfinished: Attributes = {"sampling_time": 0.0, "stop_reason": StopReason.UNFINISHED.value, "converged": 0}
            folder.root = lay_out(folder.path, job.model, recorded, len(chains), run, attrs | unfinished)
        self._open(folder.path, folder.root)
        self.earlier_seconds, self._retunings, self.outdated = self._resume()
        self._saved = [(chain.draws, chain.snapshot()) for chain in chains]
        listed = self._chunks.checksums
        self._chunks.checksums = self._checksums = self._chunks.take_stock(self._counts())
        self._listed_too_much = listed is not None and listed != self._checksums
        level = {chain.draws - self.discarded for chain in chains} == {self._length(POSTERIOR)}
        self.ended = level and StopReason(self._attrs["stop_reason"]).by_rule
        self._rows = max(max(_BUFFER_BYTES, self._saved[0][1].size) // row_bytes(recorded), 1)
        self._tables = [new_tables(recorded, self._rows) for _ in chains]

    def reserve(self, draws: int, attrs: Attributes) -> None:
        if self._listed_too_much:  # A crash came before the checkpoint, so those rows will be written again.
            self._write_checksums(self._checksums)
            self._listed_too_much = False
        if {key: joined.variable for key, joined in self._joined().items()} != self.variables:
            self._rebuild(0, attrs)
        self.outdated = False

    def buffer(self, chain: Chain) -> DrawBuffer:
        return DrawBuffer(self._tables[chain.index], chain.draws, chain.draws + self._rows)

    def commit(self, chain: Chain, buffer: DrawBuffer) -> None:
        written: Checksums = {}
        count = chain.draws - buffer.first
        for key, variable in self.variables.items():
            rows = buffer.tables[key][:count] if key in buffer.tables else gaps(variable, count)
            written |= self._chunks.write(key, chain.index, buffer.first - self.discarded, rows)
        snapshot = chain.snapshot()
        with self._lock:
            self._note(written)
            self._saved[chain.index] = (chain.draws, snapshot)

    def tick(self, attrs: Attributes) -> None:
        start = time.monotonic()
        if start >= self._due:
            self.finish(attrs)
            interval = _INTERVAL_IN_CHECKPOINTS * (time.monotonic() - start)
            self._due = time.monotonic() + min(max(interval, _SHORTEST_INTERVAL), _LONGEST_INTERVAL)

    def count(self) -> int:
        return min(draws for draws, _ in self._saved) - self.discarded

    def read(self, key: Key, draws: range, elements: slice = slice(None)) -> np.ndarray:
        return np.stack([self._chunks.read(key, chain.index, draws, elements) for chain in self._chains])

    def discard(self, count: int, attrs: Attributes) -> None:
        self._rebuild(count, attrs)

    def finish(self, attrs: Attributes) -> None:
        """Make what is committed durable: the draws, their checksums, the states, then the counts that readers see."""
        if self._abandoned:
            return
        path = self._chunks.path
        with self._lock:
            saved, files, checksums = list(self._saved), dict(self._unsynced), dict(self._checksums)
        sync({path / part for name in files for part in (Path(name), *Path(name).parents)})
        self._write_checksums(checksums)
        if not self.outdated:
            snapshots, seconds = [snapshot for _, snapshot in saved], cast(float, attrs["sampling_time"])
            job, run = self._chains[0].job, self._root["attributes"][RUN]
            packed = checkpoint.pack(self._description, job.survey, snapshots, seconds, self._retunings)
            replace(path / CHECKPOINT, packed)
            if job.summarised:
                states = [checkpoint.by_name(self._description["layout"], snapshot) for snapshot in snapshots]
                replace(path / SUMMARY_FILE, pack_summary(summary_group(job, states, self.discarded)))
            sync([path])
            run["identity"] |= identify_run(job)
            run["verdicts"] = job.model.verdicts()
        with self._lock:
            self._unsynced = {file: write for file, write in self._unsynced.items() if files.get(file) != write}

        kept = min(draws for draws, _ in saved) - self.discarded
        for (group, _), name in self._chunks.arrays.items():
            self._nodes[name]["shape"][1] = self.discarded if group.startswith(WARMUP) else kept
        self._nodes[POSTERIOR]["attributes"] = self._nodes[STATS]["attributes"] = self._updated_attrs(attrs)
        for name in [*self._chunks.arrays.values(), POSTERIOR, STATS]:
            own = {key: value for key, value in self._nodes[name].items() if key != "consolidated_metadata"}
            replace(path / name / METADATA, json.dumps(own).encode())
        self._root["attributes"][RUN]["format_version"] = FORMAT_VERSION
        replace(path / METADATA, json.dumps(self._root).encode())
        sync([path])

    def result(self) -> Groups:
        groups = open_groups(self._folder.path)
        small = sum(group.nbytes for group in groups.values()) <= _LOADED_BYTES
        return {name: group.load() if small else group for name, group in groups.items()}

    def _open(self, path: Path, root: Json) -> None:
        self._root, self._nodes = root, root["consolidated_metadata"]["metadata"]
        self._chunks = Chunks.open(path, root)
        self.variables = {key: item for key, item in self._chunks.variables.items() if key[0] in (POSTERIOR, STATS)}
        self.discarded = self._length(WARMUP + POSTERIOR)

    def _length(self, group: str) -> int:
        arrays = (array for key, array in self._chunks.arrays.items() if key[0] == group)
        return next((self._nodes[array]["shape"][1] for array in arrays), 0)

    def _counts(self) -> dict[Key, list[int]]:
        warm, kept = [self.discarded] * len(self._chains), [chain.draws - self.discarded for chain in self._chains]
        return {key: warm if key[0].startswith(WARMUP) else kept for key in self._chunks.arrays}

    def _note(self, written: Checksums) -> None:
        self._writes += 1
        self._unsynced |= dict.fromkeys(written, self._writes)
        self._checksums.update(written)

    def _write_checksums(self, checksums: Checksums) -> None:
        replace(self._chunks.path / CHECKSUMS, json.dumps(checksums).encode())
        sync([self._chunks.path])

    @property
    def _attrs(self) -> Json:
        return self._nodes[POSTERIOR]["attributes"]

    def _updated_attrs(self, attrs: Attributes) -> Json:
        if self.outdated:
            # Only the sampler that made the draws could tell whether its own warnings still hold.
            converged = attrs["converged"] if self._attrs["converged"] or not self.ended else 0
            return self._attrs | {"stop_reason": attrs["stop_reason"], "converged": converged}
        updated: Json = attrs | {name: self._attrs[name] for name in library_attrs()}
        if self._retunings:
            counts = [count for retuning in self._retunings for count in retuning["draws"]]
            updated["retuned_at"] = [max(count - self.discarded, 0) for count in counts]
            updated["retuned_from"] = [retuning["method"] for retuning in self._retunings]
        return updated

    def _joined(self) -> dict[Key, Joined]:
        recorded = self._chains[0].variables
        if not any(draws for draws, _ in self._saved):
            return {key: Joined(variable, None) for key, variable in recorded.items()}
        return join(self.variables, recorded)

    def _rebuild(self, discarding: int, attrs: Attributes) -> None:
        """Make a place for every variable of the present sampler, and move the first draws to warm-up.

        Rows are never rewritten, so a second store is built beside this one, and then takes its place.
        """
        old, earlier, joined = self._chunks, self.discarded, self._joined()
        variables = {key: item.variable for key, item in joined.items()}
        if earlier or discarding:
            variables |= {_in_warmup(key): variable for key, variable in variables.items()}
        run = self._root["attributes"][RUN] | {"format_version": FORMAT_VERSION}
        try:
            with self._folder.successor() as path:
                model = self._chains[0].job.model
                self._open(path, lay_out(path, model, variables, len(self._chains), run, attrs))
                self._checksums, self._unsynced = self._chunks.checksums or {}, {}
                self._chunks.checksums, self.discarded = self._checksums, earlier + discarding
                for key, (_, source) in joined.items():
                    warm_source = _in_warmup(source) if source else None
                    for chain, (draws, _) in enumerate(self._saved):
                        self._copy(old, warm_source, chain, range(earlier), _in_warmup(key), 0)
                        self._copy(old, source, chain, range(discarding), _in_warmup(key), earlier)
                        self._copy(old, source, chain, range(discarding, draws - earlier), key, 0)
                self._saved = [(chain.draws, chain.snapshot()) for chain in self._chains]
                self.outdated = False
                self.finish(attrs)
        except BaseException:
            self._abandoned = True  # On disk it is the old store or the new one, and a resume will find which.
            raise
        self._chunks.path, self._folder.root = self._folder.path, self._root

    def _copy(self, old: Chunks, source: Key | None, chain: int, draws: range, to: Key, first: int) -> None:
        for start in range(0, len(draws), old.rows):
            part = draws[start : start + old.rows]
            rows = old.read(source, chain, part) if source else gaps(self._chunks.variables[to], len(part))
            self._note(self._chunks.write(to, chain, first + start, rows))

    def _resume(self) -> checkpoint.Resumed:
        file, committed = self._folder.path / CHECKPOINT, self.discarded + self._length(POSTERIOR)
        if not file.exists():
            if committed:
                raise StoreError(f"{file.parent} has lost its {CHECKPOINT}, so it can be opened but not continued.")
            return checkpoint.Resumed(seconds=0.0, retunings=[], changed=False)
        resumed = checkpoint.resume(file, self._chains, self._attrs["method"])
        if min(chain.draws for chain in self._chains) < committed:
            raise damaged(file, "is older than the draws")
        return resumed


def _in_warmup(key: Key) -> Key:
    group, name = key
    return WARMUP + group, name
