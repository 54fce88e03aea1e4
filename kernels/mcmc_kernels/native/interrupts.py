"""Keeps Ctrl-C from being lost during compilation.

LLVM calls back into Python, and its objects have finalisers. An exception raised in either is printed and dropped.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_RETRY_SECONDS = 0.01


def _would_be_dropped(frame: FrameType | None) -> bool:
    while frame:
        if frame.f_code.co_name == "__del__" or frame.f_globals.get("__name__", "").startswith("llvmlite.binding"):
            return True
        frame = frame.f_back
    return False


class _DeferringHandler:
    """A signal handler that waits for a safe place to call the one before it."""

    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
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
    takes_signals = threading.current_thread() is threading.main_thread()
    for number in (signal.SIGINT, signal.SIGTERM) if takes_signals else ():
        handler = signal.getsignal(number)
        if callable(handler) and not isinstance(handler, _DeferringHandler):
            waiting[number] = _DeferringHandler(handler)
            signal.signal(number, waiting[number])
    try:
        yield
    finally:
        for number, deferring in waiting.items():
            if deferring.retry:
                deferring.retry.cancel()
            signal.signal(number, deferring.handler)
        for number, deferring in waiting.items():
            if deferring.owed:
                deferring.handler(number, None)
