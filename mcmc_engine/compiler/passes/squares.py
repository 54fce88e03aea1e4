"""Folds a sum of squared residuals onto group means and a QR factor, so that its cost is free of the rows.

Write the residual of row i as `M[i] @ v + rest[g]`: M is data, v holds any functions of the parameters, and `rest`
depends on the row only through its group g. With C the rows of M less their group's mean, and C = QR,

    sum of squares = sum over g of n[g] (mean[g] @ v + rest[g])**2  +  |R v|**2.

The data are centred and never squared, so offsets and ill conditioning cost no more digits than they do unfolded.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.elementwise import add, add_up, divide, multiply, negative, square, subtract
from mcmc_engine.compiler.graph.indexing import is_reshape, reshape, take
from mcmc_engine.compiler.graph.leaves import BROADCAST, as_node, broadcast, core, known, stored
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.reductions import sum_along, total
from mcmc_engine.compiler.passes import rows

_FEW_COLUMNS = 8
_MOST_FACTORS, _MOST_MATRICES = 16, 4
_FACTORED_AT_ONCE = 2**18  # Elements.
_NOTHING = 1e-300  # A remainder of exactly 0 would be simplified away, and other data would then need other code.

Rows = Callable[[slice], np.ndarray]  # Gives some of a matrix.


class Columns(NamedTuple):
    """A sum of matrices, each with a factor for every row. It may be large, so only parts of it are worked out."""

    terms: tuple[tuple[np.ndarray, np.ndarray], ...]

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Columns":
        return cls(((matrix, np.broadcast_to(1.0, len(matrix))),))

    def rows(self, chosen: slice | np.ndarray) -> np.ndarray:
        return reduce(np.add, (matrix[chosen] * factor[chosen, None] for matrix, factor in self.terms))

    def each(self) -> Iterator[np.ndarray]:
        for k in range(self.terms[0][0].shape[1]):
            yield reduce(np.add, (matrix[:, k] * factor for matrix, factor in self.terms))

    def scaled(self, by: np.ndarray) -> "Columns":
        return Columns(tuple((matrix, factor * by.ravel()) for matrix, factor in self.terms))

    def times(self, vector: Node) -> Node:
        return add_up(times_vector(matrix, vector) * factor for matrix, factor in self.terms)


class Linear(NamedTuple):
    columns: dict[Node, Columns]  # A scalar or a vector, and the matrix of data that multiplies it.
    rest: Node | None


def matrix_and_vector(node: Node) -> tuple[np.ndarray, Node] | None:
    """The factors of a node that is `matrix @ vector`, as a column or a row, where the matrix is data."""
    if node.primitive is not sum_along or node.ndim != 2 or node.args[0].primitive is not multiply:
        return None
    (product,), (axis,) = node.args, node.attr
    left, right = product.args
    for matrix, vector in ((left, right), (right, left)):
        lengths = (1, *vector.shape)[-2:]
        if matrix.is_constant and matrix.shape == product.shape and vector.size > 1 and lengths[axis] == vector.size:
            return matrix.value if axis == 1 else matrix.value.T, reshape(vector, (vector.size,))
    return None


def times_vector(matrix: np.ndarray, vector: Node) -> Node:
    """A few columns are added one by one, which joins the loop over the rows. More get a loop of their own."""
    if vector.size == 1 or vector.size <= _FEW_COLUMNS < len(matrix):
        return add_up(take(vector, k) * matrix[:, k] for k in range(vector.size))
    return reshape(sum_along(vector * matrix, [1]), (len(matrix),))


def _linear_operands(node: Node) -> list[Node]:
    if node.size == 1 or node.primitive not in (add, subtract, negative, multiply, BROADCAST):
        return []
    if node.primitive is multiply:
        left, right = node.args
        for factor, other in ((left, right), (right, left)):
            if factor.size == 1 or factor.is_constant:
                return [other]
        return []
    return list(node.args)


def _scaled(form: Linear, factor: Node) -> Linear:
    rest = form.rest and form.rest * factor
    if factor.is_constant:
        return Linear({node: matrix.scaled(factor.value) for node, matrix in form.columns.items()}, rest)
    return Linear({node * factor: matrix for node, matrix in form.columns.items()}, rest)


def _added(a: Linear, b: Linear) -> Linear:
    columns = dict(a.columns)
    for node, matrix in b.columns.items():
        columns[node] = Columns(columns[node].terms + matrix.terms) if node in columns else matrix
        if len(columns[node].terms) > _MOST_MATRICES:
            columns[node] = Columns.of(columns[node].rows(slice(None)))
    return Linear(columns, a.rest + b.rest if a.rest and b.rest else a.rest or b.rest)


def _linear(root: Node) -> Linear:
    forms: dict[Node, Linear] = {}
    one = as_node(1.0)
    for node in ordered([root], _linear_operands):
        operands = _linear_operands(node)
        if node.is_constant:
            form = Linear({one: Columns.of(np.broadcast_to(node.value, root.shape)[:, None])}, None)
        elif node.size == 1:
            form = Linear({take(node, 0): Columns.of(np.broadcast_to(1.0, (root.size, 1)))}, None)
        elif is_reshape(node) and (product := matrix_and_vector(node.args[0])):
            form = Linear({product[1]: Columns.of(product[0])}, None)
        elif not operands:
            form = Linear({}, node)
        elif node.primitive is multiply:
            (scaled,), (left, right) = operands, node.args
            form = _scaled(forms[scaled], right if scaled is left else left)
        else:
            last = forms[operands[-1]]
            form = _scaled(last, -one) if node.primitive in (subtract, negative) else last
            form = _added(forms[operands[0]], form) if len(operands) == 2 else form
        forms[node] = form
    return forms[root]


def factors_of(term: Node) -> list[Node]:
    """A product as a list, in which a square appears twice."""
    pending = [term]
    found: list[Node] = []
    while pending:
        node = core(pending.pop())
        primitive = node.primitive if node.size > 1 and len(pending) + len(found) < _MOST_FACTORS else None
        if primitive in (multiply, square):
            pending += [node.args[0], node.args[-1]]
        elif primitive in (negative, divide):
            pending.append(node.args[0])
            found.append(as_node(-1.0) if primitive is negative else core(1 / node.args[1]))
        else:
            found.append(node)
    return found


def _product(factors: Iterable[Node]) -> Node:
    return math.prod(factors, start=as_node(1.0))


def _split_squares(scalars: list[Node]) -> tuple[Node, Node]:
    """`unit` and `rest`, such that the product of the scalars is `unit**2 * rest`."""
    counts = Counter(scalars).items()
    unit = _product(node for node, count in counts for _ in range(count // 2))
    return unit, _product(node for node, count in counts if count % 2)


def _is_extreme(largest: float) -> bool:
    return bool(largest > 1e50 or 0 < largest < 1e-50)


class _Weighted(NamedTuple):
    """A squared residual, and the factors that multiply it."""

    residual: Node
    scalars: list[Node]
    weights: np.ndarray  # From the data.
    by_group: Node  # Other functions of the parameters.


def _as_weighted_square(term: Node) -> _Weighted | None:
    factors = factors_of(term)
    squared = [node for node in factors if node.size > 1 and not node.is_constant and factors.count(node) >= 2]
    if not squared:
        return None
    residual = next((node for node in squared if node.primitive in (add, subtract)), squared[-1])
    factors.remove(residual)
    factors.remove(residual)
    scalars, weights, by_group = [], np.ones(term.size), as_node(1.0)
    for node in factors:
        if node.size == 1:
            scalars.append(take(node, 0))
        elif node.is_constant:
            weights = weights * node.value
        else:
            by_group *= node
    return _Weighted(residual, scalars, weights, by_group)


def fold(term: Node) -> tuple[Node, int] | None:
    """The sum of a vector of weighted squares, and its number of groups. None if it is not so, or gains nothing."""
    if not (weighted := _as_weighted_square(term)):
        return None
    residual, scalars, weights, by_group = weighted
    columns, rest = _linear(residual)
    if by_group.size > 1:  # Each group would need a factor of its own, unless the response is the only column.
        moved = [columns.pop(node).times(node) for node in list(columns) if known(node) is None]
        rest = add_up([*moved, rest] if rest else moved)
    keys = rows.keys([node for node in (rest, by_group) if node and node.size > 1])
    groups = keys and rows.group([*keys.indices, *keys.data], term.size, term.size // 2)
    if not groups or sum(node.size for node in columns) > term.size:
        return None
    largest = [np.max([np.abs(column).max() for column in matrix.each()]) for matrix in columns.values()]
    if not (np.isfinite(largest).all() and np.isfinite(weights).all() and (weights >= 0).all()):
        return None
    if by_group.size > 1 and any(map(_is_extreme, largest)):  # Their squares would be summed as data.
        return None

    def on_groups(node: Node) -> Node:
        return rows.pick(node, groups.first) if node.size > 1 else node

    sizes = np.bincount(groups.labels, weights)
    between, within = _centred(columns, groups, weights, sizes, on_groups(rest) if rest else as_node(0.0))
    # The square of a tiny or huge scale leaves the range of floats, so it is best applied to the residuals first. That
    # costs a product for each group, which data of ordinary size are spared.
    early = len(sizes) == 1 or any(map(_is_extreme, largest))
    unit, scale = _split_squares(scalars) if early else (as_node(1.0), _product(scalars))
    between = unit * between
    between = broadcast(sizes * (between * between), sizes.shape)
    if by_group.size == 1:
        return scale * (total(between) + _norm_by_factor(within, term.size, unit)), len(sizes)
    spread = sum(
        np.bincount(groups.labels, (known(node) * own(slice(None))[:, 0]) ** 2) for node, own in within.items()
    )
    return scale * total(on_groups(by_group) * (between + unit * (unit * spread))), len(sizes)


def _centred(
    columns: dict[Node, Columns], groups: rows.Groups, weights: np.ndarray, sizes: np.ndarray, rest: Node
) -> tuple[Node, dict[Node, Rows]]:
    """Each group's mean residual, and the weighted columns less their group's mean."""

    def less_the_mean(matrix: Columns, pivots: np.ndarray, shift: np.ndarray, chosen: slice) -> np.ndarray:
        labels = groups.labels[chosen]
        return (matrix.rows(chosen) - pivots[labels] - shift[labels]) * np.sqrt(weights[chosen])[:, None]

    means, remainder, within = [], np.zeros(len(sizes)), dict[Node, Rows]()
    for node, matrix in columns.items():
        pivots = matrix.rows(groups.first)
        shift, varies = np.empty(pivots.shape), False
        for k, column in enumerate(matrix.each()):
            shifted = column - pivots[groups.labels, k]
            shift[:, k] = np.bincount(groups.labels, weights * shifted) / np.where(sizes > 0, sizes, 1)
            varies |= bool(shifted.any())
        means.append(times_vector(pivots + shift, node))
        if known(node) is not None:
            # What rounding took from the response's mean is given back once its offset has cancelled.
            remainder += known(node) * ((pivots - (pivots + shift)) + shift)[:, 0]
        if varies:
            within[node] = partial(less_the_mean, matrix, pivots, shift)
    return add_up([*means, rest]) + stored(np.where(remainder == 0, _NOTHING, remainder)), within


def _norm_by_factor(columns: dict[Node, Rows], length: int, unit: Node) -> Node:
    if not columns:
        return as_node(0.0)
    widths = [node.size for node in columns]
    factor, step = np.empty((0, sum(widths))), max(_FACTORED_AT_ONCE // sum(widths), 4 * sum(widths))
    for start in range(0, length, step):  # The factor of the rows so far stands for them.
        further = np.hstack([own(slice(start, start + step)) for own in columns.values()])
        factor = np.asarray(np.linalg.qr(np.vstack([factor, further]), mode="r"))
    blocks = np.split(factor, np.cumsum(widths)[:-1], axis=1)
    image = unit * add_up(times_vector(block, node) for node, block in zip(columns, blocks, strict=True))
    return total(broadcast(image * image, (len(factor),)))
