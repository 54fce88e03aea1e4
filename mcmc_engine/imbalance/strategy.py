"""Turns each form of `sampling_strategy` into a number of rows for each class."""

import math
import numbers
from collections.abc import Mapping
from typing import Literal, SupportsFloat

import numpy as np

from mcmc_engine.arguments import whole_number
from mcmc_engine.imbalance.annotations import Strategy
from mcmc_engine.imbalance.labels import ClassLabels

SamplerKind = Literal["over-sampling", "under-sampling", "cleaning"]


def resolve_strategy(strategy: Strategy, labels: ClassLabels, kind: SamplerKind) -> dict[int, int]:
    """For the code of each class to resample, in order: the rows to add (over-sampling) or else to keep."""
    if callable(strategy):
        strategy = strategy(np.asarray(labels.values))
    level = int(labels.counts.max() if kind == "over-sampling" else labels.counts.min())
    if isinstance(strategy, str):
        sizes = dict.fromkeys(_named_classes(strategy, labels, kind), level)
    elif kind == "cleaning":
        if not isinstance(strategy, list | tuple | np.ndarray):
            raise ValueError(
                "A cleaning method decides for itself how many rows stay, so sampling_strategy must be a name such "
                f"as 'auto' or a list of the classes to clean; got {strategy!r}."
            )
        sizes = {labels.code(label, "sampling_strategy"): level for label in strategy}
    elif isinstance(strategy, Mapping):
        sizes = {
            labels.code(label, "sampling_strategy"): whole_number(f"sampling_strategy[{label!r}]", size)
            for label, size in strategy.items()
        }
    elif isinstance(strategy, numbers.Real) and not isinstance(strategy, bool) and 0 < float(strategy) <= 1:
        sizes = _sizes_for_ratio(strategy, labels, kind)
    else:
        raise ValueError(
            f"For {kind}, sampling_strategy must be a name such as 'auto', a ratio in (0, 1], a dict from class to "
            f"number of rows, or a function that returns such a dict; got {strategy!r}."
        )

    over = kind == "over-sampling"
    for code, size in sizes.items():
        count = labels.counts[code]
        if (over and size < count) or (not over and size > count):
            action, limit = ("remove", "at least") if over else ("add", "at most")
            raise ValueError(
                f"sampling_strategy asks for {size} rows of class {labels.names[code]!r}, which has {count}, but "
                f"{kind} cannot {action} rows. Ask for {limit} {count}, or raise the ratio."
            )
    if over:
        return {code: sizes[code] - int(labels.counts[code]) for code in sorted(sizes)}
    return dict(sorted(sizes.items()))


def _named_classes(name: str, labels: ClassLabels, kind: SamplerKind) -> list[int]:
    everyone, majority = list(range(labels.counts.size)), int(labels.counts.argmax())
    choices = {
        "all": everyone,
        "not minority": [code for code in everyone if code != labels.minority],
        "not majority": [code for code in everyone if code != majority],
    }
    if kind == "over-sampling":
        choices |= {"auto": choices["not majority"], "minority": [labels.minority]}
    else:
        choices |= {"auto": choices["not minority"], "majority": [majority]}
    if name not in choices:
        raise ValueError(f"For {kind}, sampling_strategy cannot be {name!r}. Choose from {sorted(choices)}.")
    return choices[name]


def _sizes_for_ratio(ratio: SupportsFloat, labels: ClassLabels, kind: SamplerKind) -> dict[int, int]:
    """Classes already past the ratio stay as they are. If all are, the ratio is an error, which the caller raises."""
    counts, over = labels.counts, kind == "over-sampling"
    exact = counts.max() * float(ratio) if over else counts.min() / float(ratio)
    # 0.29 is stored as a little less than 29/100, which must not cost a row.
    size = math.floor(exact * (1 + 4 * float(np.finfo(ratio if isinstance(ratio, np.floating) else float).eps)))
    codes = _named_classes("auto", labels, kind)
    movable = [code for code in codes if (counts[code] <= size if over else counts[code] >= size)]
    return dict.fromkeys(movable or codes, size)
