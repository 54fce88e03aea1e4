"""The two inner loops of the neighbour search, which each test a packet of queries at once, one to a vector lane.

They are written in LLVM's portable vectors because Numba will not keep a tile of sums in registers by itself.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
TILE = 6  # Twelve sums of 256 bits: enough to hide the latency of a multiply-add, and few enough for 16 registers.
HALF_TILE = TILE // 2

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZERO = _VECTOR([0.0] * LANES)


class _Vectors:
    """Emits arithmetic on vectors of float32."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def array(self, kind: Any, value: Any) -> Any:
        return self.context.make_array(kind)(self.context, self.builder, value)

    def load(self, data: Any, row: Any) -> Any:
        return self.builder.load(self.builder.gep(self.builder.bitcast(data, _VECTOR.as_pointer()), [row]), align=4)

    def spread(self, data: Any, index: Any) -> Any:
        """One element in every lane."""
        lane = ir.IntType(32)
        single = self.builder.insert_element(_ZERO, self.builder.load(self.builder.gep(data, [index])), lane(0))
        return self.builder.shuffle_vector(single, _ZERO, ir.VectorType(lane, LANES)([0] * LANES))

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return self.builder.call(function, [a, b, c])

    def pick(self, comparison: str, a: Any, b: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(comparison, a, b), a, b)

    def mask(self, comparison: str, a: Any, b: Any) -> Any:
        """A bit for each lane in which the comparison holds."""
        bits = self.builder.bitcast(self.builder.fcmp_ordered(comparison, a, b), ir.IntType(LANES))
        return self.builder.zext(bits, _WORD)


@intrinsic
def screen_tile(_: Any, packet: Any, points: Any, offsets: Any, first: Any, limits: Any, lanes: Any) -> Any:
    """Find where `offsets[r] + points[r] @ packet[:, lane] <= limits[lane]`, for `TILE` rows from `first`.

    Returns a word for each half of the tile, with bit `r * LANES + lane` set. Only the bits of `lanes` take part.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = _Vectors(context, builder)
        packet, points, offsets, limits = (vectors.array(signature.args[i], arguments[i]) for i in (0, 1, 2, 4))
        first, lanes = arguments[3], arguments[5]
        width = builder.extract_value(points.shape, 1)
        rows = [builder.add(first, _WORD(r)) for r in range(TILE)]
        starts = [builder.gep(points.data, [builder.mul(row, width)]) for row in rows]
        sums = [cgutils.alloca_once_value(builder, vectors.spread(offsets.data, row)) for row in rows]
        with cgutils.for_range(builder, width) as loop:
            column = vectors.load(packet.data, loop.index)
            for start, total in zip(starts, sums, strict=True):
                product = vectors.multiply_add(vectors.spread(start, loop.index), column, builder.load(total))
                builder.store(product, total)

        limit = vectors.load(limits.data, _WORD(0))
        least = builder.load(sums[0])
        for total in sums[1:]:
            least = vectors.pick("<", least, builder.load(total))
        halves = [cgutils.alloca_once_value(builder, _WORD(0)) for _ in range(2)]
        found = builder.and_(vectors.mask("<=", least, limit), lanes)
        with builder.if_then(cgutils.is_not_null(builder, found), likely=False):
            for r, total in enumerate(sums):
                half, place = divmod(r, HALF_TILE)
                hits = builder.and_(vectors.mask("<=", builder.load(total), limit), lanes)
                hits = builder.shl(hits, _WORD(place * LANES))
                builder.store(builder.or_(builder.load(halves[half]), hits), halves[half])
        return context.make_tuple(builder, signature.return_type, [builder.load(half) for half in halves])

    return types.UniTuple(types.int64, 2)(packet, points, offsets, types.int64, limits, types.int64), generate


@intrinsic
def within_reach(_: Any, packet: Any, low: Any, high: Any, node: Any, reach: Any) -> Any:
    """A bit for each lane whose squared distance from the box `low[node]` to `high[node]` is at most `reach[lane]`.

    With `low` and `high` exchanged, the distance is that of the box's farthest corner.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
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
        return vectors.mask("<=", builder.load(total), vectors.load(reach.data, _WORD(0)))

    return types.int64(packet, low, high, types.int64, reach), generate
