"""The tracer's rules for the distributions of `scipy.stats`."""

import inspect
from functools import partial

from mcmc_engine.compiler.frontend.array import node_of, wrap
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.registry import FINDERS, Rule
from mcmc_engine.distributions.scipy_stats import ScipyForm, Univariate, form_of, read_frozen


class TracedFrozen:
    """What a call such as `stats.norm(mu, sigma)` gives, when its arguments depend on parameters."""

    def __init__(self, form: ScipyForm, /, *arguments: object, **keywords: object) -> None:
        self._form, self._arguments, self._keywords = form, arguments, keywords

    def __getattr__(self, name: str) -> Rule:
        is_discrete = isinstance(self._form, Univariate) and self._form.is_discrete
        if name != ("logpmf" if is_discrete else "logpdf"):
            refuse(f"`{name}` of a distribution that depends on a parameter cannot be traced")
        return lambda x: wrap(node_of(self._form.logpdf(x, *self._arguments, **self._keywords)))


class _Finder:
    def rule_for(self, function: object) -> Rule | None:
        """What stands for a distribution's call or method, on values that depend on parameters."""
        if form := form_of(function):
            return partial(TracedFrozen, form)
        if inspect.ismethod(function) and function.__name__ in ("logpdf", "logpmf"):
            if form := form_of(function.__self__):
                return form.logpdf
            if frozen := read_frozen(function.__self__):
                return getattr(TracedFrozen(frozen.form, **frozen.parameters), function.__name__)
        return None

    def has_rules_for_methods(self, value: object) -> bool:
        return read_frozen(value) is not None


FINDERS.append(_Finder())
