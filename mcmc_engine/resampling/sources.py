"""Writes out versions of the data, a batch at a time: resamples, deletions and weightings."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mcmc_engine.resampling.groups import Group, given_samples
from mcmc_engine.threads import spans
from mcmc_kernels.resampling.frequencies import fill_dirichlet
from mcmc_kernels.resampling.indices import fill_cluster_rows, fill_resamples

_UNITS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Source:
    """Numbered versions of the data.

    `build` takes the numbers of versions that have one length, and gives each sample with an axis of versions before
    its last. `lengths` gives a row for each group whose length may vary, with its length in each version.
    """

    noun: str
    count: int
    build: Callable[[np.ndarray], list[np.ndarray]]
    lengths: Callable[[], list[np.ndarray]] = list

    def one(self, number: int) -> list[np.ndarray]:
        return [sample[..., 0, :] for sample in self.build(np.array([number]))]

    def runs_of_one_length(self) -> list[np.ndarray]:
        """The numbers of all the versions, in runs that can be built together."""
        lengths = np.array(self.lengths())
        if not lengths.size:
            return [np.arange(self.count)]
        order = np.lexsort(lengths)
        return np.split(order, 1 + np.flatnonzero(np.diff(lengths[:, order]).any(axis=0)))


def _contiguous(group: Group) -> list[np.ndarray]:
    return [np.ascontiguousarray(sample) for sample in group.samples]


def _repeated(sample: np.ndarray, count: int) -> np.ndarray:
    return np.repeat(sample[..., None, :], count, axis=-2)


def _drawn_units(group: Group, keys: np.ndarray) -> np.ndarray:
    units = np.empty((len(keys), group.unit_count), np.int64)
    fill_resamples(group.scheme(), keys, units)
    return units


def _drawn_observations(group: Group, keys: np.ndarray) -> np.ndarray:
    indices = units = _drawn_units(group, keys)
    if group.bounds is not None:
        indices = np.empty((len(keys), group.unit_sizes[units[0]].sum()), np.int64)
        fill_cluster_rows(group.bounds, units, indices)
    return group.in_given_order(indices) if group.balanced else indices


def _resample_lengths(group: Group, keys: np.ndarray) -> np.ndarray:
    pieces = spans(0, len(keys), max(1, _UNITS_AT_ONCE // group.unit_count))
    return np.concatenate([group.unit_sizes[_drawn_units(group, keys[piece])].sum(axis=1) for piece in pieces])


def resamples(groups: list[Group], keys: list[np.ndarray]) -> Source:
    """The resample of each key. `keys` has an array for each group."""
    samples = [_contiguous(group) for group in groups]

    def build(numbers: np.ndarray) -> list[np.ndarray]:
        built = []
        for group, own_samples, own_keys in zip(groups, samples, keys, strict=True):
            indices = _drawn_observations(group, own_keys[numbers])
            built += [sample.take(indices, axis=-1, mode="clip") for sample in own_samples]
        return built

    def lengths() -> list[np.ndarray]:
        return [_resample_lengths(group, own) for group, own in zip(groups, keys, strict=True) if not group.balanced]

    return Source("resample", len(keys[0]), build, lengths)


def deletions(groups: list[Group], number: int, sets: np.ndarray) -> Source:
    """The data without each row of `sets`, which are units of one group."""
    group = groups[number]
    samples, order = _contiguous(group), group.in_given_order(np.arange(group.size))
    units, before, after = group.units[order], given_samples(groups[:number]), given_samples(groups[number + 1 :])

    def build(numbers: np.ndarray) -> list[np.ndarray]:
        count = len(numbers)
        kept = np.ones((count, group.unit_count), bool)
        np.put_along_axis(kept, sets[numbers], False, axis=1)
        if group.places is not None:
            kept = kept.take(units, axis=1)
        indices = np.broadcast_to(order, kept.shape)[kept].reshape(count, -1)
        return [
            *(_repeated(sample, count) for sample in before),
            *(sample.take(indices, axis=-1, mode="clip") for sample in samples),
            *(_repeated(sample, count) for sample in after),
        ]

    return Source("deletion", len(sets), build, lambda: [group.size - group.unit_sizes[sets].sum(axis=1)])


def reweightings(groups: list[Group], keys: list[np.ndarray]) -> Source:
    """The samples as they were given, and then the Dirichlet frequencies of each group's observations."""
    samples, units = given_samples(groups), [group.in_given_order(group.units) for group in groups]

    def build(numbers: np.ndarray) -> list[np.ndarray]:
        built = [_repeated(sample, len(numbers)) for sample in samples]
        for group, own_units, own_keys in zip(groups, units, keys, strict=True):
            frequencies = np.empty((len(numbers), group.unit_count))
            fill_dirichlet(group.scheme(), own_keys[numbers], frequencies)
            if group.places is not None:
                frequencies = frequencies.take(own_units, axis=1)
            leading = group.samples[0].shape[:-1]
            built.append(np.tile(frequencies, (*leading, 1, 1)) if leading else frequencies)
        return built

    return Source("weighting", len(keys[0]), build)
