"""Elementwise operations whose machine code calls that of `scipy.special`, which is linked when one is first used."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcmc_engine.compiler.graph.elementwise import Derivative, Elementwise
from mcmc_engine.compiler.graph.expressions import Call, CFunction, Expression, Kernel, Number
from mcmc_engine.compiler.graph.special import of_scipy
from mcmc_kernels.native import scipy_special

Derivatives = Callable[..., Derivative | tuple[Derivative, ...]]


class _ScipyFunction(CFunction):
    def __call__(self, *arguments: Expression) -> Call:
        scipy_special.link()
        return super().__call__(*arguments, Number(0))


class _KernelOnScipy(Kernel):
    def __call__(self, *arguments: Expression) -> Call:
        scipy_special.link()
        return super().__call__(*arguments)


def from_scipy(name: str, arguments: int, derivatives: Derivatives, **rules: Any) -> Elementwise:
    """SciPy's own function, which it stands for."""
    return of_scipy(name, _ScipyFunction(scipy_special.declare(name, arguments).symbol), derivatives, **rules)


def from_kernel(kernel: Callable[..., float], derivatives: Derivatives | None = None) -> Elementwise:
    """A kernel that SciPy has no namesake of, and that may call SciPy."""

    def in_numpy(*arguments: np.ndarray) -> np.ndarray:
        scipy_special.link()
        return np.vectorize(kernel, [float])(*(np.asarray(item, float) for item in arguments))[()]

    return Elementwise(kernel.__name__, in_numpy, _KernelOnScipy(kernel), derivatives)
