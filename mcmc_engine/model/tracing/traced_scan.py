"""`scan` in a trace: the step is run once, on placeholders."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mcmc_engine.model.tracing import build, paths, recurrence
from mcmc_engine.model.tracing.array import node_of, wrap
from mcmc_engine.model.tracing.graph import Node, positions


def _leaves(value: Any) -> list[Node]:
    if isinstance(value, tuple):
        return [leaf for item in value for leaf in _leaves(item)]
    return [] if value is None else [node_of(value)]


def _shaped_like(model: Any, leaves: Iterator[Node]) -> Any:
    if isinstance(model, tuple):
        return tuple(_shaped_like(item, leaves) for item in model)
    return None if model is None else wrap(next(leaves))


def _packed(leaves: list[Node]) -> Node:
    floats = [build.cast(leaf, "f") for leaf in leaves] or [build.as_node(0.0)]
    return build.combine(floats, lambda codes: np.concatenate([code.ravel() for code in codes]))


def _unpacked(state: Node, models: list[Node]) -> Iterator[Node]:
    start = 0
    for model in models:
        yield build.cast(build.take(state, start + positions(model.shape)), model.kind)
        start += model.size


def _unrolled(step: Callable[[Any, Any], Any], carry: Any, xs: Any, steps: int) -> tuple[Any, Any]:
    paths.require_short(steps)
    ys = []
    for t in range(steps):
        carry, y = step(carry, _shaped_like(xs, (build.take(x, positions(x.shape)[t]) for x in _leaves(xs))))
        ys.append(_leaves(y))
    return carry, _shaped_like(y, (build.combine(leaves, np.stack) for leaves in zip(*ys, strict=True)))


def scan(step: Callable[[Any, Any], Any], init: Any, xs: Any, steps: int) -> tuple[Any, Any]:
    if paths.current().outer or steps == 1:
        return _unrolled(step, init, xs, steps)
    carries, first = _leaves(init), _packed(_leaves(init))
    state = recurrence.placeholder(first.shape)
    sequences = {
        recurrence.placeholder(x.shape[1:], x.kind): build.rearrange(x, lambda index: np.moveaxis(index, 0, -1))
        for x in _leaves(xs)
    }
    examples = []

    def run() -> list[Node]:
        carry, y = step(_shaped_like(init, _unpacked(state, carries)), _shaped_like(xs, iter(sequences)))
        if [leaf.shape for leaf in _leaves(carry)] != [leaf.shape for leaf in carries]:
            paths.refuse("the carry of a scan must keep the shape of `init`")
        examples.append(y)
        return _leaves(carry) + _leaves(y)

    while True:  # An integer start, such as 0, widens to what the step makes of it.
        results, fault = paths.explore(run)
        widened = [build.cast(old, build.widest([old, new])) for old, new in zip(carries, results, strict=False)]
        if widened == carries:
            break
        carries = widened
    states = recurrence.scan(first, state, _packed(results[: len(carries)]), sequences, steps, False)
    sequences[state] = recurrence.states_before(states, False)
    fault, *ys = recurrence.over_time([fault, *results[len(carries) :]], sequences, steps)
    paths.current().fault |= build.any_true(fault)
    last = build.take(states, positions(states.shape)[:, -1])
    stacked = (build.rearrange(y, lambda index: np.moveaxis(index, -1, 0)) for y in ys)
    return _shaped_like(init, _unpacked(last, carries)), _shaped_like(examples[0], stacked)
