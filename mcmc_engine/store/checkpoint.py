"""The file from which a run resumes. Chains are restored by name, or tune again if their sampler has changed."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.summaries import SUMMARY
from mcmc_engine.chains.tables import STATS, Variable
from mcmc_engine.model.modes import Survey
from mcmc_engine.store import version_1
from mcmc_engine.store.archives import Archive, about_in, opened, packed
from mcmc_engine.store.files import Json, damaged
from mcmc_engine.store.settings import plain

Layout = list[tuple[str, str, list[int]]]  # The name, type and shape of each array in a snapshot.

_SURVEY = "survey_"  # Before the name of each of its arrays.


class Retuning(TypedDict):
    method: str  # The one that made the draws before it.
    draws: list[int]  # How many each chain had.


class Resumed(NamedTuple):
    seconds: float  # Of sampling so far.
    retunings: list[Retuning]
    changed: bool  # Whether the last of those is new.


def describe(chain: Chain) -> Json:
    """What gives a snapshot its meaning. A chain goes on from a stored one only if all this is the same."""
    sampler = {
        "settings": plain(chain.job.method),
        "warmup": chain.job.warmup,
        "blocks": chain.job.plan.blocks,
        "revisions": chain.revisions,
        "statistics": sorted(
            [name, item.dtype.str, item.shape] for (group, name), item in chain.variables.items() if group == STATS
        ),
    }
    layout = [[name, array.dtype.str, array.shape] for name, array in chain.memory.items()]
    return json.loads(json.dumps({"sampler": sampler, "layout": layout}))  # As it will be when it is read back.


def pack(
    description: Json, survey: Survey, snapshots: Sequence[np.ndarray], seconds: float, retunings: list[Retuning]
) -> memoryview:
    arrays = {_SURVEY + name: array for name, array in survey.arrays().items() if array.size}
    about = description | {"sampling_time": seconds, "retunings": retunings}
    return packed(about, {"states": np.stack(snapshots), **arrays})


def _opened(file: Path) -> AbstractContextManager[Archive]:
    return opened(file, damaged(file, "cannot be read"))


def stored_survey(file: Path) -> Survey:
    """It is empty if an earlier release wrote the file."""
    with _opened(file) as archive:
        return Survey(**{name: archive[_SURVEY + name] for name in Survey().arrays() if _SURVEY + name in archive})


def resume(file: Path, chains: Sequence[Chain], stored_method: str) -> Resumed:
    """Put new chains where the checkpoint's were."""
    with _opened(file) as archive:
        about, snapshots = about_in(archive), archive["states"]
    states = [by_name(about["layout"], snapshot) for snapshot in snapshots]
    if "sampler" not in about:
        states = [version_1.lasting_state(state, chains[0].job.thin) for state in states]
    present, retunings = describe(chains[0]), about.get("retunings", [])
    changed = about.get("sampler") != present["sampler"] or _sampler_layout(about) != _sampler_layout(present)
    if changed:
        retunings.append(Retuning(method=stored_method, draws=[int(state["draws"]) for state in states]))
    for chain, state in zip(chains, states, strict=True):
        if changed:
            chain.tune_again(state, times=len(retunings))
        else:
            for name, array in chain.memory.items():
                if not name.startswith(SUMMARY):
                    array[...] = state[name]
        if chain.summaries:
            chain.summaries.restore(state)
    return Resumed(about["sampling_time"], retunings, changed)


def _sampler_layout(description: Json) -> Layout:
    """Without the running summaries, which outlive a change of sampler, and which an earlier release may lack."""
    return sorted(entry for entry in description["layout"] if not entry[0].startswith(SUMMARY))


def by_name(layout: Layout, snapshot: np.ndarray) -> dict[str, np.ndarray]:
    arrays, start = {}, 0
    for name, dtype, shape in layout:
        size = Variable(tuple(shape), np.dtype(dtype)).nbytes
        arrays[name] = snapshot[start : start + size].view(dtype).reshape(shape)
        start += size
    return arrays
