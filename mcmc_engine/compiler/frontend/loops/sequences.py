"""What a loop runs over, as a length and the item at any position."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from mcmc_engine.compiler.frontend import keys, paths, scalars
from mcmc_engine.compiler.frontend.array import Traced, Value, depends, node_of
from mcmc_engine.compiler.frontend.complex_array import Complex
from mcmc_engine.compiler.frontend.keys import Within
from mcmc_engine.compiler.frontend.loops.lists import TracedList, item_at
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.graph.elementwise import not_equal, where
from mcmc_engine.compiler.graph.leaves import as_node
from mcmc_engine.compiler.graph.maths import modulo, quotient
from mcmc_engine.compiler.graph.node import Node


class Indexed(NamedTuple):
    length: Node
    at: Callable[[Node], Value]  # For a position that is in range.


class Steps:
    """A `range` whose ends vary. Only a captured loop can run over it."""

    def __init__(self, start: Node, step: int, length: Node) -> None:
        self.indexed = Indexed(length, lambda position: scalars.integer(start + position * step, paths.EXACT - 1))

    def __iter__(self) -> Iterator[Value]:
        refuse("a loop whose length varies can be traced only where its source can be read")


def traced_range(*arguments: Value) -> Value:
    if not depends(arguments):
        steps = range(*arguments)
        if not paths.current().recording.rewrites_loops:
            paths.require_short(len(steps))
        return steps
    start, stop, step = (0, *arguments, 1) if len(arguments) == 1 else (*arguments, 1)[:3]
    first, last = (end.as_index() if isinstance(end, Traced) else as_node(end.__index__()) for end in (start, stop))
    if first.kind != "i" or last.kind != "i" or not step.__index__():
        refuse("`range` is given something other than integers")
    for end in (first, last):
        paths.exact_float(end)
    return Steps(first, step.__index__(), keys.steps_between(first, last, step.__index__()))


def is_packed(items: object) -> bool:
    """Whether these are items that are better not handled one by one."""
    return (isinstance(items, TracedList) and items.is_stacked) or (isinstance(items, Traced) and items.is_ragged)


def length_of(items: Any) -> Value:
    """Python's `len`, which may vary."""
    if isinstance(items, Steps):
        return scalars.integer(items.indexed.length, paths.EXACT - 1)
    return items.length if is_packed(items) else len(items)


class Combined:
    """What `zip` or the like gives. A loop can index it, or else run over it."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.function, self.arguments, self.keywords = function, arguments, keywords

    def __iter__(self) -> Iterator[Value]:
        arguments = (
            list(item) if self.function is reversed and isinstance(item, Combined) else item for item in self.arguments
        )
        return iter(self.function(*arguments, **self.keywords))


def iterable(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Value:
    """Stands for a call in the head of a loop."""
    if any(function is known for known in (zip, enumerate, reversed, itertools.product, itertools.pairwise)):
        return Combined(function, arguments, keywords)
    return function(*arguments, **keywords)


def _item_of_list(items: Sequence[Value], position: Node) -> Value:
    if position.is_constant:
        return items[int(position.value)]
    if not (isinstance(items, TracedList) and items.is_stacked):
        return item_at(items, position)
    if items.is_growing:
        refuse("a loop over a list that is growing cannot be captured")
    return items[scalars.integer(position, paths.EXACT - 1)]


def indexed(items: object) -> Indexed | None:
    if isinstance(items, range):
        bound = max(abs(items.start), abs(items.stop))
        return Indexed(
            as_node(len(items)), lambda position: scalars.integer(items.start + position * items.step, bound)
        )
    if isinstance(items, Steps):
        return items.indexed
    if isinstance(items, Traced | Complex):
        return Indexed(node_of(length_of(items)), lambda position: items[Within(position)])
    if isinstance(items, list | tuple):
        return Indexed(node_of(length_of(items)), partial(_item_of_list, items))
    return _combined(items) if isinstance(items, Combined) else None


def _combined(items: Combined) -> Indexed | None:
    function, arguments = items.function, items.arguments
    sources = arguments[:1] if function is enumerate else arguments
    parts = [part for source in sources if (part := indexed(source))]
    if not parts or len(parts) < len(sources):
        return None
    length, at = parts[0]
    if function is enumerate:
        start = (*arguments[1:], *items.keywords.values(), 0)[0]
        return Indexed(length, lambda position: (scalars.integer(position, paths.EXACT / 2) + start, at(position)))
    if function is reversed:
        return Indexed(length, lambda position: at(length - 1 - position))
    if function is itertools.pairwise:
        return Indexed(keys.at_least(length - 1, 0), lambda position: (at(position), at(position + 1)))
    if function is itertools.product:
        return _product(parts)
    for other, _ in parts[1:]:
        if items.keywords.get("strict"):
            paths.leave_to_python(not_equal(other, length))
        length = where(paths.settled(other < length), other, length)
    return Indexed(length, lambda position: tuple(part.at(position) for part in parts))


def _product(parts: list[Indexed]) -> Indexed | None:
    if not all(part.length.is_constant for part in parts):
        return None
    lengths = [int(part.length.value) for part in parts]

    def at(position: Node) -> Value:
        inner = (math.prod(lengths[k + 1 :]) for k in range(len(parts)))
        return tuple(
            part.at(modulo(quotient(position, size), part.length)) for part, size in zip(parts, inner, strict=True)
        )

    return Indexed(as_node(math.prod(lengths)), at)
