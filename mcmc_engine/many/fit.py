"""What is kept of one fit: evenly spaced draws, and its verdict."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mcmc_engine.chains.run import Finished
from mcmc_engine.chains.sinks import Memory
from mcmc_engine.chains.stopping import StopReason
from mcmc_engine.chains.tables import POSTERIOR, Key
from mcmc_engine.chains.trace import Dataset, axes_of, dataset
from mcmc_engine.model.labels import Labels

_NO_LABELS = Labels(None, None)


class Outcome(NamedTuple):
    """Each field is a variable of the group `fit_stats`, and stores hold these names."""

    stop_reason: str = StopReason.UNFINISHED.value
    converged: int = 0
    error: str = ""
    warnings: str = ""  # On convergence, with a line for each,
    notices: str = ""  # and all else that `with_data` and `sample` would have said.
    method: str = ""
    draws: int = 0  # Those that each chain made, before they were thinned.
    sampling_time: float = 0.0


class Layout(NamedTuple):
    axes: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype


class Fit(NamedTuple):
    outcome: Outcome
    layouts: Mapping[Key, Layout]
    arrays: Mapping[Key, np.ndarray]
    coords: Mapping[str, np.ndarray]  # For the axes that have labels.
    log_density: float = np.nan  # At its case's point.

    @property
    def has_ended(self) -> bool:
        """Whether it ran until one of its own rules stopped it."""
        return self.outcome.stop_reason not in (StopReason.UNFINISHED.value, StopReason.ERROR.value)

    def posterior(self, labels: Labels) -> Dataset:
        arrays = {name: self.arrays[group, name] for group, name in self.layouts if group == POSTERIOR}
        chains, draws = next(iter(arrays.values())).shape[:2]
        return dataset(labels, arrays, {"chain": range(chains), "draw": range(draws)}, {})

    def release(self, key: Key) -> None:
        if isinstance(self.arrays, dict):
            self.arrays.pop(key, None)


UNFINISHED = Fit(Outcome(), {}, {}, {})


def failed(error: BaseException) -> Fit:
    text = "\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", [])[:1]])
    return Fit(Outcome(StopReason.ERROR.value, error=text), {}, {}, {})


def kept_of(finished: Finished, most: int, notices: list[str]) -> Fit:
    job, sink = finished.job, finished.sink
    assert isinstance(sink, Memory)
    count, layouts, arrays, coords = sink.count(), {}, {}, dict[str, np.ndarray]()
    rows = np.linspace(0, count - 1, min(most, count)).round().astype(int)
    for (group, name), table in sink.tables().items():
        own = axes_of(job.model.labels if group == POSTERIOR else _NO_LABELS, name, table.shape[2:], job.keep)
        arrays[group, name] = array = table.take(rows, axis=1)
        layouts[group, name] = Layout(("chain", "draw", *own), array.shape, array.dtype)
        coords |= {axis: np.asarray(labels) for axis, labels in own.items() if not isinstance(labels, range)}
    for group, summary in sink.summaries().items():
        for name, variable in summary.data_vars.items():
            arrays[group, name] = variable.values
            layouts[group, name] = Layout(variable.dims, variable.shape, variable.dtype)
        coords |= {axis: index.to_numpy() for axis, index in summary.indexes.items() if not hasattr(index, "step")}
    texts = "\n".join(finished.warnings), "\n".join(notices)
    converged = int(sink.attrs["converged"] == 1)
    outcome = Outcome(finished.reason.value, converged, "", *texts, job.plan.name, count, finished.seconds)
    return Fit(outcome, layouts, arrays, coords)
