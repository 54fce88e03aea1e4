"""A solver's work as a node of the graph."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import compress
from typing import ClassVar

import numpy as np

from mcmc_engine.compiler.graph.delegated import Alarm, Delegated
from mcmc_engine.compiler.graph.elementwise import where
from mcmc_engine.compiler.graph.indexing import move_axis, take
from mcmc_engine.compiler.graph.leaves import placeholder, positions
from mcmc_engine.compiler.graph.node import MissingRule, Node, ReversePass, Share
from mcmc_engine.compiler.graph.uses import UNUSED, Use
from mcmc_engine.compiler.passes.batching import batched
from mcmc_engine.compiler.solvers.callbacks import Callback, GraphCallback
from mcmc_kernels.struct import Routine

_TIGHTENING = ContextVar("tightening", default=1.0)
TIGHTER = 1e-4


@contextmanager
def tightened() -> Iterator[None]:
    """Solvers that are bound meanwhile get far tighter tolerances than they were given."""
    token = _TIGHTENING.set(TIGHTER)
    try:
        yield
    finally:
        _TIGHTENING.reset(token)


def tightening() -> float:
    """The factor on the tolerances of a solver that is bound now."""
    return _TIGHTENING.get()


@dataclass(frozen=True, kw_only=True)
class Problem(ABC):
    """A task whose operands are its own, such as limits or starts, and then the parameters of its callback.

    If some are `differentiated`, what it takes to pull back to those follows the values in its outputs.
    """

    callback: Callback
    differentiated: tuple[bool, ...] = ()

    calls: ClassVar[int]  # Of the callback, in a typical solve.

    @property
    @abstractmethod
    def output_size(self) -> int: ...

    @abstractmethod
    def bind(self, inputs: np.ndarray, outputs: np.ndarray, alarm: Alarm) -> Routine: ...

    @abstractmethod
    def shares(self, case: "Case") -> list[Node | None]:
        """The adjoint of each active operand. It must be linear in the result's, so that solvers nest."""

    @abstractmethod
    def tolerance(self, values: np.ndarray) -> np.ndarray:
        """The error that the user has allowed in each of these outputs."""

    @property
    def graph(self) -> GraphCallback:
        assert isinstance(self.callback, GraphCallback)
        return self.callback

    @property
    def work(self) -> float:
        return self.calls * self.graph.work

    def parameters_among(self, flags: Sequence[bool]) -> list[Node]:
        """Those of the callback that are chosen, given a flag for each operand."""
        return list(compress(self.graph.parameters, flags[len(flags) - len(self.graph.parameters) :]))


@dataclass(frozen=True)
class Case:
    """One solve, as its pullback sees it."""

    wanted: Node
    operands: Sequence[Node]
    active: Sequence[bool]
    result: Node
    adjoint: Node

    def in_place(self, shares: Iterable[Node]) -> list[Node | None]:
        """From a share for each active operand, one or None for every operand."""
        remaining = iter(shares)
        return [next(remaining) if is_active else None for is_active in self.active]


def _shares_of_cases(problem: Problem, case: Case) -> list[Node]:
    """Those of the active operands. The nodes may have leading axes of cases."""
    if not case.wanted.ndim:
        return [where(case.wanted, share, 0.0) for share in problem.shares(case) if share is not None]
    slots = {node: placeholder(node.shape[1:]) for node in (case.wanted, case.result, case.adjoint, *case.operands)}
    operands = [slots[operand] for operand in case.operands]
    one = Case(slots[case.wanted], operands, case.active, slots[case.result], slots[case.adjoint])
    cases = {slot: move_axis(node, 0, -1) for node, slot in slots.items()}
    return [move_axis(share, -1, 0) for share in batched(_shares_of_cases(problem, one), cases, case.wanted.shape[0])]


class Solve(Delegated):
    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        wanted, *operands = node.args
        if node.attr.differentiated:
            raise MissingRule(self, "a second derivative")
        active = [operand in chain.active for operand in operands]
        shares = _shares_of_cases(node.attr, Case(wanted, operands, active, node, adjoint))
        return [Share(*pair, UNUSED) for pair in zip(compress(operands, active), shares, strict=True)]

    def stands_in_for(self, node: Node) -> Mapping[Node, Node]:
        if not node.attr.differentiated:
            return {}
        values = self(replace(node.attr, differentiated=()), node.args[0], node.args[1:])
        return {values: take(node, positions(node.shape)[..., : values.shape[-1]])}


solve = Solve("solve for")
