"""What rewritten code calls in place of its loops. A loop is captured if it can be, and otherwise unrolled."""

import itertools
from collections.abc import Callable, Collection, Iterable

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.array import Value
from mcmc_engine.compiler.frontend.loops.capture import Capture
from mcmc_engine.compiler.frontend.loops.lists import TracedList
from mcmc_engine.compiler.frontend.loops.passes import Jump, Outcome, Return, Site
from mcmc_engine.compiler.frontend.loops.sequences import Indexed, indexed, iterable
from mcmc_engine.compiler.functions.request import Obstacle
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.leaves import as_node, is_number
from mcmc_engine.compiler.graph.node import MissingRule

__all__ = ["BREAK", "Return", "is_return", "is_sum", "iterable", "own_list", "reduced", "run_for", "run_while"]

BREAK = Jump.BREAK
SUMS: list[object] = []  # What the sandbox has for Python's `sum`.

# A loop is better unrolled if it has so few passes, so few with the short loops around it, and so few branches.
_FEW_PASSES, _FEW_IN_ALL, _FEW_DECISIONS = 4, 32, 3
# The first passes are often unlike the others: they give a variable its shape, or replace a None. They are made apart.
_UNUSUAL_PASSES = 2

Body = Callable[[Value], Outcome]


class _NotCaptured(Exception):
    """Its cause says why."""


def is_return(outcome: Outcome) -> bool:
    return isinstance(outcome, Return)


def is_sum(function: object) -> bool:
    return any(function is known for known in SUMS)


def own_list(value: Value) -> Value:
    return TracedList(value) if type(value) is list else value


def _captured(site: Site, source: Indexed, is_endless: bool = False) -> Outcome:
    try:
        return Capture(site, source, is_endless).run()
    except (MissingRule, paths.Lengthy):
        raise
    except NameError as error:  # A variable that cannot be carried starts each pass unbound.
        obstacle = Obstacle("a loop changes the type or shape of a variable that it reads again")
        raise _NotCaptured from obstacle.with_traceback(error.__traceback__)
    except (paths.Untraceable, Exception) as error:
        raise _NotCaptured from error


def _unrolled(items: Iterable[Value], body: Body) -> Outcome:
    for item in items:
        paths.spend()
        if outcome := body(item):
            return outcome
    return None


def _briefly_unrolled(items: Iterable[Value], body: Body, length: int) -> Outcome:
    """Each branch in an unrolled pass doubles the paths, so a loop that has many is captured after all."""
    path = paths.current()
    outer, decisions = path.unrolled, len(path.decisions)

    def watched(item: Value) -> Outcome:
        outcome = body(item)
        if length > 1 and len(path.decisions) > max(decisions, _FEW_DECISIONS):
            path.recording.branching_loops.add(body.__code__)
            raise paths.Retrace
        return outcome

    path.unrolled *= length
    try:
        return _unrolled(items, watched)
    finally:
        path.unrolled = outer


def run_for(
    items: Value, body: Body, temporaries: Collection[str] = (), has_else: bool = False, unrolls: bool = True
) -> Outcome:
    """`unrolls` says whether a loop of a few passes should be."""
    source, site, path = indexed(items), Site(body, temporaries, has_else), paths.current()
    if source is None:
        return _unrolled(items, body)
    length = int(source.length.value) if source.length.is_constant else None
    if length is not None:
        is_short = length <= _FEW_PASSES and length * path.unrolled <= _FEW_IN_ALL
        if length < 2 or (unrolls and is_short and body.__code__ not in path.recording.branching_loops):
            return _briefly_unrolled(items, body, length)
    for done in itertools.count():
        try:
            return _captured(site, _after(source, done))
        except _NotCaptured as failure:
            if done == _UNUSUAL_PASSES and (length is None or length > paths.LONGEST_LOOP):
                raise failure.__cause__ or failure from None
        if done == _UNUSUAL_PASSES:
            break
        if not paths.decide(source.length > done):
            return None
        outcome = body(source.at(as_node(done)))
        if outcome or not paths.decide(source.length > done + 1):
            return outcome
    paths.require_short(length or 0)
    return _unrolled(itertools.islice(items, _UNUSUAL_PASSES, None), body)


def _after(source: Indexed, done: int) -> Indexed:
    return Indexed(source.length - done, lambda position: source.at(position + done))


def run_while(test: Callable[[], object], body: Body, temporaries: Collection[str], has_else: bool) -> Outcome:
    site, recording = Site(body, temporaries, has_else, test), paths.current().recording
    for number in itertools.count():
        (is_entered,), fault = paths.explore(lambda: [as_node(bool(test()))], recording)
        paths.leave_to_python(fault)
        if is_number(is_entered, False):
            break
        if number <= _UNUSUAL_PASSES:
            try:
                return _captured(site, Indexed(cast(is_entered, "i"), lambda position: None), is_endless=True)
            except _NotCaptured as failure:
                if number == _UNUSUAL_PASSES and not is_entered.is_constant:
                    raise failure.__cause__ or failure from None
        paths.spend()
        if not paths.decide(is_entered):
            break
        if outcome := body(None):
            return outcome
    return None


def reduced(operation: Callable[[Value, Value], Value], items: Value, result: Value) -> Value:
    """Python's `reduce`, as a captured loop."""

    def body(item: Value) -> None:
        nonlocal result
        result = operation(result, item)

    run_for(items, body, unrolls=False)
    return result
