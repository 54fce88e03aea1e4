"""The inner loops of the neighbour search, which each test a packet of queries at once, one to a vector lane.

They are written in LLVM's portable vectors because Numba will not keep a tile of sums in registers by itself.
"""

from functools import partial, reduce
from typing import TypeAlias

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

LANES = 16
TILE = 6  # Twelve sums of 256 bits: enough to hide the latency of a multiply-add, and few enough for 16 registers.
HALF_TILE = TILE // 2

_Array: TypeAlias = cgutils.Structure  # The fields of an array's header.
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZERO = _VECTOR([0.0] * LANES)
_HITS = types.UniTuple(types.int64, 2)


class _Vectors:
    """Emits arithmetic on vectors of float32."""

    def __init__(self, context: Context, builder: Builder) -> None:
        self.context, self.builder = context, builder

    def array(self, kind: Type, value: Value) -> _Array:
        return self.context.make_array(kind)(self.context, self.builder, value)

    def address(self, data: Value, row: Value) -> Value:
        return self.builder.gep(self.builder.bitcast(data, _VECTOR.as_pointer()), [row])

    def load(self, data: Value, row: Value) -> Value:
        return self.builder.load(self.address(data, row), align=4)

    def spread(self, data: Value, index: Value) -> Value:
        """One element in every lane."""
        lane = ir.IntType(32)
        single = self.builder.insert_element(_ZERO, self.builder.load(self.builder.gep(data, [index])), lane(0))
        return self.builder.shuffle_vector(single, _ZERO, ir.VectorType(lane, LANES)([0] * LANES))

    def multiply_add(self, a: Value, b: Value, c: Value) -> Value:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return self.builder.call(function, [a, b, c])

    def pick(self, comparison: str, a: Value, b: Value) -> Value:
        return self.builder.select(self.builder.fcmp_ordered(comparison, a, b), a, b)

    def mask(self, comparison: str, a: Value, b: Value) -> Value:
        """A bit for each lane in which the comparison holds."""
        bits = self.builder.bitcast(self.builder.fcmp_ordered(comparison, a, b), ir.IntType(LANES))
        return self.builder.zext(bits, WORD)

    def tile(self, packet: _Array, points: _Array, offsets: _Array, first: Value) -> list[Value]:
        """`offsets[r] + points[r] @ packet` for `TILE` rows from `first`."""
        builder = self.builder
        width = builder.extract_value(points.shape, 1)
        rows = [builder.add(first, WORD(r)) for r in range(TILE)]
        starts = [builder.gep(points.data, [builder.mul(row, width)]) for row in rows]
        sums = [cgutils.alloca_once_value(builder, self.spread(offsets.data, row)) for row in rows]
        with cgutils.for_range(builder, width) as loop:
            column = self.load(packet.data, loop.index)
            for start, total in zip(starts, sums, strict=True):
                builder.store(self.multiply_add(self.spread(start, loop.index), column, builder.load(total)), total)
        return [builder.load(total) for total in sums]

    def hits(self, values: list[Value], limit: Value, lanes: Value) -> Value:
        """Where `values[r][lane] <= limit[lane]`: a word for each half of the tile, with bit `r * LANES + lane` set."""
        builder = self.builder
        halves = [cgutils.alloca_once_value(builder, WORD(0)) for _ in range(2)]
        found = builder.and_(self.mask("<=", reduce(partial(self.pick, "<"), values), limit), lanes)
        with builder.if_then(cgutils.is_not_null(builder, found), likely=False):
            for r, value in enumerate(values):
                half, place = divmod(r, HALF_TILE)
                bits = builder.shl(builder.and_(self.mask("<=", value, limit), lanes), WORD(place * LANES))
                builder.store(builder.or_(builder.load(halves[half]), bits), halves[half])
        return self.context.make_tuple(builder, _HITS, [builder.load(half) for half in halves])


@intrinsic
def screen_tile(
    typing_context: TypingContext, packet: Type, points: Type, offsets: Type, first: Type, limits: Type, lanes: Type
) -> Definition:
    """The hits where `offsets[r] + points[r] @ packet[:, lane] <= limits[lane]`, among the bits of `lanes`."""

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        vectors = _Vectors(context, builder)
        packet, points, offsets, limits = (vectors.array(signature.args[i], arguments[i]) for i in (0, 1, 2, 4))
        sums = vectors.tile(packet, points, offsets, arguments[3])
        return vectors.hits(sums, vectors.load(limits.data, WORD(0)), arguments[5])

    return _HITS(packet, points, offsets, types.int64, limits, types.int64), generate


@intrinsic
def screen_pairs(
    typing_context: TypingContext, packet: Type, points: Type, offsets: Type, first: Type, limits: Type, own: Type
) -> Definition:
    """The hits where `offsets[q] + offsets[r] + points[r] @ packet[:, lane] <= max(limits[q], limits[r])`.

    The packet holds the rows `q = own + lane`.
    """

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        vectors = _Vectors(context, builder)
        packet, points, offsets, limits = (vectors.array(signature.args[i], arguments[i]) for i in (0, 1, 2, 4))
        first, own = arguments[3], arguments[5]
        sums = vectors.tile(packet, points, offsets, first)
        offset, limit = (vectors.load(builder.gep(array.data, [own]), WORD(0)) for array in (offsets, limits))
        excess = [
            builder.fsub(total, vectors.pick(">", limit, vectors.spread(limits.data, builder.add(first, WORD(r)))))
            for r, total in enumerate(sums)
        ]
        return vectors.hits(excess, builder.fneg(offset), WORD(2**LANES - 1))

    return _HITS(packet, points, offsets, types.int64, limits, types.int64), generate


@intrinsic
def rank_tile(
    typing_context: TypingContext, packet: Type, points: Type, offsets: Type, first: Type, least: Type
) -> Definition:
    """Merge `offsets[r] + points[r] @ packet[:, lane]` into `least[:, lane]`, which holds the smallest, ascending."""

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> None:
        vectors = _Vectors(context, builder)
        packet, points, offsets, least = (vectors.array(signature.args[i], arguments[i]) for i in (0, 1, 2, 4))
        sums = vectors.tile(packet, points, offsets, arguments[3])
        sinking = [cgutils.alloca_once_value(builder, total) for total in sums]
        with cgutils.for_range(builder, builder.extract_value(least.shape, 0)) as loop:
            kept = vectors.load(least.data, loop.index)
            for cell in sinking:
                value = builder.load(cell)
                builder.store(vectors.pick(">", kept, value), cell)
                kept = vectors.pick("<", kept, value)
            builder.store(kept, vectors.address(least.data, loop.index), align=4)

    return types.none(packet, points, offsets, types.int64, least), generate


@intrinsic
def within_reach(
    typing_context: TypingContext, packet: Type, low: Type, high: Type, node: Type, reach: Type
) -> Definition:
    """A bit for each lane whose squared distance from the box `low[node]` to `high[node]` is at most `reach[lane]`.

    With `low` and `high` exchanged, the distance is that of the box's farthest corner.
    """

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        vectors = _Vectors(context, builder)
        packet, low, high, reach = (vectors.array(signature.args[i], arguments[i]) for i in (0, 1, 2, 4))
        width = builder.extract_value(low.shape, 1)
        start = builder.mul(arguments[3], width)
        total = cgutils.alloca_once_value(builder, _ZERO)
        with cgutils.for_range(builder, width) as loop:
            column, index = vectors.load(packet.data, loop.index), builder.add(start, loop.index)
            below = builder.fsub(vectors.spread(low.data, index), column)
            above = builder.fsub(column, vectors.spread(high.data, index))
            gap = vectors.pick(">", vectors.pick(">", below, above), _ZERO)
            builder.store(vectors.multiply_add(gap, gap, builder.load(total)), total)
        return vectors.mask("<=", builder.load(total), vectors.load(reach.data, WORD(0)))

    return types.int64(packet, low, high, types.int64, reach), generate
