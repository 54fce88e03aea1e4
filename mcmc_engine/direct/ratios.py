"""The log-ratio of a target to a proposal, which rejection and importance sampling both start from."""

from collections.abc import Callable
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.spot_checks import with_audit
from mcmc_engine.direct.frozen import as_proposal
from mcmc_engine.direct.pointwise import PointFunction
from mcmc_engine.direct.proposals import Proposal
from mcmc_engine.direct.target import FunctionDensity, TargetDensity
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.errors import ModelError, warn
from mcmc_engine.threads import spans
from mcmc_kernels.direct.blocks import RELATIVE_SLACK

T = TypeVar("T")


class PoorProposal(ModelError):
    """A proposal that will not do for the target, with the point that shows it, if there is one."""

    def __init__(self, message: str, point: np.ndarray | None = None) -> None:
        super().__init__(message)
        self.point = point


class Pilot(NamedTuple):
    """Draws from the proposal that are made before the run, with its log-density at each."""

    points: np.ndarray
    log_proposal: np.ndarray


class Ratio:
    """A target and a proposal, and the points at which the target was NaN."""

    def __init__(self, target: TargetDensity, proposal: Proposal) -> None:
        self.target, self.proposal = target, proposal
        self._undefined: np.ndarray | None = None

    @classmethod
    def of(cls, log_density: PointFunction, proposal: object, support: tuple[ArrayLike, ArrayLike]) -> Self:
        """From what the user gave."""
        ready = as_proposal(proposal)
        return cls(FunctionDensity(log_density, support, ready.examples), ready)

    def audited(self, work: Callable[[], T]) -> T:
        """The result of work that has passed the audit of both densities. It warns if the target was ever NaN."""

        def attempt() -> T:
            self._undefined = None
            return work()

        result = with_audit(attempt, [*self.target.functions, *self.proposal.functions])
        self._warn_of_nan()
        return result

    def pilot(self, rng: Rng, count: int) -> Pilot:
        sample = self.proposal.sampler(0)
        blocks = [sample(rng, span.stop - span.start) for span in spans(0, count, self.proposal.block)]
        return Pilot(*map(np.concatenate, zip(*blocks, strict=True)))

    def check(self, points: np.ndarray, log_target: np.ndarray, log_proposal: np.ndarray) -> None:
        """Refuse values that leave a proposed point without a weight. A NaN in the target counts as no density."""
        if (infinite := log_target == np.inf).any():
            raise ModelError(f"log_density is +inf at {points[infinite.argmax()]}.")
        if (impossible := ~(log_proposal > -np.inf)).any():
            first = impossible.argmax()
            raise ModelError(f"The proposal drew {points[first]}, where its log-density is {log_proposal[first]}.")
        if (undefined := np.isnan(log_target)).any():
            self._undefined = points[undefined.argmax()].copy()

    def _warn_of_nan(self) -> None:
        if self._undefined is not None:
            warn(
                f"log_density is NaN at some points, such as {self.target.show(self._undefined)}. They count as "
                "outside its support. Return -np.inf there if that is what you mean.",
                RuntimeWarning,
            )


def least_ratio(log_target: np.ndarray, log_proposal: np.ndarray) -> np.ndarray:
    """The log-ratio less what rounding may have added to it, or -inf where either density is not finite."""
    with np.errstate(invalid="ignore", over="ignore"):
        ratio = log_target - log_proposal - RELATIVE_SLACK * (np.abs(log_target) + np.abs(log_proposal))
    return np.where(np.isfinite(ratio), ratio, -np.inf)
