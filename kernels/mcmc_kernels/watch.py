"""A bounded record of values that the trace leaves out, so that they can be checked all the same."""

from mcmc_kernels.jit import kernel
from mcmc_kernels.point import Clock
from mcmc_kernels.struct import Indices, Matrix, Routine, Vector


class Watch(Routine):
    """Row `k` is for draw `k * stride`. When the rows are full, every other one goes and the stride doubles."""

    clock: Clock
    values: Vector  # The point's,
    slots: Indices  # and which of them to record.
    rows: Matrix
    stride: int = 1
    first: int = -1  # The first draw that it saw.


@Watch.runs
@kernel
def observe(watch: Watch) -> None:
    rows, values, draw = watch.rows, watch.values, watch.clock.draws
    if watch.first < 0:
        watch.first = draw
    while draw >= len(rows) * watch.stride:
        for k in range(len(rows) // 2):
            for i in range(watch.slots.size):
                rows[k, i] = rows[2 * k, i]
        watch.stride *= 2
    if draw % watch.stride == 0:
        for i in range(watch.slots.size):
            rows[draw // watch.stride, i] = values[watch.slots[i]]
