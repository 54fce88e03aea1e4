"""What a compiled `while` loop calls in Python: now and then, so that Ctrl-C can end it, and once it is seen to cycle.

The survey and warm-up try values that no posterior would, where an iteration such as Newton's may never meet its
tolerance. So a cycle rejects the point, unless the caller has asked for Python's behaviour.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from mcmc_engine.compiler.graph.delegated import Alarm
from mcmc_engine.threads import leave_if_halted
from mcmc_kernels.solvers.failure import Cause

NOW_AND_THEN, AT_A_CYCLE = 0, 1  # The places of the two among the `lookouts`.

_CYCLES_GO_ON: ContextVar[bool] = ContextVar("cycles_go_on", default=False)


@contextmanager
def cycles_go_on(do_they: bool = True) -> Iterator[None]:
    token = _CYCLES_GO_ON.set(do_they)
    try:
        yield
    finally:
        _CYCLES_GO_ON.reset(token)


def lookouts(alarm: Alarm) -> list[Callable[[], None]]:
    def at_a_cycle() -> None:
        if not _CYCLES_GO_ON.get():
            alarm.failures[0] = Cause.CYCLE

    return [leave_if_halted, at_a_cycle]
