"""Runs a library's function on data alone. It may change its arguments or return views of them, as in Python."""

from collections.abc import Mapping, Sequence

import numpy as np

from mcmc_engine.compiler.frontend.array import Function, Traced, Value, like, unwrap, wrap
from mcmc_engine.compiler.frontend.paths import refuse


class _Loans:
    """The writable copies that a function is given in place of traced arrays."""

    def __init__(self, may_want_columns: bool) -> None:
        self._may_want_columns = may_want_columns
        self._lent: list[tuple[Traced, np.ndarray]] = []

    def lend(self, value: object) -> Value:
        if isinstance(value, tuple | list):
            return like(value, map(self.lend, value))
        if not isinstance(value, Traced) or not value.writeable:
            return unwrap(value)
        self._lent.append((value, np.array(value.value, order="C")))
        return self._lent[-1][1]

    def write_back(self) -> None:
        changed = [(array, copy) for array, copy in self._lent if copy.tobytes() != array.value.tobytes()]
        for array, copy in changed:
            array[...] = copy

    def received(self, result: Value) -> Value:
        if isinstance(result, tuple | list):
            return like(result, map(self.received, result))
        if isinstance(result, np.flatiter | np.nditer) and self._lent:
            refuse("an iterator over the memory of an array cannot be traced")
        wrapped = wrap(result)
        for array, copy in self._lent if isinstance(result, np.ndarray) else ():
            if result is copy and array.is_contiguous:
                return array
            # The copy is laid out by rows. A function that asks for columns might have kept the array itself.
            if np.may_share_memory(result, copy) or (self._may_want_columns and not array.is_contiguous):
                if not isinstance(wrapped, Traced):
                    refuse(f"a view as {type(result).__name__} of {result.dtype} cannot be traced")
                wrapped.may_overlap(array)
        return wrapped


def run(function: Function, arguments: Sequence[object], keywords: Mapping[str, object]) -> Value:
    if isinstance(function, np.ufunc):  # It neither changes nor returns an argument.
        return wrap(function(*unwrap(arguments), **{name: unwrap(item) for name, item in keywords.items()}))
    loans = _Loans(may_want_columns=function in (np.asfortranarray, np.require) or "order" in keywords)
    result = function(*loans.lend(arguments), **{name: loans.lend(item) for name, item in keywords.items()})
    loans.write_back()
    return loans.received(result)
