"""Samples that are resampled together, arranged by their strata and clusters."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.arguments import whole_number
from mcmc_engine.inputs import refuse_masked
from mcmc_engine.resampling.samples import as_samples, check_labels, for_each_group
from mcmc_engine.threads import cached_property
from mcmc_kernels.random.stream import Stream
from mcmc_kernels.resampling.indices import Scheme


@dataclass(frozen=True)
class Group:
    """Samples that share their resampled indices. Observations lie along the last axis, sorted by stratum and cluster.

    What is drawn, weighted or deleted is a *unit*: a cluster if there are clusters, and otherwise an observation.
    """

    samples: list[np.ndarray]
    edges: np.ndarray  # Stratum s runs from unit edges[s] to unit edges[s + 1].
    block: int = 1
    places: np.ndarray | None = None  # Where each observation was, if they have been sorted.
    bounds: np.ndarray | None = None  # Cluster c runs from observation bounds[c] to observation bounds[c + 1].

    @property
    def size(self) -> int:
        return self.samples[0].shape[-1]

    @property
    def unit_count(self) -> int:
        return int(self.edges[-1])

    @property
    def simple(self) -> bool:
        return len(self.edges) == 2 and self.block == 1

    @cached_property
    def unit_sizes(self) -> np.ndarray:
        return np.ones(self.size, int) if self.bounds is None else np.diff(self.bounds)

    @cached_property
    def units(self) -> np.ndarray:
        """The unit of each observation."""
        return np.repeat(np.arange(self.unit_count), self.unit_sizes)

    @cached_property
    def balanced(self) -> bool:
        """Whether the units of each stratum have one size, so that each can take the place of any other."""
        if self.bounds is None:
            return True
        return np.array_equal(self.unit_sizes, np.repeat(self.unit_sizes[self.edges[:-1]], np.diff(self.edges)))

    def scheme(self) -> Scheme:
        """Each thread needs its own."""
        return Scheme(stream=Stream(a=0, b=0, c=0, counter=0), edges=self.edges, block=self.block)

    def take(self, indices: np.ndarray) -> list[np.ndarray]:
        return [sample.take(indices, axis=-1) for sample in self.samples]

    def span_of(self, unit: int) -> slice:
        """The observations of a unit."""
        return slice(unit, unit + 1) if self.bounds is None else slice(*self.bounds[unit : unit + 2].tolist())

    def places_of(self, unit: int) -> slice | np.ndarray:
        """Where the user had the observations of a unit."""
        return self.span_of(unit) if self.places is None else self.places[self.span_of(unit)]

    def in_given_order(self, values: np.ndarray) -> np.ndarray:
        """Undo the sorting along the last axis, so that a statistic finds each stratum where the user had it."""
        if self.places is None:
            return values
        restored = np.empty_like(values)
        restored[..., self.places] = values
        return restored


def given_samples(groups: list[Group]) -> list[np.ndarray]:
    """Every sample, with its observations in the user's order."""
    return [group.in_given_order(sample) for group in groups for sample in group.samples]


def _codes(name: str, labelling: ArrayLike, sizes: list[int]) -> list[np.ndarray]:
    """Each group's labels, numbered in the order in which they first appear."""
    import pandas as pd

    if isinstance(labelling, str):
        raise ValueError(f"{name} takes the labels themselves, and not their name. Pass frame[{labelling!r}].")
    found = []
    for labels, size in zip(for_each_group(name, labelling, len(sizes)), sizes, strict=True):
        refuse_masked(name, labels)
        if np.shape(labels) != (size,):
            raise ValueError(f"{name} needs one label for each of {size} observations; got shape {np.shape(labels)}.")
        codes = pd.factorize(pd.Series(labels))[0]
        if codes.min() < 0:
            raise ValueError(f"{name} has a missing label, at position {codes.argmin()}.")
        found.append(codes)
    return found


def _edges(codes: np.ndarray) -> np.ndarray:
    """Where the run of each code begins, and the last ends, once they are sorted."""
    return np.append(0, np.bincount(codes).cumsum())


def _stratified(samples: list[np.ndarray], strata: np.ndarray) -> Group:
    if strata.max() == len(strata) - 1:
        raise ValueError("Every stratum has one observation, so every resample would be the data. Use coarser strata.")
    places = np.argsort(strata, kind="stable")
    return Group([sample[..., places] for sample in samples], _edges(strata), places=places)


def _clustered(samples: list[np.ndarray], strata: np.ndarray, clusters: np.ndarray) -> Group:
    if not clusters.any():
        raise ValueError("clusters has one label alone, and at least two are needed. Use finer clusters, or none.")
    firsts = np.unique(clusters, return_index=True)[1]
    homes = strata[firsts]
    if (strays := np.flatnonzero(strata != homes[clusters])).size:
        raise ValueError(
            f"The observations at positions {firsts[clusters[strays[0]]]} and {strays[0]} are in one cluster but in "
            "different strata. Each cluster must lie in one stratum. If each stratum numbers its own clusters, give "
            "them labels that include the stratum, as frame.groupby([stratum, cluster]).ngroup() does."
        )
    if homes.max() == len(homes) - 1:
        raise ValueError("Every stratum has one cluster, so every resample would be the data. Use coarser strata.")
    units = np.argsort(np.argsort(homes, kind="stable"))[clusters]
    places = np.argsort(units, kind="stable")
    return Group([sample[..., places] for sample in samples], _edges(homes), places=places, bounds=_edges(units))


def as_groups(
    data: ArrayLike,
    axis: int,
    paired: bool,
    *,
    strata: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    block_size: int | None = None,
) -> list[Group]:
    """A user's data, checked: one group if the samples are paired, and otherwise one for each."""
    samples = as_samples(data, axis)
    if paired not in (True, False):
        raise ValueError(f"paired must be True or False; got {paired!r}.")
    if paired and len(set(lengths := [sample.shape[-1] for sample in samples])) > 1:
        raise ValueError(f"Paired samples must have the same length along `axis`; got {lengths}.")
    if block_size is not None and (strata is not None or clusters is not None):
        raise ValueError(f"Give {'strata' if clusters is None else 'clusters'} or block_size, not both.")
    check_labels(data, axis, samples[0].ndim, paired, strata=strata, clusters=clusters)
    members = [samples] if paired else [[sample] for sample in samples]
    sizes = [member[0].shape[-1] for member in members]
    if clusters is not None:
        homes = [np.zeros(size, int) for size in sizes] if strata is None else _codes("strata", strata, sizes)
        return list(map(_clustered, members, homes, _codes("clusters", clusters, sizes)))
    if strata is not None:
        return list(map(_stratified, members, _codes("strata", strata, sizes)))
    block = 1 if block_size is None else whole_number("block_size", block_size, least=1)
    if 2 * block > min(sizes):
        raise ValueError(f"block_size must be at most half of the {min(sizes)} observations; got {block}.")
    return [Group(member, np.array([0, size]), block) for member, size in zip(members, sizes, strict=True)]
