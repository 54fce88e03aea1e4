"""Definite integrals, differentiated under the integral sign, with a term for each limit that moves."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import compress

import numpy as np
from numpy.polynomial import legendre

from mcmc_engine.compiler.graph.assembly import unpack
from mcmc_engine.compiler.graph.delegated import Alarm
from mcmc_engine.compiler.graph.elementwise import masked, where
from mcmc_engine.compiler.graph.indexing import take
from mcmc_engine.compiler.graph.leaves import as_node, placeholder
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.uses import UNUSED
from mcmc_engine.compiler.passes.batching import batched
from mcmc_engine.compiler.passes.gradient import pull_back
from mcmc_engine.compiler.solvers.callbacks import Callback
from mcmc_engine.compiler.solvers.problem import Case, Problem, solve, tightening
from mcmc_engine.threads import cached_property
from mcmc_kernels.solvers.quadrature import MOST_TOTALS, Quadrature
from mcmc_kernels.struct import Routine, fixed, zeros

LEAST_INTERVALS = 1000
_INSIDE = np.array([1e-13, 1e-9])  # Relative distances from a limit.
_SINGULAR = 1.2  # The least ratio of the integrand at the first to that at the second, if it is unbounded.


@cache
def kronrod_rule(points: int) -> np.ndarray:
    """Rows of nodes, of weights, and of the weights of the Gauss rule with this many points, on (-1, 1).

    The added nodes are the roots of the Stieltjes polynomial, which is orthogonal to all those of lower degree under
    the weight of Legendre's polynomial.
    """
    gauss_nodes, gauss_weights = legendre.leggauss(points)
    x, weights = legendre.leggauss(2 * points)
    basis = legendre.legvander(x, points + 1)
    products = (basis[:, :-1].T * weights * basis[:, points]) @ basis
    stieltjes = np.append(np.linalg.solve(products[:, :-1], -products[:, -1]), 1.0)
    nodes = np.sort(np.concatenate([gauss_nodes, legendre.legroots(stieltjes)]))
    nodes = (nodes - nodes[::-1]) / 2
    rule = np.zeros((3, len(nodes)))
    rule[0], rule[2, 1::2] = nodes, gauss_weights
    rule[1] = np.linalg.solve(legendre.legvander(nodes, 2 * points).T, 2 * np.eye(len(nodes))[0])
    return fixed(rule)


@dataclass(frozen=True, kw_only=True)
class Integral(Problem):
    """Its operands are the two limits and each break point. It gives the integral and an estimate of its error."""

    points: int
    epsabs: float
    epsrel: float
    most_intervals: int

    calls = 150

    @property
    def output_size(self) -> int:
        return 2 + (sum(node.size for node in self.parameters_among(self.differentiated)) if self.differentiated else 0)

    def tolerance(self, values: np.ndarray) -> np.ndarray:
        return np.array([max(self.epsabs, (self.epsrel + 1e-13) * abs(values[0])), np.inf])

    @cached_property
    def _integrand(self) -> Callback:
        if not self.differentiated:
            return self.callback
        (value,) = self.graph.results
        derivatives = pull_back(value, as_node(1.0), self.parameters_among(self.differentiated), UNUSED)
        return replace(self.graph, results=(value, *derivatives))

    def bind(self, inputs: np.ndarray, outputs: np.ndarray, alarm: Alarm) -> Routine:
        components, intervals, rule = outputs.size - 1, self.most_intervals + self.points, kronrod_rule(10)
        return Quadrature(
            integrand=self._integrand.bind(inputs[2 + self.points :], alarm),
            limits=inputs[: 2 + self.points],
            results=outputs,
            finite_rule=rule,
            infinite_rule=kronrod_rule(7),
            epsabs=tightening() * self.epsabs,
            epsrel=tightening() * self.epsrel,
            failures=alarm.failures,
            lows=zeros(intervals),
            highs=zeros(intervals),
            levels=zeros(intervals, np.int64),
            edges=zeros(intervals, np.int64),
            integrals=zeros((components, intervals)),
            errors=zeros((components, intervals)),
            sizes=zeros((components, intervals)),
            samples=zeros((components, rule.shape[1])),
            totals=zeros(MOST_TOTALS),
            table=zeros((2, MOST_TOTALS)),
        )

    def shares(self, case: Case) -> list[Node | None]:
        edges, adjoint = 2 + self.points, take(case.adjoint, 0)
        derivatives = [self._derivative_in_edge(k, case) for k in range(edges) if case.active[k]]
        if any(flags := (*[False] * edges, *case.active[edges:])):
            outputs = solve(replace(self, differentiated=flags), case.wanted, case.operands)
            derivatives += unpack(take(outputs, np.arange(2, outputs.size)), compress(case.operands, flags))
        return case.in_place(masked(adjoint, derivative) for derivative in derivatives)

    def _derivative_in_edge(self, position: int, case: Case) -> Node:
        first, second, edge, parameters = *case.operands[:2], case.operands[position], case.operands[2 + self.points :]
        width = abs(second - first)
        reach = where(second < first, -1.0, 1.0) * (abs(edge) + where(width < 1, width, 1.0))

        def beside(side: int) -> Node:
            """The integrand towards the second limit or the first. Where it is unbounded, the finite part is 0."""
            x = placeholder(())
            at_x = self.graph.at(self.graph.results, [x], parameters)
            (values,) = batched(at_x, {x: edge + side * reach * _INSIDE}, len(_INSIDE))
            near, far = take(values, 0), take(values, 1)
            return where((abs(near) > _SINGULAR * abs(far)) | ~(abs(edge) < np.inf), 0.0, near)

        if position < 2:
            return beside(-1) if position else -beside(1)
        return where((edge - first) * (second - edge) > 0, beside(-1) - beside(1), 0.0)
