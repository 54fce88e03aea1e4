"""A loop hands arrays from pass to pass by value. That is wrong if one has two names and is changed in place."""

from collections.abc import Collection, Mapping, Sequence

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.loops.surroundings import Place
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.storage import Storage

Held = Mapping[Place, Sequence[Storage]]  # The arrays under each name, at one time.


def changed_through(starts: Sequence[Held], ends: Sequence[Held]) -> set[Place]:
    """The names whose arrays are changed in place, in one pass or after they are handed to another name.

    There is a start and an end for each path through a pass.
    """
    found = {place for held in starts for place, storages in held.items() if any(item.version for item in storages)}
    for _ in range(max(map(len, starts))):
        for start, end in zip(starts, ends, strict=True):
            handed = {storage for place in found for storage in end.get(place, ())}
            found |= {place for place, storages in start.items() if not handed.isdisjoint(storages)}
    return found


def require_no_hazard(before: Held, ends: Sequence[Held], names: Collection[Place], outer: Collection[Storage]) -> None:
    """`names` and `outer` are the names and the arrays from outside through which the passes change elements."""
    for held in (before, *ends):
        pairs = [(place, storage) for place, storages in held.items() for storage in storages]
        for position, (place, storage) in enumerate(pairs):
            is_hazard = any(map(storage.overlaps, outer))
            if place in names:
                is_shared = any(storage.overlaps(other) for k, (_, other) in enumerate(pairs) if k != position)
                is_foreign = not paths.may_change(storage.made_in) if held is before else not _is_of_a_pass(storage)
                is_hazard |= is_shared or is_foreign or storage.is_listed
            if is_hazard:
                refuse("a loop changes an array that has a second name from an earlier pass (work on a `.copy()`)")


def _is_of_a_pass(storage: Storage) -> bool:
    return storage.made_in is not None and storage.made_in.is_over


def note_overlaps(after: Held, before: Held, starts: Sequence[Held], ends: Sequence[Held], may_be_empty: bool) -> None:
    """Let the arrays that stand for a loop's results overlap all that they may be in Python."""
    handed_on = {storage for end in ends for storages in end.values() for storage in storages}
    for place, results in after.items():
        kept = [start[place] for start in starts if not handed_on.isdisjoint(start.get(place, ()))]
        others = [*(end[place] for end in ends if place in end), *kept]
        if place in before and (kept or may_be_empty):
            others.append(before[place])
        for storages in others:
            for position, result in enumerate(results):
                for storage in storages[position : position + 1] if len(storages) == len(results) else storages:
                    result.may_overlap(storage)
                    result.is_listed |= storage.is_listed
