"""Fits a model many times over, with one progress bar and one warning for them all."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from mcmc_engine.chains.options import Options
from mcmc_engine.chains.progress import fit_counter
from mcmc_engine.chains.run import Run
from mcmc_engine.chains.stopping import StopReason
from mcmc_engine.chains.trace import Groups
from mcmc_engine.errors import ConvergenceWarning, warn
from mcmc_engine.methods.base import Method
from mcmc_engine.model.model import Model


class Refits:
    """`options` are those of `sample`. Use it in a `with` statement."""

    def __init__(self, count: int, seed: int, method: Method | None, options: Mapping[str, Any]) -> None:
        if refused := options.keys() & {"store", "keep"}:
            raise TypeError(f"Each fit is needed whole and only for a moment, so leave out {refused.pop()}.")
        self._options, self._method, self._count = Options(**options), method, count
        self._seeds = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(2, 3)))
        self.failures: list[str] = []  # The first warning of each fit that gave any.

    def __enter__(self) -> Self:
        self._bar = fit_counter(self._count, self._options.progress)
        return self

    def run(self, model: Model) -> Groups:
        finished = Run(model, self._method, replace(self._options, seed=self._seeds, progress=False)).complete()
        if finished.reason is StopReason.INTERRUPTED:
            raise KeyboardInterrupt
        self.failures += finished.warnings[:1]
        self._bar.update()
        return finished.sink.result()

    def __exit__(self, kind: object, *_: object) -> None:
        self._bar.close()
        if self.failures and kind is None:
            count = f"{len(self.failures)} of {self._count} fits"
            warn(f"{count} gave warnings. The first was: {self.failures[0]}", ConvergenceWarning)
