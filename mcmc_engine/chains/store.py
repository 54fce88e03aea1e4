"""Streams draws to a Zarr store, with checkpoints. docs/store-format.md describes the files.

Chunks are uncompressed, so new rows are written into them in place and a committed row is never rewritten. Zarr's own
writer would rewrite a whole chunk to add a row, and sync nothing.
"""

import io
import json
import os
import threading
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.identity import identify
from mcmc_engine.chains.sinks import Room
from mcmc_engine.chains.store_files import CHECKPOINT, FORMAT_VERSION, METADATA, RUN, Folder, replace, sync
from mcmc_engine.chains.store_reader import array_names, open_groups
from mcmc_engine.chains.tables import POSTERIOR, STATS, Key, new_tables, row_bytes
from mcmc_engine.chains.trace import build_groups, to_arviz
from mcmc_engine.errors import StoreError

_BUFFER_BYTES = 2**21
_LOADED_BYTES = 2**24  # A trace up to this size comes back in memory, and so outlives its folder.
_CHUNK_BYTES = (2**18, 2**23)  # The least and the most, for the widest variable.
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 1.0, 60.0  # Seconds between checkpoints,
_INTERVAL_IN_CHECKPOINTS = 40  # which grow so that they take a small share of the run.


class Store:
    def __init__(self, folder: Folder, chains: Sequence[Chain], planned: int | None, attrs: Mapping[str, Any]) -> None:
        self._path, self._chains, self._variables = folder.path, chains, chains[0].variables
        self._layout = chains[0].layout()
        self._root = folder.root or self._create(planned, attrs)
        self._nodes = self._root["consolidated_metadata"]["metadata"]
        run = self._root["attributes"][RUN]
        self._arrays = {(group, name): run["arrays"][group][name] for group, name in self._variables}
        self._chunk_rows: int = run["chunk_rows"]
        self.earlier_seconds = self._restore()
        ended = self._nodes[POSTERIOR]["attributes"]["stop_reason"] in ("draws", "ess", "cap", "stalled")
        self.settled = ended and {chain.draws for chain in chains} == {
            self._nodes[next(iter(self._arrays.values()))]["shape"][1]
        }

        self._lock = threading.Lock()  # Over the next two.
        self._saved = [(chain.draws, chain.snapshot()) for chain in chains]
        self._unsynced: dict[Path, int] = {}  # For each file, the number of the last write to it.
        self._writes, self._due = 0, time.monotonic() + _SHORTEST_INTERVAL
        self._rows = max(max(_BUFFER_BYTES, self._saved[0][1].size) // row_bytes(self._variables), 1)
        self._buffers = [new_tables(self._variables, self._rows) for _ in chains]

    def reserve(self, draws: int) -> None:
        pass

    def room(self, chain: Chain) -> Room:
        return Room(self._buffers[chain.index], chain.draws, chain.draws + self._rows)

    def commit(self, chain: Chain, room: Room) -> None:
        written, first = [], room.first
        while first < chain.draws:
            chunk, row = divmod(first, self._chunk_rows)
            last = min(chain.draws, first + self._chunk_rows - row)
            for key, table in room.tables.items():
                written.append(self._write(key, chain.index, chunk, row, table[first - room.first : last - room.first]))
            first = last
        snapshot = chain.snapshot()
        with self._lock:
            self._writes += 1
            self._unsynced |= dict.fromkeys(written, self._writes)
            self._saved[chain.index] = (chain.draws, snapshot)

    def tick(self, attrs: Mapping[str, Any]) -> None:
        if (start := time.monotonic()) >= self._due:
            self.finish(attrs)
            interval = _INTERVAL_IN_CHECKPOINTS * (time.monotonic() - start)
            self._due = time.monotonic() + min(max(interval, _SHORTEST_INTERVAL), _LONGEST_INTERVAL)

    def count(self) -> int:
        return min(draws for draws, _ in self._saved)

    def read(self, key: Key, stride: int, elements: slice = slice(None)) -> np.ndarray:
        variable, count = self._variables[key], self.count()
        size = int(np.prod(variable.shape))
        out = np.empty((len(self._chains), -(-count // stride), len(range(size)[elements])), variable.dtype)
        for chain in range(len(out)):
            done = 0
            while done < out.shape[1]:
                chunk, row = divmod(done * stride, self._chunk_rows)
                # One chunk is mapped at a time, so resident memory does not grow with the store.
                mapped = np.memmap(self._file(key, chain, chunk), variable.dtype, "r", shape=(self._chunk_rows, size))
                rows = mapped[row::stride, elements][: out.shape[1] - done]
                out[chain, done : (done := done + len(rows))] = rows
        return out

    def finish(self, attrs: Mapping[str, Any]) -> None:
        """Make what the chains have committed durable: the draws, then the states, then the counts that readers see."""
        with self._lock:
            saved, files = list(self._saved), dict(self._unsynced)
        sync([*files, *{folder for file in files for folder in file.parents if self._path in folder.parents}])
        about = json.dumps({"layout": self._layout, "sampling_time": attrs["sampling_time"]}).encode()
        archive = io.BytesIO()
        np.savez(archive, about=np.frombuffer(about, np.uint8), states=np.stack([state for _, state in saved]))
        replace(self._path / CHECKPOINT, archive.getbuffer())
        sync([self._path])
        with self._lock:
            self._unsynced = {file: write for file, write in self._unsynced.items() if files.get(file) != write}

        for name in self._arrays.values():
            self._nodes[name]["shape"][1] = min(draws for draws, _ in saved)
        for name in (POSTERIOR, STATS):
            library = {
                key: value for key, value in self._nodes[name]["attributes"].items() if key.startswith("inference_")
            }
            self._nodes[name]["attributes"] = {**attrs, **library}
        for name in [*self._arrays.values(), POSTERIOR, STATS]:
            own = {key: value for key, value in self._nodes[name].items() if key != "consolidated_metadata"}
            replace(self._path / name / METADATA, json.dumps(own).encode())
        replace(self._path / METADATA, json.dumps(self._root).encode())
        sync([self._path])

    def trace(self) -> Any:
        groups = open_groups(self._path)
        small = sum(group.nbytes for group in groups.values()) <= _LOADED_BYTES
        return to_arviz({name: group.load() if small else group for name, group in groups.items()})

    def _file(self, key: Key, chain: int, chunk: int) -> Path:
        return self._path.joinpath(
            self._arrays[key], "c", str(chain), str(chunk), *"0" * len(self._variables[key].shape)
        )

    def _write(self, key: Key, chain: int, chunk: int, row: int, rows: np.ndarray) -> Path:
        file, width = self._file(key, chain, chunk), self._variables[key].nbytes
        try:
            if row == 0:
                file.parent.mkdir(parents=True, exist_ok=True)
            with open(os.open(file, os.O_WRONLY | (os.O_CREAT if row == 0 else 0), 0o666), "wb") as out:
                if row == 0:
                    out.truncate(self._chunk_rows * width)
                out.seek(row * width)
                out.write(rows.reshape(-1).view(np.uint8).data)
        except OSError as error:
            error.add_note(f"Draws could not be written to {self._path}. Make room, then run again to resume.")
            raise
        return file

    def _restore(self) -> float:
        file = self._path / CHECKPOINT
        if not file.exists():
            if any(self._nodes[name]["shape"][1] for name in self._arrays.values()):
                raise StoreError(f"{self._path} has lost its {CHECKPOINT}, so it can be opened but not continued.")
            return 0.0
        with np.load(file, allow_pickle=False) as archive:
            about, states = json.loads(archive["about"].tobytes()), archive["states"]
        if about["layout"] != self._layout:
            raise StoreError(
                f"The checkpoint in {self._path} does not fit this sampler's state, so it cannot be continued."
            )
        for chain, state in zip(self._chains, states, strict=True):
            chain.restore(state)
        return about["sampling_time"]

    def _create(self, planned: int | None, attrs: Mapping[str, Any]) -> dict[str, Any]:
        """Have xarray lay out a trace with no draws in memory, and write that down, the root's metadata last."""
        import xarray as xr
        from zarr.storage import MemoryStore

        job, widest = self._chains[0].job, max(variable.nbytes for variable in self._variables.values())
        rows = max(int(np.clip((planned or 0) * widest or 2**20, *_CHUNK_BYTES)) // widest, 1)
        unfinished = {**attrs, "sampling_time": 0.0, "stop_reason": "unfinished", "converged": 0}
        groups = build_groups(job.model, new_tables(self._variables, len(self._chains), 0), unfinished)
        arrays: dict[str, dict[str, str]] = {}
        for name, group in groups.items():
            group = group.drop_vars("draw", errors="ignore")  # It would have to grow too, and xarray would load it.
            group = group.assign_coords(
                {axis: labels.astype(object) for axis, labels in group.coords.items() if labels.dtype.kind == "U"}
            )
            names = array_names(group.variables)
            groups[name] = group = group.rename({old: new for old, new in names.items() if old != new})
            arrays[name] = {own: f"{name}/{names[own]}" for where, own in self._variables if where == name}
            for own in arrays[name]:
                shape = self._variables[name, own].shape
                group[names[own]].encoding = {"chunks": (1, rows, *shape), "compressors": None, "_FillValue": None}
        run = {"format_version": FORMAT_VERSION, "identity": identify(job), "chunk_rows": rows, "arrays": arrays}
        files: dict[str, Any] = {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs={RUN: run}), **groups})
            tree.to_zarr(MemoryStore(files), zarr_format=3, consolidated=True)
        root = files.pop(METADATA).to_bytes()
        for name, content in files.items():
            (self._path / name).parent.mkdir(parents=True, exist_ok=True)
            (self._path / name).write_bytes(content.to_bytes())
        sync({self._path / part for name in files for part in (Path(name), *Path(name).parents)})
        replace(self._path / METADATA, root)
        sync([self._path, self._path.parent])
        return json.loads(root)
