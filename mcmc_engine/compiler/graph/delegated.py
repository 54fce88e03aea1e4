"""Work that generated code hands to a routine of its own: a solver, or a function in Python."""

import math
from collections.abc import Hashable, Sequence
from typing import Protocol

import numpy as np

from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.indexing import move_axis, reshape
from mcmc_engine.compiler.graph.leaves import Opaque, broadcast
from mcmc_engine.compiler.graph.node import Node, make
from mcmc_kernels.fallback import Undecided
from mcmc_kernels.struct import Routine, zeros


class Alarm:
    """Why compiled code has given up a call, if Python is not simply to make it. Each bound function has its own."""

    def __init__(self) -> None:
        # A routine that has no result sets this to the cause, and raises `Undecided`.
        self.failures = zeros(1, np.int64)


class Task(Hashable, Protocol):
    """The attribute of a delegated node. Nodes merge only if their tasks are equal."""

    @property
    def output_size(self) -> int: ...

    @property
    def work(self) -> float:
        """About the nanoseconds that one case takes."""

    def bind(self, inputs: np.ndarray, outputs: np.ndarray, alarm: Alarm) -> Routine:
        """A routine for one case, whose operands lie end to end in `inputs`. Each thread gets its own."""


class Delegated(Opaque):
    """Runs a task for each of many cases.

    The first argument says which cases are wanted, and its shape is that of the cases. Each operand has those axes
    before its own, and the result has them before that of the task's outputs. A subclass gives the pullback.
    """

    def __call__(self, task: Task, wanted: Node, operands: Sequence[Node]) -> Node:
        args = [cast(node, "f") for node in (wanted, *operands)]
        return make(self, args, (*wanted.shape, task.output_size), "f", task)

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return self(node.attr, args[0], args[1:])

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        wanted, *operands = values
        by_case = np.hstack([np.zeros((wanted.size, 0)), *(item.reshape(wanted.size, -1) for item in operands)])
        inputs, outputs, alarm = zeros(by_case.shape[1]), zeros(node.attr.output_size), Alarm()
        routine, result = node.attr.bind(inputs, outputs, alarm), np.zeros((wanted.size, outputs.size))
        for case in np.flatnonzero(wanted):
            inputs[:], alarm.failures[0] = by_case[case], 0
            try:
                routine()
            except Undecided:
                outputs[:] = math.nan
            result[case] = outputs
        return result.reshape(node.shape)

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        pairs = zip(args, node.args, strict=True)
        wanted, *operands = (move_axis(broadcast(new, (*old.shape, length)), -1, 0) for new, old in pairs)
        return reshape(move_axis(self(node.attr, wanted, operands), 0, -1), (*node.shape, length))
