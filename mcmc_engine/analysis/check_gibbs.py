"""Geweke's (2004) joint-distribution test, one step at a time.

A right step leaves the joint distribution of parameters and data as it is. Each replicate starts from a fresh draw of
that distribution, so replicates are independent, a slow sweep needs no longer, and a failure points to its step.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.analysis.prior import JointDraws
from mcmc_engine.analysis.verdict import Verdict
from mcmc_engine.arguments import Seed, resolve_seed, whole_number
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.errors import ConvergenceWarning, ModelError, show, warn
from mcmc_engine.methods.base import Method, Names, require_method
from mcmc_engine.methods.gibbs import Gibbs
from mcmc_engine.methods.supplied import compile_conditional, plan_conditional
from mcmc_engine.model.data import clean_data
from mcmc_engine.model.model import Model
from mcmc_engine.model.state import State

_FALSE_ALARMS = 1e-4  # The chance that a right sweep fails.
_MOST_ELEMENTS = 12  # Of each variable, besides its mean.


@dataclass(frozen=True)
class GibbsCheck(Verdict):
    """The outcome of `check_gibbs`. It is true if every step passed."""

    z_scores: dict[str, float]  # For each step, the largest of its test statistics, in standard errors.
    wrong: list[str]

    def __repr__(self) -> str:
        if self.passed:
            return f"Passed: all {len(self.z_scores)} steps keep the joint distribution."
        steps = " and ".join(f"`{name}` (off by {self.z_scores[name]:.0f} standard errors)" for name in self.wrong)
        return (
            f"Failed: the step for {steps} is wrong, or disagrees with how the data were drawn. Look for a scale "
            "passed as its inverse, a variance passed as an sd, or a missing term."
        )


class _Resimulated(Model):
    """A model some of whose data are overwritten in place, so that no compiler may fold them."""

    def __init__(self, model: Model, changing: Mapping[str, ArrayLike]) -> None:
        self._changing = set(changing)
        arguments = model.arguments()
        data = model.given_data(model.conformed(clean_data(changing)))
        arguments.update(data=data, dims=None)
        super().__init__(**arguments)
        for name in changing:
            self.data[name].flags.writeable = True

    @property
    def constant(self) -> set[str]:
        return self.data.keys() - self._changing


def check_gibbs(
    model: Model,
    method: Method,
    simulate: Callable[[Rng], Mapping[str, ArrayLike]] | None = None,
    *,
    replicates: int = 5000,
    seed: Seed = 0,
) -> GibbsCheck:
    """Test that each step of a sweep leaves the model's joint distribution unchanged, and name those that do not.

    Parameters and data are drawn from the model's factors. If it shows none, pass `simulate(rng)`, which returns a
    dict with a draw of every parameter from its prior, and of the observed data given them.
    The result has `.passed`, `.wrong` and `.z_scores`, and a failure also warns.
    """
    from scipy.special import ndtri

    names, count = tuple(model.declared), whole_number("replicates", replicates, least=100)
    streams = np.random.SeedSequence(number := resolve_seed(seed)).spawn(2)
    rng, simulate = Rng.seeded(streams[0]), simulate or _from_factors(model, count + 1, number)
    first = simulate(rng)
    if not isinstance(first, Mapping) or not first.keys() >= set(names):
        raise ModelError(
            f"simulate must return a dict with every parameter ({', '.join(names)}) and the observed data."
        )
    model = _Resimulated(model, {name: value for name, value in first.items() if name not in names})
    blocks = method.blocks(model, names) if isinstance(method, Gibbs) else {names: require_method(method)}
    state = State(model, streams[1])
    steps, redraws = {}, set()
    for block, update in blocks.items():
        plan = update.prepare(model, block) if isinstance(update, Method) else plan_conditional(model, block, update)
        steps[block] = plan.start(state).routine
        if not isinstance(update, Method) and set(block).isdisjoint(compile_conditional(model, block, update).names):
            redraws.add(block)

    density, variables = state.density(), {name: state.arguments[name] for name in first}
    starts, start_densities = [], []
    moves: dict[Names, list[list[np.ndarray]]] = {block: [] for block in blocks}
    try:
        for _ in range(count):
            _load(state, simulate(rng), variables)
            start = state.point.values.copy()
            starts.append({name: _features(value) for name, value in variables.items()})
            start_densities.append(density().log_density)
            for block, routine in steps.items():
                outcomes = []
                for _ in range(2 if block in redraws else 1):
                    _move_to(state, start)
                    routine()
                    outcomes.append(
                        np.concatenate([*(_features(variables[name]) for name in block), [density().log_density]])
                    )
                moves[block].append(outcomes)
    except Exception as error:
        raise state.explain_error(error, 0) from error.__cause__

    before = {name: np.array([start[name] for start in starts]) for name in variables}
    z_scores, wrong = {}, []
    for block, replicated in moves.items():
        old = np.column_stack([*(before[name] for name in block), start_densities])
        others = [features for name, features in before.items() if name not in block]
        z = _z_scores(old, np.array(replicated).swapaxes(0, 1), np.column_stack([np.zeros((count, 0)), *others]))
        z_scores[", ".join(block)] = float(z.max())
        if z.max() > -ndtri(_FALSE_ALARMS / (2 * z.size * len(blocks))):
            wrong.append(", ".join(block))
    result = GibbsCheck(z_scores, wrong)
    if not result.passed:
        warn(repr(result), ConvergenceWarning)
    return result


def _from_factors(model: Model, count: int, seed: int) -> Callable[[Rng], Mapping[str, ArrayLike]]:
    try:
        joint = JointDraws(model, count, seed, "mc.sample_prior(model, ")
    except ModelError as error:
        cause = str(error).partition(". ")[0]
        raise ModelError(
            f"{cause}. Mend that, or pass check_gibbs a function `simulate(rng)` that returns a dict with a draw of "
            f"every parameter ({', '.join(model.declared)}) from its prior, and of the observed data given them."
        ) from None
    if joint.outcomes:
        joint.require_generative()
    tables, draws = {name: joint.parameters[name] for name in model.declared} | joint.outcomes, iter(range(count))

    def simulate(_: Rng) -> dict[str, np.ndarray]:
        draw = next(draws)
        return {name: table[draw] for name, table in tables.items()}

    return simulate


def _move_to(state: State, values: np.ndarray) -> None:
    state.move_to(values)
    state.point.version += 1


def _load(state: State, drawn: Mapping[str, ArrayLike], variables: Mapping[str, np.ndarray]) -> None:
    space = state.model.space
    for name, array in variables.items():
        if name in space.params:
            value = space.admitted(name, space.conform(name, drawn[name], "simulate"))
            if value is None:
                raise ModelError(
                    f"simulate gave {show({name: np.asarray(drawn[name])})}, outside {space.params[name]}."
                )
        else:
            value = clean_data({name: drawn[name]})[name]
            if value.shape != array.shape:
                raise ModelError(f"simulate must give `{name}` one shape; it gave {array.shape}, then {value.shape}.")
        array[...] = value
    if cramped := space.without_room(state.values):
        raise ModelError(f"simulate gave {show(state.values)}, with `{cramped}` outside {space.params[cramped]}.")
    _move_to(state, state.point.values)


def _features(value: np.ndarray) -> np.ndarray:
    flat = value.ravel().astype(float)
    return flat if flat.size == 1 else np.append(flat[:: math.ceil(flat.size / _MOST_ELEMENTS)], flat.mean())


def _centred_ranks(rows: np.ndarray) -> np.ndarray:
    """Priors may have no moments, and ranks always do."""
    from scipy.stats import rankdata

    return rankdata(np.nan_to_num(rows), axis=0) / (len(rows) + 1) - 0.5


def _z_scores(old: np.ndarray, draws: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Differences whose mean is zero if the step is right, alone and times the variables that it is given."""
    new = draws[0]
    old_ranks, new_ranks = np.split(_centred_ranks(np.vstack([old, new])), 2)
    differences = [new_ranks - old_ranks, new_ranks**2 - old_ranks**2]
    if len(draws) == 2:  # An exact draw ignores the old value, so the three are exchangeable, given all the rest.
        with np.errstate(invalid="ignore"):
            differences += [np.sign(new - old), np.sign(np.abs(new - draws[1]) - np.abs(old - draws[1]))]
    stacked = np.nan_to_num(
        np.hstack([*differences, *(item[:, :-1].mean(axis=1, keepdims=True) for item in differences)])
    )
    factors = np.column_stack([np.ones(len(old)), _centred_ranks(others)])
    return np.abs(stacked.T @ factors) / np.sqrt(np.maximum((stacked**2).T @ factors**2, 1e-300))
