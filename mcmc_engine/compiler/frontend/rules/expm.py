"""The matrix exponential."""

import numpy as np

from mcmc_engine.compiler.frontend.registry import Rules, on_nodes, once_imported
from mcmc_engine.compiler.graph.assembly import combine
from mcmc_engine.compiler.graph.elementwise import where
from mcmc_engine.compiler.graph.indexing import rearrange, transpose
from mcmc_engine.compiler.graph.matrix_function import MatrixFunction
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import max_along
from mcmc_kernels.maths import exponential


def _in_numpy(matrix: np.ndarray) -> np.ndarray:
    from scipy import linalg

    is_finite = np.isfinite(matrix).all(axis=(-2, -1), keepdims=True)
    return np.where(is_finite, linalg.expm(np.where(is_finite, matrix, 0.0)), np.nan)


def _upper_blocks(codes: list[np.ndarray]) -> np.ndarray:
    diagonal, corner = codes
    return np.block([[diagonal, corner], [np.zeros_like(corner), diagonal]])


def _shares(result: Node, adjoint: Node, matrix: Node) -> list[Node]:
    """The derivative along E is the corner of the exponential of [[A, E], [0, A]] (Mathias 1996).

    E is scaled to a largest entry of 1, so that its size does not decide the number of squarings.
    """
    rows, largest = matrix.shape[-1], max_along(abs(adjoint), [adjoint.ndim - 2, adjoint.ndim - 1])
    unit = where(largest > 0, largest, 1.0)
    doubled = expm(combine([transpose(matrix), adjoint / unit], _upper_blocks))
    return [unit * rearrange(doubled, lambda index: index[..., :rows, rows:])]


expm = MatrixFunction(
    "expm",
    _in_numpy,
    exponential.expm,
    _shares,
    work_space=exponential.room_for_expm,
    operations=lambda n: 10 * n**3 + 2000,
)


@once_imported("scipy.linalg")
def _of_scipy() -> Rules:
    from scipy import linalg

    return {linalg.expm: on_nodes(lambda A: expm(A), "A")}
