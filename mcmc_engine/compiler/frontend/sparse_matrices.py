"""What a traced function holds in place of a matrix or an array of `scipy.sparse`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import NoReturn

import numpy as np

from mcmc_engine.compiler.frontend import concrete, paths
from mcmc_engine.compiler.frontend.array import Function, Standin, Traced, Value, leaves, node_of, wrap
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.graph.indexing import reshape, take, transpose
from mcmc_engine.compiler.graph.kinds import DTYPES
from mcmc_engine.compiler.graph.leaves import as_node
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import total
from mcmc_engine.compiler.graph.sparse import Sparse, from_entries
from mcmc_engine.threads import cached_property

_CHANGING = {"setdiag", "resize", "eliminate_zeros", "update", "pop", "popitem", "clear", "setdefault"}


def varies(value: object) -> bool:
    return any(isinstance(item, Traced | SparseMatrix) and item.varies for item in leaves(value))


def as_result(node: Node) -> Value:
    """SciPy's choice of layout is not followed."""
    result = wrap(node)
    if isinstance(result, Traced):
        result.storage.forget_layout()
    return result


class NumpyMatrix(Standin):
    """An `np.matrix` that depends on a parameter, as the matrix classes give. It can only be made an array."""

    __array_ufunc__ = None

    def __init__(self, node: Node) -> None:
        self.node, self.shape = node, node.shape

    def _refuse(self, *_: object) -> NoReturn:
        refuse("an `np.matrix` that depends on a parameter cannot be traced (convert it with `np.asarray`)")

    A = property(lambda self: as_result(self.node))
    A1 = property(lambda self: as_result(reshape(self.node, (self.node.size,))))
    __getattr__ = __getitem__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __matmul__ = _refuse


def _on_data(function: Function, *arguments: object, **keywords: object) -> Value:
    """What SciPy gives for operands that depend on no parameter."""
    from scipy.sparse import issparse

    paths.spend()
    result = concrete.run(function, arguments, keywords)
    if not issparse(result):
        return result
    same = (item for item in arguments if isinstance(item, DataMatrix) and item.original is result)
    return next(same, None) or DataMatrix(result)


def _operation(name: str) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    """Decorate a method on values that vary. On data alone, SciPy's method of this name runs in its place."""

    def decorate(method: Callable[..., Value]) -> Callable[..., Value]:
        def either(*arguments: object, **keywords: object) -> Value:
            if not varies([*arguments, *keywords.values()]):
                return _on_data(
                    lambda matrix, *rest, **more: getattr(matrix, name)(*rest, **more), *arguments, **keywords
                )
            paths.spend()
            return method(*arguments, **keywords)

        return either

    return decorate


class SparseMatrix(Standin):
    """A subclass has the `entries`. `is_array` is false for the matrix classes, whose `*` is their `@`."""

    __array_ufunc__ = None
    __hash__ = None  # type: ignore[assignment]

    entries: Sparse
    is_array: bool
    varies: bool

    def _sparse(self, entries: Sparse) -> VaryingMatrix:
        return VaryingMatrix(entries, self.is_array)

    def _dense(self, node: Node) -> Value:
        return as_result(node) if self.is_array else NumpyMatrix(node)

    def _scaled(self, factor: Node) -> VaryingMatrix:
        return self._sparse(self.entries.with_values(self.entries.values * take(factor, 0)))

    @_operation("__matmul__")
    def __matmul__(self, other: object) -> Value:
        if isinstance(other, SparseMatrix):
            return self._sparse(self.entries.times_sparse(other.entries))
        return as_result(self.entries.times_dense(node_of(other)))

    @_operation("__rmatmul__")
    def __rmatmul__(self, other: object) -> Value:
        node, transposed = node_of(other), self.entries.transposed()
        return as_result(
            transpose(transposed.times_dense(transpose(node))) if node.ndim == 2 else transposed.times_dense(node)
        )

    @_operation("multiply")
    def multiply(self, other: object) -> Value:
        return self._sparse(
            self.entries.times_elements(other.entries if isinstance(other, SparseMatrix) else node_of(other))
        )

    @_operation("__mul__")
    def __mul__(self, other: object) -> Value:
        if _is_scalar(other):
            return self._scaled(node_of(other))
        return self.multiply(other) if self.is_array else self @ other

    @_operation("__rmul__")
    def __rmul__(self, other: object) -> Value:
        return self * other if self.is_array or _is_scalar(other) else self.__rmatmul__(other)

    @_operation("dot")
    def dot(self, other: object) -> Value:
        return self * other if _is_scalar(other) else self @ other

    @_operation("__truediv__")
    def __truediv__(self, other: object) -> Value:
        return self.multiply(wrap(1 / node_of(other)))

    @_operation("__neg__")
    def __neg__(self) -> Value:
        return self._sparse(self.entries.with_values(-self.entries.values))

    @_operation("__add__")
    def __add__(self, other: object) -> Value:
        if isinstance(other, SparseMatrix):
            return self._sparse(self.entries.plus(other.entries))
        if _is_scalar(other):  # SciPy takes only 0, with which Python's `sum` starts.
            return self if not varies(other) and other == 0 else refuse("a number is added to a sparse matrix")
        return self._dense(self.entries.dense() + node_of(other))

    @_operation("__radd__")
    def __radd__(self, other: object) -> Value:
        return self + other

    @_operation("__sub__")
    def __sub__(self, other: Value) -> Value:
        return self + -other

    @_operation("__rsub__")
    def __rsub__(self, other: object) -> Value:
        return -self + other

    @_operation("transpose")
    def transpose(self, axes: None = None, copy: bool = False) -> Value:
        return self._sparse(self.entries.transposed())

    @_operation("diagonal")
    def diagonal(self, k: int = 0) -> Value:
        return wrap(self.entries.diagonal(operator.index(k)))

    @_operation("trace")
    def trace(self, offset: int = 0) -> Value:
        return self.diagonal(offset).sum()

    @_operation("sum")
    def sum(self, axis: int | None = None) -> Value:
        if axis is None:
            return wrap(total(self.entries.values))
        sums = self.entries.sums(axis % 2)
        return (
            wrap(sums) if self.is_array else NumpyMatrix(reshape(sums, (sums.size, 1) if axis % 2 else (1, sums.size)))
        )

    @_operation("toarray")
    def toarray(self) -> Value:
        return as_result(self.entries.dense())

    @_operation("todense")
    def todense(self) -> Value:
        return self._dense(self.entries.dense())

    def _refuse_change(self, *_: object, **__: object) -> NoReturn:
        refuse("a change in place to this sparse matrix cannot be traced (make a new one, as in `A = 2 * A`)")

    T = property(transpose)
    __imul__ = __itruediv__ = _refuse_change


def _is_scalar(value: object) -> bool:
    return not isinstance(value, SparseMatrix) and node_of(value).ndim == 0


def _of_scipy(name: str) -> Function:
    return lambda self, *arguments: self._method(name, *arguments)


class DataMatrix(SparseMatrix):
    """One that depends on no parameter. It has all of SciPy's methods, on operands that depend on none."""

    varies = False

    def __init__(self, original: Value) -> None:
        from scipy.sparse import sparray

        self.original, self.is_array = original, isinstance(original, sparray)
        self._made_in = paths.current() if paths.is_tracing() else None

    @cached_property
    def entries(self) -> Sparse:
        if self.original.ndim != 2:
            refuse("a sparse array that meets a parameter must have two axes")
        listed = self.original.tocoo()
        places = listed.row.astype(np.int64) * listed.shape[1] + listed.col
        return from_entries(listed.shape, [(as_node(listed.data), places)])

    def _method(self, name: str, *arguments: object, **keywords: object) -> Value:
        if varies([*arguments, *keywords.values()]):
            refuse(f"`{name}` of a sparse matrix and a value that depends on a parameter cannot be traced")
        return _on_data(
            lambda matrix, *rest, **more: getattr(matrix, name)(*rest, **more), self, *arguments, **keywords
        )

    def _change(self, name: str, *arguments: object, **keywords: object) -> Value:
        """Only the two formats that are meant to be built piece by piece share no memory with other objects."""
        if self._made_in is not paths.current() or self.original.format not in ("lil", "dok"):
            self._refuse_change()
        vars(self).pop("entries", None)
        return self._method(name, *arguments, **keywords)

    def __getattr__(self, name: str) -> Value:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self.original, name)
        if callable(found):
            return partial(self._change if name in _CHANGING else self._method, name)
        return wrap(np.broadcast_to(found, found.shape)) if isinstance(found, np.ndarray) else found

    def __setitem__(self, key: object, value: object) -> None:
        self._change("__setitem__", key, value)

    def __iter__(self) -> Iterator[Value]:
        paths.require_short(self.shape[0])
        return map(DataMatrix, self.original)

    __getitem__, __pow__, __abs__, __bool__ = map(_of_scipy, ("__getitem__", "__pow__", "__abs__", "__bool__"))
    __lt__, __le__, __gt__, __ge__ = map(_of_scipy, ("__lt__", "__le__", "__gt__", "__ge__"))
    __eq__, __ne__ = _of_scipy("__eq__"), _of_scipy("__ne__")


class VaryingMatrix(SparseMatrix):
    """One whose values depend on a parameter. It has no format, and never changes."""

    varies, ndim = True, 2

    def __init__(self, entries: Sparse, is_array: bool) -> None:
        self.entries, self.is_array = entries, is_array
        self.shape, self.dtype = entries.shape, DTYPES[entries.values.kind]

    def copy(self, copy: bool = True) -> VaryingMatrix:
        return self

    def asformat(self, format: str | None, copy: bool = False) -> VaryingMatrix:
        return self

    def _refuse(self, *_: object) -> NoReturn:
        refuse("this use of a sparse matrix that depends on a parameter cannot be traced (`.toarray()` can)")

    tocsr = tocsc = tocoo = todia = copy
    __getattr__ = __getitem__ = __setitem__ = __pow__ = __bool__ = __eq__ = __ne__ = _refuse
