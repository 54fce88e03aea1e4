"""Compares methods on the user's own model."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from mcmc_engine.arguments import Seed
from mcmc_engine.chains.init import given_starts
from mcmc_engine.chains.options import DEFAULT_CHAINS, Options
from mcmc_engine.chains.tables import POSTERIOR
from mcmc_engine.chains.trace import Dataset
from mcmc_engine.chains.view import view_stride
from mcmc_engine.methods.base import Method, require_method
from mcmc_engine.methods.evolution import DifferentialEvolution
from mcmc_engine.methods.gibbs import Gibbs
from mcmc_engine.methods.metropolis import Metropolis
from mcmc_engine.methods.nuts import NUTS
from mcmc_engine.methods.slice import Slice
from mcmc_engine.model.model import Model
from mcmc_engine.store.run import run_chains

if TYPE_CHECKING:
    import pandas as pd

_ESS = 2000
_MOST_ELEMENTS = 200  # Of each variable, evenly spaced.


def least_ess(posterior: Dataset) -> float:
    """The least bulk ESS of any element that varies."""
    from arviz_stats.base import array_stats

    found = []
    for variable in posterior.data_vars.values():
        draws = variable.values[:, :: view_stride(variable.shape[1], 50_000)]
        draws = np.moveaxis(draws.reshape(*draws.shape[:2], -1), -1, 0)
        for element in draws[:: view_stride(len(draws), _MOST_ELEMENTS)].astype(float):
            if np.ptp(element) > 0:
                found.append(float(array_stats.ess(element, method="bulk")))
    return min(found, default=np.nan)


def _usual_methods(model: Model) -> list[Method]:
    if model.space.integers:
        return [Gibbs({}), Metropolis()]
    return [
        *([] if model.gradient_obstacle(model.space.continuous) else [NUTS()]),
        Metropolis(),
        DifferentialEvolution(),
        Slice(),
    ]


def benchmark(
    model: Model,
    methods: Method | Iterable[Method] | Mapping[str, Method] | None = None,
    *,
    max_time: float = 10.0,
    seed: Seed = 0,
    **options: Any,
) -> "pd.DataFrame":
    """Run each method until it converges or `max_time` is up, and return a pandas table with a row for each.

    The columns are `compile_time`, `sampling_time`, `steps_per_second`, `ess` (the least bulk ESS), `ess_per_second`
    and `converged`. Rates are over all chains, warm-up included. `methods` may be a dict, to name the rows; by default
    it is every method that suits the model. Other options go to `sample`.
    """
    import pandas as pd

    model.start_from(given_starts(model, options.get("init"), options.get("chains", DEFAULT_CHAINS)))
    store = options.pop("store", None)
    if "draws" not in options:
        options.setdefault("ess", _ESS)
    options.setdefault("progress", False)
    run_options = Options(max_time=max_time, seed=seed, **options)
    chosen = _usual_methods(model) if methods is None else methods
    if isinstance(chosen, Method):
        chosen = [chosen]
    pairs = chosen.items() if isinstance(chosen, Mapping) else [(type(method).__name__, method) for method in chosen]
    rows, names, shared = [], list[str](), model.compile_time
    for name, method in pairs:
        require_method(method)
        earlier = model.compile_time
        posterior = run_chains(model, method, run_options, store).sink.result()[POSTERIOR]
        attrs, sizes = posterior.attrs, posterior.sizes
        steps = sizes["chain"] * (attrs["warmup"] + sizes["draw"] * attrs["thin"]) if sizes["draw"] else np.nan
        ess = least_ess(posterior) if sizes["draw"] >= 8 else np.nan
        names.append(name if name not in names else f"{name} {len(names) + 1}")
        rows.append(
            {
                "compile_time": shared + attrs["compile_time"] - earlier,
                "sampling_time": attrs["sampling_time"],
                "steps_per_second": steps / attrs["sampling_time"],
                "ess": ess,
                "ess_per_second": ess / attrs["sampling_time"],
                "converged": bool(attrs["converged"]),
            }
        )
    return pd.DataFrame(rows, pd.Index(names, name="method"))
