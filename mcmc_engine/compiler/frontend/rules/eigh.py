"""The eigenvalues and eigenvectors of a symmetric matrix."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.frontend.registry import RULES, Rules, on_nodes, once_imported
from mcmc_engine.compiler.graph.elementwise import where
from mcmc_engine.compiler.graph.indexing import rearrange, transpose
from mcmc_engine.compiler.graph.matrices import lower_from_symmetric
from mcmc_engine.compiler.graph.matrix_function import MatrixFunction
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.products import matmul
from mcmc_engine.compiler.graph.reductions import max_along
from mcmc_kernels.maths.eigen import room_for_eigen, symmetric_eigen, symmetric_eigenvalues

_TIE = 1e-14  # As a share of the largest eigenvalue.


class Eigensystem(NamedTuple):
    eigenvalues: Node
    eigenvectors: Node


def _eigh_in_numpy(matrix: np.ndarray) -> np.ndarray:
    is_finite = np.isfinite(np.tril(matrix)).all(axis=(-2, -1), keepdims=True)
    values, vectors = np.linalg.eigh(np.where(is_finite, matrix, 0.0))
    return np.where(is_finite, np.concatenate([values[..., None, :], vectors.mT], axis=-2), np.nan)


def _eigvalsh_in_numpy(matrix: np.ndarray) -> np.ndarray:
    is_finite = np.isfinite(np.tril(matrix)).all(axis=(-2, -1), keepdims=True)
    return np.where(is_finite, np.linalg.eigvalsh(np.where(is_finite, matrix, 0.0))[..., None, :], np.nan)


def _first_row(node: Node) -> Node:
    return rearrange(node, lambda index: index[..., :1, :])


def _other_rows(node: Node) -> Node:
    return rearrange(node, lambda index: index[..., 1:, :])


def _shares_of_eigh(result: Node, adjoint: Node, matrix: Node) -> list[Node]:
    """Giles (2008), "Collected matrix derivative results for forward and reverse mode algorithmic differentiation".

    Eigenvalues that are equal to rounding are taken to stay equal, as they do in `a * I + b * ones`. Their vectors then
    do not turn towards each other.
    """
    values, vectors = _first_row(result), _other_rows(result)
    gaps, projected = values - transpose(values), matmul(vectors, transpose(_other_rows(adjoint)))
    is_tie = abs(gaps) <= _TIE * max_along(abs(values), [values.ndim - 1])
    # Only the symmetric part counts. The rest is huge across a small gap, so it is dropped before any product.
    turning = where(is_tie, 0.0, 0.5 * (projected - transpose(projected)) / gaps)
    inner = where(np.eye(matrix.shape[-1], dtype=bool), _first_row(adjoint), turning)
    return [lower_from_symmetric(matmul(transpose(vectors), matmul(inner, vectors)))]


def _shares_of_eigvalsh(values: Node, adjoint: Node, matrix: Node) -> list[Node]:
    vectors = _other_rows(_eigh(matrix))
    return [lower_from_symmetric(matmul(transpose(vectors), transpose(adjoint) * vectors))]


class _Eigh(MatrixFunction):
    def stands_in_for(self, node: Node) -> Mapping[Node, Node]:
        return {_eigvalsh(*node.args): _first_row(node)}


# Both read the lower triangle, and give a row of eigenvalues. The first has a row for each eigenvector below it.
_eigh = _Eigh(
    "eigh",
    _eigh_in_numpy,
    symmetric_eigen,
    _shares_of_eigh,
    result_shape=lambda shape: (shape[0] + 1, shape[1]),
    work_space=room_for_eigen,
    operations=lambda n: 4 * n**3 + 1000 * n * n,
)
_eigvalsh = MatrixFunction(
    "eigvalsh",
    _eigvalsh_in_numpy,
    symmetric_eigenvalues,
    _shares_of_eigvalsh,
    result_shape=lambda shape: (1, shape[1]),
    work_space=room_for_eigen,
    operations=lambda n: n**3 + 400 * n * n,
)


def _triangle_as_lower(a: Node, UPLO: str) -> Node:
    return a if UPLO.upper() == "L" else transpose(a)


def _values(result: Node) -> Node:
    return rearrange(result, lambda index: index[..., 0, :])


def eigh(a: Node, UPLO: str = "L") -> Eigensystem:
    result = _eigh(_triangle_as_lower(a, UPLO))
    return Eigensystem(_values(result), transpose(_other_rows(result)))


def eigvalsh(a: Node, UPLO: str = "L") -> Node:
    return _values(_eigvalsh(_triangle_as_lower(a, UPLO)))


RULES[np.linalg.eigh] = on_nodes(eigh, "a")
RULES[np.linalg.eigvalsh] = on_nodes(eigvalsh, "a")


@once_imported("scipy.linalg")
def _of_scipy() -> Rules:
    from scipy import linalg

    def scipy_eigh(a: Node, *, lower: bool = True, eigvals_only: bool = False, check_finite: bool = True) -> object:
        triangle = "L" if lower else "U"
        return eigvalsh(a, triangle) if eigvals_only else tuple(eigh(a, triangle))

    def scipy_eigvalsh(a: Node, *, lower: bool = True, check_finite: bool = True) -> object:
        return scipy_eigh(a, lower=lower, eigvals_only=True)

    return {linalg.eigh: on_nodes(scipy_eigh, "a"), linalg.eigvalsh: on_nodes(scipy_eigvalsh, "a")}
