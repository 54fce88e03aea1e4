"""The tracer's rules for the distributions of `scipy.stats`."""

import inspect
from functools import partial

import numpy as np

from mcmc_engine.compiler.frontend.array import node_of, wrap
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.registry import FINDERS, Rule
from mcmc_engine.distributions.scipy_stats import ScipyForm, Univariate, form_of, read_frozen
from mcmc_engine.distributions.values import Formula, Numbers

_TAILS = {"cdf": (0, False), "sf": (1, False), "logcdf": (0, True), "logsf": (1, True)}  # The side, and if in logs.


def _method(form: ScipyForm, name: str) -> Formula | None:
    """What stands for the method of this name, with the arguments that it takes when it is not frozen."""

    def density(*arguments: object, **keywords: object) -> Numbers:
        return np.exp(form.logpdf(*arguments, **keywords))

    if isinstance(form, Univariate) and form.base.has_tails and name in _TAILS:
        return partial(form.tail, *_TAILS[name])
    own = "pmf" if form.is_discrete else "pdf"
    return {own: density, f"log{own}": form.logpdf}.get(name)


class TracedFrozen:
    """What a call such as `stats.norm(mu, sigma)` gives, when its arguments depend on parameters."""

    def __init__(self, form: ScipyForm, /, *arguments: object, **keywords: object) -> None:
        self._form, self._arguments, self._keywords = form, arguments, keywords

    def __getattr__(self, name: str) -> Rule:
        method = _method(self._form, name)
        if method is None:
            refuse(f"`{name}` of a distribution that depends on a parameter cannot be traced")

        def frozen(*variate: object, **named: object) -> object:
            return wrap(node_of(method(*variate, *named.values(), *self._arguments, **self._keywords)))

        return frozen


class _Finder:
    def rule_for(self, function: object) -> Rule | None:
        """What stands for a distribution's call or method, on values that depend on parameters."""
        if form := form_of(function):
            return partial(TracedFrozen, form)
        if inspect.ismethod(function):
            if form := form_of(function.__self__):
                return _method(form, function.__name__)
            if (frozen := read_frozen(function.__self__)) and _method(frozen.form, function.__name__):
                return getattr(TracedFrozen(frozen.form, **frozen.parameters), function.__name__)
        return None

    def has_rules_for_methods(self, value: object) -> bool:
        return read_frozen(value) is not None


FINDERS.append(_Finder())
