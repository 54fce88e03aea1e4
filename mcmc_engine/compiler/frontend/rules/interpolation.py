"""Rules for `np.interp`, and for SciPy's interpolators, whether they are made from data or from parameters."""

import sys
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from mcmc_engine.compiler.frontend.array import Value, depends
from mcmc_engine.compiler.frontend.interpolation import curves, lines, surfaces
from mcmc_engine.compiler.frontend.interpolation.interpolator import Interpolator
from mcmc_engine.compiler.frontend.registry import ADAPTERS, RULES, Rules, on_nodes, once_imported
from mcmc_engine.compiler.frontend.sandbox import Library
from mcmc_engine.threads import cached_property

Reader = Callable[[Value], Interpolator]

_METHODS_OF_POINTS = ("__call__", "integrate", "integral", "ev")


class _FromData(Library):
    """An interpolator that SciPy has made. SciPy goes on answering whatever does not depend on a parameter."""

    def __init__(self, original: Value, read: Reader) -> None:
        super().__init__(original)
        self._read = read

    @cached_property
    def _traced(self) -> Interpolator:
        return self._read(self.original)

    def _method(self, name: str, /, *arguments: object, **keywords: object) -> Value:
        if depends([*arguments, *keywords.values()]):
            return getattr(self._traced, name)(*arguments, **keywords)
        return Library(getattr(self.original, name))(*arguments, **keywords)

    def __call__(self, *arguments: object, **keywords: object) -> Value:
        return self._method("__call__", *arguments, **keywords)

    def __getattr__(self, name: str) -> Value:
        found = super().__getattr__(name)
        return partial(self._method, name) if name in _METHODS_OF_POINTS else found


@cache
def _readers() -> dict[type, Reader]:
    """By exact class, since a subclass may compute something else."""
    from scipy import interpolate

    names: dict[str, Reader] = {
        "interp1d": curves.Interp1d.read,
        "PPoly CubicSpline CubicHermiteSpline PchipInterpolator Akima1DInterpolator": curves.PPoly.read,
        "BSpline": curves.BSpline.read,
        "UnivariateSpline InterpolatedUnivariateSpline LSQUnivariateSpline": curves.UnivariateSpline,
        "RegularGridInterpolator": surfaces.RegularGridInterpolator.read,
        "RectBivariateSpline SmoothBivariateSpline LSQBivariateSpline": surfaces.BivariateSpline,
    }
    return {getattr(interpolate, name): read for group, read in names.items() for name in group.split()}


def _adapt(value: object) -> Value | None:
    if "scipy.interpolate" in sys.modules and type(value) in _readers():
        return _FromData(value, _readers()[type(value)])
    return None


@once_imported("scipy.interpolate")
def _of_scipy() -> Rules:
    from scipy import interpolate

    return {
        interpolate.interp1d: curves.Interp1d,
        interpolate.CubicSpline: curves.cubic_spline,
        interpolate.CubicHermiteSpline: curves.cubic_hermite_spline,
        interpolate.PchipInterpolator: curves.pchip_interpolator,
        interpolate.BSpline: curves.b_spline,
        interpolate.make_interp_spline: curves.make_interp_spline,
        interpolate.RegularGridInterpolator: surfaces.RegularGridInterpolator,
        interpolate.interpn: surfaces.interpn,
    }


RULES[np.interp] = on_nodes(lines.interp, "x", "xp", "fp", "left", "right", "period")
ADAPTERS.append(_adapt)
