"""Writes that survive a power cut, as each operating system needs them."""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

if sys.platform != "win32":
    import fcntl

T = TypeVar("T")

_PAUSES = [0.001 * 2**k for k in range(13)]  # Seconds, which add up to 8.
_UNSUPPORTED = (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL)


def sync(paths: Iterable[Path]) -> None:
    """Return when these files and folders, which lie on the drive of the first, are on that drive."""
    paths = list(paths)
    for path in paths:
        _hand_to_drive(path)
    if paths:
        _empty_drive_cache(paths[0])


def _hand_to_drive(path: Path) -> None:
    if sys.platform != "win32":
        with _descriptor(path) as descriptor:
            os.fsync(descriptor)
    elif not path.is_dir():  # Windows opens no folder, and flushes only a file that is open for writing.
        with patiently(path.open, "r+b") as file:
            os.fsync(file.fileno())


def _empty_drive_cache(path: Path) -> None:
    """On macOS `fsync` stops at that cache. This slow request empties all of it, so one serves many files."""
    if sys.platform == "darwin":
        with _descriptor(path) as descriptor:
            try:
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            except OSError as error:
                if error.errno not in _UNSUPPORTED:  # On a network share, `fsync` is all that there is.
                    raise


@contextmanager
def _descriptor(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def patiently(act: Callable[..., T], *arguments: object) -> T:
    """Windows refuses to move or delete a file while a reader has it open, and to open one while it is replaced."""
    for pause in _PAUSES if sys.platform == "win32" else ():
        try:
            return act(*arguments)
        except PermissionError:
            time.sleep(pause)
    return act(*arguments)


def replace(path: Path, content: bytes | memoryview) -> None:
    """A reader sees the old content or the new. The caller syncs the folder."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(content)
        sync([partial])
        patiently(partial.replace, path)
    finally:
        partial.unlink(missing_ok=True)
