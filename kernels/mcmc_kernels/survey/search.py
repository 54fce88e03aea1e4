"""Climbs from many places, and keeps a list of the peaks with a rough mass for each.

Half the effort goes on climbs from any place. The rest screens far more places, at three evaluations each, and climbs
only from those where the density does not rise toward a known peak.
"""

import math

import numpy as np

from mcmc_kernels.jit import inline, kernel, subroutine
from mcmc_kernels.native.instructions import copy
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.random.stream import below
from mcmc_kernels.struct import Indices, Matrix, Routine, Struct, Vector
from mcmc_kernels.survey.climbers import Climber, height_of_trial
from mcmc_kernels.survey.scatter import AROUND, LOGARITHMIC, MIRRORED, NEAR, PRIOR, REDRAWN, WIDE, Scatter, draw
from mcmc_kernels.transforms import shortest_way

RUNAWAY = -1e200  # The log mass of a peak that is no peak: the density is flat there, or rises for ever.

_SOURCES, _WITHOUT_PEAKS = (NEAR, PRIOR, PRIOR, PRIOR, WIDE, WIDE, REDRAWN, REDRAWN, AROUND, AROUND, MIRRORED), 6
_FEWEST_TRIALS = 150  # That the budget would allow, at one evaluation for each place.
_MOST_LEGS = 7
_MANY_CLIMBS = 300  # After so many, any peak that is left has a small basin, and only more places will find it.
_FIRST_CLIMBS, _FIRST_BATCH = 3, 12  # These stop at no known peak, and each is from the best of so many places.
_FEWEST_CLIMBS = 8  # One that is behind the highest peak may take this share of the evaluations.
_BLIND_SHARE = 0.5  # From far enough away, the density rises toward every peak.
_LEAST_YIELD = 0.25  # The share of a gain in height that must show in the mass. In the neck of a funnel none does.
# From so many coordinates, correlations make the log of a mass uncertain by 1 for each. A climb that ends short of a
# top must beat the first, from near the origin, by more than that.
_DOUBTFUL = 64
_FIRST_STEP, _HIGHEST_POWER = 0.01, 4.5
_VALLEY, _VALLEY_POINTS = 1.0, 7  # The least depth that parts two peaks, and where it is looked for.
_FAR_LOG, _FARTHEST_LOG, _FLAT = 32.0, 300.0, 1e22
_RUGGED, _BUNCH = 4, 10  # Summits; and runners-up.
_NEW_LEAD, _PATIENCE = 5.0, 3  # In log mass; and a factor on the evaluations that it took to find such a leader.
_SAME_HEIGHT = 0.03  # Peaks that are so alike are most likely one, with other labels.
_FRUITLESS = 200  # Trials, after which wide draws reach much further if none has found any density.
_HOPELESS = 1000


class Peaks(Struct):
    """The row after the last is for the climb in hand."""

    count: int = 0
    positions: Matrix
    scales: Matrix
    heights: Vector
    log_masses: Vector
    at_top: Indices  # 1 if the climb ended there.
    given: Indices  # 1 if one of the user's starts led to it.


class Search(Routine):
    """After an exception it may be run again, and goes on with its next trial."""

    climber: Climber
    scatter: Scatter
    peaks: Peaks
    starts: Matrix  # These are climbed first,
    given: int  # and so many of them are the user's.
    place: Vector
    budget: int  # Evaluations,
    longer: int  # those if there is a second peak,
    most: int  # and the most that it may take on a rugged density, or for a long climb.
    summits: int = 0  # Peaks that were climbed to the top, and were not as high as another.
    latest_summit: int = 0  # The evaluations up to the finding of the last,
    latest_leader: int = 0  # and of the heaviest peak.
    trials: int = 0
    climbs: int = 0
    blind: int = 0  # The evaluations of climbs that were made wherever they started.


@subroutine
def _height_between(search: Search, position: Vector, k: int, share: float) -> float:
    target, peak = search.climber.target, search.peaks.positions[k]
    for i in range(position.size):
        target.trial[i] = position[i] + share * shortest_way(peak[i] - position[i], target.periods[i])
    search.climber.evaluations += 1
    return height_of_trial(target)


@subroutine
def _nearest(search: Search, position: Vector) -> int:
    peaks, periods, nearest, least = search.peaks, search.climber.target.periods, 0, np.inf
    for k in range(peaks.count):
        distance = 0.0
        for i in range(position.size):
            distance += (shortest_way(peaks.positions[k, i] - position[i], periods[i]) / peaks.scales[k, i]) ** 2
        if distance < least:
            nearest, least = k, distance
    return nearest


@inline
def _heaviest(peaks: Peaks) -> int:
    best = 0
    for k in range(peaks.count):
        if peaks.log_masses[k] > peaks.log_masses[best]:
            best = k
    return best


@subroutine
def _leads_to_known_peak(search: Search, position: Vector, height: float) -> bool:
    """Whether the density rises toward the nearest, and no faster than a low power of the distance would."""
    if search.peaks.count == 0:
        return False
    k = _nearest(search, position)
    depth = search.peaks.heights[k] - height
    if depth < 0:
        return False
    gain = _height_between(search, position, k, _FIRST_STEP) - height
    if not 0 <= gain <= _HIGHEST_POWER * _FIRST_STEP * depth:
        return False
    return search.climbs >= _MANY_CLIMBS or _height_between(search, position, k, 0.5) >= height + gain


@inline
def _is_same_peak(search: Search, new: int, k: int) -> bool:
    peaks = search.peaks
    floor = min(peaks.heights[new], peaks.heights[k]) - _VALLEY
    for point in range(_VALLEY_POINTS):
        # Uneven shares, from the middle on, so that evenly spaced peaks cannot hide the valleys between them.
        share = (0.5 + 0.618034 * point) % 1
        if _height_between(search, peaks.positions[new], k, share) < floor:
            return False
    return True


@inline
def _copy_peak(peaks: Peaks, source: int, to: int) -> None:
    copy(peaks.positions[source], peaks.positions[to])
    copy(peaks.scales[source], peaks.scales[to])
    peaks.at_top[to] = peaks.at_top[source]
    peaks.heights[to], peaks.log_masses[to] = peaks.heights[source], peaks.log_masses[source]


@inline
def _record(search: Search, is_given: bool) -> None:
    peaks, new = search.peaks, search.peaks.count
    peaks.at_top[new] = search.climber.at_top
    if peaks.log_masses[new] > peaks.log_masses[_heaviest(peaks)] + _NEW_LEAD:
        search.latest_leader = search.climber.evaluations
    for k in (_nearest(search, peaks.positions[new]), _heaviest(peaks)):
        if k < new and _is_same_peak(search, new, k):
            peaks.at_top[new] |= peaks.at_top[k]
            if peaks.log_masses[new] > peaks.log_masses[k]:
                _copy_peak(peaks, new, k)
            peaks.at_top[k] |= search.climber.at_top
            peaks.given[k] |= is_given
            return
    peaks.given[new], is_summit = is_given, search.climber.at_top
    for k in range(new):
        is_summit &= abs(peaks.heights[k] - peaks.heights[new]) > _SAME_HEIGHT
    if is_summit:
        search.summits, search.latest_summit = search.summits + 1, search.climber.evaluations
    if new + 1 < peaks.heights.size:
        peaks.count += 1
        return
    lightest = new
    for k in range(new):
        if not peaks.given[k] and peaks.log_masses[k] < peaks.log_masses[lightest]:
            lightest = k
    _copy_peak(peaks, new, lightest)


@inline
def _log_mass(search: Search) -> float:
    """That of a normal with the climber's height and scales, up to a constant."""
    climber, total = search.climber, search.climber.height - search.climber.excess_fall
    for i in range(climber.scales.size):
        size = abs(climber.position[i]) if search.scatter.kinds[i] == LOGARITHMIC else 0.0
        if climber.scales[i] > _FLAT or size > (_FARTHEST_LOG if climber.at_top else _FAR_LOG):
            return RUNAWAY
        total += math.log(climber.scales[i])
    return max(total, RUNAWAY)


@subroutine
def _climb(search: Search, is_given: bool) -> None:
    """The climb stops where the mass does, since the highest point of a hierarchy is the neck of its funnel."""
    climber, peaks, new = search.climber, search.peaks, search.peaks.count
    best, most_mass, before = _heaviest(peaks), RUNAWAY, climber.evaluations
    is_known = new > 0 and peaks.log_masses[best] > RUNAWAY
    for i in range(climber.scales.size):
        climber.scales[i] = 0.3 * min(peaks.scales[best, i] if is_known else 1.0, climber.target.periods[i] / 4)
    search.climbs += 1
    noise = 2 + 0.5 * math.sqrt(climber.scales.size)
    for leg in range(_MOST_LEGS):
        climber.legs = leg
        invoke(climber)
        log_mass = _log_mass(search)
        is_comparable = most_mass > RUNAWAY and log_mass > RUNAWAY
        if is_comparable and log_mass < most_mass + _LEAST_YIELD * (climber.height - peaks.heights[new]) - noise:
            climber.at_top = False
            break
        copy(climber.position, peaks.positions[new])
        copy(climber.scales, peaks.scales[new])
        peaks.heights[new], peaks.log_masses[new], most_mass = climber.height, log_mass, max(most_mass, log_mass)
        if climber.at_top or climber.is_stuck or climber.evaluations >= search.most or climber.pause:
            break
        is_behind = new > 0 and climber.height < peaks.heights[best] and not is_given
        if is_behind and _FEWEST_CLIMBS * (climber.evaluations - before) > search.longer:
            break
        is_free = not is_given and search.climbs > _FIRST_CLIMBS
        if is_free and _leads_to_known_peak(search, climber.position, climber.height):
            return
    if not (climber.at_top or is_given or search.climbs == 1):
        peaks.log_masses[new] -= climber.scales.size * min(climber.scales.size / _DOUBTFUL, 1.0)
    _record(search, is_given)


@inline
def _choose_start(search: Search, is_blind: bool) -> None:
    """Put the climber at the highest of some random places that lead to no known peak, or else at a height of -inf."""
    climber, peaks, stream = search.climber, search.peaks, search.scatter.stream
    if search.climbs < _FIRST_CLIMBS:
        source = (NEAR, PRIOR, WIDE)[(search.trials - 1) % 3]
    elif search.climbs >= _MANY_CLIMBS and below(stream, 2):
        source = PRIOR
    else:
        source = _SOURCES[below(stream, len(_SOURCES) if peaks.count else _WITHOUT_PEAKS)]
    k = _heaviest(peaks) if below(stream, 2) else below(stream, max(peaks.count, 1))
    climber.height, largest_batch = -np.inf, 1 + max(search.budget, climber.evaluations) // _FEWEST_TRIALS
    batch = 1 if source == MIRRORED or is_blind else min(4 ** below(stream, 4), largest_batch)
    for _ in range(_FIRST_BATCH if search.climbs < _FIRST_CLIMBS else batch):
        if climber.pause:
            break
        draw(search.scatter, source, peaks.positions[k], peaks.scales[k], search.place)
        copy(search.place, climber.target.trial)
        climber.evaluations += 1
        height = height_of_trial(climber.target)
        if height > climber.height and (is_blind or not _leads_to_known_peak(search, search.place, height)):
            copy(search.place, climber.position)
            climber.height = height


@inline
def _has_clear_leader(peaks: Peaks) -> bool:
    """Whether the runners-up are bunched far behind it. Otherwise it may be only the best of many false peaks."""
    best, second, bunched = _heaviest(peaks), RUNAWAY, 0
    for k in range(peaks.count):
        if abs(peaks.heights[k] - peaks.heights[best]) > _SAME_HEIGHT:
            second = max(second, peaks.log_masses[k])
    for k in range(peaks.count):
        bunched += 0 <= second - peaks.log_masses[k] <= (peaks.log_masses[best] - second) / 3
    return bunched >= _BUNCH


@inline
def _goes_on(search: Search) -> bool:
    peaks, spent = search.peaks, search.climber.evaluations
    if search.climber.pause or spent >= search.most:
        return False
    if spent < (search.budget if peaks.count == 1 else search.longer):
        return True
    if peaks.count == 0:
        return search.trials < _HOPELESS
    is_rugged = search.summits >= _RUGGED and spent < _PATIENCE * search.latest_summit
    return is_rugged and not (spent > _PATIENCE * search.latest_leader and _has_clear_leader(peaks))


@Search.runs
@kernel
def search_for_peaks(search: Search) -> None:
    climber = search.climber
    while _goes_on(search):
        search.trials += 1
        if search.trials == _FRUITLESS and search.peaks.count == 0:
            search.scatter.decades = 20.0
        is_given, before = search.trials <= search.given, climber.evaluations
        is_blind = search.climbs < _FIRST_CLIMBS or (
            search.blind < _BLIND_SHARE * before and search.climbs < _MANY_CLIMBS
        )
        if search.trials <= len(search.starts):
            copy(search.starts[search.trials - 1], climber.position)
            copy(climber.position, climber.target.trial)
            climber.height = height_of_trial(climber.target)
        else:
            _choose_start(search, is_blind)
        if climber.height > -np.inf:
            _climb(search, is_given)
        if is_blind:
            search.blind += climber.evaluations - before
