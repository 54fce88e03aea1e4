"""Draws what is unknown at each draw of a posterior: new groups, missing values and outcomes."""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice

import numpy as np

from mcmc_engine.analysis.conditioning import can_condition
from mcmc_engine.analysis.cutting import require_fit
from mcmc_engine.analysis.joint import (
    advice_to_draw,
    drawable_outcomes,
    is_discrete,
    joint_division,
    likely_outcome,
    require_factors,
    stand_ins,
    why_no_factor,
)
from mcmc_engine.analysis.new_rows import absent_indicators, absent_outcomes, stale_arrays
from mcmc_engine.analysis.ordering import NoOrder, Step, parents_of
from mcmc_engine.analysis.replay import Draws
from mcmc_engine.analysis.simulation import Simulation, generator, repeated
from mcmc_engine.analysis.supplied import Supplied, derived_function
from mcmc_engine.compiler.functions.bound import Bound
from mcmc_engine.compiler.passes.factors import unguarded
from mcmc_engine.errors import ModelError
from mcmc_engine.model.data import blame_data
from mcmc_engine.model.division import Division, coverage
from mcmc_engine.model.model import Model
from mcmc_engine.model.supports import Real

LABEL = "The prediction"
_CALL = "mc.predict(trace, model, draw)"
_MOST_SHAPES = 8


class Prediction:
    """`model` is `fitted` with the data that are `given` replaced. It is not compiled for them."""

    def __init__(
        self,
        fitted: Model,
        model: Model,
        given: Collection[str],
        draws: Draws,
        seed: int,
        *,
        replaces_rows: bool = False,
    ) -> None:
        self._fitted, self.model, self._given, self._draws, self._seed = fitted, model, given, draws, seed
        self._count, self._replaces_rows = draws.chains * draws.length, replaces_rows

    def by_function(
        self, supplied: Supplied, unknown: Mapping[str, np.ndarray], imputed: Collection[str], is_new: bool
    ) -> dict[str, np.ndarray]:
        draws, derived = self._draws, derived_function(self.model)
        wanted = [
            name for name in self._fitted.derived_names() if name in supplied.taken and name not in self.model.data
        ]
        read = {*supplied.taken, *(derived.taken if derived and wanted else ())}
        if not read.isdisjoint(unknown):
            draws = draws.updated(self._new_groups(unknown))
        if derived and wanted and not self._may_keep(derived, wanted, is_new):
            values = derived.at(draws, varying=imputed)
            draws = draws.updated({name: values[name] for name in wanted})
        return supplied.at(draws, self._seed, varying=imputed)

    def _may_keep(self, derived: Supplied, wanted: Sequence[str], is_new: bool) -> bool:
        """If `keep` left out what they come from, the trace's own will do, unless they read data that have changed."""
        held, written = self._draws.variables, self._fitted.written["derived"].function
        is_computable = all(name in held or name in self.model.data for name in derived.taken)
        reads_data = not self.model.data.keys().isdisjoint(derived.taken) or (
            isinstance(written, Bound) and written.objects
        )
        return not is_computable and not (is_new and reads_data) and all(name in held for name in wanted)

    def _new_groups(self, unknown: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        fitted = self._fitted.division
        labels = [label for label in fitted.terms if any(item.variable in unknown for item in fitted.in_term(label))]
        outcomes = [name for name in fitted.outcomes if any(name in self._fitted.written[own].names for own in labels)]
        division, arrays = self._joint(outcomes, labels)
        values = self._fill(division, arrays, unknown, ())
        return {name: self._by_chain(values[name]) for name in unknown}

    def by_factors(self, unknown: Mapping[str, np.ndarray], imputed: Collection[str]) -> dict[str, np.ndarray]:
        outcomes = drawable_outcomes(self._fitted, _CALL)
        if not outcomes:
            base = self._fitted.base
            reason = why_no_factor(base) if base else "the model has no density"
            raise advice_to_draw(self._fitted, likely_outcome(self._fitted, base), reason, _CALL)
        division, arrays = self._joint(outcomes, self._fitted.division.terms)
        gaps = {name: np.isnan(self.model.data[name]) for name in outcomes}
        unknown = {**unknown, **{name: mask for name, mask in gaps.items() if mask.any() and name not in imputed}}
        values, predicted = self._fill(division, arrays, unknown, outcomes), {}
        for name in outcomes:
            if gaps[name].all():
                table = values[name]
            else:  # Each value that is known is drawn again, given the others as they are.
                table = np.array(values[name])
                steps = [Step(factor, factor.rows_meeting(~gaps[name])) for factor in division.of(name)]
                self._simulation.run([step for step in steps if step.rows.size], values, {name: table}, {})
                table[:, gaps[name]] = values[name][:, gaps[name]]
            predicted[name] = self._by_chain(
                table.astype(np.int64, copy=False) if is_discrete(division.of(name)) else table
            )
        return predicted

    def _joint(self, outcomes: Sequence[str], labels: Collection[str]) -> tuple[Division, dict[str, np.ndarray]]:
        """And a stand-in for each outcome. One that was left out gets the first shape with which the density works."""
        first_error, start = None, self.model
        left_out = [name for name in outcomes if name not in self._given]
        options = absent_outcomes(self._fitted, start, left_out, replaces_rows=self._replaces_rows)
        stale = sorted(stale_arrays(self._fitted, start, self._given).intersection(start.taken).difference(outcomes))
        for absent in islice(options, _MOST_SHAPES):
            indicators = absent_indicators(self._fitted, start, absent, stale)
            self.model = start.with_other_data(start.with_labels(absent | indicators))
            arrays = stand_ins(self._fitted, self.model, outcomes)
            try:
                division = joint_division(self._fitted, self.model, arrays, labels)
            except ModelError as error:
                first_error = first_error or error
                continue
            if all(division.of(name) for name in outcomes):
                return division, arrays
            if not stale and not first_error:
                require_factors(self._fitted, division, outcomes, _CALL)
        remedy = f"Give {', '.join(stale)} for the new rows too." if stale else "Give the outcomes too, as NaN."
        raise ModelError(
            f"The density does not fit the new data. {remedy}" + (f"\n{first_error}" if first_error else "")
        )

    def _fill(
        self,
        division: Division,
        arrays: Mapping[str, np.ndarray],
        unknown: Mapping[str, np.ndarray],
        outcomes: Collection[str],
    ) -> dict[str, np.ndarray]:
        """The values of the unknown variables, of these outcomes, and of all that their factors read."""
        names = {*unknown, *outcomes}
        factors = [factor for factor in division.factors if factor.variable in names]
        for name, mask in unknown.items():
            self._require_factors(division, name, mask)
        values = {}
        for name in sorted(names.union(*map(parents_of, factors))):
            if name in arrays and name not in self._draws.variables:
                values[name] = repeated(name, arrays[name], self._count, writeable=name in unknown)
            else:
                shape = self.model.params[name].shape if name in self.model.params else arrays[name].shape
                self._draws.require(name, shape, LABEL)
                values[name] = self._draws.read(name).reshape(self._count, *shape)
        hint = blame_data(
            {name: self.model.data[name] for name in self.model.taken - {*arrays} if name in self.model.data}
        )
        self._simulation = Simulation(self.model.params, generator(self._seed), self._count, hint, is_prior=False)
        try:
            for name in unknown.keys() & self.model.params.keys():
                require_fit(division.of(name), self.model.params[name])
            self._simulation.fill(factors, values, unknown)
        except NoOrder as refusal:
            raise self._cannot_draw(*refusal.args) from None
        return values

    def _require_factors(self, division: Division, name: str, unknown: np.ndarray) -> None:
        factors = division.of(name)
        if (counts := coverage(factors, unknown.size)[unknown.ravel()]).max() > 1:
            raise self._cannot_draw(name, "it has two factors")
        if counts.min() == 0:
            place = list(map(int, np.argwhere(unknown)[counts.argmin()]))
            raise self._cannot_draw(name, f"its element {place} has no value and no factor")
        support = self.model.params.get(name)
        for factor in factors:
            is_split = np.intersect1d(factor.rows_meeting(unknown), factor.rows_meeting(~unknown)).size
            if is_split and not (can_condition(factor) and (support is None or isinstance(support, Real))):
                raise self._cannot_draw(name, "one variate of its factor holds known and unknown elements together")
        base = division.base
        if base in division.terms and name in division.parameters_in(unguarded(division.remainder(base))):
            raise self._cannot_draw(name, f"{base} has terms in it that are no factor")

    def _cannot_draw(self, name: str, reason: str) -> ModelError:
        if name not in self.model.params:
            return advice_to_draw(self._fitted, name, reason, _CALL)
        return ModelError(
            f"`{name}` cannot be drawn for a new group, since {reason}. Give it a prior that is a call of `logpdf` in "
            "log_prior, or fit the model with the new groups among its coords."
        )

    def _by_chain(self, table: np.ndarray) -> np.ndarray:
        return table.reshape(self._draws.chains, self._draws.length, *table.shape[1:])
