"""Sums over many rows, in shards that any thread may take. Their results are added in order, whoever made them.

The thread that needs a sum posts it on a board, and takes shards itself until none is left. So it never waits for a
helper to arrive, only for those that have taken a shard to finish.
"""

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.instructions import atomic_add, atomic_load, compare_and_swap
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.native.structs import struct_at
from mcmc_kernels.struct import Indices, Routine, Vector

# The words of one notice on the board. Only a thread that has taken a shard may read `_ADDRESS`.
_IN_USE, _UNTAKEN, _UNFINISHED, _ADDRESS = range(4)
NOTICE_WORDS = 16  # So that no two share a cache line.


class Shard(Routine):
    """Runs the code for one block of rows on consecutive blocks, and adds up its results in `total`."""

    call: Routine
    table: Indices  # The addresses that the call reads,
    first: Indices  # what they are for the first block,
    advances: Indices  # and how far each moves from one block to the next.
    blocks: int
    results: Vector
    total: Vector


class ShardedSum(Routine):
    shards: list[Shard]
    board: Indices
    outputs: Vector
    own_address: int = 0


class Helper(Routine):
    """Running it takes shards from the board, until it is dismissed or has looked in vain `patience` times."""

    board: Indices
    patience: int
    is_dismissed: bool = False
    shards: int = 0  # That it has run.


_SHARDED_SUM = ShardedSum._numba_type_


@Shard.runs
@kernel
def add_blocks(shard: Shard) -> None:
    table, results, total = shard.table, shard.results, shard.total
    for i in range(total.size):
        total[i] = 0.0
    for block in range(shard.blocks):
        for k in range(table.size):
            table[k] = shard.first[k] + block * shard.advances[k]
        invoke(shard.call)
        for i in range(total.size):
            total[i] += results[i]


@inline
def _take_a_shard(board: Indices, notice: int) -> bool:
    """And run it. False if none is left."""
    while True:
        untaken = atomic_load(board, notice + _UNTAKEN)
        if not untaken:
            return False
        if compare_and_swap(board, notice + _UNTAKEN, untaken, untaken - 1):
            shards = struct_at(board[notice + _ADDRESS], _SHARDED_SUM).shards
            invoke(shards[len(shards) - untaken])
            atomic_add(board, notice + _UNFINISHED, -1)
            return True


@inline
def _vacant_notice(board: Indices) -> int:
    """It is then this thread's. -1 if there is none."""
    for notice in range(0, board.size, NOTICE_WORDS):
        if not atomic_load(board, notice + _IN_USE) and compare_and_swap(board, notice + _IN_USE, 0, 1):
            return notice
    return -1


@ShardedSum.runs
@kernel
def add_shards(job: ShardedSum) -> None:
    board, shards, outputs = job.board, job.shards, job.outputs
    notice = _vacant_notice(board)
    if notice < 0:
        for k in range(len(shards)):
            invoke(shards[k])
    else:
        board[notice + _ADDRESS], board[notice + _UNFINISHED] = job.own_address, len(shards)
        atomic_add(board, notice + _UNTAKEN, len(shards))
        while _take_a_shard(board, notice):
            pass
        while atomic_load(board, notice + _UNFINISHED):
            pass
        atomic_add(board, notice + _IN_USE, -1)
    for i in range(outputs.size):
        outputs[i] = 0.0
    for k in range(len(shards)):
        total = shards[k].total
        for i in range(outputs.size):
            outputs[i] += total[i]


@Helper.runs
@kernel
def assist(helper: Helper) -> None:
    board, in_vain = helper.board, 0
    while in_vain < helper.patience and not helper.is_dismissed:
        in_vain += 1
        for notice in range(0, board.size, NOTICE_WORDS):
            if _take_a_shard(board, notice):
                helper.shards += 1
                in_vain = 0
