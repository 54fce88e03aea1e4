"""`scan` in a trace: the step is run once, on placeholders."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from mcmc_engine.compiler.frontend import paths, scalars
from mcmc_engine.compiler.frontend.array import Traced, node_of, wrap
from mcmc_engine.compiler.graph import build
from mcmc_engine.compiler.graph.node import DTYPES, Node, positions
from mcmc_engine.compiler.passes import recurrence


def _values(value: Any) -> list[Any]:
    if isinstance(value, tuple):
        return [leaf for item in value for leaf in _values(item)]
    return [] if value is None else [value]


def _leaves(value: Any) -> list[Node]:
    return list(map(node_of, _values(value)))


def _shaped_like(model: Any, values: Iterator[Any]) -> Any:
    if isinstance(model, tuple):
        return tuple(_shaped_like(item, values) for item in model)
    return None if model is None else wrap(next(values))


def _rows(xs: Any, nodes: Iterable[Node]) -> Any:
    """In Python each row is a view of `xs`, so it cannot be written to here."""
    rows = [wrap(node, getattr(whole, "dtype", None)) for node, whole in zip(nodes, _values(xs), strict=True)]
    for row in rows:
        if isinstance(row, Traced):
            row.writeable = False
    return _shaped_like(xs, iter(rows))


def _owners(carry: Any) -> list[Node]:
    """Whether each part of a carry is one of Python's numbers."""
    return [scalars.number_of(value).python if scalars.is_scalar(value) else scalars.NO for value in _values(carry)]


def _common_owners(*carries: list[Node]) -> list[Node]:
    options = [set(owners) for owners in zip(*carries, strict=True)]
    return [owners.pop() if owners in ({scalars.YES}, {scalars.NO}) else scalars.UNKNOWN for owners in options]


def _carried(node: Node, owner: Node) -> Any:
    value = wrap(node)
    return value if owner is scalars.NO else scalars.value_of(scalars.number_of(value)._replace(python=owner))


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
        carry, y = step(carry, _rows(xs, (build.take(x, positions(x.shape)[t]) for x in _leaves(xs))))
        ys.append(_leaves(y))
    return carry, _shaped_like(y, (build.combine(leaves, np.stack) for leaves in zip(*ys, strict=True)))


def scan(step: Callable[[Any, Any], Any], init: Any, xs: Any, steps: int) -> tuple[Any, Any]:
    if paths.current().outer or steps == 1:
        return _unrolled(step, init, xs, steps)
    carries, first = _leaves(init), _packed([paths.exact_float(leaf) for leaf in _leaves(init)])
    state = recurrence.placeholder(first.shape)
    sequences = {
        recurrence.placeholder(x.shape[1:], x.kind): build.rearrange(x, lambda index: np.moveaxis(index, 0, -1))
        for x in _leaves(xs)
    }
    owners = _owners(init)
    changed: list[Traced] = []
    examples: list[Any] = []
    returned_owners: list[list[Node]] = []

    def run() -> list[Node]:
        given = list(map(_carried, _unpacked(state, carries), owners))
        carry, y = step(_shaped_like(init, iter(given)), _rows(xs, sequences))
        if [leaf.shape for leaf in _leaves(carry)] != [leaf.shape for leaf in carries]:
            paths.refuse("the carry of a scan must keep the shape of `init`")
        for value, start in zip(given, _values(init), strict=True):
            if isinstance(value, Traced) and value.storage.version and isinstance(start, Traced):
                changed.append(start)
        if any(getattr(value, "dtype", DTYPES["f"]) not in DTYPES.values() for value in _values(carry)):
            paths.refuse("the carry of a scan must be of float64, int64 or bool to be traced")
        for leaf in _leaves(carry):
            paths.exact_float(leaf)
        examples.append(y)
        returned_owners.append(_owners(carry))
        return _leaves(carry) + _leaves(y)

    while True:  # An integer start, such as 0, widens to what the step makes of it.
        results, fault = paths.explore(run)
        widened = [build.cast(old, build.widest([old, new])) for old, new in zip(carries, results, strict=False)]
        common = _common_owners(owners, *returned_owners)
        if widened == carries and common == owners:
            break
        carries, owners = widened, common
    for start in changed:  # In Python, the step has changed `init` itself.
        start.storage.stale = True
    states = recurrence.scan(first, state, _packed(results[: len(carries)]), sequences, steps, False)
    sequences[state] = recurrence.states_before(states, False)
    fault, *ys = recurrence.over_time([fault, *results[len(carries) :]], sequences, steps)
    paths.leave_to_python(fault)
    last = build.take(states, positions(states.shape)[:, -1])
    stacked = (build.rearrange(y, lambda index: np.moveaxis(index, -1, 0)) for y in ys)
    final = map(_carried, _unpacked(last, carries), _common_owners(*returned_owners))
    return _shaped_like(init, final), _shaped_like(examples[0], stacked)
