"""Chooses the form of the metric, by the work that a transition is counted to take with each."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from mcmc_engine.methods.hessian import factorise_hessian, fitting_work
from mcmc_engine.methods.learning import recent_rows
from mcmc_engine.methods.low_rank import fit_axes
from mcmc_engine.model.sparsity import Sparsity
from mcmc_kernels.rescaling import RescaledTarget
from mcmc_kernels.samplers.nuts import NoUTurn
from mcmc_kernels.samplers.triangle import Decorrelation

_FEWEST_ROWS = 8
_FEWEST_FOR_TRIANGLE, _FEWEST_FOR_AXES, _JUMPS = 30, 90, 32  # Draws.
_USUAL_AXES = 10
_SHORT_TREES = 12  # Leapfrog steps a draw, under which a better metric can wait for the last window.
_INDEPENDENT = 0.85  # If each coordinate explains this much of its own gradient, a diagonal metric will do.
_WIDEST = 10.0  # In sds of the draws. A Hessian that leaves out a constraint may be singular.
_PLAIN_BIAS = 1.2  # A triangle must save this factor.
_CUT_SHORT = 3.0  # A guess at how much longer trees that were cut short would have been.
# The work in one leapfrog step, in the units of `Structure`: for the step, and for each number that it touches.
_STEP, _COORDINATE, _ROW, _AXIS_ELEMENT, _HUB_ELEMENT, _ENTRY = 60.0, 1.5, 8.0, 0.4, 0.3, 2.0


def _correlation_time(rows: np.ndarray) -> float:
    """That of a typical coordinate, from how far it jumps. A trajectory may turn long before its slow directions do."""
    jumps = np.mean(np.mean(np.diff(rows, axis=0) ** 2, axis=0) / rows.var(axis=0))
    return float(np.fmax(4 / jumps - 1, 1.0))


class Ledger(Protocol):
    plain_work: float
    triangle_work: float
    has_gone_back: bool


class MetricChoice:
    """A diagonal always; axes that shorten trajectories by more than they cost; a triangle if it proves cheaper."""

    def __init__(self, nuts: NoUTurn, ledger: Ledger, gradient_work: float, sparsity: Callable[[], Sparsity]) -> None:
        self._fit, self._metric, self._target = nuts.fit, nuts.tree.metric, nuts.tree.target
        self._ledger, self._gradient_work, self._sparsity = ledger, gradient_work, sparsity
        self._size = size = self._metric.scales.size
        self._axis_work = _ROW + _AXIS_ELEMENT * size
        self._ideal_trajectory = 3 * size**0.25  # That of a standard normal.

    def name(self) -> str:
        triangle, rank = self._metric.triangle, self._metric.rank
        if triangle.active:
            return "dense" if triangle.hubs == self._size else "sparse"
        return "dense" if 2 * rank > self._size else "low-rank" if rank else "diagonal"

    def note_work(self, trajectory: float, was_cut: bool) -> None:
        """That of an effective draw, in the window which has ended."""
        if not self._metric.triangle.hub_places.size:
            return
        if was_cut and trajectory > 2 * self._ideal_trajectory + 64:
            trajectory *= _CUT_SHORT
        work = trajectory * (self._step_work() + self._metric.rank * self._axis_work)
        if trajectory > _SHORT_TREES and self._fit.positions.count >= _FEWEST_ROWS:
            work *= _correlation_time(recent_rows(self._fit.positions)[-_JUMPS:])
        if not self._metric.triangle.active:
            self._ledger.plain_work = work
        else:  # The first window with a new metric is partly spent on finding its step size.
            self._ledger.triangle_work = work if self._ledger.triangle_work else work / 2

    def fit_diagonal(self) -> np.ndarray:
        """The scales of the coordinates themselves. The metric stays as it is."""
        self._fit.count, in_use = self._fit.positions.count, self._metric.scales.copy()
        scales = self._fit().scales.copy()
        self._metric.scales[:] = in_use
        return scales

    def update(self, scales: np.ndarray, trajectory: float, is_last: bool, may_try: bool) -> bool:
        """Take these scales, with whatever more pays. Says whether the worth of that is yet to be seen."""
        metric, fit, triangle = self._metric, self._fit, self._metric.triangle
        is_diagonal, can_wait = not (metric.rank or triangle.active), trajectory <= _SHORT_TREES and not is_last
        if can_wait and not is_diagonal and not isinstance(self._target, RescaledTarget):
            return False
        metric.scales[:], metric.rank = scales, 0
        is_unknown = fit.positions.count < 2 * _FEWEST_ROWS or (can_wait and is_diagonal)
        if is_unknown or fit.independence >= _INDEPENDENT or self._size == 1:
            triangle.active = False
            return False
        positions, gradients = recent_rows(fit.positions, fit.periods), recent_rows(fit.gradients)
        is_untried = self._ledger.triangle_work == 0
        was_active, triangle.active = triangle.active, False
        goes_back = was_active and may_try and self._is_worth_going_back()
        self._ledger.has_gone_back |= goes_back
        if (may_try and self._is_worth_trying()) if is_untried else (self._has_paid() and not goes_back):
            self._fit_triangle(positions, gradients)
        cost = self._axis_work / self._step_work()
        factors, axes, variances = fit_axes(
            positions / metric.scales, gradients * metric.scales, len(metric.axes), cost
        )
        metric.scales *= factors
        metric.rank = rank = len(axes)
        metric.axes[:rank], metric.stretch[:rank] = axes, np.sqrt(variances) - 1
        return goes_back or (is_untried and triangle.active)

    def _step_work(self) -> float:
        """Without the axes."""
        triangle, work = self._metric.triangle, self._gradient_work + _STEP + _COORDINATE * self._size
        if triangle.active:
            work += _ENTRY * triangle.entries + triangle.hubs * (_ROW + _HUB_ELEMENT * self._size)
        return work

    def _has_paid(self) -> bool:
        return _PLAIN_BIAS * self._ledger.triangle_work < self._ledger.plain_work

    def _is_worth_going_back(self) -> bool:
        """To axes alone, once. They need more draws than they had when the triangle was first tried."""
        if self._ledger.has_gone_back or self._fit.positions.count < _FEWEST_FOR_AXES:
            return False
        hoped = 2 * self._ideal_trajectory * (self._step_work() + _USUAL_AXES * self._axis_work)
        return _PLAIN_BIAS * hoped < self._ledger.triangle_work

    def _is_worth_trying(self) -> bool:
        if not self._metric.triangle.hub_places.size or self._fit.positions.count < _FEWEST_FOR_TRIANGLE:
            return False
        if self._ledger.plain_work < 2 * self._ideal_trajectory * self._step_work():
            return False
        return self._ledger.plain_work * self._fit.positions.offered > fitting_work(self._size, self._gradient_work)

    def _fit_triangle(self, positions: np.ndarray, gradients: np.ndarray) -> None:
        """If it is taken into use, these rows are moved to the coordinates that it decorrelates."""
        metric, triangle = self._metric, self._metric.triangle
        scales = factorise_hessian(self._target, positions, metric.scales, self._sparsity(), triangle)
        triangle.active = True
        least_work = np.inf if scales is None else self._ideal_trajectory * self._step_work()
        if scales is None or _PLAIN_BIAS * least_work >= self._ledger.plain_work:
            triangle.active, self._ledger.triangle_work = False, least_work
            return
        Decorrelation(triangle=triangle, positions=positions, gradients=gradients)()
        metric.scales[:] = np.minimum(scales, _WIDEST * np.maximum(positions.std(axis=0), metric.scales))
