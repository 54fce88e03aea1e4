"""A small model keeps the chains of its finished runs for the next, since to build them takes a fifth of a short one.

Whatever changes in a chain is in its snapshot, so with that of a new chain it is as good as new.
"""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.job import Job

_LARGEST_SIZE, _MOST_WORK = 200, 5000.0  # Of a model whose chains are worth their memory.
_MOST_CHAINS = 256


@dataclass
class _Spares:
    """Any thread may take or add one."""

    kind: tuple[object, ...]
    chains: deque[Chain] = field(default_factory=lambda: deque(maxlen=_MOST_CHAINS))
    blank: np.ndarray | None = None


def _kind(job: Job) -> tuple[object, ...] | None:
    """All that decides how its chains are built, or None if they cannot be kept."""
    model, survey = job.model, job.survey
    is_small = model.space.size <= _LARGEST_SIZE and model.structure.value_work <= _MOST_WORK
    if not (job.plan.is_reusable and is_small) or job.summarised or len(survey.weights) > 1 or survey.relabels:
        return None
    return repr(job.method), job.given_warmup, job.thin, job.keep, tuple(item.code for item in model.functions)


def new_chains(job: Job) -> list[Chain]:
    spares: _Spares | None = job.model.kept_for_runs.get(_Spares)
    chains: list[Chain] = []
    if spares and spares.chains and spares.kind == _kind(job):
        if spares.blank is None:
            chains.append(Chain(job, 0))
            spares.blank = chains[0].snapshot()
        with suppress(IndexError):
            for index in range(len(chains), len(job.starts)):
                chain = spares.chains.pop()
                chain.start_over(job, index, spares.blank)
                chains.append(chain)
    return chains + [Chain(job, index) for index in range(len(chains), len(job.starts))]


def keep_chains(chains: Sequence[Chain]) -> None:
    """Those of a run that ended by its own rule, once nothing more will be read from them."""
    job = chains[0].job
    if (kind := _kind(job)) is None:
        return
    spares = job.model.kept_for_runs.get(_Spares)
    if not spares or spares.kind != kind:
        spares = job.model.kept_for_runs[_Spares] = _Spares(kind)
    for chain in chains:
        chain.retire()
        spares.chains.append(chain)
