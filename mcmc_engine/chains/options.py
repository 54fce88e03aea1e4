"""The options of a run, as the user gave them, and their checks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from mcmc_engine.arguments import Seed, positive_number, resolve_seed, whole_number
from mcmc_engine.chains.init import Init, given_starts
from mcmc_engine.chains.job import Job, kept_names
from mcmc_engine.chains.stopping import Stopping
from mcmc_engine.chains.workers import Executor
from mcmc_engine.methods.base import Method, require_method
from mcmc_engine.methods.choice import Automatic
from mcmc_engine.model.model import Model

DEFAULT_CHAINS, MOST_CHAINS = 4, 100_000


@dataclass(frozen=True, kw_only=True)
class Options:
    """`sample` describes them."""

    draws: int | None = None
    warmup: int | None = None
    chains: int = DEFAULT_CHAINS
    thin: int = 1
    seed: Seed = None
    init: Init = None
    ess: float | None = None
    max_time: float | None = None
    keep: str | Iterable[str] | None = None
    threads: int | None = None
    executor: "Executor | None" = None
    progress: bool = True

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        known = [field.name for field in fields(cls)]
        for name in given.keys() - known:
            raise TypeError(f"`{name}` is no option of these fits. Choose from: {', '.join(known)}.")
        return cls(**given)

    @property
    def leaves_cores_open(self) -> bool:
        """Whether the user has said nothing of where chains are to run."""
        return self.threads is None and self.executor is None

    def stopping(self) -> Stopping:
        return Stopping(
            None if self.draws is None else whole_number("draws", self.draws, least=1),
            None if self.ess is None else positive_number("ess", self.ess),
            None if self.max_time is None else positive_number("max_time", self.max_time),
        )

    def job(self, model: Model, method: Method | None) -> Job:
        count = whole_number("chains", self.chains, least=1)
        if count > MOST_CHAINS:
            raise ValueError(
                f"chains must be at most {MOST_CHAINS:,}; got {count:,}. For more draws, raise draws instead."
            )
        model.require_unchanged_data()
        starts = given_starts(model, self.init, count)
        model.start_from(starts)
        return Job(
            model,
            Automatic() if method is None else require_method(method),
            resolve_seed(self.seed),
            starts,
            None if self.warmup is None else whole_number("warmup", self.warmup),
            whole_number("thin", self.thin, least=1),
            kept_names(model, self.keep),
        )
