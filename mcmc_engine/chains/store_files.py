"""A store's folder: who may write to it, and writes that survive a power cut."""

import json
import os
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcmc_engine.chains.identity import differences
from mcmc_engine.chains.job import Job
from mcmc_engine.errors import StoreError

FORMAT_VERSION = 1
RUN = "mcmc_engine"  # The root attribute that describes the run.
METADATA, CHECKPOINT, LOCK = "zarr.json", "checkpoint.npz", "writer.lock"

_claimed: set[Path] = set()  # The system's lock does not keep out other threads of this process.
_claiming = threading.Lock()


def sync(paths: Iterable[Path]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def replace(path: Path, content: bytes | memoryview, *, synced: bool = True) -> None:
    """A reader sees the old content or the new. The caller syncs the folder."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(content)
        sync([partial] if synced else [])
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_root(path: Path) -> dict[str, Any] | None:
    """The root metadata, if the folder holds a store of ours."""
    try:
        root = json.loads((path / METADATA).read_bytes())
        version = root["attributes"][RUN]["format_version"]
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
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
    root: dict[str, Any] | None

    @property
    def run(self) -> dict[str, Any] | None:
        return self.root and self.root["attributes"][RUN]

    def adopt(self, job: Job, seed_given: bool) -> None:
        """Give the job the stored settings that it leaves open, and refuse it if it is not the stored job."""
        assert self.run
        stored = self.run["identity"]
        job.seed = job.seed if seed_given else stored["settings"]["seed"]
        job.given_warmup = stored["settings"]["warmup"] if job.given_warmup is None else job.given_warmup
        if found := differences(stored, job):
            raise StoreError(
                f"{self.path} holds a different run, and has been left as it was. What differs: {'; '.join(found)}. "
                "Undo the change to continue it, or give this run a new folder."
            )


@contextmanager
def claim(store: str | os.PathLike[str]) -> Iterator[Folder]:
    """Become the one writer. The lock dies with the process, and its children do not inherit it."""
    import fcntl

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
    busy = StoreError(f"Another run is writing to {path}, and holds its lock. Wait, or choose another folder.")
    with _claiming:
        if path in _claimed:
            raise busy
        _claimed.add(path)
    try:
        path.mkdir(parents=True, exist_ok=True)
        with (path / LOCK).open("a") as lock:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise busy from None
            yield Folder(path, read_root(path))
    finally:
        _claimed.discard(path)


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
