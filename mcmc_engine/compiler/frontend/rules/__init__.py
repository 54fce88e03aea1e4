"""The rules for NumPy, SciPy and `math`. Each module here registers its own, and importing this imports them all."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
