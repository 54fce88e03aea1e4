"""Hands a graph's long sums over rows to a routine that makes them in shards, which other threads may help with.

A shard goes through its rows a block at a time, so each row comes from memory once, and no work space is as long as
the data. Blocks and shards depend on the graph alone, and so no result depends on the threads.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import pairwise

import numpy as np

from mcmc_engine.compiler.backend import ir
from mcmc_engine.compiler.backend.blocks import Block, Data, Table
from mcmc_engine.compiler.graph.assembly import SCATTER, pack, pieces_of, scatter, unpack
from mcmc_engine.compiler.graph.delegated import Alarm, Delegated
from mcmc_engine.compiler.graph.elementwise import cast, logical_or, where
from mcmc_engine.compiler.graph.leaves import as_node, inputs_of, placeholder
from mcmc_engine.compiler.graph.node import Node, depending, ordered
from mcmc_engine.compiler.graph.rewriting import rewrite, substitute
from mcmc_engine.compiler.graph_code import GraphCode
from mcmc_engine.compiler.passes.rare import Branch, when
from mcmc_engine.compiler.passes.work import own_work, work
from mcmc_kernels.calls import CompiledCall
from mcmc_kernels.shards import NOTICE_WORDS, Helper, Shard, ShardedSum
from mcmc_kernels.struct import Routine, fixed, zeros

_LEAST_WORK, _SHARD_WORK = 1e5, 2e4  # Of the rows in all, and of a shard. Handing one over takes about 500.
_MOST_SHARDS = 64
_BLOCK_ELEMENTS = 2**13  # Of the widest array in a block.
_SHORTEST_BLOCK, _LONGEST_BLOCK = 160, 1024  # Rows.
_ROWS_FOR_EACH_VALUE = 4  # That a block is given or gives back.
_MOST_REPEATED = 1.25  # The work with shards, over that without. A row's work is repeated for a sum that needs another.

_BOARD = zeros(32 * NOTICE_WORDS, np.int64)
_PATIENCE, _NAP_SECONDS = 20_000, 5e-4  # A helper watches the board for some 0.5 ms, and then sleeps.

sharded_sums = Delegated("sharded_sums")


def _views(vector: np.ndarray, like: Sequence[Node]) -> list[np.ndarray]:
    parts = np.split(vector, np.cumsum([node.size for node in like])[:-1]) if like else []
    return [part.reshape(node.shape) for part, node in zip(parts, like, strict=True)]


class ShardedSums:
    """A task for sums of a table, of which none needs another. The last shard is one block, with the rows left over."""

    def __init__(self, table: Table, sums: Sequence[Node], varying: int) -> None:
        self._sums, self._length, self._varying = list(sums), table.length, varying
        self.output_size = sum(node.size for node in sums)
        operands: dict[Node, str] = {}
        self._data: dict[Node, Data] = {}
        trial = Block(table, sums, _SHORTEST_BLOCK, operands, self._data)
        self.operands, self._names = list(operands), list(operands.values())
        self.work = work(trial.sums) * table.length / trial.rows
        widest = max(node.size for node in ordered(trial.sums) if trial.rows in node.shape) // trial.rows
        rows = min(max(_BLOCK_ELEMENTS // widest, _SHORTEST_BLOCK), _LONGEST_BLOCK)
        rows = max(rows, _ROWS_FOR_EACH_VALUE * self.output_size) // 32 * 32
        self._whole_blocks = table.length // rows - 1
        last = table.length - self._whole_blocks * rows
        self._blocks = [Block(table, sums, own, operands, self._data) for own in (rows, last) if self.is_divisible]
        self._codes: list[GraphCode] = []

    @property
    def is_divisible(self) -> bool:
        return self._whole_blocks >= 3

    @property
    def text(self) -> str:
        return f"# Each block of {self._blocks[0].rows} rows\n{self._code_of_each()[0].listing.text}"

    def load(self) -> bool:
        """Make it ready to `bind`, and say whether that took compiling."""
        are_new = [code.load() for code in self._code_of_each()]
        return any(are_new)

    def bind(self, inputs: np.ndarray, outputs: np.ndarray, alarm: Alarm) -> Routine:
        operands = dict(zip(self._names, _views(inputs, self.operands), strict=True))
        count = int(np.clip(self.work // _SHARD_WORK, 2, min(_MOST_SHARDS, self._whole_blocks)))
        ends = (np.arange(count + 1) * self._whole_blocks // count).tolist()
        usual, last = self._code_of_each()
        shards = [self._shard(usual, operands, first, stop - first) for first, stop in pairwise(ends)]
        shards.append(self._shard(last, operands, self._whole_blocks, 1))
        routine = ShardedSum(shards=shards, board=_BOARD, outputs=outputs)
        routine.own_address = routine.address
        return routine

    def _code_of_each(self) -> list[GraphCode]:
        self._codes = self._codes or [GraphCode("block", block.sums, self._varying) for block in self._blocks]
        return self._codes

    def _shard(self, code: GraphCode, operands: dict[str, np.ndarray], first: int, blocks: int) -> Shard:
        rows, results = self._blocks[0].rows, zeros(self.output_size)
        data = {item.leaf.name: item.values for item in self._data.values()}
        call = code.bind(operands | data, _views(results, self._sums))
        assert isinstance(call, CompiledCall)
        of_data = {item.leaf.name: rows * item.values.strides[item.axis] for item in self._data.values()}
        bindings = [binding for _, binding in code.listing.function.parameters]
        advances = fixed(
            [of_data.get(item.name, 0) if isinstance(item, ir.FromArgument) else 0 for item in bindings], np.int64
        )
        return Shard(
            call=call,
            table=call.table,
            first=call.table + first * advances,
            advances=advances,
            blocks=blocks,
            results=results,
            total=zeros(self.output_size),
        )


def sharded(roots: Sequence[Node], varying: int) -> list[Node]:
    """The same values, with the sums over the rows in shards if that pays. `varying` counts the parameters."""
    nodes = ordered(roots)
    by_length: Counter[int] = Counter()
    for node in nodes:
        by_length[max(node.shape, default=1)] += int(own_work(node))
    ((length, of_rows),) = by_length.most_common(1)
    if of_rows < _LEAST_WORK or length < 4 * _SHORTEST_BLOCK:
        return list(roots)
    tests = list(dict.fromkeys(node.args[0] for node in nodes if node.primitive is when))
    if not tests or any(node.primitive.is_costly for node in nodes):
        return _in_stages(roots, length, varying) or list(roots)
    # Work that is rarely needed takes whole arrays, so then the whole graph is run, as it stands.
    usual = _in_stages([*_without_rare_work(roots, tests), *_without_rare_work(tests, ())], length, varying)
    if not usual:
        return list(roots)
    is_rare = reduce(logical_or, usual[len(roots) :])
    inputs = list(inputs_of(roots).values())
    slots = [placeholder(node.shape, node.kind) for node in inputs]
    varying_roots = [root for root in roots if not root.is_constant]
    body = pack([cast(node, "f") for node in substitute(varying_roots, dict(zip(inputs, slots, strict=True)))])
    rare = dict(
        zip(varying_roots, unpack(when(is_rare, Branch(body, tuple(slots)), inputs), varying_roots), strict=True)
    )
    return [where(is_rare, rare[root], own) if root in rare else root for root, own in zip(roots, usual, strict=False)]


def _without_rare_work(roots: Sequence[Node], tests: Sequence[Node]) -> list[Node]:
    def rule(node: Node, args: list[Node]) -> Node | None:
        if node.primitive is when:
            return as_node(0.0)
        return as_node(False) if node in tests else None

    return rewrite(roots, rule)


def _in_stages(roots: Sequence[Node], length: int, varying: int) -> list[Node] | None:
    """Each stage has the sums that need no other that is left. None if shards would not pay."""
    before, in_shards, found = work(roots), 0.0, list(roots)
    while True:
        nodes = ordered(found)
        table = Table(nodes, length)
        if not table.sums:
            break
        waiting = depending(nodes, table.sums)
        sums = [node for node in table.sums if waiting.isdisjoint(node.args)]
        task = ShardedSums(table, sums, varying)
        in_shards += task.work
        if not task.is_divisible or in_shards > _MOST_REPEATED * before:
            return None
        found = _with_task(found, table, sums, task)
    after = work(found)
    return found if in_shards > after / 2 and after < _MOST_REPEATED * before else None


def _with_task(roots: Sequence[Node], table: Table, sums: Sequence[Node], task: ShardedSums) -> list[Node]:
    results = dict(zip(sums, unpack(sharded_sums(task, as_node(1.0), task.operands), sums), strict=True))
    for node in sums:
        if node.primitive is SCATTER:
            by_row = table.pieces_by_row(node)
            if others := [piece for piece in pieces_of(node.args) if piece not in by_row]:
                results[node] += scatter(node.shape, others)
    return substitute(roots, results)


@contextmanager
def helpers(count: int) -> Iterator[list[Helper]]:
    """So many threads take shards from any sums that are made meanwhile."""

    def assist(helper: Helper) -> None:
        while not helper().is_dismissed:
            time.sleep(_NAP_SECONDS)

    crew = [Helper(board=_BOARD, patience=_PATIENCE) for _ in range(min(count, _MOST_SHARDS))]
    try:
        for helper in crew:
            threading.Thread(target=assist, args=(helper,), daemon=True).start()
        yield crew
    finally:
        for helper in crew:
            helper.is_dismissed = True
