"""The QR factorisation, without pivoting."""

from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.frontend.registry import RULES, Rules, on_nodes, once_imported
from mcmc_engine.compiler.functions.request import Obstacle
from mcmc_engine.compiler.graph.assembly import combine
from mcmc_engine.compiler.graph.elementwise import where
from mcmc_engine.compiler.graph.indexing import rearrange, transpose
from mcmc_engine.compiler.graph.leaves import as_node
from mcmc_engine.compiler.graph.matrices import solve, solve_upper
from mcmc_engine.compiler.graph.matrix_function import MatrixFunction
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.products import matmul
from mcmc_kernels.maths import householder


class Factors(NamedTuple):
    Q: Node
    R: Node


def _in_numpy(matrix: np.ndarray) -> np.ndarray:
    is_finite = np.isfinite(matrix).all(axis=(-2, -1), keepdims=True)
    return np.where(is_finite, np.concatenate(np.linalg.qr(np.where(is_finite, matrix, 0.0)), axis=-2), np.nan)


def _rows(node: Node, which: slice) -> Node:
    return rearrange(node, lambda index: index[..., which, :])


def _columns(node: Node, which: slice) -> Node:
    return rearrange(node, lambda index: index[..., which])


def _joined(first: Node, second: Node, axis: int) -> Node:
    return combine([first, second], lambda codes: np.concatenate(codes, axis))


def _split(result: Node) -> Factors:
    columns = result.shape[-1]
    return Factors(_rows(result, slice(-columns)), _rows(result, slice(-columns, None)))


def _shares(result: Node, adjoint: Node, matrix: Node) -> list[Node]:
    """Seeger et al. (2017), "Auto-differentiating linear algebra". The columns must be independent."""
    (q, r), (of_q, of_r), is_lower = _split(result), _split(adjoint), np.tri(matrix.shape[-1], dtype=bool)
    inner = matmul(r, transpose(where(is_lower.T, of_r, 0.0))) - matmul(transpose(of_q), q)
    return [transpose(solve_upper(r, transpose(of_q + matmul(q, where(is_lower, inner, transpose(inner))))))]


# Of a matrix that is no wider than it is tall. It gives the rows of Q above those of R.
_qr = MatrixFunction(
    "qr",
    _in_numpy,
    householder.qr,
    _shares,
    result_shape=lambda shape: (shape[0] + shape[1], shape[1]),
    sizes=lambda shape: shape,
    work_space=householder.room_for_qr,
    operations=lambda m, n: 2 * m * n * n + 5000,
)


def _reduced(a: Node) -> Factors:
    rows, columns = a.shape[-2:]
    if rows >= columns:
        return _split(_qr(a))
    q, r = _split(_qr(_columns(a, slice(rows))))
    return Factors(q, _joined(r, matmul(transpose(q), _columns(a, slice(rows, None))), axis=-1))


def _complete(a: Node) -> Factors:
    """The product of the reflections follows from its first columns (Sun and Bischof 1995)."""
    (rows, columns), (q, r) = a.shape[-2:], _reduced(a)
    if rows <= columns:
        return Factors(q, r)
    basis = np.eye(rows, columns) - q
    top, bottom = _rows(basis, slice(columns)), _rows(basis, slice(columns, None))
    further = np.eye(rows)[:, columns:] - matmul(basis, solve(transpose(top), transpose(bottom)))
    zeros = as_node(np.zeros((*a.shape[:-2], rows - columns, columns)))
    return Factors(_joined(q, further, axis=-1), _joined(r, zeros, axis=-2))


def qr(a: Node, mode: str = "reduced") -> Factors | Node:
    if mode not in ("reduced", "complete", "r"):
        raise Obstacle(f"`qr` with mode={mode!r} cannot be traced")
    if mode == "complete":
        return _complete(a)
    return _reduced(a).R if mode == "r" else _reduced(a)


def scipy_qr(a: Node, *, mode: str = "full", pivoting: bool = False, check_finite: bool = True) -> tuple[Node, ...]:
    if pivoting or mode not in ("full", "economic", "r"):
        raise Obstacle("`qr` with pivoting, or with mode='raw', cannot be traced")
    if mode == "economic":
        return tuple(_reduced(a))
    return (_complete(a).R,) if mode == "r" else tuple(_complete(a))


RULES[np.linalg.qr] = on_nodes(qr, "a")


@once_imported("scipy.linalg")
def _of_scipy() -> Rules:
    from scipy import linalg

    return {linalg.qr: on_nodes(scipy_qr, "a")}
