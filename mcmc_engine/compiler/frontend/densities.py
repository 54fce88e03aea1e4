"""Records the call of a log-density as one node."""

from collections.abc import Mapping
from typing import TypeVar, cast

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.array import Traced, call, node_of, origin_of, wrap
from mcmc_engine.compiler.graph.densities import FamilyDensity, Parts

T = TypeVar("T")


def as_density(density: FamilyDensity, value: T, variate: object, parameters: Mapping[str, object]) -> T:
    """`value`, which a formula has computed from this variate and these parameters, as they were passed to it.

    Outside a trace it is returned as it is.
    """
    if not isinstance(value, Traced) or not value.varies or not paths.current().recording.keeps_densities:
        return value
    if value.is_ragged:
        return call(as_density, density, value, variate, parameters)
    origin = origin_of(variate)
    elements = origin.elements if origin and not origin.is_whole else None
    nodes = {name: node_of(item) for name, item in parameters.items() if item is not None}
    node = density(Parts(value.node, node_of(variate), nodes, elements), origin.name if origin else None)
    return cast(T, wrap(node))
