"""NumPy's choice of a result's type. The graph has only float64, int64 and bool, and must not widen the others."""

from collections.abc import Mapping, Sequence

import numpy as np

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.array import Function, Standin, Traced, Value, depends, leaves, wrap
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.scalars import Scalar
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.kinds import DTYPES, kind_of
from mcmc_engine.compiler.graph.leaves import as_node
from mcmc_engine.compiler.graph.maths import modulo
from mcmc_engine.compiler.graph.node import Node

_WIDE_DTYPES = (DTYPES["f"], DTYPES["i"])
# Each element of the result is one of the arguments', so no precision is lost.
_SELECTIONS = {np.where, np.take, np.array, np.copy, np.stack, np.concatenate, np.max, np.min, np.negative, np.absolute}


def _dtype(value: object) -> np.dtype | None:
    return value.dtype if isinstance(value, Traced | np.generic) else None


def is_wide(value: object) -> bool:
    """Whether this is one of the usual arguments, on which the graph's own promotion is NumPy's."""
    if type(value) is Traced:
        return value.dtype in _WIDE_DTYPES
    return type(value) in (float, np.float64, np.int64) or (type(value) is int and abs(value) < 2**63)


def ufunc_operands(operands: Sequence[object]) -> Sequence[object]:
    """A Python integer beside floats is converted straight to a float, and so need not fit in 64 bits."""
    if not any(isinstance(operand, Scalar) for operand in operands):
        return operands
    others = [_dtype(operand) for operand in operands if not isinstance(operand, Scalar)]
    beside_floats = any(dtype is not None and dtype == np.float64 for dtype in others)

    def converted(operand: Scalar) -> Value:
        number = operand.number
        if beside_floats:
            return wrap(number.as_float)
        if not number.whole.is_constant and number.bound >= paths.EXACT and others:
            return Scalar(number._replace(whole=as_node(paths.decide(number.whole))))
        return operand

    return [converted(operand) if isinstance(operand, Scalar) else operand for operand in operands]


def _is_unusual(value: object) -> bool:
    if type(value) is int:
        return not -(2**63) <= value < 2**63
    dtype = _dtype(value)
    return dtype is not None and dtype not in DTYPES.values()


def _is_truth(value: object) -> bool:
    return isinstance(value, bool) or (isinstance(value, Traced | np.generic) and value.dtype == bool)


def _example(value: object) -> Value:
    if isinstance(value, list | tuple):
        return list(map(_example, value)) if isinstance(value, list) else tuple(map(_example, value))
    if isinstance(value, Scalar) and _is_truth(value):  # Python's and NumPy's are promoted alike.
        return np.True_
    if isinstance(value, Traced):
        return value.example() if depends(value) else np.array(value)
    return value.original if isinstance(value, Standin) else value


def result_dtype(function: Function, arguments: Sequence[object], keywords: Mapping[str, object]) -> np.dtype | None:
    """The type of the result, if it is a narrow one. NumPy is asked, by a call on stand-ins, and may raise."""
    values = leaves([*arguments, *keywords.values()])
    if isinstance(function, np.ufunc):
        dtypes = [dtype for dtype in map(_dtype, values) if dtype is not None]
        if np.float64 in dtypes and not any(isinstance(value, Scalar) for value in values):
            return None
        unusual = any(map(_is_unusual, values)) or all(map(_is_truth, values))
        unusual |= function is np.power and _is_truth(arguments[0])
    else:
        unusual = any(map(_is_unusual, values))
    if not unusual:
        return None
    try:
        result = function(*_example(arguments), **{name: _example(item) for name, item in keywords.items()})
    except np.linalg.LinAlgError:
        return None
    dtype = getattr(result, "dtype", None)
    if dtype is None or dtype in DTYPES.values():
        return None
    is_mask = function is np.multiply and any(map(_is_truth, values))
    if kind_of(dtype) == "f" and function not in _SELECTIONS and not is_mask:
        refuse(f"arithmetic in {dtype} cannot be traced (convert with `np.float64`)")
    return dtype


def check_python_operands(function: Function, arguments: Sequence[object]) -> None:
    """Python's numbers take the type of a narrow array beside them, even in a comparison, and must fit in it."""
    narrow = [dtype for dtype in map(_dtype, arguments) if dtype is not None and dtype not in DTYPES.values()]
    if not narrow or not (isinstance(function, np.ufunc) or function in (np.where, np.clip)):
        return
    numbers = [item for item in arguments if isinstance(item, Scalar) or type(item) in (int, float)]
    dtype = np.result_type(*narrow)
    for item in numbers:
        if dtype.kind == "f" and (isinstance(item, Scalar) or float(dtype.type(item)) != item):
            refuse(f"a Python number beside {dtype} is rounded, which cannot be traced (convert with `np.float64`)")
        if dtype.kind != "f" and isinstance(item, Scalar):
            value, limits = item.number.as_float, np.iinfo(dtype)
            paths.leave_to_python(item.number.whole & ((value < float(limits.min)) | (value > float(limits.max))))


def narrowed(node: Node, dtype: np.dtype) -> Node:
    """The node's values as that type holds them."""
    if dtype.kind == "f":
        return node
    if node.kind == "f":
        refuse("arithmetic on integers of 2**63 or more cannot be traced")
    node, limits = cast(node, "i"), np.iinfo(dtype)
    if limits.bits == 64:  # Unsigned, and the same as signed unless the top bit is set.
        paths.leave_to_python(node < 0)
        return node
    return modulo(node - limits.min, 2**limits.bits) + limits.min
