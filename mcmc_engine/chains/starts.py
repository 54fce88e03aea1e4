"""Starts a chain at the user's values and the survey's, or else at any point where the density is finite."""

import time
from collections.abc import Iterator, Mapping

import numpy as np

from mcmc_engine.chains.job import Start
from mcmc_engine.errors import ModelError, show
from mcmc_engine.model.data import blame_data
from mcmc_engine.model.slips import impossible_outcome
from mcmc_engine.model.state import State
from mcmc_engine.model.steps.mending import mend
from mcmc_kernels.obstructions import NO_GRADIENT, ZERO_DENSITY, offer
from mcmc_kernels.point import Density
from mcmc_kernels.struct import Routine

_ATTEMPTS = 5000
_ATTEMPTS_ON_BAD_DATA = 100
_SECONDS = 20.0  # Bounds a failure only: a search that succeeds does not depend on the clock.


def _usable(state: State, density: Density) -> bool:
    for term in density.terms:  # The user's own gradient is among them.
        state.point.log_densities[term.index] = np.nan
    return density().log_density > -np.inf and all(np.isfinite(term.gradient).all() for term in density.terms)


def _places(state: State, seed: np.random.SeedSequence, chain: int) -> Iterator[np.ndarray]:
    if len(starts := state.survey.starts):
        yield starts[chain % len(starts)]
    yield from state.model.space.scatter(np.random.default_rng(seed))


def find_start(
    state: State,
    density: Density,
    given: Start,
    seed: np.random.SeedSequence,
    chain: int,
    menders: Mapping[str, Routine],
) -> None:
    """`menders` are steps for latents, by name. Those that are not given get a value from theirs."""
    steps = [step for name, step in menders.items() if name not in given]
    model, point, deadline = state.model, state.point, time.monotonic() + _SECONDS
    complete, steep, rng = len(given) == len(model.params), False, np.random.default_rng(seed)
    nans_before = point.nans, point.late_nans, point.nan_distance  # Those that the search meets do not count.
    for attempt, values in enumerate(_places(state, seed, chain), 1):
        point.values[:] = values
        model.space.insert(point.values, given, rng)
        nans, is_inside = point.nans, model.space.contains(point.values)
        if is_inside and mend(steps, lambda: _usable(state, density), attempt):
            point.nans, point.late_nans, point.nan_distance = nans_before
            return
        if is_inside:
            finite = density.log_density > -np.inf
            offer(point.obstructions, NO_GRADIENT if finite else ZERO_DENSITY, point.values)
            steep |= finite
        hopeless = attempt == _ATTEMPTS_ON_BAD_DATA and blame_data(model.suspect_data())
        if complete or hopeless or attempt == _ATTEMPTS or time.monotonic() > deadline:
            break
    cause = "the gradient is not finite"
    for term, log_density in zip(model.terms, point.log_densities, strict=False):
        if log_density == -np.inf:
            cause = f"{term.label} is {'NaN' if point.nans > nans else '-inf'}"
            break
    if not is_inside:
        cramped = model.space.without_room(state.values)
        cause = f"`{cramped}` is not between its bounds" if cramped else "a value is outside its support"
    lead = "cannot start from init" if complete else f"found no finite start in {attempt} tries"
    if steep:
        remedy = "Move init off that point, or use a method with no gradient."
    else:
        remedy = "Pass an init where the density is finite, or declare each parameter's range in params."
    remedy = blame_data(model.suspect_data()) or impossible_outcome(model) or remedy
    raise ModelError(f"Chain {chain} {lead}: {cause} at {show(state.values)}. {remedy}")
