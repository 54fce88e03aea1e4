"""The record of a family of distributions. Those in `families/` give `logpdf`, `rng` and the rules for SciPy."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mcmc_engine.compiler.frontend.array import Traced
from mcmc_engine.compiler.frontend.densities import as_density
from mcmc_engine.compiler.frontend.masked import Masked, on_all_rows
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.compiler.graph.densities import FamilyDensity
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.distributions.forms import as_floats, as_operand, in_python, register_in_numba
from mcmc_engine.distributions.operations import where
from mcmc_engine.distributions.support import VariateSupport
from mcmc_engine.distributions.values import Draws, Formula, Numbers, Parameters, Tails

T = TypeVar("T")

FAMILIES: dict[str, "Family"] = {}  # Those that `logpdf` and `rng` offer, by name.
SCIPY_NAMES: dict[str, tuple["Family", "ScipyName | ScipyRule"]] = {}  # By the name in `scipy.stats`.

_PUBLIC_MODULE = "mcmc_engine.distributions.logpdf"


class ScipyName(NamedTuple):
    """A distribution of one number in `scipy.stats` that is a family of ours, perhaps shifted and scaled.

    Parameters
    ----------
    name
        Its name there.
    convert
        Takes SciPy's shapes by SciPy's names, and `loc` and `scale` if the family has them. Returns our parameters.
    valid
        Of the shapes: where SciPy accepts them. By default they must be positive.
    standardises
        Whether the formula gets `(x - loc) / scale`, as it must to agree with SciPy on which side of a bound `x` lies.
        It always does if `convert` takes no scale.
    fill
        A kernel `fill(stream, out, *shapes)` that draws a block with `loc` 0 and `scale` 1, for the proposals of
        `direct`. Without one they use the family's draw, which is slower.
    can_fill
        Of the shapes: whether `fill` is accurate for them. Where it is not, SciPy draws.
    """

    name: str
    convert: Callable[..., Parameters]
    valid: Formula | None = None
    standardises: bool = False
    fill: Callable[..., None] | None = None
    can_fill: Callable[..., bool] | None = None


class ScipyRule(NamedTuple):
    """A distribution of vectors or matrices in `scipy.stats`. These have no common form, so each has its own rule."""

    name: str
    logpdf: Formula  # Takes what SciPy's method does, in a trace.
    frozen_attributes: tuple[str, ...]  # Those of a frozen one that are the method's arguments.
    is_discrete: bool = False  # Whether that method is `logpmf`.


class Distribution(FamilyDensity, ABC):
    """The primitive of a factor, with what is known of its variate. Parameters go by the names that the factor has."""

    support: VariateSupport

    @abstractmethod
    def variate_bounds(self, parameters: Parameters) -> tuple[Numbers, Numbers]:
        """The least and the greatest value of an element."""

    @abstractmethod
    def draw_variate(self, rng: Generator, shape: Shape, parameters: Parameters) -> Draws:
        """An array of this shape, in Python or in a trace.

        The axes of each parameter, but for the last `parameter_axes`, broadcast against those of the shape, but for the
        last `variate_axes`.
        """

    def centre_of_symmetry(self, parameters: Mapping[str, T]) -> T | None:
        """The parameter about which the density is symmetric, whatever the others are, or None if there is none."""
        return None


class Family(Distribution):
    """A family of distributions. Making one registers it.

    Parameters
    ----------
    formula
        The log-density, of the variate and then the parameters. The family takes its name and docstring. With no axes
        it is written for single numbers, and is made to broadcast. With axes it works on the last axes of arrays.
    draw
        A method for `rng`, which takes the formula's parameters by the same names, and `size`. If those do not say how
        long a variate is, it takes `dimension` too. It reaches a kernel through `each` or `batched`.
    support
        Where a variate lies.
    variate_axes, parameter_axes
        How many axes one variate takes up, and one value of each parameter that is not a single number.
    log_tails
        The logs of the distribution function and of the survival function, from the formula's arguments. It may take
        the parameters to be valid, and the variate to be strictly inside the support, or a count below the greatest.
    tails
        The two functions themselves, in the same way, if there is a better formula than the exponentials of those.
    centre
        The name of the parameter about which the density is symmetric, if there is one.
    scipy
        The distributions of `scipy.stats` that it stands for.
    is_public
        False leaves it out of `logpdf` and `rng`, so that it serves SciPy's names alone.
    """

    def __init__(
        self,
        formula: Formula,
        draw: Callable[..., Draws],
        support: VariateSupport,
        *,
        variate_axes: int = 0,
        parameter_axes: Mapping[str, int] | None = None,
        log_tails: Callable[..., Tails] | None = None,
        tails: Callable[..., Tails] | None = None,
        centre: str | None = None,
        scipy: Sequence[ScipyName | ScipyRule] = (),
        is_public: bool = True,
    ) -> None:
        name = formula.__name__
        self._signature = inspect.signature(formula)
        self.variate_name, *self.parameter_names = self._signature.parameters
        self._draw_keywords = inspect.signature(draw).parameters.keys()
        if missing := [item for item in (*self.parameter_names, "size") if item not in self._draw_keywords]:
            raise TypeError(f"the draw of the family `{name}` must take an argument `{missing[0]}`")
        super().__init__(f"logpdf.{name}", name, variate_axes, parameter_axes)
        self.draw, self.support, self.is_public, self._centre = draw, support, is_public, centre
        self._log_tails, self._tails, self.has_tails = log_tails, tails, log_tails is not None
        self.formula = in_python(formula)  # It takes arrays, like `logpdf`, but records no factor.
        self.logpdf = self._public_function()
        has_axes = bool(variate_axes or parameter_axes)
        register_in_numba(self.logpdf, formula, broadcasts=not has_axes, is_apart=has_axes)
        if is_public:
            FAMILIES[name] = self
        SCIPY_NAMES.update({item.name: (self, item) for item in scipy})

    def _public_function(self) -> Callable[..., Any]:
        @functools.wraps(self.formula)
        def logpdf(*arguments: object, **keywords: object) -> Numbers:
            if any(isinstance(item, Masked) for item in (*arguments, *keywords.values())):
                return on_all_rows(logpdf, *arguments, **keywords)
            value = self.formula(*arguments, **keywords)
            if not isinstance(value, Traced):
                return value
            given = self._signature.bind(*arguments, **keywords).arguments
            parameters = {name: as_operand(item) for name, item in given.items()}
            variate = parameters.pop(self.variate_name)
            return as_density(self, value, variate, parameters)

        logpdf.__module__ = _PUBLIC_MODULE  # Where pickle looks for it.
        # It takes lists and columns too, so the formula's annotations would mislead.
        plain = [item.replace(annotation=item.empty) for item in self._signature.parameters.values()]
        vars(logpdf)["__signature__"] = inspect.Signature(plain)
        return logpdf

    def log_tails(self, x: Numbers, parameters: Parameters) -> Tails:
        """`logcdf` and `logsf` at any point, for valid parameters."""
        if self._log_tails is None:
            raise TypeError(f"the family `{self.family}` has no distribution function")
        return self._on_the_whole_line(self._log_tails, x, parameters, never=-np.inf, always=0.0)

    def tails(self, x: Numbers, parameters: Parameters) -> Tails:
        """`cdf` and `sf` at any point, for valid parameters."""
        if self._tails:
            return self._on_the_whole_line(self._tails, x, parameters, never=0.0, always=1.0)
        lower, upper = self.log_tails(x, parameters)
        return np.exp(lower), np.exp(upper)

    def _on_the_whole_line(
        self, formula: Callable[..., Tails], x: Numbers, parameters: Parameters, never: float, always: float
    ) -> Tails:
        low, high = (-np.inf, np.inf) if self.support.kind == "circle" else self.support.bounds(parameters)
        if self.support.kind == "integer":
            x = np.floor(x)
        below, above = x < low if self.support.kind == "integer" else x <= low, x >= high
        lower, upper = in_python(formula)(x, **parameters)
        return where(below, never, where(above, always, lower)), where(below, always, where(above, never, upper))

    def variate_bounds(self, parameters: Parameters) -> tuple[Numbers, Numbers]:
        return self.support.bounds(parameters)

    def centre_of_symmetry(self, parameters: Mapping[str, T]) -> T | None:
        return parameters[self._centre] if self._centre else None

    def draw_variate(self, rng: Generator, shape: Shape, parameters: Parameters) -> Draws:
        if not self.variate_axes:
            return self.draw(rng, size=shape or None, **parameters)
        dimension, keywords = shape[-1], dict(parameters)
        for name, axes in self.parameter_axes.items():
            if axes == 1 and np.shape(parameters[name])[-1:] != (dimension,):  # A single number stands for all.
                keywords[name] = as_floats(parameters[name]) + np.zeros(dimension)
        if "dimension" in self._draw_keywords:
            keywords["dimension"] = dimension
        return self.draw(rng, size=shape[: -self.variate_axes] or None, **keywords)
