"""Holds BLAS to one thread, since their number changes the last bits of a result, and so every later draw."""

import importlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import LibController, ThreadpoolController

_lock = threading.Lock()
_holders = 0
_earlier: dict[LibController, int] = {}  # The number of threads that each library had, if it was not one.


@cache
def _libraries() -> list[LibController]:
    """NumPy's and SciPy's. Generated code calls the second, which is loaded only when it is imported."""
    importlib.import_module("scipy.linalg")
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: LibController, threads: int) -> None:
    """For OpenBLAS, threadpoolctl obeys only the thread that last set a limit, until it is told to forget that."""
    forget = getattr(library, "clear_controlling_thread", lambda force: None)
    forget(force=True)
    library.set_num_threads(threads)
    forget(force=True)


@contextmanager
def one_thread() -> Iterator[None]:
    """The limit may be the whole process's, so it is lifted only when the last of those who asked for it has left."""
    global _holders
    with _lock:
        for library in _libraries():
            if (threads := library.num_threads) != 1:
                _earlier.setdefault(library, threads)
                _set_threads(library, 1)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            while _earlier and not _holders:
                _set_threads(*_earlier.popitem())
