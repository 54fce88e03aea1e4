"""Fits a proposal to a model, and runs a sampler with it."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine import blas
from mcmc_engine.analysis.climbing import starting_point
from mcmc_engine.arguments import stream_keys
from mcmc_engine.chains.init import Init
from mcmc_engine.chains.job import Start
from mcmc_engine.compiler.spot_checks import with_audit
from mcmc_engine.direct.models.density import ModelAudit, ModelDensity
from mcmc_engine.direct.models.mixture import MixtureProposal
from mcmc_engine.direct.models.modes import find_modes
from mcmc_engine.direct.pieces import Size, rng_at
from mcmc_engine.direct.ratios import PoorProposal, Ratio
from mcmc_engine.errors import ModelError
from mcmc_engine.model.model import Model
from mcmc_engine.model.state import State
from mcmc_engine.model.targets import rescaled_target

T = TypeVar("T")

MOST_COORDINATES = 500
REMEDY = "The posterior is too far from normal about its modes for this, or is improper. Use mc.sample."

_ROUNDS, _DRAWS_A_ROUND = 4, 4096


def size_for_model(proposal: object, size: Size | None, support: tuple[ArrayLike, ArrayLike]) -> object:
    """It may stand where a function's proposal would."""
    if np.isfinite(support[0]).any() or np.isfinite(support[1]).any():
        raise ValueError("A Model takes no `support`. Declare the range in its params, as with mc.Interval.")
    if size is None and isinstance(proposal, int | np.integer | tuple):
        return proposal
    if proposal is not None:
        raise ValueError(
            "A Model takes no proposal, since one is fitted to it. To use your own, pass a function of one point, such "
            "as `lambda x: model.log_density(mu=x[0], sigma=x[1])`."
        )
    return size


def refuse_init(init: Init) -> None:
    if init is not None:
        raise ValueError("`init` is for a Model. A function is sampled from its proposal alone.")


def _side_by_side(centres: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Each periodic coordinate is cut open in the widest gap between the centres."""
    for i in np.flatnonzero(np.isfinite(periods)):
        places = np.sort(centres[:, i] % periods[i])
        first = places[np.diff(places, prepend=places[-1] - periods[i]).argmax()]
        centres[:, i] = first + (centres[:, i] % periods[i] - first) % periods[i]
    return centres


@np.errstate(all="ignore")
def _fitted_density(model: Model, start: Start, seed: int, audit: ModelAudit) -> ModelDensity:
    state, names = State(model, np.random.SeedSequence(seed)), tuple(model.params)
    target = state.target(names) if model.gradient_obstacle(names) else rescaled_target(state, names)
    log_masses, centres, roots = map(np.array, zip(*find_modes(state, target, start), strict=True))
    proposal = MixtureProposal(np.exp(log_masses - log_masses.max()), _side_by_side(centres, target.periods), roots)
    density, rng = ModelDensity(model, target, proposal, audit), rng_at(stream_keys(seed, 1, purpose=2)[0])
    for _ in range(_ROUNDS):
        points = density.proposal.points(rng, _DRAWS_A_ROUND)
        density.proposal = density.proposal.adapted(points, density(points, lenient=True))
    return density


def with_fitted_proposal(
    model: Model, init: Init, seed: int, user: str, sampler: Callable[[Ratio], T]
) -> tuple[T, ModelDensity]:
    """What the sampler returns, and the density that can turn its points into values."""
    if (size := model.space.block(model.space.continuous).size) > MOST_COORDINATES:
        raise ModelError(f"{user} takes at most {MOST_COORDINATES} coordinates; the model has {size:,}. Use mc.sample.")
    start, audit = starting_point(model, init, user), ModelAudit(model)

    def attempt() -> tuple[T, ModelDensity]:
        density = _fitted_density(model, start, seed, audit)
        try:
            return sampler(Ratio(density, density.proposal)), density
        except PoorProposal as error:
            place = "" if error.point is None else f", as at {density.show(error.point)}"
            raise ModelError(f"The fitted proposal hardly reaches some of the posterior{place}. {REMEDY}") from None

    with blas.one_thread():
        return with_audit(attempt, [audit])
