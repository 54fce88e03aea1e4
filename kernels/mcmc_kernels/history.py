"""A bounded record of warm-up, from which a sampler learns the shape of its target."""

from mcmc_kernels.jit import inline
from mcmc_kernels.native.instructions import copy
from mcmc_kernels.struct import Matrix, Struct, Vector


class History(Struct):
    """A ring of rows. They are spaced ever wider, so that the ring spans about the later half of what was offered."""

    rows: Matrix
    offered: int = 0
    count: int = 0
    due: int = 0


@inline
def remember(history: History, row: Vector) -> None:
    if history.offered >= history.due:
        copy(row, history.rows[history.count % len(history.rows)])
        history.count += 1
        history.due = history.offered + 1 + 2 * history.offered // (3 * len(history.rows))
    history.offered += 1


@inline
def recent_count(history: History) -> int:
    """How many rows are worth using: the earlier half still remembers the start."""
    return min((history.count + 1) // 2, len(history.rows))


@inline
def row_of(history: History, age: int) -> int:
    return (history.count - 1 - age) % len(history.rows)
