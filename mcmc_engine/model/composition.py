"""Wraps a user's function so that it gets derived values and imputed data, and leaves some rows out.

The wrapper is generated, so that every route can take it. Its source holds positions, and the names of the function's
own arguments.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from mcmc_engine.compiler.backend.broadcast import define
from mcmc_engine.compiler.backend.overloads import OPTIONS
from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.array import node_of, note_origin, origin_of, unwrap, wrap
from mcmc_engine.compiler.functions.bound import Bound, unbound
from mcmc_engine.compiler.functions.probing import signature_of
from mcmc_engine.compiler.graph.assembly import scatter
from mcmc_kernels.native.codegen import Type


class Imputation(NamedTuple):
    """The missing elements of a data array, which a parameter stands for."""

    parameter: str
    places: np.ndarray  # Flat indices.


def filled(data: Any, places: np.ndarray, values: Any) -> Any:
    """The data with these values in their gaps. In a trace they are still known as that data."""
    if not paths.is_tracing():
        result = np.array(data)
        result.flat[places] = values
        return result[()]
    known = np.array(unwrap(data))
    known.flat[unwrap(places)] = 0
    traced = wrap(scatter(known.shape, [(node_of(values), unwrap(places))]) + known)
    if origin := origin_of(data):
        note_origin(traced, origin)
    return traced


@overload(filled, jit_options=OPTIONS, strict=False)
def _filled(data: Type, places: Type, values: Type) -> Callable[..., np.ndarray]:
    def in_numba(data: np.ndarray, places: np.ndarray, values: np.ndarray) -> np.ndarray:
        flat = data.flatten()
        for k in range(len(places)):
            flat[places[k]] = values[k]
        return flat.reshape(data.shape)

    return in_numba


class _Source:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.constants: dict[str, object] = {}
        self.arrays: dict[str, str] = {}  # The wrapper's arguments, by the model's names.
        self.objects: dict[str, object] = {}

    def constant(self, value: object) -> str:
        self.constants[name := f"constant_{len(self.constants)}"] = value
        return name

    def array(self, name: str) -> str:
        return self.arrays.setdefault(name, f"array_{len(self.arrays)}")

    def call(self, bound: Bound, computed: Mapping[str, str]) -> str:
        """`computed` has an expression for any array that is no argument of the wrapper."""
        passed = {own: computed.get(name) or self.array(name) for name, own in bound.spelling.items()}
        for own, value in bound.objects.items():
            passed[own] = f"object_{len(self.objects)}"
            self.objects[passed[own]] = value
        declared, arguments = signature_of(bound.function, "").parameters, [passed.pop(own) for own in bound.positional]
        for own, value in passed.items():
            arguments.append(f"{own}={value}" if own in declared else f"**{{{self.constant(own)}: {value}}}")
        return f"{self.constant(bound.function)}({', '.join(arguments)})"


def composed(
    function: Bound,
    *,
    derived: Bound | None = None,
    derived_names: Collection[str] = (),
    imputations: Mapping[str, Imputation] | None = None,
    stand_ins: Mapping[str, np.ndarray] | None = None,
    left_out: np.ndarray | None = None,
    selections: Mapping[str, str] | None = None,
    is_summed: bool = False,
) -> Bound:
    """The function with 0 for the rows of its result that are `left_out`. `stand_ins` replace whole arrays.

    `selections` names, for some arrays, a further argument: the mask of the rows that the function is to get.
    """
    source, computed = _Source(), dict[str, str]()
    for name, (parameter, places) in (imputations or {}).items():
        if name in function.spelling:
            computed[name] = f"filled({source.array(name)}, {source.constant(places)}, {source.array(parameter)})"
    for name, values in (stand_ins or {}).items():
        everywhere, flat = source.constant(np.arange(values.size)), source.constant(values.ravel())
        computed[name] = f"filled({source.array(name)}, {everywhere}, {flat})"
    for name, mask in (selections or {}).items():
        if name in function.spelling:
            computed[name] = f"{source.array(name)}[{source.array(mask)}]"
    if derived:
        source.lines.append(f"derived = {source.call(derived, {})}")
        computed |= {name: f"derived[{source.constant(name)}]" for name in derived_names}
    result = source.call(function, computed)
    if left_out is not None:
        result = f"np.where({source.constant(left_out)}, 0.0, {result})"
    if is_summed:
        result = f"np.sum({result})"
    parameters = ", ".join([*source.arrays.values(), *source.objects])
    wrapper = define(parameters, [*source.lines, f"return {result}"], filled=filled, **source.constants)
    return Bound(wrapper, source.arrays, source.objects, original=unbound(function))
