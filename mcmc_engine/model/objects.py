"""Data that are no arrays of real numbers: interpolators, sparse matrices, functions, settings and complex arrays."""

import copy
import sys
from collections.abc import Sequence
from numbers import Complex, Number, Real

import numpy as np

from mcmc_engine.compiler.functions.fingerprint import bytecode, content_digest, syntax
from mcmc_engine.compiler.functions.references import Rebuilder
from mcmc_engine.errors import ModelError
from mcmc_engine.inputs import has_masked
from mcmc_kernels.struct import fixed


def _leaf_types(value: object) -> set[type]:
    """The types of everything in nested lists and tuples."""
    if not isinstance(value, list | tuple):
        return {type(value)}
    kinds = set(map(type, value))
    if any(issubclass(kind, list | tuple) for kind in kinds):
        return set().union(*map(_leaf_types, value))
    return kinds


def _is_array_like(kind: type) -> bool:
    is_callable = any("__call__" in vars(base) for base in kind.__mro__)  # As `np.poly1d` is.
    return issubclass(kind, Number | Sequence) or (hasattr(kind, "__array__") and not is_callable)


def _may_be_in_a_column(kind: type) -> bool:
    """Text and gaps count, so that a column of labels or with missing values is reported as that."""
    return _is_array_like(kind) or kind is type(None) or str(kind.__module__).startswith("pandas.")


def _are_rows(items: Sequence[object]) -> bool:
    """Whether these are floats that lose nothing as the rows of one array. A tuple of integers may be an index."""
    arrays = [np.asarray(item) for item in items if _is_array_like(type(item)) and hasattr(item, "shape")]
    kinds = {(array.shape, array.dtype.kind) for array in arrays}
    return len(arrays) == len(items) and len(kinds) == 1 and arrays[0].dtype.kind == "f"


def is_object(value: object, *, positional: bool) -> bool:
    """Whether this is passed as it is. Anything else is meant as numbers, and becomes an array or is refused.

    A function that takes its data by position was written for the user's own tuples and data frames, so it gets those.
    """
    if isinstance(value, tuple):
        is_numeric = all(issubclass(kind, Number) for kind in _leaf_types(value))
        return positional or hasattr(value, "_make") or not (is_numeric or _are_rows(value))
    if isinstance(value, list):
        return not all(map(_may_be_in_a_column, _leaf_types(value)))
    if isinstance(value, np.ndarray):
        return value.dtype.names is not None
    if isinstance(value, str | bytes) or (positional and hasattr(value, "columns")):
        return True
    return not _is_array_like(type(value))


def is_complex(value: object) -> bool:
    """Of something that is meant as numbers. A ragged or masked one is left for the check of real arrays to refuse."""
    if isinstance(value, list | tuple):
        kinds = _leaf_types(value)
        if not any(issubclass(kind, np.ndarray | Complex) and not issubclass(kind, Real) for kind in kinds):
            return False
    try:
        return not has_masked(value) and np.iscomplexobj(value)  # type: ignore[arg-type]
    except ValueError:
        return False


def complex_copy(value: object) -> object:
    array = fixed(np.asarray(value), complex)
    return array if array.ndim else array[()]


def copied(name: str, value: object) -> object:
    """A copy that no later change reaches, whether to the object or to the globals that its code reads."""
    # A frozen distribution holds NumPy's global generator, and a draw from a copy of that would go unnoticed.
    shared = [*sys.modules.values(), np.random.random.__self__]  # type: ignore[attr-defined]
    try:
        return Rebuilder()(copy.deepcopy(value, {id(item): item for item in shared}))
    except Exception as error:  # A class may refuse in any way.
        raise ModelError(
            f"data[{name!r}] cannot be copied ({type(error).__name__}: {error}), and a model keeps its own copy of "
            "its data. Pass the arrays that it holds, or let the function read it as a global."
        ) from None


def digests(value: object) -> list[str]:
    """Two, as a store keeps for code, since an object may hold functions. Take them before use fills any cache."""
    return [content_digest(value, bytecode), content_digest(value, syntax)]


def same_content(first: Sequence[str], second: Sequence[str]) -> bool:
    return not set(first).isdisjoint(second)
