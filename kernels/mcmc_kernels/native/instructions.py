"""Single machine instructions that Numba has no public way to ask for."""

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mcmc_kernels.native.codegen import (
    WORD,
    Builder,
    Context,
    Definition,
    Signature,
    Type,
    TypingContext,
    Value,
    Values,
)


@intrinsic
def fma(typing_context: TypingContext, a: Type, b: Type, c: Type) -> Definition:
    """`a * b + c`, fused where the processor can."""

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        kind = arguments[0].type
        fused = builder.module.declare_intrinsic("llvm.fma", [kind] * 3).function_type
        return builder.call(builder.module.declare_intrinsic("llvm.fmuladd", [kind], fused), arguments)

    return types.float64(types.float64, types.float64, types.float64), generate


@intrinsic
def wide_product(typing_context: TypingContext, left: Type, right: Type) -> Definition:
    """The high and low words of a 128-bit product. For random bits times n: a number below n, and the bits left."""

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(arguments[0], wide), builder.zext(arguments[1], wide))
        high, low = builder.trunc(builder.lshr(product, wide(64)), WORD), builder.trunc(product, WORD)
        return context.make_tuple(builder, signature.return_type, [high, low])

    return types.UniTuple(types.uint64, 2)(types.uint64, types.uint64), generate


@intrinsic
def trailing_zeros(typing_context: TypingContext, word: Type) -> Definition:
    """The position of the lowest bit that is set."""

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        zero_is_undefined = ir.IntType(1)(0)
        return builder.cttz(arguments[0], zero_is_undefined)

    return types.int64(types.int64), generate


@intrinsic
def copy(typing_context: TypingContext, source: Type, out: Type) -> Definition | None:
    """Fill a contiguous vector from the start of another. For short ones, C's `memmove` beats a vectorised loop."""

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        pairs = zip(signature.args, arguments, strict=True)
        origin, goal = (context.make_array(kind)(context, builder, value) for kind, value in pairs)
        cgutils.raw_memmove(builder, goal.data, origin.data, goal.nitems, out.dtype.bitwidth // 8)
        return context.get_dummy_value()

    is_plain = source.dtype == out.dtype and source.layout == out.layout == "C" and source.ndim == out.ndim == 1
    return (types.none(source, out), generate) if is_plain else None


def _word_at(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


@intrinsic
def atomic_load(typing_context: TypingContext, words: Type, i: Type) -> Definition:
    """`words[i]`, which another thread may be changing. What that thread wrote beforehand can then be read."""

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        return builder.load_atomic(_word_at(context, builder, signature, arguments), "acquire", 8, typ=WORD)

    return types.int64(words, types.int64), generate


@intrinsic
def atomic_add(typing_context: TypingContext, words: Type, i: Type, amount: Type) -> Definition:
    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        builder.atomic_rmw("add", _word_at(context, builder, signature, arguments), arguments[2], "acq_rel")
        return context.get_dummy_value()

    return types.none(words, types.int64, types.int64), generate


@intrinsic
def compare_and_swap(typing_context: TypingContext, words: Type, i: Type, old: Type, new: Type) -> Definition:
    """Set `words[i]` to `new` if it is `old`, in one step, and say whether it was."""

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        word = _word_at(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(word, arguments[2], arguments[3], "acq_rel", "acquire"), 1)

    return types.boolean(words, types.int64, types.int64, types.int64), generate


@intrinsic
def prefetch(typing_context: TypingContext, vector: Type, i: Type) -> Definition:
    """Start to bring `vector[i]` into the cache."""

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        pointer = builder.gep(context.make_array(vector)(context, builder, arguments[0]).data, [arguments[1]])
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # To read, into the nearest cache, as data.
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, *(flag.type for flag in flags)])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [pointer, *flags])
        return context.get_dummy_value()

    return types.none(vector, types.int64), generate
