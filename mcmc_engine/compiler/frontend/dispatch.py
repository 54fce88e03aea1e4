"""Decides what a call of a library's function does in a trace: run on data, add to the graph, or refuse."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from mcmc_engine.compiler.frontend import concrete, paths, promotion, registry
from mcmc_engine.compiler.frontend.array import Function, Traced, Value, depends, leaves, unwrap, wrap
from mcmc_engine.compiler.frontend.complex_array import Complex
from mcmc_engine.compiler.frontend.loops.tables import tabulated
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.storage import Storage
from mcmc_engine.compiler.graph.node import Node

np: Any = numpy  # Untyped, since mypy takes minutes to find a common type for a table of its functions.

# These return views, so they are traced on data too: an array of zeros may later be given a parameter.
MOVES = {
    *(np.reshape, np.ravel, np.transpose, np.swapaxes, np.moveaxis, np.squeeze, np.expand_dims, np.broadcast_to),
    *(np.flip, np.flipud, np.fliplr, np.roll, np.tile, np.repeat, np.diagonal, np.delete, np.take_along_axis),
    *(np.split, np.array_split, np.atleast_1d, np.atleast_2d, np.lib.stride_tricks.sliding_window_view),
    *(np.real, np.rot90, np.hsplit, np.vsplit, np.matrix_transpose),
}
_ALWAYS = {np.asarray, np.asanyarray, np.add.at, np.fill_diagonal}  # On data too: they keep or change their argument.
# Where other functions give a scalar, these give an array with no axes, which `+=` changes in place.
GIVE_ARRAYS = {np.array, np.asarray, np.asanyarray, np.copy, np.full, np.where, np.select, np.tensordot}
_MAY_GIVE_THEIR_ARGUMENT = {np.diff, np.round, np.linalg.matrix_power}
_WITH_A_LAYOUT_OF_THEIR_OWN = {np.einsum, np.linspace, np.kron, np.insert}


def call(function: Function, *arguments: Value, **keywords: Value) -> Value:
    paths.spend()
    if rule := registry.intercepting_rule(function, [*arguments, *keywords.values()]):
        return rule(*arguments, **keywords)
    if isinstance(function, np.ufunc) and len(arguments) > function.nin:
        arguments, keywords["out"] = arguments[: function.nin], arguments[function.nin :]
    if (out := keywords.pop("out", None)) is not None:
        return call_into(out, function, arguments, keywords)
    if function in (max, min) and len(arguments) == 1:
        arguments = (list(arguments[0]),)
    if function in (np.atleast_1d, np.atleast_2d) and len(arguments) > 1:
        return tuple(call(function, argument) for argument in arguments)
    if function is np.where and len(arguments) == 1:
        function = np.nonzero
    symbolic = depends(arguments) or depends(list(keywords.values()))
    on_array = bool(arguments) and isinstance(arguments[0], Traced)
    if function in MOVES and (symbolic or on_array):
        array = arguments[0] if on_array else call(np.array, arguments[0])
        return _moved(function, array, unwrap(arguments[1:]), {name: unwrap(item) for name, item in keywords.items()})
    if function in (max, min) and not symbolic:  # They return one of their arguments.
        return function(*arguments, **keywords)
    gives_view = function is np.einsum and einsum_gives_view(arguments[0], arguments[1:])
    if symbolic or gives_view or (on_array and function in _ALWAYS):
        result = _by_rule(function, arguments, keywords)
    else:
        result = concrete.run(function, arguments, keywords)
    _note_layout(function, result, [*arguments, *keywords.values()])
    return result


def einsum_gives_view(subscripts: object, operands: Sequence[object]) -> bool:
    """As it does in `np.einsum("ii->i", matrix)[:] += 1`."""
    if not isinstance(subscripts, str) or len(operands) != 1 or not isinstance(operands[0], Traced):
        return False
    example = np.zeros(operands[0].shape, np.int8)
    return bool(np.may_share_memory(np.einsum(subscripts, example), example))


def call_into(out: object, function: Function, arguments: Sequence[object], keywords: Mapping[str, object]) -> Value:
    (target,) = out if isinstance(out, tuple) else (out,)
    if not isinstance(target, Traced | Complex) or "where" in keywords:
        refuse("this use of `out=` cannot be traced")
    result = call(function, *arguments, **keywords)
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(f"cannot store {result.dtype} in an array of {target.dtype}")
    target[...] = result
    return target


def _moved(function: Function, array: Traced, arguments: Sequence[object], keywords: Mapping[str, object]) -> Value:
    reshapes = function in (np.reshape, np.ravel)
    orders = [item.upper() for item in (*arguments, *keywords.values()) if isinstance(item, str)]
    if reshapes and ("K" in orders or "A" in orders) and not array.storage.by_rows:
        refuse("the order of this array in memory is not known in a trace")
    return array.rearranged(lambda index: function(index, *arguments, **keywords), by_layout=reshapes)


def _by_rule(function: Function, arguments: Sequence[object], keywords: Mapping[str, object]) -> Value:
    name = getattr(function, "__name__", type(function).__name__)
    rule = registry.rule_for(function)
    if rule is None:
        if (looked_up := tabulated(function, arguments, keywords)) is None:
            refuse(f"`{name}` of a value that depends on a parameter cannot be traced")
        return looked_up
    dtype = None
    try:
        if keywords or not all(map(promotion.is_wide, arguments)):
            dtype = promotion.result_dtype(function, arguments, keywords)
            promotion.check_python_operands(function, arguments)
            if isinstance(function, np.ufunc):
                arguments = promotion.ufunc_operands(arguments)
        result = rule(*arguments, **keywords)
    except TypeError:
        refuse(f"`{name}` with these arguments cannot be traced")
    if not isinstance(result, Node):
        return wrap(result)
    if dtype is not None:
        result = promotion.narrowed(result, dtype)
    value = Traced(Storage(result, dtype), is_array=True) if function in GIVE_ARRAYS else wrap(result, dtype)
    first = arguments[0] if arguments else None
    if function in _MAY_GIVE_THEIR_ARGUMENT and result.ndim and isinstance(first, Traced) and result is first.node:
        value.may_overlap(first)
    return value


def _note_layout(function: Function, result: object, arguments: Sequence[object]) -> None:
    """NumPy lays most results out as their arguments are, and SciPy's linear algebra goes by columns."""
    matrices = [item for item in leaves(result) if isinstance(item, Traced) and item.ndim > 1]
    if not matrices or function is np.ascontiguousarray:
        return
    arrays = [item for item in leaves(arguments) if isinstance(item, Traced)]
    by_columns = (getattr(function, "__module__", None) or "").startswith("scipy.linalg")
    if by_columns or function in _WITH_A_LAYOUT_OF_THEIR_OWN or not all(array.by_rows for array in arrays):
        for matrix in matrices:
            if all(matrix.storage is not array.storage for array in arrays):
                matrix.storage.forget_layout()
