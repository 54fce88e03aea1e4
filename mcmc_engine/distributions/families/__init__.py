"""The families. Each module here makes its own `Family` records, and importing this imports them all."""

import importlib
import pkgutil

from mcmc_engine.distributions.family import FAMILIES

__all__ = ["FAMILIES"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
