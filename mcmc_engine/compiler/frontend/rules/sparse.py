"""Brings `scipy.sparse` into a trace: its objects, NumPy's operators on them, and matrices made of parameters."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mcmc_engine.compiler.frontend.array import Function, Value, call, depends, node_of, unwrap
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.registry import ADAPTERS, INTERCEPTORS, Rule, Rules, once_imported
from mcmc_engine.compiler.frontend.sparse_matrices import DataMatrix, NumpyMatrix, SparseMatrix, VaryingMatrix
from mcmc_engine.compiler.graph.assembly import pack
from mcmc_engine.compiler.graph.indexing import take
from mcmc_engine.compiler.graph.leaves import positions
from mcmc_engine.compiler.graph.sparse import from_entries

# A traced array's operators call these functions. The sparse matrix is then the right operand.
_REFLECTED: dict[object, str] = {
    np.matmul: "__rmatmul__",
    np.multiply: "__rmul__",
    np.add: "__radd__",
    np.subtract: "__rsub__",
}


def _adapter(value: object) -> DataMatrix | None:
    sparse = sys.modules.get("scipy.sparse")
    return DataMatrix(value) if sparse and sparse.issparse(value) else None


def _reflected(name: str, left: object, right: SparseMatrix, out: object = None) -> Value:
    if out is not None:
        refuse("an array that is changed in place by a sparse matrix cannot be traced")
    return getattr(right, name)(left)


def _interceptor(function: Any, operands: Sequence[object]) -> Rule | None:
    if len(operands) > 1 and isinstance(operands[1], SparseMatrix) and function in _REFLECTED:
        return partial(_reflected, _REFLECTED[function])
    if operands and isinstance(operands[0], NumpyMatrix) and function in (np.array, np.asarray, np.ravel):
        return lambda matrix, *rest, **more: call(function, matrix.A, *rest, **more)
    if operands and isinstance(operands[0], VaryingMatrix) and _is_sparse_class(function):
        return lambda matrix: VaryingMatrix(matrix.entries, _is_array_class(function))
    return None


def _is_sparse_class(function: object) -> bool:
    from scipy import sparse

    return isinstance(function, type) and issubclass(function, sparse.sparray | sparse.spmatrix)


def _is_array_class(kind: type) -> bool:
    from scipy import sparse

    return issubclass(kind, sparse.sparray)


def _from_diagonals(function: Function, diagonals: Value, *rest: object, **keywords: object) -> VaryingMatrix:
    """SciPy places a code for each value, which counts from 1."""
    is_listed = isinstance(diagonals, list | tuple)
    nodes = list(map(node_of, diagonals if is_listed else [diagonals]))
    starts = np.cumsum([1, *(node.size for node in nodes)])
    codes = [(positions(node.shape) + start).astype(float) for node, start in zip(nodes, starts, strict=False)]
    if "dtype" in keywords or depends([*rest, *keywords.values()]):
        raise TypeError
    placed = function(
        codes if is_listed else codes[0], *unwrap(rest), **{name: unwrap(item) for name, item in keywords.items()}
    )
    listed = placed.tocoo()
    listed.eliminate_zeros()
    places = listed.row.astype(np.int64) * listed.shape[1] + listed.col
    values = take(pack(nodes), listed.data.astype(np.int64) - 1)
    return VaryingMatrix(from_entries(listed.shape, [(values, places)]), _is_array_class(type(placed)))


def _from_coordinates(kind: type, arg1: Value, shape: object = None) -> VaryingMatrix:
    """`(values, (rows, columns))`, or else `(values, indices, indptr)`."""
    if not isinstance(arg1, tuple):
        raise TypeError
    values, *pattern = arg1
    node = node_of(values)
    listed = kind((np.arange(node.size), *unwrap(pattern)), shape=unwrap(shape)).tocoo()
    if len(pattern) == 1:  # Some classes have added up the codes that share a place.
        (rows, columns), codes = np.array(unwrap(pattern[0]), np.int64), np.arange(node.size)
    else:
        rows, columns, codes = listed.row.astype(np.int64), listed.col, listed.data
    entries = from_entries(listed.shape, [(take(node, codes), rows * listed.shape[1] + columns)])
    return VaryingMatrix(entries, _is_array_class(kind))


ADAPTERS.append(_adapter)
INTERCEPTORS.append(_interceptor)


@once_imported("scipy.sparse")
def _of_scipy() -> Rules:
    from scipy import sparse

    classes = (
        sparse.coo_array,
        sparse.coo_matrix,
        sparse.csr_array,
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.csc_matrix,
    )
    return {
        **{function: partial(_from_diagonals, function) for function in (sparse.diags, sparse.diags_array)},
        **{kind: partial(_from_coordinates, kind) for kind in classes},
    }
