"""Exact algebra on sums over fixed data, done before differentiation so that the gradient gains as well."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.elementwise import add, add_up, divide, multiply, negative, subtract, where
from mcmc_engine.compiler.graph.indexing import TAKE, reshape, take
from mcmc_engine.compiler.graph.leaves import CONSTANT, INPUT, as_node, core, is_finite_constant, is_number
from mcmc_engine.compiler.graph.maths import exp, log
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import is_total, sum_along, total
from mcmc_engine.compiler.graph.rewriting import rebuild, rewrite
from mcmc_engine.compiler.passes import rare, rows, squares
from mcmc_engine.compiler.passes.cholesky_algebra import with_bypasses
from mcmc_engine.compiler.passes.rounding import compared
from mcmc_engine.compiler.passes.transposes import without_needless_transposes

LONG_RUN = 8  # Rows of one group, on average, from which contiguous sums beat scattered additions.
_FEWEST_ROWS = 32
_MOST_TERMS = 256
_FEWEST_LINES, _SHORT_LINE = 4, 64


class Shortcut(Enum):
    SQUARES = auto()  # Squared residuals became the means of groups and a QR factor.
    REPEATS = auto()  # Rows that repeat became distinct rows and their counts.
    RUNS = auto()  # Rows were sorted by group.


class Fold(NamedTuple):
    """What was done to one sum."""

    shortcut: Shortcut
    rows: int
    groups: int


def _is_exact(node: Node) -> bool:
    return node.size == 1 or node.primitive in (CONSTANT, INPUT, TAKE)


def _simpler_factor_first(a: Node, b: Node) -> tuple[Node, Node]:
    return (b, a) if b.size == 1 or (b.is_constant and a.size > 1) else (a, b)


def _terms(root: Node) -> Iterator[tuple[Node, Node]]:
    """Pairs of a scalar and an array, such that the sum of `root` is that of each scalar times its array's sum."""
    one = as_node(1.0)
    pending, count = [(one, one, root)], 0
    while pending:
        scale, weight, node = pending.pop()
        node, count = core(node), count + 1
        primitive = node.primitive if node.size > 1 and count < _MOST_TERMS else None
        if primitive is negative:
            pending.append((-scale, weight, node.args[0]))
            continue
        # In `y - mu` a large offset cancels exactly, row by row. It would not in the difference of two sums.
        if primitive in (add, subtract) and not all(map(_is_exact, node.args)):
            left, right = node.args
            pending += [(scale if primitive is add else -scale, weight, right), (scale, weight, left)]
            continue
        if primitive is multiply:
            factor, rest = _simpler_factor_first(*node.args)
            if factor.size == 1 and (not factor.is_constant or is_finite_constant(factor)):
                pending.append((scale * take(factor, 0), weight, rest))
                continue
            if is_finite_constant(factor):
                pending.append((scale, weight * factor, rest))
                continue
        term = core(weight * node)
        yield scale * (root.size // term.size), term


def _shortened_sum(term: Node) -> tuple[Node, Fold] | None:
    if term.size == 1 or term.is_constant:
        return None
    length = term.shape[0]
    if term.ndim == 1 and (squared := squares.fold(term)):
        folded, group_count = squared
        return folded, Fold(Shortcut.SQUARES, length, group_count)
    if length < _FEWEST_ROWS or not (keys := rows.keys([term])):
        return None
    if groups := rows.group([*keys.indices, *keys.data], length, length // 2):
        counts = np.bincount(groups.labels).astype(float).reshape(-1, *(1,) * (term.ndim - 1))
        return total(counts * rows.pick(term, groups.first)), Fold(Shortcut.REPEATS, length, len(counts))
    if rows.holds_large_data(term):
        return None
    for index in keys.indices:
        if index.ndim == 1 and (group_count := len(np.unique(index))) * LONG_RUN <= length:
            return total(rows.pick(term, np.argsort(index, kind="stable"))), Fold(Shortcut.RUNS, length, group_count)
    return None


def _by_columns(term: Node) -> Node:
    """A small table with its short axis summed. In one sum, each short row would wait for the row before it."""
    if term.ndim != 2 or not _FEWEST_LINES <= min(term.shape) <= max(term.shape) <= _SHORT_LINE:
        return term
    return sum_along(term, [int(np.argmin(term.shape))])


def _over_kept_rows(node: Node, args: list[Node]) -> Node | None:
    """A sum in which data put zeros for some rows, as the sum of the others alone."""
    if not is_total(node) or args[0].primitive is not where or args[0].ndim != 1:
        return None
    test, chosen, otherwise = args[0].args
    if test.is_constant and test.shape == args[0].shape:
        for zero, kept, is_kept in ((chosen, otherwise, ~test.value), (otherwise, chosen, test.value)):
            if is_number(zero, 0) and kept.shape == test.shape and not rows.holds_large_data(kept):
                return total(rows.pick(kept, np.flatnonzero(is_kept)))
    return None


def _is_positive_constant(node: Node) -> bool:
    return is_finite_constant(node) and bool((node.value > 0).all())


def _unlogged(node: Node, depth: int = 4) -> Node | None:
    """`log(node)` without the log, if the node is an exponential, perhaps scaled by data or behind guards."""
    if node.primitive is exp:
        return node.args[0]
    if node.primitive not in (where, multiply) or not depth:
        return None
    *_, left, right = node.args
    if _is_positive_constant(left) and (inner := _unlogged(right, depth - 1)):
        left, right = log(left), inner
    elif _is_positive_constant(right) and (inner := _unlogged(left, depth - 1)):
        left, right = inner, log(right)
    else:
        return None
    return where(node.args[0], left, right) if node.primitive is where else left + right


def _by_reciprocal(node: Node, dividend: Node, divisor: Node) -> Node | None:
    """A quotient as a product, if the reciprocal is data or is shared by many elements."""
    if divisor.is_constant and node.size > 1:
        magnitude = np.abs(divisor.value)
        gains = ((magnitude > 1e-300) & (magnitude < 1e300)).all()
    else:
        gains = divisor.size < node.size
    return dividend * (1 / divisor) if gains else None


def fold(roots: Sequence[Node]) -> tuple[list[Node], list[Fold]]:
    """The same values with less work, and the sums that were shortened. The densities must be formulas by now."""
    roots = rare.split_sums(rewrite(without_needless_transposes(roots), _over_kept_rows))
    exact, folds = compared(roots), []

    def sum_of(term: Node) -> Node:
        if shortened := _shortened_sum(term):
            folds.append(shortened[1])
            return shortened[0]
        return total(_by_columns(term))

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node.primitive is divide and node not in exact:
            return _by_reciprocal(node, args[0], core(args[1]))
        if node.primitive is log and node not in exact:
            return _unlogged(args[0])
        if is_total(node):
            return add_up(scale * sum_of(term) for scale, term in _terms(args[0]))
        if node.primitive is sum_along and (product := squares.matrix_and_vector(rebuild(node, args))):
            return reshape(squares.times_vector(*product), node.shape)
        return None

    with np.errstate(all="ignore"):
        return with_bypasses(rewrite(roots, rule)), folds
