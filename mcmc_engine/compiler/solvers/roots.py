"""Roots, differentiated by the implicit function theorem."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from mcmc_engine.compiler.graph import matrices
from mcmc_engine.compiler.graph.delegated import Alarm
from mcmc_engine.compiler.graph.elementwise import masked
from mcmc_engine.compiler.graph.indexing import reshape, transpose
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, placeholder
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.graph.rewriting import substitute
from mcmc_engine.compiler.graph.uses import UNUSED
from mcmc_engine.compiler.passes.dependence import dependence
from mcmc_engine.compiler.passes.gradient import pull_back
from mcmc_engine.compiler.solvers.problem import Case, Problem, tightening
from mcmc_kernels.solvers.bracketing import Bracketing
from mcmc_kernels.solvers.dogleg import Dogleg
from mcmc_kernels.solvers.newton import Newton
from mcmc_kernels.struct import Routine, zeros

_LAST_BITS = 4 * 2.0**-52
_TYPICAL_UNKNOWN = 1e-4  # At least.


@dataclass(frozen=True, kw_only=True)
class Root(Problem):
    """Its own operands only say where to search, so the root does not move with them."""

    size: int = 1
    atol: float
    rtol: float

    calls = 10

    @property
    def output_size(self) -> int:
        return self.size

    def tolerance(self, values: np.ndarray) -> np.ndarray:
        return self.atol + (self.rtol + _LAST_BITS) * np.abs(values)

    def shares(self, case: Case) -> list[Node | None]:
        graph, own = self.graph, len(case.operands) - len(self.graph.parameters)
        residual, parameters = graph.results[0], case.operands[own:]
        seed, adjoint = placeholder(residual.shape), placeholder(residual.shape)
        pulled = pull_back(residual, seed, self.parameters_among(case.active), UNUSED)
        pulled = graph.at(substitute(pulled, {seed: -self._solved_for(adjoint)}), [case.result], parameters)
        of_own = [broadcast(as_node(0.0), node.shape) for node in compress(case.operands[:own], case.active)]
        return case.in_place([*of_own, *substitute(pulled, {adjoint: reshape(case.adjoint, adjoint.shape)})])

    def _solved_for(self, adjoint: Node) -> Node:
        """The adjoint, times the inverse of the Jacobian in the unknowns."""
        residual, (unknowns,) = self.graph.results[0], self.graph.variables
        if self.size == 1 or _is_diagonal(residual, unknowns):
            (slopes,) = pull_back(residual, broadcast(as_node(1.0), residual.shape), [unknowns], UNUSED)
            return masked(adjoint, 1 / reshape(slopes, residual.shape))
        inverse = matrices.solve(self.graph.jacobian_in([unknowns]), as_node(np.eye(self.size)))
        return reshape(sum_along(masked(reshape(adjoint, (1, self.size)), transpose(inverse)), [1]), adjoint.shape)


def _is_diagonal(residual: Node, unknowns: Node) -> bool:
    """Whether each equation is seen to read its own unknown alone."""
    ((shared, by_row),) = dependence([residual], unknowns)
    return not len(shared) and by_row is not None and np.array_equal(*by_row.nonzero())


@dataclass(frozen=True, kw_only=True)
class BracketedRoot(Root):
    """Its operands are the ends of the bracket."""

    interpolates: bool

    def bind(self, inputs: np.ndarray, outputs: np.ndarray, alarm: Alarm) -> Routine:
        """A loose tolerance would save a step or two, and make a staircase of the density."""
        return Bracketing(
            function=self.callback.bind(inputs[2:], alarm),
            bracket=inputs[:2],
            root=outputs,
            xtol=tightening() * min(self.atol, 2e-12),
            rtol=_LAST_BITS,
            interpolates=self.interpolates,
            failures=alarm.failures,
        )


@dataclass(frozen=True, kw_only=True)
class NewtonRoot(Root):
    """Its operands are the first guesses, and for the secant method the second. The callback gives the derivatives."""

    derivatives: int
    most_iterations: int

    def bind(self, inputs: np.ndarray, outputs: np.ndarray, alarm: Alarm) -> Routine:
        own = self.size if self.derivatives else 2 * self.size
        return Newton(
            function=self.callback.bind(inputs[own:], alarm),
            derivatives=self.derivatives,
            starts=inputs[:own],
            roots=outputs,
            tol=tightening() * self.atol,
            rtol=max(tightening() * self.rtol, _LAST_BITS),
            most_iterations=self.most_iterations,
            failures=alarm.failures,
            previous=zeros(self.size),
            at_previous=zeros(self.size),
        )


@dataclass(frozen=True, kw_only=True)
class SystemRoot(Root):
    """Its operand is the first guess."""

    first_radius: float
    most_steps: int

    def tolerance(self, values: np.ndarray) -> np.ndarray:
        return np.full(self.size, self.atol + self.rtol * np.linalg.norm(values))

    def bind(self, inputs: np.ndarray, outputs: np.ndarray, alarm: Alarm) -> Routine:
        size, parameters = self.size, inputs[self.size :]
        return Dogleg(
            function=self.callback.bind(parameters, alarm),
            jacobian=self.callback.jacobian(np.full(size, _TYPICAL_UNKNOWN)).bind(parameters, alarm),
            start=inputs[:size],
            root=outputs,
            xtol=max(tightening() * self.rtol, 100 * _LAST_BITS),
            first_radius=self.first_radius,
            most_steps=self.most_steps,
            failures=alarm.failures,
            residuals=zeros(size),
            scales=zeros(size),
            matrix=zeros((size, size)),
            pivots=zeros(size, np.int64),
            column=zeros((size, 1)),
            newton=zeros(size),
            descent=zeros(size),
            step=zeros(size),
            image=zeros(size),
        )
