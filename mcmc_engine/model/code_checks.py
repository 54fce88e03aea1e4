"""Catches a function that takes the codes of a column for its labels, which NumPy would let pass in silence."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from mcmc_engine.compiler.functions.request import Arguments, as_passed, line_that_raised
from mcmc_engine.compiler.passes.factors import Factor
from mcmc_engine.distributions.family import Distribution
from mcmc_engine.errors import ModelError
from mcmc_engine.model.columns import Coding, is_denial, listed, plain

_DATE = re.compile(r"\d{4}-\d\d")
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+(e[-+]?\d+)?\s*", re.IGNORECASE)


class _Misuse(BaseException):
    """It is no `Exception`, so that the user's code does not swallow it."""


class _Codes(np.ndarray):
    name: str
    labels: np.ndarray
    computed: set[str]  # Shared by a call's columns: those that have met arithmetic.

    def __array_finalize__(self, source: Any) -> None:
        self.name, self.labels = getattr(source, "name", ""), getattr(source, "labels", np.arange(0))
        self.computed = getattr(source, "computed", set())

    def _refuse(self, action: str, remedy: str) -> NoReturn:
        raise _Misuse(f"{action} `{self.name}`, which it gets as codes from 0 for {listed(self.labels)}. {remedy}")

    def _check(self, operands: tuple[object, ...]) -> None:
        if any(np.asarray(item).dtype.kind in "US" for item in operands if isinstance(item, str | list | tuple)):
            self._refuse("compares text with", "Put the comparison in the data, as a column of True and False.")

    def __eq__(self, other: object) -> Any:
        self._check((other,))
        return super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        self._check((other,))
        return super().__ne__(other)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if function is np.isin:
            self._check(arguments)
        return super().__array_function__(function, types, arguments, keywords)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **keywords: Any) -> Any:
        others = [np.asarray(item) for item in operands if not isinstance(item, _Codes)]
        if method == "__call__" and others:
            if not _may_compute(self.labels, others):
                self._refuse("computes with", f"Index with it as it is. {_how_to_get_numbers(self.labels)}")
            self.computed.add(self.name)
        return getattr(ufunc, method)(*(np.asarray(item) for item in operands), **keywords)


def _how_to_get_numbers(labels: np.ndarray) -> str:
    words = [label for label in labels.tolist() if isinstance(label, str) and not _NUMBER.fullmatch(label)]
    if labels.dtype.kind in "Mm" or (words and all(map(_DATE.match, words))):
        return "For the time itself, pass a column such as `(date - date.min()).dt.days`."
    if len(words) == len(labels):
        return "For scores, give each label its number with `.map`."
    gaps = f", once {listed(words)} is NaN" if words else ""
    return f"For its values, pass a column of plain numbers, as `pd.to_numeric` makes{gaps}."


def indicator_notices(names: Collection[str], coding: Coding) -> Iterator[str]:
    """Unless the words themselves say which of them is 1."""
    for name in sorted(names):
        labels = plain(coding.labels[coding.axis_of[name]])
        if labels.dtype.kind == "U" and len(labels) == 2 and not is_denial(*labels):
            zero, one = labels.tolist()
            yield (
                f"`{name}` counts as 1 where it is {one!r}, and 0 where it is {zero!r}. To choose, put a comparison "
                f"such as `{name} == {zero!r}` in the data."
            )


def _are_their_own_codes(labels: np.ndarray) -> bool:
    return labels.dtype.kind != "U" and np.array_equal(labels, np.arange(len(labels)))


def _may_compute(labels: np.ndarray, others: Sequence[np.ndarray]) -> bool:
    """Words may be an indicator, if there are two, or go into an index. Codes for numbers or dates would mislead."""
    if labels.dtype.kind != "U":
        return _are_their_own_codes(labels)
    if any(_NUMBER.fullmatch(label) for label in labels):
        return False
    return len(labels) == 2 or all(item.dtype.kind in "bi" for item in others)


def _base_family(factor: Factor) -> Any:
    """The one that it censors, truncates or mixes, if it does."""
    return getattr(factor.density, "base", factor.density)


def check_labelled_outcomes(factors: Sequence[Factor], coding: Coding) -> set[str]:
    """Only a family of categories, or of counts with a limit, can be that of labels. Returns those that are 0 or 1."""
    binary = set()
    for factor in factors:
        if factor.variable in coding.axis_of and isinstance(factor.density, Distribution):
            labels, support = plain(coding.labels[coding.axis_of[factor.variable]]), _base_family(factor).support
            if (support.kind != "integer" or support.high == np.inf) and not _are_their_own_codes(labels):
                raise ModelError(
                    f"data[{factor.variable!r}] has the density {factor.density.family}, but holds the labels "
                    f"{listed(labels)}. If they are meant as numbers, convert them, as `pd.to_numeric` does."
                )
            if support.high == 1:
                if len(labels) == 1 and labels.dtype.kind == "U":
                    raise ModelError(
                        f"data[{factor.variable!r}] is {listed(labels)} in every row, which could mean 0 or 1. Pass "
                        "True and False, or a categorical with both labels."
                    )
                binary.add(factor.variable)
    return binary


class _Table(np.ndarray):
    """An array that a column may index."""

    name: str  # Or nothing for a parameter, which may have elements to spare.

    def __getitem__(self, key: Any) -> Any:
        for axis, index in enumerate(key if isinstance(key, tuple) else [key]):
            if isinstance(index, _Codes) and index.dtype == float:
                raise _Misuse(f"indexes by `{index.name}`, in which a row has no label. Drop it, or give it one.")
            if isinstance(index, _Codes) and self.name and axis == 0 and len(index.labels) != len(self):
                raise _Misuse(
                    f"indexes `{self.name}`, of length {len(self)}, by `{index.name}`, which has {len(index.labels)} "
                    "labels. Give it a row for each, best as a pandas Series that has the labels as its index."
                )
        return np.asarray(self)[key]

    def __array_finalize__(self, source: Any) -> None:
        self.name = getattr(source, "name", "")

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]


def check_use_of_codes(
    function: Callable[..., object], label: str, arguments: Arguments, data: Mapping[str, np.ndarray], coding: Coding
) -> set[str]:
    """Call the function once, with `arguments` by its own names, and return the columns that it computes with.

    `data` has those of the arguments that are data.
    """
    computed = set[str]()

    def watched(name: str, array: Any) -> Any:
        if not isinstance(array, np.ndarray) or not array.ndim:
            return as_passed(array)
        view: Any = as_passed(array).view(_Codes if name in coding.axis_of else _Table)
        view.name = name
        if name in coding.axis_of:
            view.labels, view.computed = plain(coding.labels[coding.axis_of[name]]), computed
        return view

    by_identity = {id(array): name for name, array in data.items()}
    passed = {own: watched(by_identity.get(id(value), ""), value) for own, value in arguments.items()}
    try:
        with np.errstate(all="ignore"), suppress(Exception):  # Probing reports any other error.
            function(**passed)
    except _Misuse as misuse:
        raise ModelError(f"{label} {misuse}\nat {line_that_raised(misuse)}") from None
    return computed
