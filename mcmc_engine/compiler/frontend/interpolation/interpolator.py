"""What a traced function holds in place of one of SciPy's interpolators."""

from abc import ABC, abstractmethod

import numpy as np

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.array import Traced, Value, node_of
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.storage import Storage
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.leaves import known
from mcmc_engine.compiler.graph.node import Node


def floats(value: object) -> Node:
    return cast(node_of(value), "f")


def fixed_knots(value: object) -> np.ndarray:
    knots = known(floats(value))
    if knots is None:
        refuse("knots that depend on a parameter are traced only in `np.interp`, and in `interp1d` with no spline")
    return knots


def as_result(node: Node) -> Traced:
    """An array, even for one point, whose order in memory is SciPy's affair."""
    paths.spend()
    return Traced(Storage(node, by_rows=node.ndim < 2), is_array=True)


class Interpolator(ABC):
    """Its methods take and give what SciPy's do."""

    @abstractmethod
    def __call__(self, *arguments: Value, **keywords: Value) -> Value: ...

    def __getattr__(self, name: str) -> Value:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(f"`{name}` of an interpolator that depends on a parameter cannot be traced")
