"""`scan` in a trace: the step is run once, on placeholders."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from mcmc_engine.compiler.frontend import paths, scalars
from mcmc_engine.compiler.frontend.array import Traced, Value, node_of, origin_of, wrap
from mcmc_engine.compiler.frontend.origins import Origin
from mcmc_engine.compiler.graph.assembly import combine, pack, unpack
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.indexing import move_axis, take
from mcmc_engine.compiler.graph.kinds import DTYPES
from mcmc_engine.compiler.graph.leaves import as_node, placeholder, positions, widest
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.passes import recurrence
from mcmc_engine.compiler.passes.batching import batched

Step = Callable[[Value, Value], tuple[Value, Value]]


def _values(value: object) -> list[Value]:
    if isinstance(value, tuple):
        return [leaf for item in value for leaf in _values(item)]
    return [] if value is None else [value]


def _leaves(value: object) -> list[Node]:
    return list(map(node_of, _values(value)))


def _shaped_like(model: object, values: Iterator[Value]) -> Value:
    if isinstance(model, tuple):
        return tuple(_shaped_like(item, values) for item in model)
    return None if model is None else wrap(next(values))


def _rows(xs: object, nodes: Iterable[Node]) -> Value:
    """In Python each row is a view of `xs`, so it cannot be written to here."""
    rows = [wrap(node, getattr(whole, "dtype", None)) for node, whole in zip(nodes, _values(xs), strict=True)]
    for row in rows:
        if isinstance(row, Traced):
            row.writeable = False
    return _shaped_like(xs, iter(rows))


def _owners(carry: object) -> list[Node]:
    """Whether each part of a carry is one of Python's numbers."""
    return [scalars.number_of(value).python if scalars.is_scalar(value) else scalars.NO for value in _values(carry)]


def _common_owners(*carries: list[Node]) -> list[Node]:
    options = [set(owners) for owners in zip(*carries, strict=True)]
    return [owners.pop() if owners in ({scalars.YES}, {scalars.NO}) else scalars.UNKNOWN for owners in options]


def _carried(node: Node, owner: Node) -> Value:
    value = wrap(node)
    return value if owner is scalars.NO else scalars.value_of(scalars.number_of(value)._replace(python=owner))


def _packed(leaves: list[Node]) -> Node:
    return pack([cast(leaf, "f") for leaf in leaves] or [as_node(0.0)])


def _origin_of_rows(whole: object, sequences: dict[Node, Node]) -> Origin | None:
    """That of one step's row. Its place in the data is one more sequence, which is added to these."""
    origin = origin_of(whole)
    if origin is None:
        return None
    elements = placeholder(origin.elements.shape[1:], "i")
    sequences[elements] = move_axis(origin.elements, 0, -1)
    return Origin(origin.name, lambda: elements)


def _unrolled(step: Step, carry: object, xs: object, steps: int) -> tuple[Value, Value]:
    paths.require_short(steps)
    ys = []
    for t in range(steps):
        carry, y = step(carry, _rows(xs, (take(x, positions(x.shape)[t]) for x in _leaves(xs))))
        ys.append(_leaves(y))
    return carry, _shaped_like(y, (combine(leaves, np.stack) for leaves in zip(*ys, strict=True)))


def scan(step: Step, init: object, xs: object, steps: int) -> tuple[Value, Value]:
    if paths.current().outer or steps == 1:
        return _unrolled(step, init, xs, steps)
    carries, first = _leaves(init), _packed([paths.exact_float(leaf) for leaf in _leaves(init)])
    state = placeholder(first.shape)
    sequences = {placeholder(x.shape[1:], x.kind): move_axis(x, 0, -1) for x in _leaves(xs)}
    rows = list(sequences)
    origins = [_origin_of_rows(whole, sequences) for whole in _values(xs)]
    owners = _owners(init)
    changed: list[Traced] = []
    examples: list[Value] = []
    returned_owners: list[list[Node]] = []

    def run() -> list[Node]:
        given = list(map(_carried, unpack(state, carries), owners))
        x = _rows(xs, rows)
        for row, origin in zip(_values(x), origins, strict=True):
            row.origin = origin
        carry, y = step(_shaped_like(init, iter(given)), x)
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
        results, fault = paths.explore(run, paths.current().recording)
        widened = [cast(old, widest([old, new])) for old, new in zip(carries, results, strict=False)]
        common = _common_owners(owners, *returned_owners)
        if widened == carries and common == owners:
            break
        carries, owners = widened, common
    for start in changed:  # In Python, the step has changed `init` itself.
        start.storage.stale = True
    states = recurrence.scan(first, state, _packed(results[: len(carries)]), sequences, steps, reverse=False)
    sequences[state] = recurrence.states_before(states, reverse=False)
    fault, *ys = batched([fault, *results[len(carries) :]], sequences, steps)
    paths.leave_to_python(fault)
    last = take(states, positions(states.shape)[:, -1])
    stacked = (move_axis(y, -1, 0) for y in ys)
    final = map(_carried, unpack(last, carries), _common_owners(*returned_owners))
    return _shaped_like(init, final), _shaped_like(examples[0], stacked)
