"""What `guards` adds to a user's compiled code. A check that fails leaves the call to Python."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, overload

from mcmc_engine.compiler.backend.overloads import OPTIONS, shared
from mcmc_kernels.fallback import Undecided
from mcmc_kernels.native.codegen import (
    Builder,
    Context,
    Definition,
    Signature,
    Type,
    TypingContext,
    Value,
    Values,
)

Check = Callable[..., object]  # Called from compiled code alone.


def _give_up_if(context: Context, builder: Builder, condition: Value) -> Value:
    with cgutils.if_unlikely(builder, condition):
        context.call_conv.return_user_exc(builder, Undecided, ())
    return context.get_dummy_value()


def _overflow_check(instruction: str) -> Check:
    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        return _give_up_if(context, builder, builder.extract_value(getattr(builder, instruction)(*arguments), 1))

    return intrinsic(lambda typing_context, a, b: (types.none(types.int64, types.int64), generate))


sum_fits = _overflow_check("sadd_with_overflow")
difference_fits = _overflow_check("ssub_with_overflow")
product_fits = _overflow_check("smul_with_overflow")


def _wrapping(instruction: str) -> Check:
    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        return getattr(builder, instruction)(*arguments)

    return intrinsic(lambda typing_context, a, b: (types.int64(types.int64, types.int64), generate))


# NumPy's integers wrap. Numba's own operators promise LLVM that they will not, and so may give anything.
WRAPPING = {operator.add: _wrapping("add"), operator.sub: _wrapping("sub"), operator.mul: _wrapping("mul")}


@intrinsic
def widened(typing_context: TypingContext, value: Type) -> Definition:
    """A narrow number as one of 64 bits. Anything else is given back as it is."""
    wide = kind = types.unliteral(value)
    if isinstance(kind, types.Integer | types.Float) and kind.bitwidth < 64:
        wide = types.int64 if isinstance(kind, types.Integer) else types.float64

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        return impl_ret_borrowed(context, builder, wide, context.cast(builder, arguments[0], kind, wide))

    return wide(kind), generate


@intrinsic
def require(typing_context: TypingContext, condition: Type) -> Definition:
    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        return _give_up_if(context, builder, builder.not_(arguments[0]))

    return types.none(types.boolean), generate


def _magnitude_check(limit: float) -> Check:
    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        double = ir.DoubleType()
        size = builder.call(builder.module.declare_intrinsic("llvm.fabs", [double]), arguments)
        return _give_up_if(context, builder, builder.fcmp_unordered(">=", size, double(limit)))

    return intrinsic(lambda typing_context, x: (types.none(types.float64), generate))


fits_an_integer = _magnitude_check(2.0**62)  # With room to count on from there unchecked.
fits_a_float = _magnitude_check(2.0**53)


@shared
def opposite_fits(a: int) -> None:
    difference_fits(0, a)


@shared
def can_divide(a: int, b: int) -> None:
    require(b != 0 and not (b == -1 and a == -(2**63)))


@shared
def power_fits(base: int, exponent: int) -> None:
    require(exponent >= 0)
    result = 1
    while exponent:
        if exponent & 1:
            product_fits(result, base)
            result *= base
        exponent >>= 1
        if exponent:
            product_fits(base, base)
            base *= base


@shared
def left_shift_fits(a: int, count: int) -> None:
    require(0 <= count < 64 and (np.int64(a) << count) >> count == a)


@shared
def can_shift_right(a: int, count: int) -> None:
    require(0 <= count < 64)


@shared
def is_flat_index(elements: np.flatiter, index: int) -> None:
    """Numba does not check an index into `.flat`."""
    require(0 <= index < len(elements))


INTEGER_CHECKS: dict[object, Check] = {
    operator.add: sum_fits,
    operator.sub: difference_fits,
    operator.mul: product_fits,
    operator.pow: power_fits,
    operator.lshift: left_shift_fits,
    operator.rshift: can_shift_right,
    **dict.fromkeys([operator.floordiv, operator.mod, divmod], can_divide),
    **dict.fromkeys([operator.neg, abs], opposite_fits),
}


def not_negative(values: Any) -> Any:
    """In compiled code, an integer or an array of them, of which none may be negative."""


@overload(not_negative, jit_options=OPTIONS, strict=False)
def _not_negative(values: Type) -> Callable[..., object]:
    def scalar(values: int) -> int:
        require(values >= 0)
        return values

    def array(values: np.ndarray) -> np.ndarray:
        for item in values.flat:
            require(item >= 0)
        return values

    return array if isinstance(values, types.Array) else scalar


def held_as(value: Any, narrow: type) -> Any:
    """In compiled code, the value as the type `narrow` holds it, in its own type again."""


@overload(held_as, jit_options=OPTIONS, strict=False)
def _held_as(value: Type, narrow: Type) -> Callable[..., object]:
    if isinstance(value, types.Array):
        return lambda value, narrow: value.astype(narrow).astype(value.dtype)
    own = types.unliteral(value)
    return lambda value, narrow: own(narrow(value))


@shared
def unchanged_as(value: Any, narrow: type) -> Any:
    require(np.all(np.asarray(held_as(value, narrow) == value)))
    return value


@shared
def _extent(array: np.ndarray) -> tuple[np.int64, np.int64]:
    low = high = np.int64(array.ctypes.data)
    for axis in range(array.ndim):
        reach = (array.shape[axis] - 1) * array.strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


@shared
def _is_overwritten(source: np.ndarray, target: np.ndarray) -> bool | np.bool_:
    """Whether a loop that updates `target` in order may change an element of `source` before it reads it."""
    source_low, source_high = _extent(source)
    target_low, target_high = _extent(target)
    if source_high < target_low or target_high < source_low:
        return False
    if source.ndim == target.ndim == 1 and source.size == target.size and source.strides[0] == target.strides[0] > 0:
        return target_low > source_low and (target_low - source_low) % source.strides[0] == 0
    return True


def apart_from(source: np.ndarray, target: np.ndarray) -> Any:
    """In compiled code, the right side of `target += source`, which NumPy copies first if the two overlap."""


@overload(apart_from, jit_options=OPTIONS, strict=False)
def _apart_from(source: Type, target: Type) -> Callable[..., object]:
    if source.layout == "F":
        return lambda source, target: source.T.copy().T if _is_overwritten(source, target) else source
    return lambda source, target: source.copy() if _is_overwritten(source, target) else source


def diag(v: np.ndarray, k: int = 0) -> Any:
    """In compiled code, `np.diag`. Numba's own copies the diagonal of a matrix, where NumPy's gives a view."""


@overload(diag, jit_options=OPTIONS, strict=False)
def _diag(v: Type, k: Type = 0) -> Callable[..., object]:
    def view(v: np.ndarray, k: int = 0) -> np.ndarray:
        corner = v[max(-k, 0) :, max(k, 0) :]
        shape = (min(corner.shape),)
        diagonal = np.lib.stride_tricks.as_strided(corner, shape, (v.strides[0] + v.strides[1],))
        return np.broadcast_to(diagonal, shape)  # Which makes it read-only, as NumPy's is.

    is_writable_matrix = isinstance(v, types.Array) and v.ndim == 2 and v.mutable
    return view if is_writable_matrix else lambda v, k=0: np.diag(v, k)
