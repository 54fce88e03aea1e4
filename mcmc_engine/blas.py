"""Holds BLAS to one thread, since their number changes the last bits of a result, and so every later draw."""

import sys
import threading
from contextlib import ExitStack
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _libraries(with_scipy: bool) -> ThreadpoolController:
    """Finding them takes milliseconds. SciPy brings a second one, which is loaded only when it is imported."""
    return ThreadpoolController().select(user_api="blas")


class _OneThread:
    """A context that any number of threads may be in. The limit is the whole process's, so the last one lifts it."""

    def __init__(self) -> None:
        self._lock, self._holders, self._limits = threading.Lock(), 0, ExitStack()
        self._limited: ThreadpoolController | None = None

    def __enter__(self) -> None:
        with self._lock:
            libraries = _libraries(with_scipy="scipy.linalg" in sys.modules)
            if libraries is not self._limited:
                self._limits.enter_context(libraries.limit(limits=1))
                self._limited = libraries
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limits.close()
                self._limited = None


ONE_THREAD = _OneThread()
