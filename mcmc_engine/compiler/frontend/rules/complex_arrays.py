"""Rules for making, moving, joining, reducing and multiplying complex arrays. Each calls the real rules on parts."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import product
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_tuple

from mcmc_engine.compiler.frontend.array import Function, Value, call, unwrap
from mcmc_engine.compiler.frontend.complex_array import (
    ZERO,
    Complex,
    is_complex,
    is_zero,
    joined,
    nested_parts,
    pair_of,
    paired,
)
from mcmc_engine.compiler.frontend.complex_dispatch import COMPLEX_RULES, SHARE_MEMORY, is_complex_type
from mcmc_engine.compiler.frontend.dispatch import MOVES
from mcmc_engine.compiler.frontend.functions import Axes
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.registry import Rule

np: Any = numpy  # Untyped, since mypy takes minutes to find a common type for a table of its functions.


def _is_real_type(dtype: object) -> bool:
    """Whether a result is asked for in a real type. NumPy then drops the imaginary part."""
    if is_complex_type(dtype) and np.dtype(unwrap(dtype)) != np.complex128:
        refuse(f"conversion to {np.dtype(unwrap(dtype))} cannot be traced")
    return dtype is not None and not is_complex_type(dtype)


def _linear(function: Function, operands: Mapping[int, str]) -> Rule:
    """For a function that is linear in these operands together, each given by its place and its name."""

    def rule(*arguments: object, **keywords: object) -> Value:
        if _is_real_type(keywords.pop("dtype", None)):
            raise TypeError("the result is to be real")
        given: dict[int | str, object] = {**dict(enumerate(arguments)), **keywords}  # type: ignore[dict-item]
        split = {key: nested_parts(item) for key, item in given.items() if key in operands or key in operands.values()}
        if any(is_complex(item) or is_complex_type(item) for key, item in given.items() if key not in split):
            raise TypeError("another argument is complex")

        def on_part(part: int) -> Value:
            passed = given | {key: pair[part] for key, pair in split.items()}
            return call(function, *map(passed.get, range(len(arguments))), **{name: passed[name] for name in keywords})

        real, imag = on_part(0), on_part(1)
        return None if real is None else paired(real, imag)

    return rule


def _multilinear(function: Callable[..., Value], operands: Sequence[object]) -> Value:
    """A product, as the sum of that of each choice of parts. Each imaginary part brings a factor of i."""
    choices = [[real] if is_zero(imag) else [real, imag] for real, imag in map(pair_of, operands)]
    sums = [ZERO, ZERO]
    for chosen in product(*map(enumerate, choices)):
        term, turns = function(*(part for _, part in chosen)), sum(place for place, _ in chosen)
        sums[turns % 2] = sums[turns % 2] + term if turns % 4 < 2 else sums[turns % 2] - term
    return joined(sums[0], sums[1])


def _bilinear(function: Function) -> Rule:
    def rule(a: object, b: object, *arguments: object, **keywords: object) -> Value:
        return _multilinear(lambda left, right: call(function, left, right, *arguments, **keywords), [a, b])

    return rule


def _einsum(subscripts: str, *operands: object, optimize: object = False) -> Value:
    if len(operands) == 1:  # It may give a view.
        return _linear(np.einsum, {1: ""})(subscripts, *operands)
    return _multilinear(partial(call, np.einsum, subscripts), operands)


def _converted(function: Function, a: Value, dtype: object = None, **keywords: object) -> Value:
    if _is_real_type(dtype):
        return call(np.array, nested_parts(a)[0], dtype)
    if not isinstance(a, Complex):  # The result must share no memory with a real array.
        function, keywords = np.array, {}
    return paired(*(call(function, part, float, **keywords) for part in nested_parts(a)))


def _full(shape: object, fill_value: object, dtype: object = None) -> Value:
    real, imag = pair_of(fill_value)
    if _is_real_type(dtype):
        return call(np.full, shape, real, dtype)
    return paired(call(np.full, shape, real), call(np.full, shape, imag))


def _full_like(a: object, fill_value: object, dtype: object = None, *, shape: object = None) -> Value:
    array = call(np.asarray, a)
    return call(np.full, array.shape if shape is None else shape, fill_value, array.dtype if dtype is None else dtype)


def _complex_array(a: object) -> Value:
    return call(np.asarray, a, complex)


def _product(a: object, axis: Axes = None, *, keepdims: bool = False) -> Value:
    """Halves are multiplied together, so the graph grows with the logarithm of the length."""
    array = _complex_array(a)
    axes = normalize_axis_tuple(range(array.ndim) if axis is None else axis, array.ndim)
    count = math.prod(array.shape[k] for k in axes)
    factors = np.moveaxis(array, axes, range(len(axes)))
    factors = factors.reshape(count, *factors.shape[len(axes) :])
    while len(factors) != 1:
        if len(factors) % 2 or not len(factors):
            factors = np.concatenate([factors, np.ones((1, *factors.shape[1:]))])
        else:
            factors = factors[: len(factors) // 2] * factors[len(factors) // 2 :]
    return np.expand_dims(factors[0], axes).copy() if keepdims else factors[0].copy()


def _running_product(a: object, axis: int | None = None) -> Value:
    """Each pass doubles the number of factors in every element (Hillis and Steele, 1986)."""
    array = _complex_array(a)
    products, reach = array.ravel() if axis is None else np.moveaxis(array, axis, 0), 1
    while reach < len(products):
        products = np.concatenate([products[:reach], products[reach:] * products[:-reach]])
        reach *= 2
    return np.moveaxis(products, 0, axis or 0).copy()


def _variance(a: object, *arguments: object, **keywords: object) -> Value:
    real, imag = (call(np.var, part, *arguments, **keywords) for part in nested_parts(a))
    return real + imag


def _polyval(p: object, x: object) -> Value:
    points = call(np.asarray, x)
    result = np.zeros(points.shape)
    for coefficient in call(np.asarray, p):
        result = result * points + coefficient
    return result


def _solve(a: object, b: object) -> Value:
    """As a real system of twice the size, whose unknowns are the real parts and then the imaginary ones."""
    matrix, right = _complex_array(a), _complex_array(b)
    columns, rows = right[:, None] if right.ndim == 1 else right, matrix.shape[-1]
    upper = call(np.concatenate, [matrix.real, -matrix.imag], -1)
    lower = call(np.concatenate, [matrix.imag, matrix.real], -1)
    both = call(np.linalg.solve, call(np.concatenate, [upper, lower], -2), call(np.concatenate, columns.parts(), -2))
    solution = joined(both[..., :rows, :], both[..., rows:, :])
    return solution[..., 0] if right.ndim == 1 else solution


def _inverse(a: object) -> Value:
    matrix = _complex_array(a)
    return _solve(matrix, np.eye(matrix.shape[-1]))


def _matrix_power(a: object, n: int) -> Value:
    matrix = _complex_array(a) if n >= 0 else _inverse(a)
    if n == 0:
        return joined(np.eye(matrix.shape[-1]), ZERO, matrix.shape)
    if abs(n) == 1:
        return matrix
    even = _matrix_power(matrix @ matrix, abs(n) // 2)
    return even @ matrix if n % 2 else even


def _norm(x: object, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False) -> Value:
    sizes = call(np.absolute, x)
    if ord not in (None, "fro", 1, np.inf) and sizes.ndim > 1 and not isinstance(axis, int):
        raise TypeError("the norm depends on more than the size of each element")
    return call(np.linalg.norm, sizes, ord, axis, keepdims)


def _of_real_part(function: Function) -> Rule:
    return lambda a, *arguments: call(function, nested_parts(a)[0], *arguments)


_FIRST, _BOTH, _JOINED = {0: "a"}, {0: "a", 1: "b"}, {0: "arrays"}
_LINEAR: dict[Function, Mapping[int, str]] = {
    **dict.fromkeys(MOVES - {np.real}, _FIRST),
    **dict.fromkeys([np.sum, np.mean, np.average, np.cumsum, np.trace, np.add.reduce, np.add.accumulate], _FIRST),
    **dict.fromkeys([np.take, np.diag, np.tril, np.triu, np.pad, np.trapezoid], _FIRST),
    **dict.fromkeys([np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack, np.block], _JOINED),
    np.diff: {0: "a", 3: "prepend", 4: "append"},
    np.where: {1: "x", 2: "y"},
    np.select: {1: "choicelist", 2: "default"},
    np.append: {0: "arr", 1: "values"},
    np.insert: {0: "arr", 2: "values"},
    np.linspace: {0: "start", 1: "stop"},
    np.interp: {2: "fp", 3: "left", 4: "right"},
    np.fill_diagonal: {0: "a", 1: "val"},
    np.add.at: {0: "a", 2: "b"},
    **dict.fromkeys([np.add.outer, np.subtract.outer], _BOTH),
}
_BILINEAR = (np.matmul, np.dot, np.inner, np.outer, np.kron, np.tensordot, np.convolve, np.multiply.outer)
_CONVERSIONS = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray)
_RULES: dict[object, Rule] = {
    **{function: _linear(function, operands) for function, operands in _LINEAR.items()},
    **{function: _bilinear(function) for function in _BILINEAR},
    **{function: partial(_converted, function) for function in _CONVERSIONS},
    **{function: _of_real_part(function) for function in (np.shape, np.ndim, np.size, np.isscalar)},
    np.copy: lambda a: _converted(np.array, a),
    np.full: _full,
    np.full_like: _full_like,
    **dict.fromkeys([np.zeros_like, np.empty_like], lambda a, *rest, **more: _full_like(a, 0, *rest, **more)),
    np.ones_like: lambda a, *rest, **more: _full_like(a, 1, *rest, **more),
    np.prod: _product,
    np.cumprod: _running_product,
    np.var: _variance,
    np.std: lambda *arguments, **keywords: np.sqrt(_variance(*arguments, **keywords)),
    np.polyval: _polyval,
    np.einsum: _einsum,
    np.vdot: lambda a, b: call(np.dot, call(np.conjugate, call(np.ravel, a)), call(np.ravel, b)),
    np.linalg.multi_dot: lambda arrays: reduce(partial(call, np.dot), arrays),
    np.linalg.matrix_power: _matrix_power,
    np.linalg.solve: _solve,
    np.linalg.inv: _inverse,
    np.linalg.norm: _norm,
}
COMPLEX_RULES.update(_RULES)
SHARE_MEMORY.update(MOVES, [np.asarray, np.asanyarray, np.fill_diagonal, np.add.at])
