"""What methods share in warm-up: a search for scales, a history and the covariance fitted to it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mcmc_engine import blas
from mcmc_kernels.history import History
from mcmc_kernels.samplers.scale_search import ScaleSearch
from mcmc_kernels.struct import own, zeros
from mcmc_kernels.target import Target

DENSE_LIMIT = 200  # Dimensions beyond which a covariance costs more to learn and apply than it saves.

_SEARCH_SWEEPS = 200
_HISTORY_VALUES = 2_000_000
_FITTING = threading.Lock()  # Or one chain would lift the limit on BLAS while another still needs it.


@contextmanager
def reproducible_algebra() -> Iterator[None]:
    with _FITTING, blas.one_thread(), np.errstate(all="ignore"):
        yield


@contextmanager
def left_in_place(target: Target) -> Iterator[None]:
    """For evaluating a target elsewhere, or changing its coordinates. Its step then starts afresh from the point."""
    values = target.point.values.copy()
    yield  # After an exception the point stays where that was raised, for the message.
    target.point.values[:], target.version_seen = values, -1


def new_scale_search(target: Target, scales: np.ndarray) -> ScaleSearch:
    sweeps = min(_SEARCH_SWEEPS, target.point.clock.warmup // 4)
    return ScaleSearch(target=target, scales=own(np.minimum(scales, target.periods)), sweeps=sweeps)


def new_history(rows: int, size: int) -> History:
    return History(rows=zeros((max(min(rows, _HISTORY_VALUES // size), 20), size)))


def recent_places(history: History) -> np.ndarray:
    """Where the rows worth using are, oldest first."""
    count = min((history.count + 1) // 2, len(history.rows))
    return np.arange(history.count - count, history.count) % len(history.rows)


def recent_rows(history: History, periods: np.ndarray | None = None) -> np.ndarray:
    """Periodic coordinates are laid out around their circular mean."""
    rows = history.rows[recent_places(history)]
    if periods is not None and len(rows) and np.isfinite(periods).any():
        circular = np.isfinite(periods)
        offsets = (rows - circular_mean(rows, periods))[:, circular]
        rows[:, circular] = offsets - np.rint(offsets / periods[circular]) * periods[circular]
    return rows


def circular_mean(rows: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """It is 0 in the coordinates that are not periodic."""
    mean, circular = np.zeros(periods.size), np.isfinite(periods)
    turns = np.exp(2j * np.pi * rows[:, circular] / periods[circular])
    mean[circular] = np.angle(turns.mean(axis=0)) * periods[circular] / (2 * np.pi)
    return mean


def growing_pauses(first: int, last: int, growth: float) -> list[int]:
    """Step counts from about `first` to `last`, each `growth` times the one before."""
    count = int(np.log(last / first) / np.log(growth)) + 1 if 0 < first <= last else 0
    return sorted({round(last / growth**k) for k in range(count)})


def correlated(covariance: np.ndarray, effective_rows: float) -> bool:
    """Whether the correlations' spectrum is wider than noise would make it (Marchenko and Pastur 1967)."""
    sds = np.sqrt(np.diag(covariance))
    spectrum = np.sqrt(np.abs(np.linalg.eigvalsh(covariance / np.outer(sds, sds))))
    return bool(np.abs(spectrum - 1).max() > min(1.2 * np.sqrt(len(sds) / effective_rows), 0.3))
