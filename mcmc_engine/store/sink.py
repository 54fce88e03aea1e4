"""Streams draws to a Zarr store, with checkpoints. docs/store-format.md describes the files."""

import io
import json
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.sinks import Buffer
from mcmc_engine.chains.tables import POSTERIOR, STATS, WARMUP, Key, new_tables, row_bytes
from mcmc_engine.chains.trace import to_arviz
from mcmc_engine.errors import StoreError
from mcmc_engine.store.chunks import Checksums, Chunks
from mcmc_engine.store.files import (
    CHECKPOINT,
    CHECKSUMS,
    FORMAT_VERSION,
    METADATA,
    RUN,
    Folder,
    damaged,
    replace,
    sync,
)
from mcmc_engine.store.identity import identify
from mcmc_engine.store.layout import chunk_rows, lay_out
from mcmc_engine.store.reader import open_groups

_BUFFER_BYTES = 2**21
_LOADED_BYTES = 2**24  # A trace up to this size comes back in memory, and so outlives its folder.
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 1.0, 60.0  # Seconds between checkpoints,
_INTERVAL_IN_CHECKPOINTS = 40  # which grow so that they take a small share of the run.


class Store:
    """Opening one that exists verifies it, and writes nothing."""

    discarded: int

    def __init__(self, folder: Folder, chains: Sequence[Chain], planned: int | None, attrs: Mapping[str, Any]) -> None:
        self._folder, self._chains, self._variables = folder, chains, chains[0].variables
        self._layout, job = chains[0].layout(), chains[0].job
        self._lock = threading.Lock()  # Over `_saved`, `_unsynced` and the checksums.
        self._unsynced: dict[str, int] = {}  # For each file, the number of the last write to it.
        self._writes, self._due = 0, time.monotonic() + _SHORTEST_INTERVAL
        self._abandoned = False
        if folder.root is None:
            run = {"format_version": FORMAT_VERSION, "identity": identify(job), "verdicts": job.model.verdicts()}
            run["chunk_rows"] = chunk_rows(self._variables, planned)
            unfinished = {**attrs, "sampling_time": 0.0, "stop_reason": "unfinished", "converged": 0}
            folder.root = lay_out(folder.path, job.model, self._variables, len(chains), run, unfinished)
        self._open(folder.path, folder.root)
        self.earlier_seconds = self._restore()
        self._saved = [(chain.draws, chain.snapshot()) for chain in chains]
        listed = self._chunks.checksums
        self._chunks.checksums = self._checksums = self._chunks.take_stock(self._counts())
        self._listed_too_much = listed is not None and listed != self._checksums
        ended = self._nodes[POSTERIOR]["attributes"]["stop_reason"] in ("draws", "ess", "cap", "stalled")
        self.settled = ended and {chain.draws - self.discarded for chain in chains} == {self._length(POSTERIOR)}
        self._rows = max(max(_BUFFER_BYTES, self._saved[0][1].size) // row_bytes(self._variables), 1)
        self._tables = [new_tables(self._variables, self._rows) for _ in chains]

    def reserve(self, draws: int) -> None:
        if self._listed_too_much:  # A crash came before the checkpoint, so those rows will be written again.
            self._write_checksums(self._checksums)
            self._listed_too_much = False

    def buffer(self, chain: Chain) -> Buffer:
        return Buffer(self._tables[chain.index], chain.draws, chain.draws + self._rows)

    def commit(self, chain: Chain, buffer: Buffer) -> None:
        written: Checksums = {}
        for key, table in buffer.tables.items():
            rows = table[: chain.draws - buffer.first]
            written |= self._chunks.write(key, chain.index, buffer.first - self.discarded, rows)
        snapshot = chain.snapshot()
        with self._lock:
            self._note(written)
            self._saved[chain.index] = (chain.draws, snapshot)

    def tick(self, attrs: Mapping[str, Any]) -> None:
        if (start := time.monotonic()) >= self._due:
            self.finish(attrs)
            interval = _INTERVAL_IN_CHECKPOINTS * (time.monotonic() - start)
            self._due = time.monotonic() + min(max(interval, _SHORTEST_INTERVAL), _LONGEST_INTERVAL)

    def count(self) -> int:
        return min(draws for draws, _ in self._saved) - self.discarded

    def read(self, key: Key, draws: range, elements: slice = slice(None)) -> np.ndarray:
        return np.stack([self._chunks.read(key, chain.index, draws, elements) for chain in self._chains])

    def discard(self, count: int, attrs: Mapping[str, Any]) -> None:
        """Rows are never rewritten, so a second store is built beside this one, and then takes its place."""
        old, earlier = self._chunks, self.discarded
        variables = self._variables | {(WARMUP + group, name): item for (group, name), item in self._variables.items()}
        run = self._root["attributes"][RUN] | {"format_version": FORMAT_VERSION}
        try:
            with self._folder.successor() as path:
                model = self._chains[0].job.model
                self._open(path, lay_out(path, model, variables, len(self._chains), run, attrs))
                self._checksums, self._unsynced = self._chunks.checksums or {}, {}
                self._chunks.checksums, self.discarded = self._checksums, earlier + count
                for key in self._variables:
                    warm = (WARMUP + key[0], key[1])
                    for chain, (draws, _) in enumerate(self._saved):
                        self._copy(old, warm, chain, range(earlier), warm, 0)
                        self._copy(old, key, chain, range(count), warm, earlier)
                        self._copy(old, key, chain, range(count, draws - earlier), key, 0)
                self._saved = [(chain.draws, chain.snapshot()) for chain in self._chains]
                self.finish(attrs)
        except BaseException:
            self._abandoned = True  # On disk it is the old store or the new one, and a resume will find which.
            raise
        self._chunks.path = self._folder.path

    def finish(self, attrs: Mapping[str, Any]) -> None:
        """Make what is committed durable: the draws, their checksums, the states, then the counts that readers see."""
        if self._abandoned:
            return
        path = self._chunks.path
        with self._lock:
            saved, files, checksums = list(self._saved), dict(self._unsynced), dict(self._checksums)
        sync({path / part for name in files for part in (Path(name), *Path(name).parents)})
        self._write_checksums(checksums)
        about = json.dumps({"layout": self._layout, "sampling_time": attrs["sampling_time"]}).encode()
        archive = io.BytesIO()
        np.savez(archive, about=np.frombuffer(about, np.uint8), states=np.stack([state for _, state in saved]))
        replace(path / CHECKPOINT, archive.getbuffer())
        sync([path])
        with self._lock:
            self._unsynced = {file: write for file, write in self._unsynced.items() if files.get(file) != write}

        kept = min(draws for draws, _ in saved) - self.discarded
        for (group, _), name in self._chunks.arrays.items():
            self._nodes[name]["shape"][1] = self.discarded if group.startswith(WARMUP) else kept
        for name in (POSTERIOR, STATS):
            library = {
                key: value for key, value in self._nodes[name]["attributes"].items() if key.startswith("inference_")
            }
            self._nodes[name]["attributes"] = {**attrs, **library}
        for name in [*self._chunks.arrays.values(), POSTERIOR, STATS]:
            own = {key: value for key, value in self._nodes[name].items() if key != "consolidated_metadata"}
            replace(path / name / METADATA, json.dumps(own).encode())
        self._root["attributes"][RUN]["format_version"] = FORMAT_VERSION
        replace(path / METADATA, json.dumps(self._root).encode())
        sync([path])

    def trace(self) -> Any:
        groups = open_groups(self._folder.path)
        small = sum(group.nbytes for group in groups.values()) <= _LOADED_BYTES
        return to_arviz({name: group.load() if small else group for name, group in groups.items()})

    def _open(self, path: Path, root: dict[str, Any]) -> None:
        self._root, self._nodes = root, root["consolidated_metadata"]["metadata"]
        self._chunks = Chunks.open(path, root)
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

    def _copy(self, source: Chunks, key: Key, chain: int, draws: range, to: Key, first: int) -> None:
        for start in range(0, len(draws), source.rows):
            rows = source.read(key, chain, draws[start : start + source.rows])
            self._note(self._chunks.write(to, chain, first + start, rows))

    def _restore(self) -> float:
        path = self._folder.path
        if not (path / CHECKPOINT).exists():
            if self._length(POSTERIOR) or self.discarded:
                raise StoreError(f"{path} has lost its {CHECKPOINT}, so it can be opened but not continued.")
            return 0.0
        try:
            with np.load(path / CHECKPOINT, allow_pickle=False) as archive:
                about, states = json.loads(archive["about"].tobytes()), archive["states"]
        except Exception as error:  # The archive has checksums of its own, and fails in many ways.
            raise damaged(path / CHECKPOINT, "cannot be read") from error
        # The watch comes last in a state. Format version 1 has none, and then it starts at the next draw.
        if about["layout"] not in (self._layout, [item for item in self._layout if not item[0].startswith("watches.")]):
            raise StoreError(f"The checkpoint in {path} does not fit this sampler's state, so it cannot be continued.")
        for chain, state in zip(self._chains, states, strict=True):
            chain.restore(np.concatenate([state, chain.snapshot()[len(state) :]]))
        if min(chain.draws for chain in self._chains) < self.discarded + self._length(POSTERIOR):
            raise damaged(path / CHECKPOINT, "is older than the draws")
        return about["sampling_time"]
