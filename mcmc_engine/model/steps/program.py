"""The generated code of a derived step."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.functions.request import Arguments
from mcmc_engine.compiler.graph.densities import with_formulas
from mcmc_engine.compiler.graph.kinds import DTYPES
from mcmc_engine.compiler.graph.leaves import inputs_of
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph_code import GraphCode
from mcmc_engine.compiler.passes.folding import fold
from mcmc_engine.compiler.passes.hoisting import hoisted
from mcmc_engine.compiler.passes.work import work
from mcmc_engine.model.state import read_only
from mcmc_engine.threads import cached_property
from mcmc_kernels.struct import Routine, zeros


class Underivable(Exception):
    """A step that does not suit a block."""


class BoundProgram(NamedTuple):
    setup: list[Routine]  # To be run first, and again whenever any but the changing inputs have changed.
    routine: Routine
    outputs: list[np.ndarray]

    @property
    def routines(self) -> list[Routine]:
        return [*self.setup, self.routine]


def _loaded(results: Sequence[Node]) -> GraphCode:
    code = GraphCode("step", results, sum(node.size for node in inputs_of(results).values()))
    if code.may_give_up:  # There is no function in Python to hand the call to.
        raise Underivable
    code.load()
    return code


def _buffers(nodes: Sequence[Node]) -> list[np.ndarray]:
    return [read_only(zeros(node.shape, DTYPES[node.kind])) for node in nodes]


class Program:
    """It is compiled when first bound. If some inputs are `changing`, work that reads none of them is set apart."""

    def __init__(self, results: Sequence[Node], changing: Collection[Node] = ()) -> None:
        folded, _ = fold(with_formulas(results))
        self._invariants, self._held, self.results = hoisted(folded, changing)

    @property
    def work(self) -> float:
        """That of one run, without its setup."""
        return work(self.results)

    @cached_property
    def _codes(self) -> tuple[GraphCode | None, GraphCode]:
        return _loaded(self._invariants) if self._invariants else None, _loaded(self.results)

    def bind(self, arguments: Arguments) -> BoundProgram:
        (setup, code), held, outputs = self._codes, _buffers(self._held), _buffers(self.results)
        given = {**arguments, **{node.attr: array for node, array in zip(self._held, held, strict=True)}}
        return BoundProgram([setup.bind(arguments, held)] if setup else [], code.bind(given, outputs), outputs)
