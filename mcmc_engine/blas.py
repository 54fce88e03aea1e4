"""Holds BLAS to one thread, since their number changes the last bits of a result, and so every later draw."""

import sys
from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _libraries(with_scipy: bool) -> ThreadpoolController:
    """Finding them takes milliseconds. SciPy brings a second one, which is loaded only when it is imported."""
    return ThreadpoolController().select(user_api="blas")


def one_thread() -> AbstractContextManager[object]:
    """The limit may be the whole process's. If the user has set one, only the thread that did so can change it."""
    return _libraries(with_scipy="scipy.linalg" in sys.modules).limit(limits=1)
