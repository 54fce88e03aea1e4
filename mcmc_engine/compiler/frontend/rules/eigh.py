"""The eigenvalues and eigenvectors of a symmetric matrix."""

from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.frontend.registry import RULES, Rules, on_nodes, once_imported
from mcmc_engine.compiler.graph.elementwise import where
from mcmc_engine.compiler.graph.indexing import rearrange, transpose
from mcmc_engine.compiler.graph.matrices import MatrixFunction, matmul, onto_lower_triangle
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import max_along
from mcmc_kernels.maths.eigen import symmetric_eigen

_TIE = 1e-14  # As a share of the largest eigenvalue.


class Eigensystem(NamedTuple):
    eigenvalues: Node
    eigenvectors: Node


def _in_numpy(matrix: np.ndarray) -> np.ndarray:
    is_finite = np.isfinite(np.tril(matrix)).all(axis=(-2, -1), keepdims=True)
    values, vectors = np.linalg.eigh(np.where(is_finite, matrix, 0.0))
    return np.where(is_finite, np.concatenate([values[..., None, :], vectors], axis=-2), np.nan)


def _first_row(node: Node) -> Node:
    return rearrange(node, lambda index: index[..., :1, :])


def _other_rows(node: Node) -> Node:
    return rearrange(node, lambda index: index[..., 1:, :])


def _shares(result: Node, adjoint: Node, matrix: Node) -> list[Node]:
    """Giles (2008), "Collected matrix derivative results for forward and reverse mode algorithmic differentiation".

    Eigenvalues that are equal to rounding are taken to stay equal, as they do in `a * I + b * ones`. Their vectors then
    do not turn towards each other.
    """
    values, vectors = _first_row(result), _other_rows(result)
    gaps, projected = values - transpose(values), matmul(transpose(vectors), _other_rows(adjoint))
    is_tie = abs(gaps) <= _TIE * max_along(abs(values), [values.ndim - 1])
    # Only the symmetric part counts. The rest is huge across a small gap, so it is dropped before any product.
    turning = where(is_tie, 0.0, 0.5 * (projected - transpose(projected)) / gaps)
    inner = where(np.eye(matrix.shape[-1], dtype=bool), _first_row(adjoint), turning)
    return [onto_lower_triangle(matmul(matmul(vectors, inner), transpose(vectors)))]


# It reads the lower triangle, and gives a row of eigenvalues above the matrix of eigenvectors.
_eigh = MatrixFunction("eigh", _in_numpy, symmetric_eigen, _shares, result_shape=lambda shape: (shape[0] + 1, shape[1]))


def eigh(a: Node, UPLO: str = "L") -> Eigensystem:
    result = _eigh(a if UPLO.upper() == "L" else transpose(a))
    return Eigensystem(rearrange(result, lambda index: index[..., 0, :]), _other_rows(result))


RULES[np.linalg.eigh] = on_nodes(eigh, "a")
RULES[np.linalg.eigvalsh] = on_nodes(lambda a, UPLO="L": eigh(a, UPLO).eigenvalues, "a")


@once_imported("scipy.linalg")
def _of_scipy() -> Rules:
    from scipy import linalg

    def scipy_eigh(a: Node, *, lower: bool = True, eigvals_only: bool = False, check_finite: bool = True) -> object:
        found = eigh(a, "L" if lower else "U")
        return found.eigenvalues if eigvals_only else tuple(found)

    def scipy_eigvalsh(a: Node, *, lower: bool = True, check_finite: bool = True) -> object:
        return scipy_eigh(a, lower=lower, eigvals_only=True)

    return {linalg.eigh: on_nodes(scipy_eigh, "a"), linalg.eigvalsh: on_nodes(scipy_eigvalsh, "a")}
