"""Keeps Ctrl-C from being lost during compilation.

LLVM calls back into Python, and its objects have finalisers. An exception raised in either is printed and dropped.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_RETRY_SECONDS = 0.01


def _would_be_dropped(frame: FrameType | None) -> bool:
    while frame:
        if frame.f_code.co_name == "__del__" or frame.f_globals.get("__name__", "").startswith("llvmlite.binding"):
            return True
        frame = frame.f_back
    return False


class _Patient:
    """A signal handler that waits for a safe place to call the one before it."""

    def __init__(self, handler: Callable[..., Any]) -> None:
        self.handler = handler
        self.retry: threading.Timer | None = None
        self.owed = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.owed = _would_be_dropped(frame)
        if self.owed:
            self.retry = threading.Timer(_RETRY_SECONDS, signal.raise_signal, [number])
            self.retry.start()
        else:
            self.handler(number, frame)


@contextmanager
def interruptible() -> Iterator[None]:
    waiting = {}
    for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
        if callable(handler := signal.getsignal(number)) and not isinstance(handler, _Patient):
            waiting[number] = _Patient(handler)
            signal.signal(number, waiting[number])
    try:
        yield
    finally:
        for number, patient in waiting.items():
            if patient.retry:
                patient.retry.cancel()
            signal.signal(number, patient.handler)
        for number, patient in waiting.items():
            if patient.owed:
                patient.handler(number, None)
