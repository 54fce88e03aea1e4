"""Proves that a node is affine in some inputs, and finds the coefficients of sums of products of such nodes."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, combinations
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.assembly import SCATTER
from mcmc_engine.compiler.graph.elementwise import add, add_up, cast, divide, multiply, negative, subtract, where
from mcmc_engine.compiler.graph.indexing import TAKE, rearrange, reshape, take
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import BROADCAST, as_node, broadcast, core, positions
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.passes.indexed_sums import Product, product_summed_by
from mcmc_engine.compiler.passes.linear_parts import Readers
from mcmc_engine.compiler.passes.selections import as_selections

_MOST_PIECES = 40


class NotAffine(Exception):
    pass


class Piece(NamedTuple):
    """The sum over a last axis of `prod(factors) * x[elements]`, where `x` is the inputs end to end."""

    factors: Product  # They broadcast to `elements`.
    elements: Node  # Its shape is that of the node, and then that axis.

    def moved(self, how: Callable[[Node], Node]) -> "Piece":
        """`how` rearranges an array of the shape of `elements`."""
        factors = [core(how(broadcast(node, self.elements.shape))) for node in self.factors]
        return Piece(factors, how(self.elements))


class AffineForm(NamedTuple):
    pieces: list[Piece]
    offset: Node | None  # None for 0.


def _with_last_axis(node: Node) -> Node:
    return core(reshape(node, (*node.shape, 1)))


def _scaled(form: AffineForm, factor: Node) -> AffineForm:
    pieces = [Piece([*piece.factors, _with_last_axis(factor)], piece.elements) for piece in form.pieces]
    return AffineForm(pieces, form.offset and form.offset * factor)


def _added(a: AffineForm, b: AffineForm) -> AffineForm:
    if len(a.pieces) + len(b.pieces) > _MOST_PIECES:
        raise NotAffine
    return AffineForm(a.pieces + b.pieces, a.offset + b.offset if a.offset and b.offset else a.offset or b.offset)


def _selected(test: Node, form: AffineForm) -> AffineForm:
    return _scaled(form, cast(test, "f"))._replace(offset=form.offset and where(test, form.offset, 0.0))


def _taken(form: AffineForm, index: Node) -> AffineForm:
    def of_piece(piece: Piece) -> Piece:
        length = piece.elements.shape[-1]
        places = reshape(index, (*index.shape, 1)) * length + np.arange(length)
        return piece.moved(lambda node: take(node, places))

    return AffineForm(list(map(of_piece, form.pieces)), form.offset and take(form.offset, index))


def _summed(form: AffineForm, axes: Sequence[int], shape: Shape) -> AffineForm:
    def to_the_end(index: np.ndarray) -> np.ndarray:
        return np.moveaxis(index, axes, range(-len(axes), 0)).reshape(*shape, -1)

    pieces = [piece.moved(lambda node: rearrange(node, to_the_end)) for piece in form.pieces]
    return AffineForm(pieces, form.offset and reshape(sum_along(form.offset, axes), shape))


class AffineForms:
    """Those of any nodes in these inputs. Looking one up raises `NotAffine`."""

    def __init__(self, sources: Sequence[Node]) -> None:
        self.readers, self.size = Readers(sources), sum(node.size for node in sources)
        starts = accumulate((node.size for node in sources), initial=0)
        self._found = {
            node: AffineForm([Piece([], as_node(start + positions((*node.shape, 1))))], None)
            for node, start in zip(sources, starts, strict=False)
        }

    def __getitem__(self, node: Node) -> AffineForm:
        if node not in self._found:
            pieces, offset = self._work_out(node) if node in self.readers else AffineForm([], cast(node, "f"))
            whole = [Piece(factors, broadcast(index, (*node.shape, index.shape[-1]))) for factors, index in pieces]
            self._found[node] = AffineForm(whole, offset and broadcast(offset, node.shape))
        return self._found[node]

    def _work_out(self, node: Node) -> AffineForm:
        primitive, args = node.primitive, node.args
        if primitive is BROADCAST:
            return self[args[0]]
        if primitive is negative:
            return _scaled(self[args[0]], as_node(-1.0))
        if primitive in (add, subtract):
            return _added(self[args[0]], self[args[1] if primitive is add else -args[1]])
        if primitive in (multiply, divide) and args[1] not in self.readers:
            return _scaled(self[args[0]], args[1] if primitive is multiply else 1 / args[1])
        if primitive is multiply and args[0] not in self.readers:
            return _scaled(self[args[1]], args[0])
        if primitive is where and args[0] not in self.readers:
            return _added(_selected(args[0], self[args[1]]), _selected(~args[0], self[args[2]]))
        if primitive is TAKE and args[1] not in self.readers:
            return _taken(self[args[0]], args[1])
        if primitive is sum_along:
            return _summed(self[args[0]], node.attr, node.shape)
        if primitive is SCATTER and (selections := as_selections(node)):
            return self[selections]
        raise NotAffine


def _with_axis(node: Node, before: int) -> Node:
    """Of one that broadcasts to a piece's `elements`: with a new axis of length 1, before its last `before` axes."""
    if node.size == 1:
        return take(node, 0)
    cut = node.ndim - before
    return reshape(node, (*node.shape[:cut], 1, *node.shape[cut:]))


class ScaledColumns(NamedTuple):
    """`weights @ ((scales * x) @ columns)**2`."""

    weights: Node  # One for each row, or one for all.
    scales: Node
    columns: np.ndarray


def _is_diagonal(a: Piece, b: Piece) -> bool:
    return a.elements is b.elements and a.elements.shape[-1] == 1


class Quadratic:
    """Gathers `x @ matrix @ x + vector @ x`, and leaves out what does not depend on `x`."""

    def __init__(self, forms: AffineForms) -> None:
        self._forms, self.size = forms, forms.size
        self._linear: list[Piece] = []
        self._products: list[tuple[Node, Piece, Piece]] = []

    def add_linear(self, weight: Node, node: Node) -> None:
        self._add_pieces(self._forms[broadcast(node, weight.shape)], [weight])

    def add_product(self, weight: Node, left: Node, right: Node) -> None:
        a, b = (self._forms[broadcast(node, weight.shape)] for node in (left, right))
        if left is right:
            self._products += [(_with_last_axis(weight), piece, piece) for piece in a.pieces]
            self._products += [(_with_last_axis(2 * weight), *pair) for pair in combinations(a.pieces, 2)]
            if a.offset:
                self._add_pieces(a, [as_node(2.0), weight, a.offset])
            return
        self._products += [(_with_last_axis(weight), first, second) for first in a.pieces for second in b.pieces]
        for form, other in ((a, b), (b, a)):
            if other.offset:
                self._add_pieces(form, [weight, other.offset])

    def _add_pieces(self, form: AffineForm, factors: Product) -> None:
        self._linear += [Piece([*own, *map(_with_last_axis, factors)], index) for own, index in form.pieces]

    @property
    def has_products(self) -> bool:
        return bool(self._products)

    @property
    def is_diagonal(self) -> bool:
        return self.size == 1 or all(_is_diagonal(a, b) for _, a, b in self._products)

    @property
    def largest_array(self) -> int:
        """The most elements that building the matrix holds at once, besides data."""
        sizes = (
            math.prod(np.broadcast_shapes(_with_axis(core(a.elements), 0).shape, _with_axis(core(b.elements), 1).shape))
            for _, a, b in self._products
        )
        return max(sizes, default=0)

    def vector(self) -> Node:
        return self._gathered([product_summed_by(*piece, self.size) for piece in self._linear], self.size)

    def diagonal(self) -> Node:
        """That of the products that have nothing else."""
        if self.size == 1:
            return self.matrix()
        products = [
            Piece([weight, *a.factors, *b.factors], a.elements) for weight, a, b in self._products if _is_diagonal(a, b)
        ]
        return self._gathered([product_summed_by(*piece, self.size) for piece in products], self.size)

    def scaled_columns(self) -> ScaledColumns | None:
        """The one product that is not diagonal, if it squares a matrix of data times multiples of all the elements."""
        others = [(weight, a, b) for weight, a, b in self._products if not _is_diagonal(a, b)]
        if len(others) != 1:
            return None
        ((weight, piece, other),) = others
        *rows, length = piece.elements.shape
        elements = core(piece.elements)
        takes_each = elements.is_constant and np.array_equal(elements.value.ravel(), np.arange(self.size))
        varying = [node for node in piece.factors if not node.is_constant]
        varies_by_row = any(math.prod(node.shape[:-1]) > 1 for node in varying)
        if piece is not other or not takes_each or length != self.size or varies_by_row:
            return None
        data = math.prod((node.value for node in piece.factors if node.is_constant), start=np.ones((*rows, length)))
        scales = math.prod((reshape(node, (node.size,)) for node in varying), start=as_node(1.0))
        weights = weight if weight.size == 1 else broadcast(weight, (*rows, 1))
        columns = data.reshape(-1, length).T
        return ScaledColumns(reshape(weights, (weights.size,)), broadcast(scales, (length,)), columns)

    def matrix(self) -> Node:
        """It is flat, and need not be symmetric."""
        sums = []
        for weight, a, b in self._products:
            factors = [_with_axis(node, 0) for node in (weight, *a.factors)] + [_with_axis(n, 1) for n in b.factors]
            index = _with_axis(core(a.elements), 0) * self.size + _with_axis(core(b.elements), 1)
            sums.append(
                product_summed_by(factors, broadcast(index, (*a.elements.shape, b.elements.shape[-1])), self.size**2)
            )
        return self._gathered(sums, self.size**2)

    @staticmethod
    def _gathered(sums: Sequence[Node], size: int) -> Node:
        return broadcast(add_up(sums), (size,))
