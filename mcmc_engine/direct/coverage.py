"""Judges, from a survey of the target, whether a proposal reaches all of its mass."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from mcmc_engine.direct.exploration import Survey
from mcmc_engine.direct.pointwise import Pointwise
from mcmc_engine.direct.proposals import Proposal
from mcmc_engine.direct.ratios import Pilot, PoorProposal
from mcmc_engine.errors import ModelError

_LOST_SHARE, _LOST_DRAWS = 1e-6, 0.1  # The most of the target that may be out of reach: the lesser of the two.
_MISSING_DRAWS = 40  # A region that is due this many draws is all but never left empty by chance.
_MOST_PAIRED = 6  # Coordinates whose sums and differences are examined.
_UNSEEN_WEIGHT = np.log(10)  # A log-weight this far above every draw's is of a kind that the draws do not represent.
_KEPT = 256
_REMEDY = (
    "Use a proposal that covers it. If you mean to cut the target off, pass support=(low, high), or return -np.inf "
    "there."
)


def _projections(rows: np.ndarray, drawn: np.ndarray) -> Iterator[np.ndarray]:
    """Numbers in which the edges of common regions show: boxes, triangles, simplices, discs and rings."""
    yield from rows.T
    if rows.shape[1] > 1:
        yield rows.sum(axis=1)
        yield np.linalg.norm(rows, axis=1)
        yield np.linalg.norm(rows - (drawn.min(axis=0) + drawn.max(axis=0)) / 2, axis=1)
        for first, second in combinations(rows.T[:_MOST_PAIRED], 2):
            yield first - second
            yield first + second


def _never_drawn(pilot: Pilot, survey: Survey) -> np.ndarray:
    """The share of each part of the survey where a formula gives the proposal a density, but its draws do not go.

    A user's formula may go on past the edge of the proposal, as `-x` does for an exponential. That shows as a gap
    among the draws, or beyond them, to which the formula promises many more draws than chance could have kept out. The
    draws that chance may have kept out are taken to lie where they would cover the most of the target.
    """
    drawn, starts, ends = (
        points.reshape(len(points), pilot.points[0].size).astype(float)
        for points in (pilot.points, survey.points, survey.ends)
    )
    lost = np.zeros(len(starts))
    for values, start, end in zip(*(_projections(rows, drawn) for rows in (drawn, starts, ends)), strict=True):
        values = np.sort(values)
        gaps = np.searchsorted(values, start, side="left")
        empty = (gaps == np.searchsorted(values, end, side="right")) & (survey.shares > 0) & (survey.draws_due > 0)
        for gap in np.flatnonzero(np.bincount(gaps[empty], survey.draws_due[empty]) > _MISSING_DRAWS):
            parts = np.flatnonzero(empty & (gaps == gap))
            parts = parts[np.argsort(survey.draws_due[parts] / survey.shares[parts])]
            due = survey.draws_due[parts]
            lost[parts] = np.maximum(lost[parts], np.clip((np.cumsum(due) - _MISSING_DRAWS) / due, 0, 1))
    return lost


def require_coverage(proposal: Proposal, pilot: Pilot, survey: Survey, size: int) -> np.ndarray:
    """The share of the target that the proposal cannot reach, in each part of the survey. It must be negligible."""
    with np.errstate(over="ignore"):
        lost = survey.outside if proposal.knows_support else np.maximum(survey.outside, _never_drawn(pilot, survey))
    shares = survey.shares * lost
    if shares.sum() > min(_LOST_SHARE, _LOST_DRAWS / max(size, 1)):
        # Of the points that matter, the nearest says the most about where the edge is.
        points = survey.points[shares >= min(shares.max(), _LOST_SHARE) / 2]
        distances = np.abs((points - proposal.centre) / proposal.spread).reshape(len(points), -1).max(axis=1)
        raise ModelError(
            f"The target has mass that the proposal cannot reach: at x = {points[distances.argmin()]}, log_density "
            f"is finite, but the proposal never draws there. {_REMEDY}"
        )
    return shares


def require_visited(survey: Survey, largest_log_weight: float, ess: float) -> None:
    """Refuse draws that missed more of the target than their standard errors allow for, such as a distant mode."""
    shares = survey.shares * (survey.outside | (survey.log_ratios > largest_log_weight + _UNSEEN_WEIGHT))
    if shares.sum() > 2 / np.sqrt(ess):
        point = survey.points[shares.argmax()]
        raise PoorProposal(
            f"The target has mass that the proposal cannot reach in this many draws: near x = {point}, the weight is "
            f"far above that of any draw. {_REMEDY}",
            point,
        )


class Unreached(NamedTuple):
    """Points that stand for the little mass that is out of reach. It can still be all of a rare event."""

    points: np.ndarray
    shares: np.ndarray

    @classmethod
    def among(cls, survey: Survey, shares: np.ndarray) -> Self:
        """Every so many of the parts with a share, each standing for those up to the next."""
        parts = np.flatnonzero(shares)
        firsts = np.arange(0, len(parts), 1 + len(parts) // _KEPT)
        return cls(survey.points[parts[firsts]], np.add.reduceat(shares[parts], firsts))

    def require_no_effect(self, function: Pointwise, mean: np.ndarray, error: np.ndarray) -> None:
        """Refuse an expectation that this mass would move by more than its standard error."""
        offsets = function(self.points, lenient=True) - mean
        effects = np.einsum("i,i...->i...", self.shares, np.where(np.isfinite(offsets), offsets, 0))
        if np.any(np.abs(effects.sum(axis=0)) > error + 1e-9 * np.abs(mean)):
            point = self.points[np.abs(effects).reshape(len(effects), -1).max(axis=1).argmax()]
            raise ModelError(
                f"The target has mass that the proposal cannot reach, as at x = {point}, and the expectation of f "
                f"depends on it. {_REMEDY}"
            )
