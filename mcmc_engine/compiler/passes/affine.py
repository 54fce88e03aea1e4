"""Follows an input for as long as the graph only scales and shifts it, as in `mu + tau * z[group]`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.elementwise import add, divide, multiply, negative, subtract
from mcmc_engine.compiler.graph.indexing import TAKE, is_fixed_take, take
from mcmc_engine.compiler.graph.leaves import BROADCAST, as_node, broadcast, core, positions
from mcmc_engine.compiler.graph.node import Node, depending, ordered
from mcmc_engine.compiler.graph.reductions import sum_along

_MOST_STEPS = 24
_DEEPEST_SUM = 8


class Affine(NamedTuple):
    """Some elements of an array matter only through `weight * (scale * element + sum(offsets) + rest)`.

    The nodes are flat, with an entry for every element of the array. The rest is fixed, or differs between the uses of
    one element. So are any factors that are left out.
    """

    elements: np.ndarray
    scale: Node
    weight: Node
    offsets: tuple[Node, ...]
    is_scaled_first: bool  # Whether something that varies multiplies them before anything is added.


class Mixture(NamedTuple):
    """Groups of an input's elements matter only through `matrix @ group`, and that through `products`."""

    groups: np.ndarray  # As (group, member).
    matrix: Node  # As (group, product, member), and square.
    products: list[Affine]


class _Path(NamedTuple):
    node: Node
    sources: np.ndarray  # The element of the array that each of the node's comes from.
    scale: Node
    weight: Node
    offsets: tuple[Node, ...] = ()
    is_scaled_first: bool = False
    is_shifted: bool = False
    has_rest: bool = False
    takes_offsets: bool = True  # False after a factor that is not in the scale, which the offsets would have to share.


def by_element(operand: Node, sources: np.ndarray, size: int) -> Node | None:
    """The operand's value for each element of the array, if it is the same wherever that element meets it."""
    operand = core(operand)
    if operand.size == 1:
        return broadcast(take(operand, 0), (size,))
    base, places = (operand.args[0], operand.args[1].value) if is_fixed_take(operand) else (operand, None)
    if places is None and operand.size > size:
        return None
    places = np.broadcast_to(positions(operand.shape) if places is None else places, sources.shape)
    chosen = np.zeros(size, int)
    chosen[sources] = places
    return take(base, chosen) if np.array_equal(chosen[sources], places) else None


def _summands(node: Node, depth: int = _DEEPEST_SUM) -> Iterator[Node]:
    node = core(node)
    if node.primitive is add and depth:
        for argument in node.args:
            yield from _summands(argument, depth - 1)
    else:
        yield node


class Uses:
    """Who reads each node of a graph. `children` says which arguments of a node count."""

    def __init__(self, root: Node, children: Callable[[Node], Sequence[Node]]) -> None:
        self._nodes = ordered([root], children)
        self._users: dict[Node, list[Node]] = defaultdict(list)
        for node in self._nodes:
            for child in dict.fromkeys(children(node)):
                self._users[child].append(node)

    def of(self, source: Node) -> list[Affine] | Mixture:
        """How the graph reads an input. An element that it does not read may be in no part."""
        affected = depending(self._nodes, [source])
        ends = list(self._follow(_start(source, positions(source.shape)), affected))
        if len(ends) == 1 and (mixture := self._mixture(ends[0], affected)):
            return mixture
        return list(map(_affine, ends))

    def _follow(self, path: _Path, affected: set[Node]) -> Iterator[_Path]:
        for _ in range(_MOST_STEPS):
            users = self._users[path.node]
            if len(users) > 1 and all(map(is_fixed_take, users)):
                branches = [_moved(path, user) for user in users]
                if np.bincount(np.concatenate([np.unique(branch.sources) for branch in branches])).max() == 1:
                    for branch in branches:
                        yield from self._follow(branch, affected)
                    return
            further = _step(path, users[0], affected) if len(users) == 1 else None
            if further is None:
                break
            path = further
        yield path

    def _mixture(self, path: _Path, affected: set[Node]) -> Mixture | None:
        users, size = self._users[path.node], path.scale.size
        if len(users) != 1 or users[0].primitive is not multiply or path.is_shifted:
            return None
        (product,), sums = users, self._users[users[0]]
        others = [argument for argument in product.args if argument not in affected and not argument.is_constant]
        if not others or len(sums) != 1 or sums[0].primitive is not sum_along or len(sums[0].attr) != 1:
            return None
        (axis,), (other,) = sums[0].attr, others
        length = product.shape[axis]
        if product.size != size * length:
            return None

        def by_product(index: np.ndarray) -> np.ndarray:
            return np.moveaxis(np.broadcast_to(index, product.shape), axis, -1).reshape(-1, length)

        groups, labels, counts = np.unique(by_product(path.sources), axis=0, return_inverse=True, return_counts=True)
        if np.any(counts != length) or len(np.unique(groups)) != size:
            return None
        order = np.argsort(labels.ravel(), kind="stable")
        matrix = take(other, by_product(positions(other.shape))[order].reshape(-1, length, length))
        ends = self._follow(_start(sums[0], np.argsort(order).reshape(sums[0].shape)), affected)
        return Mixture(groups, matrix * take(path.scale, groups[:, None]), list(map(_affine, ends)))


def _start(node: Node, sources: np.ndarray) -> _Path:
    ones = broadcast(as_node(1.0), (node.size,))
    return _Path(node, sources, scale=ones, weight=ones)


def _affine(path: _Path) -> Affine:
    is_used = np.zeros(path.scale.size, bool)
    without_repeats = tuple(slice(None) if stride else slice(1) for stride in path.sources.strides)
    is_used[path.sources[without_repeats]] = True
    return Affine(np.flatnonzero(is_used), path.scale, path.weight, path.offsets, path.is_scaled_first)


def _moved(path: _Path, user: Node) -> _Path:
    if user.primitive is TAKE:
        return path._replace(node=user, sources=np.asarray(path.sources.take(user.args[1].value)))
    return path._replace(node=user, sources=np.broadcast_to(path.sources, user.shape))


def _times(path: _Path, factor: Node) -> _Path:
    return path._replace(scale=path.scale * factor, offsets=tuple(offset * factor for offset in path.offsets))


def _added(path: _Path, other: Node, is_subtracted: bool, affected: set[Node]) -> _Path:
    terms = list(_summands(other))
    varying = [term for term in terms if path.takes_offsets and term not in affected and not term.is_constant]
    offsets = [offset for term in varying if (offset := by_element(term, path.sources, path.scale.size))]
    return path._replace(
        offsets=(*path.offsets, *(-offset if is_subtracted else offset for offset in offsets)),
        is_shifted=True,
        has_rest=path.has_rest or len(offsets) < len(terms),
    )


def _multiplied(path: _Path, other: Node, is_divisor: bool) -> _Path | None:
    if other.is_constant and other.size > 1:
        return path._replace(takes_offsets=False)
    if (factor := by_element(other, path.sources, path.scale.size)) is None:
        return None
    factor = 1 / factor if is_divisor else factor
    if other.is_constant:
        return _times(path, factor)
    if path.has_rest:
        return path._replace(weight=path.weight * factor, takes_offsets=False)
    return _times(path, factor)._replace(is_scaled_first=path.is_scaled_first or not path.is_shifted)


def _step(path: _Path, user: Node, affected: set[Node]) -> _Path | None:
    """The path one operation further, if that is still affine in each element alone."""
    primitive, is_first = user.primitive, user.args[0] is path.node
    if primitive is BROADCAST or is_fixed_take(user):
        return _moved(path, user)
    if primitive is negative:
        return _times(_moved(path, user), as_node(-1.0))
    if primitive not in (add, subtract, multiply, divide) or user.args[0] is user.args[1]:
        return None
    path, other = _moved(path, user), user.args[1] if is_first else user.args[0]
    if primitive is subtract and not is_first:
        return _added(_times(path, as_node(-1.0)), other, False, affected)
    if primitive in (add, subtract):
        return _added(path, other, primitive is subtract, affected)
    if other in affected or (primitive is divide and not is_first):
        return None
    return _multiplied(path, other, primitive is divide)
