"""Follows every branch that depends on a parameter, by running the function again for each."""

import math
import sys
import traceback
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from mcmc_engine.compiler.frontend.origins import Origin
from mcmc_engine.compiler.graph.elementwise import cast, equal, less, less_equal, logical_not, where
from mcmc_engine.compiler.graph.kinds import Kind
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, known
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import any_true

MOST_PATHS = 128
MOST_STEPS = 60_000  # Operations on arrays, over all paths.
LONGEST_LOOP = 2_000
_BRIEF_STEPS, _BRIEF_PASSES = 1_000, 8
EXACT = 2.0**53  # A float holds every integer below this.


class Untraceable(BaseException):
    """Ends a trace. It is no `Exception`, so that neither a library nor the user's code swallows it."""

    def __init__(self, reason: str, places: Iterable[tuple[str, int]] = ()) -> None:
        """`places` holds the file and line of each call that led here, from the innermost."""
        super().__init__(reason)
        self.reason, self.places = reason, list(places)


class Lengthy(Untraceable):
    """Ends a brief trace, where a full one might succeed."""


def refuse(reason: str) -> NoReturn:
    places = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe()))
    raise Untraceable(reason, places)


@dataclass
class Recording:
    """What all the runs of one function share."""

    call: Callable[..., Any]  # Decides what a library's function does, given it and its arguments.
    brief: bool = False  # Whether to give up on anything but a few operations on whole arrays.
    keeps_densities: bool = True  # Whether the call of a log-density is one node.
    paths: int = 1
    steps: int = 0
    # By id, since a number of NumPy's can hold no attribute. Each is kept alive, so that its id stays its own.
    origins_of_numbers: dict[int, tuple[np.generic, Origin]] = field(default_factory=dict)


@dataclass
class Path:
    """One run of the function."""

    planned: tuple[bool, ...]
    recording: Recording
    outer: "Path | None"  # The run of the function around a scan's step.
    decisions: dict[Node, bool] = field(default_factory=dict)
    fault: Node = field(default_factory=lambda: as_node(False))  # Whether the call is left to Python.
    drawn: Node | None = None  # The latest draw.
    passes: int = 0  # Of Python loops.


_CURRENT: ContextVar[Path | None] = ContextVar("path", default=None)


def current() -> Path:
    return _CURRENT.get() or refuse("a traced array outlived its function")


def is_tracing() -> bool:
    return _CURRENT.get() is not None


def spend() -> None:
    recording = current().recording
    recording.steps += 1
    if recording.brief and recording.steps > _BRIEF_STEPS:
        raise Lengthy("it has long loops")
    if recording.steps > MOST_STEPS:
        refuse("the function takes too many steps to unroll (use array operations, or mc.scan)")


def require_short(length: int) -> None:
    path = current()
    path.passes += length
    if path.recording.brief and path.passes > _BRIEF_PASSES:
        raise Lengthy("it has long loops")
    if length > LONGEST_LOOP:
        refuse(f"a Python loop of {length} steps is too long to unroll (use array operations, or mc.scan)")


def decide(test: Node) -> bool:
    """The truth of a scalar on this run. Another run will take the other branch."""
    if test.primitive is logical_not:
        return not decide(test.args[0])
    path = current()
    if test not in path.decisions:
        depth = len(path.decisions)
        if depth >= len(path.planned):
            path.recording.paths += 1
        if path.recording.paths > MOST_PATHS:
            refuse("too many branches or passes of a loop depend on a parameter (use np.where)")
        path.decisions[test] = path.planned[depth] if depth < len(path.planned) else True
    return path.decisions[test]


def condition() -> Node:
    """Whether Python would get this far. All branches are computed, so work that can fail or hang must ask."""
    reached, path = as_node(True), _CURRENT.get()
    while path:
        reached &= ~path.fault
        for test, taken in path.decisions.items():
            reached &= test if taken else ~test
        path = path.outer
    return reached


def _needs_nan(decisions: dict[Node, bool]) -> bool:
    """Whether the path is what is left after `if a < b` and `elif a >= b`, for which nobody writes an `else`."""
    failed = {(test.primitive, *test.args) for test, taken in decisions.items() if not taken}

    def rules_out_the_rest(a: Node, b: Node) -> bool:
        is_unequal = (equal, a, b) in failed or (equal, b, a) in failed
        return (less_equal, b, a) in failed or ((less, b, a) in failed and is_unequal)

    return any(
        rules_out_the_rest(*test.args) for test, taken in decisions.items() if not taken and test.primitive is less
    )


def _undefined(like: list[Node]) -> list[Node]:
    return [broadcast(as_node(math.nan), node.shape) if node.kind == "f" else node for node in like]


def explore(run: Callable[[], list[Node]], recording: Recording) -> tuple[list[Node], Node]:
    """The results of `run` merged over all its paths, and the condition under which it is left to Python."""
    outer = _CURRENT.get()

    def merged(planned: tuple[bool, ...]) -> list[Node]:
        path = Path(planned, recording, outer)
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
            results = [where(test, a, b) for a, b in zip(results, others, strict=True)]
        return results

    *results, fault = merged(())
    return results, fault


def leave_to_python(condition: Node) -> None:
    """Where any of this holds, the graph is not the function. Python gives the result of such a call, or raises."""
    if condition.size:
        current().fault |= any_true(condition)


def checked_cast(node: Node, kind: Kind) -> Node:
    """A conversion, which for a float must fit in 64 bits."""
    if (node.kind, kind) == ("f", "i"):
        leave_to_python(~(abs(node) < 2.0**63))
    return cast(node, kind)


def exact_float(node: Node) -> Node:
    """For work on integers that the graph can do only on floats."""
    if node.kind == "i":
        leave_to_python(abs(cast(node, "f")) >= EXACT)
    return cast(node, "f")


def checked_index(index: Node, length: int) -> Node:
    """An index counted from the start. One that is out of range reads element 0, and Python then raises."""
    if known(index) is None and index.kind != "i":
        refuse("a mask that depends on a parameter gives an array of unknown length (use np.where)")
    outside = (index < -length) | (index >= length)
    leave_to_python(outside)
    return where(outside, 0, where(index < 0, index + length, index))
