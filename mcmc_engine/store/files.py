"""A store's folder: what it holds, who may write to it, and how another store takes its place."""

import json
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO, Any

from mcmc_engine.chains.stopping import StopReason
from mcmc_engine.errors import StoreError
from mcmc_engine.store.disk import patiently, sync

StorePath = str | os.PathLike[str]
Json = dict[str, Any]

FORMAT_VERSION = 2
RUN = "mcmc_engine"  # The root attribute that describes the run.
METADATA, CHECKPOINT, CHECKSUMS, LOCK = "zarr.json", "checkpoint.npz", "checksums.json", "writer.lock"
SUMMARY_FILE = "posterior_summary.zip"
FITS = "fits"  # The folder of a store that `sample_many` wrote, and its entry in the description of the run.
DRAFT, READY = ".draft", ".ready"  # A store that is to replace this one, while it is built and once it is whole.
SUPERSEDED = "superseded_"

_locks: set[IO[bytes]] = set()


def _drop_inherited_locks() -> None:
    """A forked worker shares its parent's locks, and may outlive it."""
    for lock in _locks:
        lock.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_inherited_locks)


def damaged(file: Path, symptom: str) -> StoreError:
    return StoreError(
        f"{file} {symptom}, so the store is damaged. It has been left as it was. Restore that file from a copy, or "
        "read the draws that are intact with mc.open_trace."
    )


def read_root(path: Path) -> Json | None:
    """The root metadata, if the folder holds a store of ours."""
    try:
        root = json.loads(patiently((path / METADATA).read_bytes))
        version = root["attributes"][RUN]["format_version"]
    except ValueError as error:
        if (path / LOCK).exists():
            raise damaged(path / METADATA, "cannot be read") from error
        return None
    except (FileNotFoundError, NotADirectoryError, KeyError, TypeError):
        return None
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{path} has format version {version}, which is newer than the {FORMAT_VERSION} that this release reads. "
            "Upgrade mcmc-engine."
        )
    return root


@dataclass
class Folder:
    path: Path
    root: Json | None

    @property
    def run(self) -> Json | None:
        return self.root and self.root["attributes"][RUN]

    @property
    def failed_before_any_draw(self) -> bool:
        nodes = (self.root or {}).get("consolidated_metadata", {}).get("metadata", {})
        failed = bool(nodes) and nodes["posterior"]["attributes"]["stop_reason"] == StopReason.ERROR.value
        arrays = [array for own in (self.run or {}).get("arrays", {}).values() for array in own.values()]
        return failed and not any(nodes[array]["shape"][1] for array in arrays)

    def clear(self, *, keep: bool) -> Path | None:
        """Make way for another run. If `keep`, the store moves into a folder of its own, which is returned."""
        assert self.run
        candidates = (self.path / f"{SUPERSEDED}{k}" for k in count(1))
        aside = next(path for path in candidates if not path.exists())
        aside.mkdir()
        for name in [METADATA, CHECKPOINT, CHECKSUMS, SUMMARY_FILE, *self.run["arrays"]]:
            if (self.path / name).exists():
                patiently((self.path / name).rename, aside / name)
        sync([aside, self.path])
        self.root = None
        if not keep:
            patiently(shutil.rmtree, aside)
        return aside if keep else None

    @contextmanager
    def successor(self) -> Iterator[Path]:
        """A folder in which to build a store that then replaces this one. A crash leaves one or the other."""
        try:
            (self.path / DRAFT).mkdir()
            yield self.path / DRAFT
            patiently((self.path / DRAFT).rename, self.path / READY)
        finally:
            _install_successor(self.path)


def _install_successor(path: Path) -> None:
    shutil.rmtree(path / DRAFT, ignore_errors=True)
    if (path / READY).exists():
        sync([path])
        for new in list((path / READY).iterdir()):
            if (path / new.name).is_dir():
                patiently(shutil.rmtree, path / new.name)
            patiently(new.replace, path / new.name)
        sync([path])
        (path / READY).rmdir()


def _lock(file: IO[bytes], folder: Path) -> None:
    """Until the file is closed.

    A record lock would end if this process opened and closed the file again, as a backup does. `FileLock` may delete
    the file, or settle for a marker that outlives a crash.
    """
    from filelock import lock_descriptor  # Importing it adds an audit hook, which only a writer should pay for.

    try:
        is_ours = lock_descriptor(file.fileno(), blocking=False)
    except OSError as error:
        raise StoreError(
            f"{folder} cannot be locked ({error}). Choose a folder on a file system that has locks."
        ) from error
    if not is_ours:
        raise StoreError(f"Another run is writing to {folder}, and holds its lock. Wait, or choose another folder.")


@contextmanager
def claim(store: StorePath) -> Iterator[Folder]:
    """Become the one writer. The lock dies with the process, and its children do not keep it."""
    if "://" in os.fspath(store):
        raise StoreError(f"store must be a folder on a mounted file system; got {store}.")
    path = Path(store).expanduser().resolve()
    if path.exists() and not read_root(path):
        unborn = (
            path.is_dir()
            and (path / LOCK).exists()
            and not (path / METADATA).exists()
            and not (path / CHECKPOINT).exists()
        )
        if not unborn and (not path.is_dir() or any(path.iterdir())):
            raise StoreError(f"{path} holds other files, and is not a store. Choose a new or empty folder.")
    path.mkdir(parents=True, exist_ok=True)
    with (path / LOCK).open("ab") as lock:
        _lock(lock, path)
        _locks.add(lock)
        try:
            _install_successor(path)
            yield Folder(path, read_root(path))
        finally:
            _locks.discard(lock)


@contextmanager
def checkpoint_on_sigterm() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, then let it take its course: a script must not go on as if it had finished."""
    received, writer = list[int](), os.getpid()

    def interrupt(number: int, frame: object) -> None:
        if os.getpid() != writer:  # A forked worker, which has inherited this handler.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        received.append(number)
        if len(received) == 1:
            raise KeyboardInterrupt

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        if received:
            signal.raise_signal(signal.SIGTERM)
