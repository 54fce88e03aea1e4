"""A model's density on its unconstrained scale, as the target of a proposal."""

import threading
from collections.abc import Iterator
from functools import partial

import numpy as np

from mcmc_engine.compiler.audit import Comparison
from mcmc_engine.compiler.recorder import CaseRecorder
from mcmc_engine.compiler.spot_checks import Checks
from mcmc_engine.direct.models.mixture import MixtureProposal
from mcmc_engine.direct.rows import in_slices
from mcmc_engine.direct.target import TargetDensity
from mcmc_engine.errors import show
from mcmc_engine.model.model import Model
from mcmc_engine.model.state import State
from mcmc_engine.model.targets import rescaled_target
from mcmc_kernels.direct.positions import log_densities_at, values_at
from mcmc_kernels.rescaling import Parabolas, RescaledTarget
from mcmc_kernels.target import Target


class ModelAudit:
    """Compares a model's compiled terms with Python, at a sample of the values that they were given."""

    def __init__(self, model: Model) -> None:
        self._model, self.recorder = model, CaseRecorder()

    def checks(self) -> Iterator[Checks]:
        if recorded := self.recorder.take_cases():
            cases, essential = recorded
            comparisons = [
                Comparison(term, self._model.data, log_density=True) for term in self._model.terms if term.compiled
            ]

            def check(case: int) -> None:
                values = self._model.space.views(cases.origins[case])
                for comparison in comparisons:
                    comparison.check(values, incidental=not np.isfinite(cases.values[case]))

            yield Checks(check, essential, len(cases.points))


def _one_turn(centres: np.ndarray, periods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The box that holds each periodic coordinate once, with the centres in its middle."""
    middle = (centres.min(axis=0) + centres.max(axis=0)) / 2
    return middle - periods / 2, middle + periods / 2


class ModelDensity(TargetDensity):
    """It has the whole Jacobian, so its integral is the model's evidence. It takes the coordinates of `fitted`."""

    def __init__(self, model: Model, fitted: Target, proposal: MixtureProposal, audit: ModelAudit) -> None:
        super().__init__(_one_turn(proposal.fit.centres, fitted.periods), proposal.shape)
        self._model, self._fitted, self._audit, self.proposal = model, fitted, audit, proposal
        self._constant = sum(support.log_jacobian_constant for support in model.params.values())
        self._local = threading.local()

    @property
    def in_python(self) -> bool:
        return not all(term.compiled for term in self._model.terms)

    def __call__(self, points: np.ndarray, *, lenient: bool = False) -> np.ndarray:
        return self._within(partial(self._evaluate, lenient=lenient), points)

    def values(self, points: np.ndarray) -> np.ndarray:
        """A row of natural values for each point."""
        out = np.empty((len(points), self._model.space.size))
        values_at(self._own()[1], np.ascontiguousarray(points), out)
        return out

    def show(self, point: np.ndarray) -> str:
        return show(self._model.space.views(self.values(point[None])[0]))

    def _own(self) -> tuple[State, Target]:
        """This thread's."""
        if not hasattr(self._local, "target"):
            state, names = State(self._model, np.random.SeedSequence(0)), tuple(self._model.params)
            if isinstance(self._fitted, RescaledTarget):
                target = rescaled_target(state, names)
                assert isinstance(target, RescaledTarget)
                target.density = state.density()  # With no gradient.
                for name in Parabolas.layout:
                    getattr(target.parabolas, name)[:] = getattr(self._fitted.parabolas, name)
            else:
                target = state.target(names)
            self._local.state, self._local.target = state, target
        return self._local.state, self._local.target

    def _evaluate(self, points: np.ndarray, lenient: bool) -> np.ndarray:
        """Far from every mode a function may well overflow or refuse its values, so it has no density if it does."""
        (state, target), points, out = self._own(), np.ascontiguousarray(points), np.empty(len(points))
        is_near = np.zeros(len(points), bool) if lenient else ~self.proposal.is_far(points)

        def failed(row: int, error: Exception) -> None:
            out[row] = np.nan
            if is_near[row]:
                self._record(points[row : row + 1], out[row : row + 1])
                raise state.explain_error(error, None) from error.__cause__

        with np.errstate(all="ignore"):
            in_slices(partial(log_densities_at, target, points, self.proposal.spread, out), len(points), failed)
        self._record(points[is_near], out[is_near])
        return np.where(np.isnan(out) & ~is_near, -np.inf, out + self._constant)

    def _record(self, points: np.ndarray, log_densities: np.ndarray) -> None:
        self._audit.recorder.record(points, log_densities, lambda rows: self.values(points[rows]))
