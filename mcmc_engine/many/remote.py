"""Runs fits on an executor's workers, a few to a task."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import cloudpickle
import numpy as np

from mcmc_engine.chains.tables import POSTERIOR, STATS
from mcmc_engine.chains.witnesses import different_function
from mcmc_engine.chains.workers import Workers
from mcmc_engine.errors import show
from mcmc_engine.many.fit import Fit
from mcmc_engine.many.fitter import Fitter, Order
from mcmc_engine.model.model import Model

_MOST_TASKS = 256  # At once, since an executor does not say how many workers it has.
_LONGEST_TASK = 16  # Fits.
_CHECKED_FITS = 4


class _Task(NamedTuple):
    orders: list[Order]
    pickled: list[bytes]


def _fit_each(fitter: Fitter, pickled: Sequence[bytes]) -> list[Fit]:
    return [fitter.fit(cloudpickle.loads(order)) for order in pickled]


def _tasks(orders: Sequence[Order]) -> Iterator[_Task]:
    """A data set that cannot be pickled is left out."""
    length = min(max(len(orders) // _MOST_TASKS, 1), _LONGEST_TASK)
    for start in range(0, len(orders), length):
        task = _Task([], [])
        for order in orders[start : start + length]:
            with suppress(Exception):
                task.pickled.append(cloudpickle.dumps(order))
                task.orders.append(order)
        yield task


def _require_same_density(model: Model, order: Order, fit: Fit) -> None:
    """At the draws that lie furthest out."""
    own, recorded = model.changed(order.case.changes, order.case.held_out), fit.arrays.get((STATS, "lp"))
    if recorded is None or not recorded.size or any((POSTERIOR, name) not in fit.arrays for name in own.params):
        return
    tables = {name: fit.arrays[POSTERIOR, name].reshape(-1, *support.shape) for name, support in own.params.items()}
    series = [recorded.ravel(), *(table.reshape(len(table), -1)[:, 0] for table in islice(tables.values(), 4))]
    for row in {int(extreme(values)) for values in series for extreme in (np.argmin, np.argmax)}:
        point = {name: table[row] for name, table in tables.items()}
        if not np.isclose(here := own.log_density(**point), there := recorded.flat[row], rtol=1e-6, atol=1e-3):
            raise different_function(f"its log-density is {there} there and {here} here, at {show(point)}")


def fit_on_workers(
    workers: Workers, model: Model, orders: Sequence[Order], receive: Callable[[int, Fit], object]
) -> None:
    """Their cargo is a `Fitter` of this model."""
    tasks, unchecked = _tasks(orders), _CHECKED_FITS
    running: dict[Future[list[Fit] | None], _Task] = {}
    try:
        while True:
            for task in islice(tasks, _MOST_TASKS - len(running)):
                running[workers.submit(_fit_each, task.pickled)] = task
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task, fits = running.pop(future), future.result()
                if fits is None:
                    running[workers.submit(_fit_each, task.pickled, with_cargo=True)] = task
                for order, fit in zip(task.orders, fits or (), strict=False):
                    if unchecked and fit.has_ended:
                        _require_same_density(model, order, fit)
                        unchecked -= 1
                    receive(order.number, fit)
    finally:
        for future in running:
            future.cancel()
