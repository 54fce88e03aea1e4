"""What a run says of the modes that its survey found, and of interchangeable components."""

from collections.abc import Iterator

import numpy as np

from mcmc_engine.chains.job import Job
from mcmc_engine.chains.view import View
from mcmc_engine.errors import show
from mcmc_engine.methods.base import Attributes
from mcmc_engine.methods.crossing import MODE
from mcmc_engine.model.modes import WEIGHTY

_SURELY_VISITED = 0.05  # The weight from which a chain that moves between the modes cannot have missed one by chance.


def _shares(view: View) -> np.ndarray:
    """Of each chain's draws in each mode."""
    count = len(view.job.survey.weights)
    return (view.statistic(MODE) == np.arange(count)).mean(axis=1)


def mode_attributes(view: View) -> Attributes:
    job, attrs = view.job, Attributes()
    if len(job.survey.weights) and view.draws:
        attrs["modes"] = [show(job.explored.model.space.views(home)) for home in job.survey.homes]
        is_crossing = job.plan.jumps or job.plan.crosses_modes
        attrs["mode_weights"] = (_shares(view).mean(axis=0) if is_crossing else job.survey.weights).tolist()
    if names := _exchanged_names(job):
        attrs["symmetric_in"] = names
    return attrs


def mode_warnings(view: View) -> Iterator[str]:
    plan, survey = view.job.plan, view.job.survey
    if survey.unfitted.sum() > WEIGHTY and not plan.crosses_modes:
        yield (
            f"The posterior has at least {len(survey.weights) + len(survey.unfitted)} modes, which is more than a run "
            "can move between, so some of its mass is missing. Use mc.Tempering(), or constrain the parameters."
        )
    if not (len(survey.weights) and view.draws):
        return
    is_crossing = plan.jumps or plan.crosses_modes
    is_missed = (_shares(view) == 0) & (survey.weights >= (_SURELY_VISITED if is_crossing else WEIGHTY))
    if is_missed.any():
        chain, mode = np.argwhere(is_missed)[0]
        home = show(view.job.explored.model.space.views(survey.homes[mode]))
        remedy = "Run longer" if plan.crosses_modes else "Use mc.Tempering()"
        if not is_crossing:
            remedy = "Leave the method out, or use mc.Tempering()"
        yield (
            f"The posterior has several modes, and chain {view.chains[chain].index} never visited the one around "
            f"{home}, with about {survey.weights[mode]:.0%} of the mass. {remedy}."
        )


def _exchanged_names(job: Job) -> list[str]:
    slots = np.append(job.survey.exchanged, job.survey.reflected)
    places = job.model.space.places if slots.size else {}
    return [name for name, place in places.items() if np.any((place.start <= slots) & (slots < place.stop))]


def symmetry_notice(job: Job) -> Iterator[str]:
    if names := _exchanged_names(job):
        is_mixed = job.survey.relabels or len(job.survey.weights)
        effect = (
            "The draws mix the labellings, so the components' summaries are all alike."
            if is_mixed
            else "The draws keep the labelling that they started in."
        )
        yield (
            f"The posterior has a symmetry: the {len(job.survey.exchanged)} components of {', '.join(names)} can be "
            f"exchanged without changing the density (label switching). {effect} To tell them apart, give one of those "
            "parameters the support mc.Ordered."
        )
