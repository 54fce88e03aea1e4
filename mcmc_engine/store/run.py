"""A run that streams to a store, and continues whatever that holds."""

from collections.abc import Sequence

from mcmc_engine.chains.audit import Auditor
from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.options import Options
from mcmc_engine.chains.run import Finished, Run, TooManyDraws
from mcmc_engine.chains.sinks import Sink
from mcmc_engine.chains.summaries import summary_bytes
from mcmc_engine.chains.tables import fits_anywhere
from mcmc_engine.chains.view import AUDITED_ROWS, View
from mcmc_engine.errors import StoreError
from mcmc_engine.limits import free_memory
from mcmc_engine.methods.base import Attributes, Method
from mcmc_engine.model.model import Model
from mcmc_engine.model.modes import Survey
from mcmc_engine.store.checkpoint import stored_survey
from mcmc_engine.store.files import CHECKPOINT, Folder, StorePath, checkpoint_on_sigterm, claim
from mcmc_engine.store.identity import continuing
from mcmc_engine.store.sink import Store

_SUMMARY_COPIES = 4  # A chain's own, its last snapshot, and two more while a checkpoint is packed.


def run_chains(model: Model, method: Method | None, options: Options, store: StorePath | None) -> Finished:
    run = Run(model, method, options) if store is None else StoredRun(model, method, options, store)
    return run.complete()


class StoredRun(Run):
    _folder: Folder  # While it holds the lock.

    def __init__(self, model: Model, method: Method | None, options: Options, store: StorePath) -> None:
        super().__init__(model, method, options)
        self._store = store
        self._resumed = False  # Whether the store holds draws from an earlier call.

    def complete(self) -> Finished:
        with claim(self._store) as folder:
            self._folder = folder
            self._job = continuing(self._job, folder, seed_given=self._options.seed is not None)
            with checkpoint_on_sigterm():
                return super().complete()

    def _survey(self) -> tuple[Survey, float]:
        file = self._folder.path / CHECKPOINT
        if file.exists() and (survey := stored_survey(file)).suits(self._job.explored.model.space):
            return survey, 0.0
        return super()._survey()

    def _new_chains(self) -> list[Chain]:
        """Spare ones would save nothing beside the writing."""
        return [Chain(self._job, index) for index in range(len(self._job.starts))]

    def _open_sink(self, chains: Sequence[Chain], auditor: Auditor, attrs: Attributes, cap: int) -> tuple[Sink, int]:
        needed = _SUMMARY_COPIES * len(chains) * summary_bytes(self._job)
        if not fits_anywhere(needed) and needed > (free := free_memory()):
            raise TooManyDraws(
                f"The running summaries of what keep leaves out need {needed / 1e9:,.1f} GB with their checkpoints, "
                f"and {free / 1e9:,.1f} GB is free. Run fewer chains, or keep those variables, which then go to disk."
            )
        sink = Store(self._folder, chains, self._stopping.draws, attrs)
        self._resumed = any(chain.draws for chain in chains)
        if self._resumed:
            stored = View(chains, sink, AUDITED_ROWS)
            auditor.conclude(stored)
            if evidence := auditor.foreign_draw(stored):
                raise StoreError(
                    f"{self._folder.path} holds draws from another density, and has been left as it was: in one of "
                    f"them, {evidence}. Give this run a new folder."
                )
        return sink, cap

    def _start_again(self) -> str:
        said = super()._start_again()
        if aside := self._folder.clear(keep=self._resumed):
            return f"{said} The draws that were stored are now in {aside}."
        return said
