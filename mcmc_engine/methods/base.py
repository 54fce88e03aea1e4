"""The contract between a method and the driver: settings become a plan for a block, and a plan starts steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from mcmc_engine.errors import ModelError
from mcmc_engine.methods.events import EventCounter
from mcmc_engine.model.model import Model
from mcmc_engine.model.state import State
from mcmc_engine.model.steps.subject import Heat
from mcmc_kernels.struct import Routine

Names = tuple[str, ...]
Reader = Callable[[str], np.ndarray]  # Gives a bounded sample of a statistic, by chain and draw.
Attributes = dict[str, str | float | list[int] | list[float] | list[str]]  # What both JSON and netCDF can hold.


class Trouble(Enum):
    """What the draws may show after warm-up, that more tuning could mend."""

    BIAS = auto()  # An event, such as a divergence, that puts the draws in doubt.
    SLOW_MIXING = auto()


@dataclass
class Step:
    """One chain's transition. Whatever changes as it runs is in the routine's structs, never in Python."""

    routine: Routine
    stats: dict[str, np.ndarray] = field(default_factory=dict)  # Cells that are recorded with each draw.
    counters: list[EventCounter] = field(default_factory=list)
    pauses: Callable[[], Collection[int]] = (
        tuple  # The step counts in warm-up at which `tune` is called, as things stand.
    )
    tune: Callable[[int], None] = lambda step: None
    begin: Callable[[], None] = lambda: None  # Called once the chain has its starting point.
    # Sets up another round of warm-up from the present step, and gives the step at which that ends, or else 0.
    retune: Callable[[Trouble], int] | None = None
    describe: Callable[[], Attributes] = dict  # What its tuning came to.
    # Steps for latents, by name, that can leave a point with no density. They help to find a start.
    menders: dict[str, Routine] = field(default_factory=dict)


@dataclass
class Plan:
    """A method made ready for one block of one model."""

    name: str  # For users to read. Nothing depends on its wording.
    warmup: int  # The default number of steps.
    start: Callable[[State], Step]
    steps_per_sweep: int = 1  # About how many steps do the work of one sweep.
    evaluations: float = 1.0  # About how many times a step evaluates the density.
    is_open_ended: bool = False  # Whether its step ends the default warm-up itself, when its tuning is done.
    may_end_early: bool = False  # If so, `warmup` is the most that it expects to take, and otherwise the least.
    is_reversible: bool = False
    cap: int = 1_000_000  # Draws a chain, when none are asked for.
    gradient: bool = False  # Whether it always evaluates the whole density with its gradient.
    uses_gradient: bool = False  # Whether any of its steps needs one.
    needs_values_alone: bool = False  # Whether it reads only the value of the density, so that a part may serve.
    single_proposal: bool = False  # Whether a step is plain Metropolis-Hastings, which most often stays put.
    is_reusable: bool = False  # Whether its steps read nothing of the survey before they `begin`.
    crosses_modes: bool = False  # Whether it is made to move between modes.
    jumps: bool = False  # Whether moves between any modes that the survey finds are added to it.
    local: "Plan | None" = None  # The part of it that explores one mode, if it is not the whole.
    blocks: tuple[Names, ...] = ()  # Those of a sweep, in order.
    notices: tuple[str, ...] = ()  # Why it is slower than it might be, for a warning.
    exact: Names = ()  # Parameters that come from the user's conditionals.
    latents: Names = ()  # Integers whose steps are derived, and so can complete a start that the survey gives.
    summarise: Callable[[Reader], Attributes] = lambda read: {}
    marginal: "tuple[Model, Plan] | None" = None  # What it explores, and how, if it sums the integers out.


class Method(ABC):
    """The settings of a sampler. They hold no state, so one instance serves any number of runs."""

    @abstractmethod
    def prepare(self, model: Model, names: Names) -> Plan:
        """Check that the method suits these parameters, and compile what it needs."""

    def prepare_rung(self, model: Model, names: Names, heat: Heat) -> Plan:
        """The same, for a ladder of temperatures. It differs only for a method that does not use the model's terms."""
        return self.prepare(model, names)

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"{type(self).__name__}({given})"


class Prepared(Method):
    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def prepare(self, model: Model, names: Names) -> Plan:
        return self.plan


def acceptance(routine: Routine) -> dict[str, np.ndarray]:
    """The statistics of a step with an `accepted` flag. A byte a draw matters when a step takes nanoseconds."""
    return {"acceptance_rate": routine.cell("accepted").view(np.int8)}


def require_method(method: object) -> Method:
    if not isinstance(method, Method):
        advice = "Pass one such as mc.NUTS() or mc.Metropolis()."
        if isinstance(method, type) and issubclass(method, Method):
            advice = f"Call it: {method.__name__}()."
        raise TypeError(f"{method!r} is not a method. {advice}")
    return method


def require_density(model: Model, names: Names) -> None:
    if not model.terms:
        raise ModelError(
            f"The model has no density, so {', '.join(names)} cannot be updated. Give it log_density, or log_prior "
            "with log_likelihood, or give Gibbs a conditional for every parameter."
        )


def require_continuous(method: Method, model: Model, names: Names) -> None:
    require_density(model, names)
    if integers := [name for name in names if name in model.space.integers]:
        kind, rest = type(method).__name__, tuple(name for name in names if name not in integers)
        advice = f", or use Gibbs({{{rest!r}: {kind}()}})" if rest else ""
        raise ModelError(f"{kind} cannot move the integer `{integers[0]}`. Leave the method out{advice}.")
