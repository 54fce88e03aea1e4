"""Draws labels that meet in linear predictors one at a time, changing each predictor by that label's columns alone."""

import numpy as np

from mcmc_kernels.derived.update import Update, begin, finish
from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.instructions import copy
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.samplers.integers import pick_by_logs
from mcmc_kernels.struct import Indices, Matrix, Routine, Struct, Vector


class Predictor(Struct):
    """The sum over its columns of `matrix[column] * multiples[column, value of the column's label]`."""

    matrix: Matrix
    multiples: Matrix
    columns: Indices  # Those of each label in turn,
    column_starts: Indices  # and where each label's begin.
    current: Vector
    trial: Vector


class PredictorSweep(Routine):
    update: Update
    low: int
    own_terms: Matrix  # For each label and value, the rows that read it alone.
    predictors: list[Predictor]
    evaluation: Routine  # It writes `shared_terms`, from the predictors' `trial`.
    shared_terms: Vector  # Of one element.
    at_values: Matrix  # Two rows of work space: the shared terms at each value, and all the terms.
    openings: int = 0  # Other values that were tried and had any density at all.


@inline
def _move(sweep: PredictorSweep, label: int, old: int, new: int) -> None:
    """Set the predictors' `trial`."""
    for k in range(len(sweep.predictors)):
        predictor = sweep.predictors[k]
        source, trial = predictor.current, predictor.trial
        if predictor.column_starts[label] == predictor.column_starts[label + 1]:
            copy(source, trial)
        for column in predictor.columns[predictor.column_starts[label] : predictor.column_starts[label + 1]]:
            change, entries = (
                predictor.multiples[column, new] - predictor.multiples[column, old],
                predictor.matrix[column],
            )
            for row in range(trial.size):
                trial[row] = source[row] + change * entries[row]
            source = trial


@inline
def _evaluate(sweep: PredictorSweep) -> float:
    invoke(sweep.evaluation)
    return sweep.shared_terms[0] if sweep.shared_terms[0] < np.inf else -np.inf


@PredictorSweep.runs
@kernel
def step(sweep: PredictorSweep) -> None:
    point, shared, totals = sweep.update.point, sweep.at_values[0], sweep.at_values[1]
    labels = point.integers[sweep.update.slots[0] :]
    begin(sweep.update)
    _move(sweep, 0, 0, 0)
    present = _evaluate(sweep)
    for label in range(sweep.update.slots.size):
        old, is_lost, is_allowed = labels[label] - sweep.low, True, False
        for value in range(totals.size):
            shared[value] = present if value == old else -np.inf
            if value != old and sweep.own_terms[label, value] > -np.inf:
                _move(sweep, label, old, value)
                shared[value] = _evaluate(sweep)
                sweep.openings += shared[value] > -np.inf
            totals[value] = shared[value] + sweep.own_terms[label, value]
            is_lost &= totals[value] == -np.inf
            is_allowed |= sweep.own_terms[label, value] > -np.inf
        if is_lost:  # As at a bad start. Its own rows can still be put right.
            copy(sweep.own_terms[label], totals)
        new = pick_by_logs(point.stream, totals) if is_allowed else old
        if new != old:
            _move(sweep, label, old, new)
            for k in range(len(sweep.predictors)):
                copy(sweep.predictors[k].trial, sweep.predictors[k].current)
            labels[label], present = sweep.low + new, shared[new]
    finish(sweep.update)
