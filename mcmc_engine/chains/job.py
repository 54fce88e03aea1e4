"""Everything that decides a run's draws."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from mcmc_engine.errors import ModelError
from mcmc_engine.methods.base import Method, Plan, Prepared
from mcmc_engine.model.data import unknown_name
from mcmc_engine.model.model import Model, Verdicts
from mcmc_engine.model.modes import Survey
from mcmc_engine.threads import cached_property

Start = dict[str, np.ndarray]

_MOST_WATCHED, _FEWEST_WATCHED = 8192, 256  # Elements in all, and of any one parameter.


@dataclass
class Job:
    """It pickles, so that a worker can rebuild any chain of the run."""

    model: Model
    method: Method
    seed: int
    starts: list[Start]  # One for each chain, holding the values that the user gave.
    given_warmup: int | None
    thin: int
    keep: tuple[str, ...]
    verdicts: Verdicts | None = None  # What the audit found wrong, in another process.
    survey: Survey = field(default_factory=Survey)
    summarises: bool = True  # Whether what `keep` leaves out gets running summaries.

    @cached_property
    def plan(self) -> Plan:
        self.model.start_from(self.starts)
        if self.verdicts:
            self.model.impose(self.verdicts)
        plan = self.method.prepare(self.model, tuple(self.model.params))
        if self.verdicts:  # Again, now that the method's own functions are compiled.
            self.model.impose(self.verdicts)
        return plan

    @property
    def explored(self) -> "Job":
        """The job as the survey and the sampler see it: without the integers, if those are summed out."""
        return self.without_integers(*self.plan.marginal) if self.plan.marginal else self

    def without_integers(self, marginal: Model, plan: Plan) -> "Job":
        starts = [{name: value for name, value in start.items() if name in marginal.params} for start in self.starts]
        keep = tuple(marginal.params)
        return replace(self, model=marginal, method=Prepared(plan), starts=starts, keep=keep, verdicts=None)

    @cached_property
    def watched(self) -> dict[str, range]:
        """Evenly spaced elements of the parameters that `keep` leaves out, which are checked all the same."""
        sizes = {name: support.size for name, support in self.model.params.items() if name not in self.keep}
        if sum(sizes.values()) <= _MOST_WATCHED:
            return {name: range(size) for name, size in sizes.items()}
        share = max(_MOST_WATCHED // len(sizes), _FEWEST_WATCHED)
        return {name: range(0, size, math.ceil(size / share)) for name, size in sizes.items()}

    @cached_property
    def summarised(self) -> dict[str, dict[str, tuple[int, ...]]]:
        """The shapes of the variables that get running summaries, under "params" and "derived" if there are any."""
        parts: dict[str, dict[str, tuple[int, ...]]] = {}
        if not self.summarises:
            return parts
        for name, (shape, _) in self.model.shapes().items():
            if name not in self.keep:
                parts.setdefault("params" if name in self.model.params else "derived", {})[name] = shape
        return parts

    @property
    def warmup(self) -> int:
        """In steps. A default one may end sooner or later than this."""
        return self.plan.warmup if self.given_warmup is None else self.given_warmup

    def __getstate__(self) -> dict[str, object]:
        fields = {name: value for name, value in vars(self).items() if name != "plan"}
        return fields | {"verdicts": self.model.verdicts()}


def kept_names(model: Model, keep: str | Iterable[str] | None) -> tuple[str, ...]:
    names = model.shapes()
    if keep is None:
        return tuple(names)
    wanted = [keep] if isinstance(keep, str) else list(keep)
    for name in wanted:
        if name not in names:
            raise ModelError(f"keep has {unknown_name(name, names, 'parameter or derived variable')}")
    if not wanted:
        raise ValueError("keep names no variable. Leave it out to keep them all.")
    return tuple(name for name in names if name in wanted)
