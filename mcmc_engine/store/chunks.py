"""The files that hold a store's draws, and the checksums that show any damage to them.

Chunks are uncompressed, so new rows are written into them in place and a committed row is never rewritten. Zarr's own
writer would rewrite a whole chunk to add a row, and sync nothing.
"""

import json
import math
import mmap
from collections.abc import Iterator, Mapping
from pathlib import Path

import google_crc32c
import numpy as np

from mcmc_engine.chains.tables import Key, Variable
from mcmc_engine.store.disk import patiently
from mcmc_engine.store.files import CHECKSUMS, METADATA, RUN, Json, damaged

Content = memoryview | np.ndarray  # Of a file, as bytes.
Checksums = dict[str, tuple[int, int]]  # By a file's path in the store: its committed bytes, and their CRC-32C.


def _crc(content: Content, earlier: int = 0) -> int:
    view = np.frombuffer(content, np.uint8)
    view.flags.writeable = False  # The library takes no other.
    return google_crc32c.extend(earlier, view)


def _variable(node: Json) -> Variable:
    """An older xarray lays out a flag as `int8`, whose bytes are the same, and name its type in an attribute."""
    return Variable(tuple(node["shape"][2:]), np.dtype(node["attributes"].get("dtype", node["data_type"])))


class Chunks:
    """`checksums` is None for a store of format version 1, in which only the length of a chunk can be checked."""

    def __init__(self, path: Path, root: Json, checksums: Checksums | None) -> None:
        run, nodes = root["attributes"][RUN], root["consolidated_metadata"]["metadata"]
        self.path, self.checksums, self.rows = path, checksums, run["chunk_rows"]
        self.arrays = {(group, name): array for group, own in run["arrays"].items() for name, array in own.items()}
        self.variables = {key: _variable(nodes[array]) for key, array in self.arrays.items()}
        self._sizes = {array: self.rows * self.variables[key].nbytes for key, array in self.arrays.items()}

    @classmethod
    def open(cls, path: Path, root: Json) -> "Chunks":
        if root["attributes"][RUN]["format_version"] == 1:
            return cls(path, root, None)
        try:
            listed = json.loads(patiently((path / CHECKSUMS).read_bytes))
            return cls(path, root, {name: (int(length), int(crc)) for name, (length, crc) in listed.items()})
        except (FileNotFoundError, ValueError, TypeError, AttributeError) as error:
            raise damaged(path / CHECKSUMS, "cannot be read") from error

    def verify(self, name: str, content: Content | None) -> None:
        """Raise `StoreError` unless these are the bytes that were committed to a file. None stands for no file."""
        size, listed = self._sizes.get(name.rpartition("/c/")[0]), (self.checksums or {}).get(name)
        if size is None and listed is None:
            return
        if content is None:
            raise damaged(self.path / name, "is missing")
        if size is not None and len(content) != size:
            raise damaged(self.path / name, f"has {len(content):,} bytes, and not {size:,}")
        if self.checksums is not None and (listed is None or _crc(content[: listed[0]]) != listed[1]):
            raise damaged(self.path / name, "does not match its checksum")

    def take_stock(self, draws: Mapping[Key, list[int]]) -> Checksums:
        """Verify the files that hold so many draws of each chain, and the data. Return the checksums of just those."""
        lengths: dict[str, int | None] = dict.fromkeys(self._data_files())
        for key, counts in draws.items():
            for chain, count in enumerate(counts):
                for chunk, _, rows in self._spans(0, count):
                    lengths[self._name(key, chain, chunk)] = len(rows) * self.variables[key].nbytes
        found = {}
        for name, length in lengths.items():
            content = memoryview((self.path / name).read_bytes()) if (self.path / name).is_file() else None
            self.verify(name, content)
            assert content is not None
            found[name] = (len(content[:length]), _crc(content[:length]))
        return found

    def write(self, key: Key, chain: int, first: int, table: np.ndarray) -> Checksums:
        """Write draws from number `first` on, and return the checksums that will hold once they are committed."""
        written, width = {}, self.variables[key].nbytes
        for chunk, row, rows in self._spans(first, first + len(table)):
            name = self._name(key, chain, chunk)
            content = np.ascontiguousarray(table[rows.start - first : rows.stop - first], self.variables[key].dtype)
            content = content.reshape(-1).view(np.uint8)
            try:
                if row == 0:
                    (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                with open(self.path / name, "wb" if row == 0 else "r+b") as out:
                    if row == 0:
                        out.truncate(self.rows * width)
                    out.seek(row * width)
                    out.write(content.data)
            except OSError as error:
                error.add_note(f"Draws could not be written to {self.path}. Make room, then run again to resume.")
                raise
            earlier = self.checksums[name][1] if row and self.checksums else 0
            written[name] = ((row + len(rows)) * width, _crc(content, earlier))
        return written

    def read(self, key: Key, chain: int, draws: range, elements: slice = slice(None)) -> np.ndarray:
        """As (draw, element). Nothing is verified: this is for the run that has written or verified them."""
        variable, done = self.variables[key], 0
        size = math.prod(variable.shape)
        out = np.empty((len(draws), len(range(size)[elements])), variable.dtype)
        while done < len(draws):
            chunk, row = divmod(draws[done], self.rows)
            # One chunk is mapped at a time, so resident memory does not grow with the store.
            with open(self.path / self._name(key, chain, chunk), "rb", buffering=0) as file:
                content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            mapped = np.ndarray((self.rows, size), variable.dtype, content)
            rows = mapped[row :: draws.step, elements][: len(draws) - done]
            out[done : done + len(rows)] = rows
            done += len(rows)
        return out

    def _name(self, key: Key, chain: int, chunk: int) -> str:
        return "/".join([self.arrays[key], "c", str(chain), str(chunk), *"0" * len(self.variables[key].shape)])

    def _spans(self, first: int, last: int) -> Iterator[tuple[int, int, range]]:
        """Each chunk that holds some of these draws, the row at which they start in it, and their numbers."""
        while first < last:
            chunk, row = divmod(first, self.rows)
            rows = range(first, min(last, first + self.rows - row))
            yield chunk, row, rows
            first = rows.stop

    def _data_files(self) -> list[str]:
        """The chunks of data and coordinates, which are written once."""
        if self.checksums is not None:
            return [name for name in self.checksums if name.rpartition("/c/")[0] not in self._sizes]
        groups = [path for path in self.path.iterdir() if (path / METADATA).exists()]
        arrays = [path for group in groups for path in group.iterdir() if path.is_dir()]
        fixed = [path for path in arrays if path.relative_to(self.path).as_posix() not in self._sizes]
        files = (file for path in fixed for file in path.rglob("*") if file.is_file() and file.name != METADATA)
        return [file.relative_to(self.path).as_posix() for file in files]
