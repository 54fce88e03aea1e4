"""Follows every branch that depends on a parameter, by running the function again for each."""

import math
import sys
import traceback
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, Generic, NamedTuple, NoReturn, Protocol, TypeVar

import numpy as np

from mcmc_engine.compiler.frontend.origins import Origin
from mcmc_engine.compiler.functions.handlers import is_users_check
from mcmc_engine.compiler.graph.draws import is_draw
from mcmc_engine.compiler.graph.elementwise import cast, equal, less, less_equal, logical_not, where
from mcmc_engine.compiler.graph.kinds import Kind
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, known
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import any_true
from mcmc_engine.compiler.passes.loops.cases import Cases

T = TypeVar("T")

MOST_PATHS = 128  # Through a function, or through one pass of a loop.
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


class Retrace(BaseException):
    """Starts a trace again, with what its `Recording` has learnt."""


def refuse(reason: str) -> NoReturn:
    places = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe()))
    raise Untraceable(reason, places)


@dataclass
class Recording:
    """What all the runs of one function share."""

    call: Callable[..., Any]  # Decides what a library's function does, given it and its arguments.
    brief: bool = False  # Whether to give up on anything but a few operations on whole arrays.
    keeps_densities: bool = True  # Whether the call of a log-density is one node.
    rewrites_loops: bool = False  # Whether a loop may be captured, and not unrolled.
    has_rewritten: bool = False
    branching_loops: set[CodeType] = field(default_factory=set)  # The bodies of those to capture however short.
    range_error: type[Exception] | None = None  # Where the function raises this, its results are NaN.
    steps: int = 0
    # By id, since a number of NumPy's can hold no attribute. Each is kept alive, so that its id stays its own.
    origins_of_numbers: dict[int, tuple[np.generic, Origin]] = field(default_factory=dict)


class Changeable(Protocol):
    def restore(self, state: Any) -> None: ...


@dataclass(eq=False)
class Path:
    """One run of the function, of a pass of one of its loops, or of a function that it gives to a solver."""

    planned: tuple[bool, ...]
    recording: Recording
    outer: "Path | None"
    cases: Cases
    is_pass: bool  # If so, it may change the arrays of the run around it.
    most_passes: int | None = None  # Of that loop, if there is a bound.
    is_over: bool = False
    journal: dict[Changeable, Any] = field(default_factory=dict)  # How those were before.
    reached: np.ndarray | bool = True  # In which of the cases, as far as data decide.
    unrolled: int = 1  # The product of the lengths of the short loops that are open.
    decisions: dict[Node, bool] = field(default_factory=dict)
    fault: Node = field(default_factory=lambda: as_node(False))  # Whether the call is left to Python.
    rejected: Node = field(default_factory=lambda: as_node(False))  # Whether the results are NaN.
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
        refuse("the function takes too many steps to unroll")


def require_short(length: int) -> None:
    path = current()
    path.passes += length
    if path.recording.brief and path.passes > _BRIEF_PASSES:
        raise Lengthy("it has long loops")
    if length > LONGEST_LOOP:
        refuse(f"a Python loop of {length} steps is too long to unroll")


def _refuse_branches() -> NoReturn:
    refuse("too many branches or passes of a loop depend on a parameter (use np.where)")


def may_change(made_in: Path | None) -> bool:
    """Whether this run may change what that one made."""
    path = current()
    while path is not made_in and path.is_pass and path.outer:
        path = path.outer
    return path is made_in


def settled(node: Node) -> Node:
    """A constant in its place, if it is the same in every pass of the loops that are open."""
    return current().cases.settled(node)


def decide(test: Node) -> bool:
    """The truth of a scalar on this run. Another run will take the other branch."""
    if test.primitive is logical_not:
        return not decide(test.args[0])
    path = current()
    if test not in path.decisions:
        depth, by_case = len(path.decisions), path.cases.values(test)
        if by_case is not None and not (by_case & path.reached).any():
            return False
        if by_case is not None and not (~by_case & path.reached).any():
            return True
        if depth == MOST_PATHS:
            _refuse_branches()
        path.decisions[test] = path.planned[depth] if depth < len(path.planned) else True
        if by_case is not None:
            path.reached = path.reached & (by_case == path.decisions[test])
    return path.decisions[test]


def condition() -> Node:
    """Whether Python would get this far. All branches are computed, so work that can fail or hang must ask."""
    reached, path = as_node(True), _CURRENT.get()
    while path:
        reached &= ~(path.fault | path.rejected)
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


class End(NamedTuple, Generic[T]):
    """How a path ended. It has no result if the user's code raised."""

    result: T | None
    fault: Node
    rejected: Node


class Fork(NamedTuple, Generic[T]):
    test: Node
    taken: "Tree[T]"
    other: "Tree[T]"


Tree = End[T] | Fork[T]


def ends(tree: Tree[T]) -> list[End[T]]:
    return [*ends(tree.taken), *ends(tree.other)] if isinstance(tree, Fork) else [tree]


def _run_one(run: Callable[[], T], path: Path) -> End[T]:
    token = _CURRENT.set(path)
    try:
        return End(run(), path.fault, path.rejected)
    except Exception as error:
        if _needs_nan(path.decisions):
            return End(None, as_node(False), as_node(False))
        if not is_users_check(error) or not (path.decisions or path.outer):
            raise
        if isinstance(error, path.recording.range_error or ()):
            return End(None, path.fault, as_node(True))
        return End(None, ~path.rejected, path.rejected)
    finally:
        path.is_over = True
        for changed, state in path.journal.items():
            changed.restore(state)
        _CURRENT.reset(token)


def branch_out(run: Callable[[], T], recording: Recording, cases_of_pass: Cases | None = None) -> Tree[T]:
    """Call `run` once for each of its paths."""
    outer, count = _CURRENT.get(), 0
    cases = cases_of_pass or (outer.cases if outer else Cases({}))

    def subtree(planned: tuple[bool, ...]) -> Tree[T]:
        nonlocal count
        path = Path(planned, recording, outer, cases, is_pass=cases_of_pass is not None)
        count += 1
        if count > MOST_PATHS:
            _refuse_branches()
        tree: Tree[T] = _run_one(run, path)
        taken = tuple(path.decisions.values())
        for depth, test in reversed(list(enumerate(path.decisions))[len(planned) :]):
            tree = Fork(test, tree, subtree((*taken[:depth], False)))
        return tree

    return subtree(())


def merged(tree: Tree[T], node_at: Callable[[End[T]], Node | None], choose: Callable[..., Node] = where) -> Node | None:
    """One value over all the paths. `node_at` gives None for a path on which it does not matter."""
    if isinstance(tree, End):
        return node_at(tree)
    taken, other = merged(tree.taken, node_at, choose), merged(tree.other, node_at, choose)
    return choose(tree.test, taken, other) if taken and other else taken or other


def explore(run: Callable[[], list[Node]], recording: Recording) -> tuple[list[Node], Node]:
    """The results of `run` merged over all its paths, and the condition under which it is left to Python."""
    tree = branch_out(run, recording)
    found = [end.result for end in ends(tree) if end.result is not None]
    if not found:
        refuse("the function raises on every branch")
    if len({tuple(node.shape for node in results) for results in found}) > 1:
        refuse("the shape of the result depends on a branch")
    undefined = [broadcast(as_node(math.nan), node.shape) if node.kind == "f" else node for node in found[0]]

    def merge(part: Tree[list[Node]]) -> list[Node]:
        if isinstance(part, End):
            return [*(undefined if part.result is None else part.result), part.fault, part.rejected]
        return [where(part.test, *pair) for pair in zip(merge(part.taken), merge(part.other), strict=True)]

    *results, fault, rejected = merge(tree)
    if any(node.kind != "f" or is_draw(node) for node in results):  # These cannot be NaN.
        return results, fault | rejected
    return [node + where(rejected, math.nan, 0.0) for node in results], fault  # A term of its own hinders no folding.


def leave_to_python(condition: Node) -> None:
    """Where any of this holds, the graph is not the function. Python gives the result of such a call, or raises."""
    if condition.size:
        current().fault |= settled(any_true(condition))


def reject_where(condition: Node) -> None:
    """Where any of this holds a library would raise, since an argument is out of its range, as an interpolator does.

    Every result is NaN there, whatever the function would have made of a NaN, so a sampler rejects the point.
    """
    if condition.size:
        current().rejected |= settled(any_true(condition))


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


def checked_index(index: Node, length: Node | int) -> Node:
    """An index counted from the start. One that is out of range reads element 0, and Python then raises."""
    if known(index) is None and index.kind != "i":
        refuse("a mask that depends on a parameter gives an array of unknown length (use np.where)")
    outside = settled((index < -length) | (index >= length))
    leave_to_python(outside)
    return where(outside, 0, where(settled(index < 0), index + length, index))
