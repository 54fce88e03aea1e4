"""Draws from a model's prior, and outcomes given those draws."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mcmc_engine.analysis.cutting import require_fit
from mcmc_engine.analysis.joint import (
    advice_to_draw,
    drawable_outcomes,
    exact_elements,
    is_discrete,
    joint_division,
    require_factors,
    stand_ins,
)
from mcmc_engine.analysis.ordering import NoOrder, is_circular, parents_of
from mcmc_engine.analysis.prior_density import by_chain, improper, require_prior_alone
from mcmc_engine.analysis.replay import Draws
from mcmc_engine.analysis.simulation import Simulation, generator, repeated
from mcmc_engine.analysis.supplied import Supplied, derived_function
from mcmc_engine.arguments import Seed, resolve_seed, whole_number
from mcmc_engine.chains.trace import Trace, data_groups, dataset, groups_of, to_arviz
from mcmc_engine.compiler.graph.leaves import as_node, inputs_of
from mcmc_engine.compiler.graph.rewriting import substitute
from mcmc_engine.compiler.passes.factors import Factor
from mcmc_engine.errors import ModelError, show, warn
from mcmc_engine.model.binding import Function
from mcmc_engine.model.data import blame_data
from mcmc_engine.model.division import coverage
from mcmc_engine.model.model import Model
from mcmc_engine.model.supports import LARGEST_INTEGER, Support
from mcmc_kernels import transforms

_TOO_WIDE = "The prior may be so wide that this overflows: narrow it."


def sample_prior(
    model: Model,
    trace: "Trace | None" = None,
    draws: int = 1000,
    seed: Seed = None,
    *,
    prior: Function | None = None,
    function: Function | None = None,
) -> Trace:
    """A trace with the groups `prior` and `prior_predictive`, which are added to `trace` if that is given.

    Each variable is drawn from its factor, and a parameter within its support. Where that would not be exact, a chain
    samples the prior.

    Parameters
    ----------
    prior
        For parameters that have no proper prior. It takes `rng` and data by name, and returns a dict of draws.
    function
        For outcomes that have no factor. It is called as `predict` calls its own.
    """
    if not isinstance(model, Model):
        raise TypeError(f"sample_prior takes a Model first; got {type(model).__name__}.")
    count, number = whole_number("draws", draws, least=1), resolve_seed(seed)
    joint = JointDraws(model, count, number, "mc.sample_prior(model, ", prior, function)
    if joint.failures:
        warn(f"{joint.failures} Their outcomes are NaN.")
    groups, lead = {} if trace is None else groups_of(trace), {"chain": range(1), "draw": range(count)}
    for name, arrays in (("prior", joint.parameters | joint.derived), ("prior_predictive", joint.outcomes)):
        if arrays:
            groups[name] = dataset(
                model.labels, {own: table[None] for own, table in arrays.items()}, lead, {"seed": number}
            )
    return to_arviz(data_groups(model) | groups if trace is None else groups)


class JointDraws:
    """Independent draws of the parameters and the outcomes, each with an axis of draws first.

    `call` is how the user's call begins, for a message that shows which function to add to it.
    """

    def __init__(
        self,
        model: Model,
        count: int,
        seed: int,
        call: str,
        prior: Function | None = None,
        function: Function | None = None,
    ) -> None:
        self._fitted, self._model = model, model.with_other_data({})
        self._count, self._seed, self._call = count, seed, call
        self._data_in_prior: set[str] = set()  # The outcomes that a prior reads. It takes them as they were observed.
        given = self._from_function(prior) if prior else {}
        if given.keys() != model.declared.keys():
            require_prior_alone(model, call)
        outcomes = [] if function else drawable_outcomes(model, f"{call}function=draw)")
        self._stand_ins = stand_ins(model, self._model, model.division.outcomes)
        self._division = joint_division(model, self._model, self._stand_ins, model.division.terms)
        require_factors(model, self._division, outcomes, f"{call}function=draw)")
        self._censored = [
            name for name in outcomes if not exact_elements(model.division.of(name), model.data[name].shape).all()
        ]
        try:
            values = self._in_order(given, outcomes)
        except NoOrder as refusal:
            name, reason = refusal.args
            if name in outcomes:
                raise advice_to_draw(model, name, reason, f"{call}function=draw)") from None
            if given:
                raise ModelError(
                    f"`{name}` cannot be drawn in order, since {reason}. Have `prior` draw it too."
                ) from None
            given, self._data_in_prior = by_chain(self._model, self._division, count, seed, call)
            values = self._in_order(given, outcomes)
        self.parameters = {name: values[name] for name in model.declared}
        self.outcomes = {
            name: values[name].astype(np.int64) if is_discrete(self._division.of(name)) else values[name]
            for name in outcomes
        }
        if self._is_failed.any():
            self.outcomes = {
                name: np.where(self._is_failed, np.nan, table.T).T for name, table in self.outcomes.items()
            }
        self._finish(function)

    @property
    def failures(self) -> str | None:
        """A sentence on the draws whose outcomes are NaN, if there are any."""
        return (
            f"In {self._is_failed.sum():,} of {self._count:,} draws, {self._failure}" if self._is_failed.any() else None
        )

    def data(self, draw: int) -> dict[str, np.ndarray]:
        """The outcomes of one draw, to replace the model's. They have its missing values."""
        gaps = self._fitted.gaps.elements
        return {
            name: np.where(gaps[name], np.nan, table[draw]) if name in gaps else table[draw]
            for name, table in self.outcomes.items()
            if name in self._model.data
        }

    def require_generative(self) -> None:
        """Refuse a model whose posterior, given simulated data, is not that of the process that made them."""
        if self.failures:
            raise ModelError(self.failures)
        if not self.data(0):
            raise ModelError("The model has no outcome to simulate. Put the observations in `data`.")
        if self._censored:
            raise ModelError(
                f"An indicator says which values of `{self._censored[0]}` are censored, so simulated ones cannot be. "
                "Give the limits instead, as in `logpdf.censored(family, x, ..., upper=limit)`."
            )
        if self._data_in_prior:
            raise ModelError(
                f"The prior reads `{min(self._data_in_prior)}`, so it would change with each simulated data set. Put "
                "what it needs, such as a mean or a scale, in the data as a number of its own."
            )

    def _finish(self, function: Function | None) -> None:
        model, imputations = self._model, self._fitted.gaps.imputations
        varying = self.outcomes.keys() & imputations.keys()
        for name in varying:
            self.parameters[imputations[name].parameter] = self.outcomes[name].reshape(self._count, -1)[
                :, imputations[name].places
            ]
        draws = self._as_draws(self.parameters | {name: self.outcomes[name] for name in varying})
        derived = derived_function(model)
        self.derived = {name: table[0] for name, table in derived.at(draws, varying=varying).items()} if derived else {}
        if function:
            draws = self._as_draws(self.parameters | self.derived)
            drawn = Supplied(model, function, "function", self.derived).at(draws, self._seed)
            self.outcomes = {name: table[0] for name, table in drawn.items()}

    def _as_draws(self, tables: Mapping[str, np.ndarray]) -> Draws:
        return Draws({name: table[None] for name, table in tables.items()}, 1, self._count)

    def _from_function(self, prior: Function) -> dict[str, np.ndarray]:
        space, drawn = self._model.space, {}
        supplied = Supplied(self._model, prior, "prior", ())
        if taken := [name for name in supplied.taken if name in space.params]:
            raise ModelError(f"prior takes the parameter `{taken[0]}`, but it can take only `rng` and data.")
        for name, (table,) in supplied.at(self._as_draws({}), (self._seed + 1) % 2**63).items():
            rows = [space.conform(name, row, "prior") for row in table]
            inside = [space.admitted(name, row) for row in rows]
            for row, admitted in zip(rows, inside, strict=True):
                if admitted is None:
                    raise ModelError(f"prior gave {show({name: row})}, outside {space.params[name]}.")
            drawn[name] = np.array(inside, np.int64 if name in space.integers else float)
        for name in drawn:
            if absent := set(space.params[name].parents) - drawn.keys():
                raise ModelError(f"prior draws `{name}`, so it must draw its bound `{min(absent)}` too.")
        for draw in range(self._count if any(space.params[name].parents for name in drawn) else 0):
            if broken := space.without_room(values := {name: table[draw] for name, table in drawn.items()}):
                raise ModelError(f"prior gave {show(values)}, which breaks a bound of `{broken}`.")
        return drawn

    def _in_order(self, given: Mapping[str, np.ndarray], outcomes: Sequence[str]) -> dict[str, np.ndarray]:
        division, values, unknown = self._division, dict(given), {}
        wanted = {name: support for name, support in self._model.params.items() if name not in given}
        self._require_no_plain_terms(wanted)
        uniform = np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=(1, 3)))
        example = next(self._model.examples())
        for name, support in wanted.items():
            counts = coverage(division.of(name), support.size).reshape(support.shape)
            if counts.max() > 1:
                raise NoOrder(name, "it has two factors")
            require_fit(division.of(name), support)
            values[name] = self._flat(name, support, counts == 0, example[name], uniform)
            unknown[name] = counts == 1
        for name, array in self._stand_ins.items():
            values[name] = repeated(name, array, self._count, writeable=name in outcomes)
            if name in outcomes:
                unknown[name] = coverage(division.of(name), array.size).reshape(array.shape) == 1
        factors = [factor for factor in division.factors if factor.variable in unknown]
        factors = [self._given_the_data(factor, factors) for factor in factors]
        hint = blame_data(self._fitted.suspect_data()) or _TOO_WIDE
        simulation = Simulation(wanted, generator(self._seed), self._count, hint, is_prior=True)
        simulation.fill(factors, values, unknown)
        self._is_failed, self._failure = simulation.is_failed, simulation.failure
        return values

    def _require_no_plain_terms(self, wanted: Collection[str]) -> None:
        division = self._division
        is_traced = division.base in division.terms
        names = division.parameters_in(division.remainder(division.base)) if is_traced else list(self._model.params)
        for name in names:
            if name in wanted:
                raise NoOrder(name, f"{division.base} has terms in it that are no factor")

    def _flat(
        self, name: str, support: Support, is_flat: np.ndarray, harmless: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draws of the elements that have no factor, and a harmless value for the others."""
        table = np.empty((self._count, *support.shape), np.int64 if support.kind == transforms.INTEGER else float)
        table[...] = harmless
        if not is_flat.any():
            return table
        low, high = support.low[is_flat], support.high[is_flat]
        if support.parents or support.kind not in (
            transforms.REAL,
            transforms.BOUNDED,
            transforms.PERIODIC,
            transforms.INTEGER,
        ):
            raise NoOrder(name, "it has no factor")
        if np.max(high - low) >= (LARGEST_INTEGER if support.kind == transforms.INTEGER else np.inf):
            raise improper(name, self._call)
        size = (self._count, len(low))
        if support.kind == transforms.INTEGER:
            table[:, is_flat] = rng.integers(low.astype(int), high.astype(int), size, endpoint=True)
        else:
            table[:, is_flat] = rng.uniform(low, high, size)
        return table

    def _given_the_data(self, factor: Factor, factors: Sequence[Factor]) -> Factor:
        """A prior that is scaled by its own outcome, as `10 * y.std()` is, takes that as it was observed."""
        read = parents_of(factor) & self._stand_ins.keys()
        if factor.variable not in self._model.params or not read or not is_circular(factor, factors, read):
            return factor
        self._data_in_prior |= read
        nodes = list(factor.parameters.values())
        observed = {node: as_node(self._model.data[name]) for name, node in inputs_of(nodes).items() if name in read}
        return factor._replace(parameters=dict(zip(factor.parameters, substitute(nodes, observed), strict=True)))
