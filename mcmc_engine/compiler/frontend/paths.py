"""Follows every branch that depends on a parameter, by running the function again for each."""

import math
import sys
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NoReturn

from mcmc_engine.compiler.functions.request import users_line
from mcmc_engine.compiler.graph import build
from mcmc_engine.compiler.graph.node import Node, known

MOST_PATHS = 128
MOST_STEPS = 60_000  # Operations on arrays, over all paths.
LONGEST_LOOP = 2_000
_BRIEF_STEPS, _BRIEF_PASSES = 1_000, 8
EXACT = 2.0**53  # A float holds every integer below this.


class Untraceable(BaseException):
    """Ends a trace. It is no `Exception`, so that neither a library nor the user's code swallows it."""


class Lengthy(Untraceable):
    """Ends a brief trace, where a full one might succeed."""


def refuse(reason: str) -> NoReturn:
    places = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe()))
    raise Untraceable(f"{reason}, at {users_line(places)}")


@dataclass
class Budget:
    brief: bool = False  # Whether to give up on anything but a few operations on whole arrays.
    paths: int = 1
    steps: int = 0


@dataclass
class Path:
    """One run of the function."""

    planned: tuple[bool, ...]
    budget: Budget
    outer: "Path | None"  # The run of the function around a scan's step.
    decisions: dict[Node, bool] = field(default_factory=dict)
    fault: Node = field(default_factory=lambda: build.as_node(False))  # Whether the call is left to Python.
    drawn: Node | None = None  # The latest draw.
    passes: int = 0  # Of Python loops.


_CURRENT: ContextVar[Path | None] = ContextVar("path", default=None)


def current() -> Path:
    return _CURRENT.get() or refuse("a traced array outlived its function")


def is_tracing() -> bool:
    return _CURRENT.get() is not None


def spend() -> None:
    budget = current().budget
    budget.steps += 1
    if budget.brief and budget.steps > _BRIEF_STEPS:
        raise Lengthy
    if budget.steps > MOST_STEPS:
        refuse("the function takes too many steps to unroll (use array operations, or mc.scan)")


def require_short(length: int) -> None:
    path = current()
    path.passes += length
    if path.budget.brief and path.passes > _BRIEF_PASSES:
        raise Lengthy
    if length > LONGEST_LOOP:
        refuse(f"a Python loop of {length} steps is too long to unroll (use array operations, or mc.scan)")


def decide(test: Node) -> bool:
    """The truth of a scalar on this run. Another run will take the other branch."""
    if test.op == "logical_not":
        return not decide(test.args[0])
    path = current()
    if test not in path.decisions:
        depth = len(path.decisions)
        path.budget.paths += depth >= len(path.planned)
        if path.budget.paths > MOST_PATHS:
            refuse("too many branches or passes of a loop depend on a parameter (use np.where)")
        path.decisions[test] = path.planned[depth] if depth < len(path.planned) else True
    return path.decisions[test]


def _needs_nan(decisions: dict[Node, bool]) -> bool:
    """Whether the path is what is left after `if a < b` and `elif a >= b`, for which nobody writes an `else`."""
    failed = {(test.op, *test.args) for test, taken in decisions.items() if not taken}
    return any(
        ("less_equal", *args[::-1]) in failed
        or (("less", *args[::-1]) in failed and not failed.isdisjoint({("equal", *args), ("equal", *args[::-1])}))
        for op, *args in failed
        if op == "less"
    )


def _undefined(like: list[Node]) -> list[Node]:
    return [build.broadcast(build.as_node(math.nan), node.shape) if node.kind == "f" else node for node in like]


def explore(run: Callable[[], list[Node]], brief: bool = False) -> tuple[list[Node], Node]:
    """The results of `run` merged over all its paths, and the condition under which it is left to Python."""
    outer = _CURRENT.get()
    budget = outer.budget if outer else Budget(brief)

    def merged(planned: tuple[bool, ...]) -> list[Node]:
        path = Path(planned, budget, outer)
        token = _CURRENT.set(path)
        try:
            results = [*run(), path.fault]
        except Exception:
            if not _needs_nan(path.decisions):
                raise
            results = []
        finally:
            _CURRENT.reset(token)
        taken = tuple(path.decisions.values())
        for depth, test in reversed(list(enumerate(path.decisions))[len(planned) :]):
            others = merged((*taken[:depth], False))
            results, others = results or _undefined(others), others or _undefined(results)
            if [node.shape for node in others] != [node.shape for node in results]:
                refuse("the shape of the result depends on a branch")
            results = [build.where(test, a, b) for a, b in zip(results, others, strict=True)]
        return results

    *results, fault = merged(())
    return results, fault


def leave_to_python(condition: Node) -> None:
    """Where any of this holds, the graph is not the function. Python gives the result of such a call, or raises."""
    if condition.size:
        current().fault |= build.any_true(condition)


def checked_cast(node: Node, kind: str) -> Node:
    """A conversion, which for a float must fit in 64 bits."""
    if (node.kind, kind) == ("f", "i"):
        leave_to_python(~(abs(node) < 2.0**63))
    return build.cast(node, kind)


def exact_float(node: Node) -> Node:
    """For work on integers that the graph can do only on floats."""
    if node.kind == "i":
        leave_to_python(abs(build.cast(node, "f")) >= EXACT)
    return build.cast(node, "f")


def checked_index(index: Node, length: int) -> Node:
    """An index counted from the start. One that is out of range reads element 0, and Python then raises."""
    if known(index) is None and index.kind != "i":
        refuse("a mask that depends on a parameter gives an array of unknown length (use np.where)")
    outside = (index < -length) | (index >= length)
    leave_to_python(outside)
    return build.where(outside, 0, build.where(index < 0, index + length, index))
