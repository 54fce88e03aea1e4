"""Which of SciPy's functions are translated. They are known by name, so that nothing of SciPy is imported."""

from collections.abc import Callable
from types import FunctionType

from mcmc_engine.compiler.frontend.array import Value
from mcmc_engine.compiler.solvers import scipy_integrate, scipy_optimize
from mcmc_engine.compiler.solvers.call import Call

Translation = Callable[[Call], Value]

PACKAGES = ("scipy.integrate", "scipy.optimize")
TRANSLATIONS: dict[str, Translation] = {
    "solve_ivp": scipy_integrate.solve_ivp,
    "odeint": scipy_integrate.odeint,
    "quad": scipy_integrate.quad,
    **dict.fromkeys(scipy_optimize.BRACKETING, scipy_optimize.bracketing),
    "newton": scipy_optimize.newton,
    "root_scalar": scipy_optimize.root_scalar,
    "fsolve": scipy_optimize.fsolve,
}


def translation_of(function: object) -> Translation | None:
    if type(function) is FunctionType and (function.__module__ or "").startswith(PACKAGES):
        return TRANSLATIONS.get(function.__name__)
    return None
