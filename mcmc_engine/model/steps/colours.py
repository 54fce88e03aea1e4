"""Integers of which each row reads few, as on a lattice. Those that share no row have one colour, and move together."""

from collections.abc import Sequence

import numpy as np

from mcmc_engine.compiler.graph.assembly import pack
from mcmc_engine.model.state import State, read_only, scratch
from mcmc_engine.model.steps.base import BoundStep, DerivedStep, new_update
from mcmc_engine.model.steps.latents import Latent
from mcmc_engine.model.steps.program import Program, Underivable
from mcmc_engine.model.steps.subject import arguments_of
from mcmc_kernels.derived.colours import ColouredSweep, colour
from mcmc_kernels.struct import fixed, own, zeros

_FEW_COLOURS = 16  # More are worth having only if each has several members.
_FEWEST_MEMBERS = 4
_MOST_TRIED = 32  # Values. A wider range is walked.


def first_scales(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Of a random walk on integers."""
    return own(np.clip((high - low) / 10, 1, 100))


class ColouredStep(DerivedStep):
    is_latent = True

    def __init__(self, latent: Latent) -> None:
        from scipy.sparse import vstack

        if not latent.rows or any(rows.reads is None for rows in latent.rows):
            raise Underivable
        reads = vstack([rows.reads for rows in latent.rows], format="csr")
        self._by_element, colours = reads.T.tocsr(), np.zeros(latent.size, np.int64)
        row_starts, rows = fixed(self._by_element.indptr, np.int64), fixed(self._by_element.indices, np.int64)
        element_starts, elements = fixed(reads.indptr, np.int64), fixed(reads.indices, np.int64)
        colour(row_starts, rows, element_starts, elements, colours, np.zeros_like(colours))
        self._rows, self._row_starts = rows, row_starts
        count = int(colours.max()) + 1
        if count > max(_FEW_COLOURS, latent.size // _FEWEST_MEMBERS):
            raise Underivable
        self._members, self._starts = np.argsort(colours, kind="stable"), np.append(0, np.cumsum(np.bincount(colours)))
        self._low, self._high = (fixed(bound.ravel(), np.int64) for bound in (latent.support.low, latent.support.high))
        widest = int((self._high - self._low).max()) + 1
        self.names, self.is_walk = (latent.name,), widest > _MOST_TRIED
        self._tried = 2 if self.is_walk else widest
        self._program = Program([pack([rows.part.rows() for rows in latent.rows])], changing=[latent.source])
        self.evaluations = count * self._tried
        self.name = "local walk" if self.is_walk else "coloured sweep"
        how = "takes a step of a random walk" if self.is_walk else "is drawn exactly"
        self.reason = f"Each element {how} by its own rows alone, in {count} set(s) of elements that share no row."

    def sets(self, size: int) -> Sequence[np.ndarray]:
        return np.split(self._members, self._starts[1:-1])

    def bind(self, state: State) -> BoundStep:
        bound, size = self._program.bind(arguments_of(state)), self._members.size
        update, row_values = new_update(state, self.names, bound.setup), bound.outputs[0].reshape(-1)
        routine = ColouredSweep(
            update=update,
            evaluation=bound.routine,
            row_values=row_values,
            members=fixed(self._members, np.int64),
            colour_starts=fixed(self._starts, np.int64),
            rows=self._rows,
            row_starts=self._row_starts,
            low=self._low,
            high=self._high,
            is_walk=self.is_walk,
            sums=scratch((size, self._tried)),
            old_values=read_only(zeros(size, np.int64)),
            scales=first_scales(self._low, self._high),
        )

        def log_density(elements: np.ndarray) -> float:
            bound.routine()
            return row_values[self._by_element[elements].indices].sum()

        return BoundStep(routine, update, log_density)
