"""Traces a term again with some of its data as inputs. A graph holds other data by value, and cannot follow them."""

from collections.abc import Collection, Mapping
from itertools import islice

import numpy as np

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.policy import PYTHON, TRACED, Policy
from mcmc_engine.model import results
from mcmc_engine.model.binding import Function
from mcmc_engine.model.parts import ModelParts

_POLICY = Policy((TRACED, PYTHON), nan_out_of_range=True)
_EXAMPLES = 30


def retraced(
    model: ModelParts, function: Function, label: str, data: Mapping[str, np.ndarray], varying: Collection[str]
) -> Compiled:
    """With these `data` in place of the model's. If that cannot be traced, its route is Python."""
    examples = (example | dict(data) for example in islice(model.examples(), _EXAMPLES))
    constant = model.data.keys() - varying
    return Compiled(function, label, examples, results.pointwise, constant=constant, total=True, policy=_POLICY)
