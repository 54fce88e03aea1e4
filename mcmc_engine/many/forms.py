"""Sorts the data sets into those that can share a trace: of one shape, or of lengths that are padded to one."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mcmc_engine.many.cases import Case
from mcmc_engine.model.model import Model

_MOST_ELEMENTS = 2**14  # In a data set. A longer one gains more from a trace of its own than that costs.
_EXAMPLES = 3
_VECTOR = 8  # Rows that compiled code takes at once. Any that are left over take as long as several of those.


class Padding(NamedTuple):
    names: tuple[str, ...]  # Arrays with one length in each data set,
    rows: int  # and the length to which they are filled.


class Form(NamedTuple):
    names: tuple[str, ...]  # The data that differ among its members.
    paddings: tuple[Padding, ...]
    examples: tuple[int, ...]  # The first few members.


class _Outline(NamedTuple):
    kind: Hashable  # All that must be alike: types, shapes after the first axis, and the parameters' shapes.
    lengths: Mapping[tuple[str, ...], int]  # For each set of arrays that share one.
    names: tuple[str, ...]


def _outline(model: Model, case: Case) -> _Outline | None:
    """None if the case needs a model of its own."""
    if case.fault or case.held_out or not case.changes or not case.changes.keys() <= model.data.keys():
        return None
    try:
        variant = model.with_other_data(case.changes)
    except Exception:  # Its fit will report that.
        return None
    arrays = {name: array for name, array in variant.data.items() if name in case.changes}
    sizes = [array.size for array in arrays.values()]
    if len(arrays) < len(case.changes) or not all(sizes) or sum(sizes) > _MOST_ELEMENTS:
        return None
    if any(np.isnan(array).any() for name, array in arrays.items() if name in model.taken):
        return None
    by_length = defaultdict(list)
    for name, array in arrays.items():
        if array.ndim:
            by_length[len(array)].append(name)
    lengths = {tuple(names): length for length, names in by_length.items()}
    types = tuple((name, array.dtype, array.shape[1:]) for name, array in arrays.items())
    shapes = tuple(support.shape for support in variant.declared.values())
    return _Outline((types, tuple(lengths), shapes), lengths, tuple(arrays))


def _in_whole_vectors(rows: int) -> int:
    return math.ceil(rows / _VECTOR) * _VECTOR


def _band(shortest: int, growth: float, length: int) -> int:
    return max(math.ceil(math.log(_in_whole_vectors(length) / shortest, growth)), 0)


# How lengths are told apart, and the fewest members that repay a template, which costs as much as three models do.
# Padding wastes work in each fit, so very many are split more finely.
_GROUPINGS: list[tuple[Callable[[int], int], int]] = [
    (partial(_band, 16, 1.15), 100),
    (partial(_band, 128, 1.5), 4),
    (int, 4),
]


def _form(members: Sequence[int], outlines: Mapping[int, _Outline]) -> Form:
    first = outlines[members[0]]
    lengths = {names: {outlines[index].lengths[names] for index in members} for names in first.lengths}
    paddings = tuple(
        Padding(names, _in_whole_vectors(max(found))) for names, found in lengths.items() if len(found) > 1
    )
    return Form(first.names, paddings, tuple(members[:_EXAMPLES]))


def find_forms(model: Model, cases: Sequence[Case]) -> list[list[Form]]:
    """For each case, the forms to try in turn. A function that cannot take padded rows may still take a fixed shape."""
    forms: list[list[Form]] = [[] for _ in cases]
    if model.space.integers or not all(function.traced for function in model.functions):
        return forms
    outlines = {index: outline for index, case in enumerate(cases) if (outline := _outline(model, case))}
    for rounded, fewest in _GROUPINGS:
        groups = defaultdict(list)
        for index, outline in outlines.items():
            groups[outline.kind, *map(rounded, outline.lengths.values())].append(index)
        for members in groups.values():
            if len(members) >= fewest:
                form = _form(members, outlines)
                for index in members:
                    forms[index] += [] if form in forms[index] else [form]
    return forms
