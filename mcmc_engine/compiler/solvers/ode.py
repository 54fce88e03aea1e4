"""Initial value problems, differentiated by forward sensitivities on the solution's own steps."""

import math
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.assembly import unpack
from mcmc_engine.compiler.graph.delegated import Alarm
from mcmc_engine.compiler.graph.elementwise import masked
from mcmc_engine.compiler.graph.indexing import move_axis, reshape, take
from mcmc_engine.compiler.graph.leaves import as_node, placeholder, positions
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import sum_along, total
from mcmc_engine.compiler.passes.batching import batched
from mcmc_engine.compiler.solvers.callbacks import Callback, named_input, side_by_side, unit_directions, views
from mcmc_engine.compiler.solvers.problem import Case, Problem, solve, tightening
from mcmc_engine.threads import cached_property
from mcmc_kernels.solvers.radau import ERROR_ORDER, STAGES, Radau
from mcmc_kernels.solvers.runge_kutta import BLOCK, RungeKutta
from mcmc_kernels.solvers.trajectory import Integration, Trajectory
from mcmc_kernels.struct import Routine, fixed, zeros

MOST_STEPS, _USUAL_RTOL = 50_000, 1e-8  # A tighter tolerance is allowed as many more steps as it needs.
LEAST_RTOL = 100 * 2.0**-52
_LEAST_ATOL = 1e-150
# A system is stiff if its steps, in units of its fastest rate, near the limit of stability or are far longer than
# following that rate to the tolerance would allow.
_NEAR_INSTABILITY, _BEYOND_ACCURACY = 1.5, 30.0
# An explicit method's error jumps about with the parameters. At SciPy's default of 1e-3, that can bring NUTS to a halt.
_MOST_EXPLICIT_RTOL = 1e-5


class Tableau(NamedTuple):
    """The fields of `RungeKutta` that make it one method."""

    nodes: np.ndarray
    weights: np.ndarray
    errors: np.ndarray
    error_order: int
    dense: np.ndarray


@cache
def tableau(name: str) -> Tableau:
    """From the coefficients that SciPy holds for its method of this name."""
    from scipy import integrate

    method = getattr(integrate, name)
    nodes, weights = np.append(method.C, 1.0), np.zeros((method.n_stages + 1, method.n_stages))
    weights[:-1, : method.A.shape[1]], weights[-1] = method.A, method.B
    if name == "DOP853":  # Within its long steps, dense output can miss the tolerance by a factor of hundreds.
        errors, dense = [method.E5, method.E3], np.zeros((len(nodes), 0))
    else:
        errors, dense = [method.E, 0 * method.E], method.P
    return Tableau(fixed(nodes), fixed(weights), fixed(errors), method.error_estimator_order, fixed(dense))


@dataclass(frozen=True, kw_only=True)
class InitialValueProblem(Problem):
    """Its operands are the two ends of the span, the initial values and the times. It gives a row for each time.

    With both an `explicit` method and an `implicit` one, it changes to the second if it finds the system stiff.
    """

    times: int
    explicit: str | None
    implicit: bool
    rtol: tuple[float, ...]  # For each component.
    atol: tuple[float, ...]
    first_step: float = 0.0
    max_step: float = np.inf
    most_steps: int = MOST_STEPS
    critical: tuple[float, ...] = ()

    calls = 400

    @property
    def size(self) -> int:
        return len(self.atol)

    @property
    def _directions(self) -> int:
        """Those of the initial values, if there are any, come first."""
        if not self.differentiated:
            return 0
        return self._initial_directions + sum(node.size for node in self.parameters_among(self.differentiated))

    @property
    def _initial_directions(self) -> int:
        return self.size if self.differentiated and self.differentiated[2] else 0

    @property
    def output_size(self) -> int:
        return self.times * self.size * (1 + self._directions)

    def tolerance(self, values: np.ndarray) -> np.ndarray:
        sizes = np.abs(values).reshape(self.times, self.size).max(axis=0)
        return np.tile(np.add(self.atol, sizes * self.rtol), self.times)

    def bind(self, inputs: np.ndarray, outputs: np.ndarray, alarm: Alarm) -> Routine:
        size, directions, parameters = self.size, self._directions, inputs[2 + self.size + self.times :]
        span, initial, times = views(inputs, [(2,), (size,), (self.times,)])
        solutions, sensitivities = views(outputs, [(self.times, size), (self.times, size * directions)])
        factor = tightening()
        if self.explicit and min(self.rtol) > _MOST_EXPLICIT_RTOL:
            factor *= _MOST_EXPLICIT_RTOL / min(self.rtol)
        rtol = np.maximum(factor * np.array(self.rtol), LEAST_RTOL)
        patience = max(1.0, (_USUAL_RTOL / rtol.min()) ** (1 / (ERROR_ORDER + 1)))
        trajectory = Trajectory(
            derivative=self.callback.bind(parameters, alarm),
            span=span,
            initial=initial,
            times=times,
            order=zeros(self.times, np.int64),
            critical=fixed(self.critical),
            solutions=solutions,
            sensitivities=sensitivities,
            initial_sensitivities=fixed(np.eye(size, directions).ravel() * bool(self._initial_directions)),
            rtol=fixed(rtol),
            atol=fixed(np.maximum(factor * np.array(self.atol), _LEAST_ATOL)),
            first_step=self.first_step,
            max_step=self.max_step,
            most_steps=int(patience * self.most_steps) + self.times + len(self.critical),
            failures=alarm.failures,
            state=zeros(BLOCK * math.ceil(size * (1 + directions) / BLOCK)),
            slope=zeros(size),
        )
        methods = [self._runge_kutta(self.explicit, trajectory, parameters, alarm)] if self.explicit else []
        methods += [self._radau(trajectory, parameters, alarm)] if self.implicit else []
        order = tableau(self.explicit).error_order if self.explicit else ERROR_ORDER
        return Integration(trajectory=trajectory, methods=methods, error_order=order)

    def _runge_kutta(self, name: str, trajectory: Trajectory, parameters: np.ndarray, alarm: Alarm) -> Routine:
        method, width = tableau(name), trajectory.state.size
        points, slopes = zeros((len(method.nodes), 1 + width)), zeros((len(method.nodes), width))
        derivative = self._with_sensitivities if self._directions else self.callback
        return RungeKutta(
            trajectory=trajectory,
            stages=[derivative.routine(*rows, parameters, alarm) for rows in zip(points, slopes, strict=True)],
            **method._asdict(),
            stiff_step=min(
                _NEAR_INSTABILITY, _BEYOND_ACCURACY * trajectory.rtol.min() ** (1 / (method.error_order + 1))
            ),
            yields_if_stiff=self.implicit,
            points=points,
            slopes=slopes,
            dense_weights=zeros(len(method.nodes)),
            between=zeros(width),
        )

    def _radau(self, trajectory: Trajectory, parameters: np.ndarray, alarm: Alarm) -> Routine:
        size, rtol, unknowns = self.size, trajectory.rtol.min(), STAGES * self.size
        return Radau(
            trajectory=trajectory,
            jacobian=self._jacobian.bind(parameters, alarm),
            newton_tolerance=max(0.1 * LEAST_RTOL / rtol, min(0.03, rtol**0.5)),
            jacobians=zeros((STAGES, size * (size + self._directions))),
            slopes=zeros((STAGES, size)),
            increments=zeros(unknowns),
            matrix=zeros((unknowns, unknowns)),
            pivots=zeros(unknowns, np.int64),
            correction=zeros((unknowns, 1)),
            stage_sensitivities=zeros((unknowns, self._directions)),
            error_matrix=zeros((size, size)),
            error=zeros((size, 1)),
        )

    @property
    def _moves_of_parameters(self) -> dict[Node, Node]:
        return unit_directions(self.parameters_among(self.differentiated), self._directions)

    @cached_property
    def _with_sensitivities(self) -> Callback:
        """The derivative in time of the solution and its sensitivities."""
        graph = self.graph
        sensitivities = named_input("variable", len(graph.variables), (self.size, self._directions))
        slopes = graph.tangents({graph.variables[-1]: sensitivities, **self._moves_of_parameters})
        return replace(graph, variables=(*graph.variables, sensitivities), results=(*graph.results, slopes))

    @cached_property
    def _jacobian(self) -> Callback:
        if not self._directions:
            return self.callback.jacobian(np.maximum(self.atol, _LEAST_ATOL))
        graph, moves = self.graph, self._moves_of_parameters
        in_solution = graph.jacobian_in([graph.variables[-1]])
        along = graph.tangents(moves) if moves else as_node(np.zeros((self.size, self._directions)))
        return replace(graph, results=(side_by_side([in_solution, along]),))

    def shares(self, case: Case) -> list[Node | None]:
        start, _, initial, times, *parameters = case.operands
        of_start, of_end, of_initial, of_times, *of_parameters = case.active
        adjoint, shares = reshape(case.adjoint, (self.times, self.size)), {}
        flags = (False, False, of_start or of_initial, False, *of_parameters)
        if any(flags):
            problem = replace(self, differentiated=flags)
            index = adjoint.size + positions((adjoint.size, problem._directions))
            sensitivities = take(solve(problem, case.wanted, case.operands), index)
            summed = sum_along(masked(reshape(adjoint, (adjoint.size, 1)), sensitivities), [0])
            places = compress(range(len(flags)), flags)
            shares = dict(zip(places, unpack(summed, compress(case.operands, flags)), strict=True))
        if of_start:  # To start later is to start from where the solution was earlier.
            (slope,) = self.graph.at(self.graph.results, [start, initial], parameters)
            shares[0] = -total(masked(shares[2], slope))
        if of_end:
            shares[1] = as_node(0.0)
        if of_times:
            time, state = placeholder(()), placeholder((self.size,))
            cases = {time: times, state: move_axis(reshape(case.result, adjoint.shape), 0, -1)}
            (slopes,) = batched(self.graph.at(self.graph.results, [time, state], parameters), cases, self.times)
            shares[3] = reshape(sum_along(masked(move_axis(adjoint, 0, -1), slopes), [0]), times.shape)
        return [shares[k] if is_active else None for k, is_active in enumerate(case.active)]
