"""`sample` and `sample_many`, which join chains, stores and analysis."""

from collections.abc import Iterable
from typing import Any

from mcmc_engine.analysis.pointwise import pointwise_groups
from mcmc_engine.arguments import Seed
from mcmc_engine.chains.init import Init
from mcmc_engine.chains.options import DEFAULT_CHAINS, Options
from mcmc_engine.chains.tables import POSTERIOR
from mcmc_engine.chains.trace import Trace, to_arviz
from mcmc_engine.chains.workers import Executor
from mcmc_engine.errors import ConvergenceWarning, warn
from mcmc_engine.many.cases import read_cases
from mcmc_engine.methods.base import Method
from mcmc_engine.model.model import Model
from mcmc_engine.store.batch import run_batch
from mcmc_engine.store.files import StorePath
from mcmc_engine.store.run import run_chains


def sample(
    model: Model,
    method: Method | None = None,
    *,
    draws: int | None = None,
    warmup: int | None = None,
    chains: int = DEFAULT_CHAINS,
    thin: int = 1,
    seed: Seed = None,
    init: Init = None,
    ess: float | None = None,
    max_time: float | None = None,
    keep: str | Iterable[str] | None = None,
    threads: int | None = None,
    store: StorePath | None = None,
    executor: "Executor | None" = None,
    progress: bool = True,
) -> Trace:
    """Run Markov chains, and return a trace that ArviZ reads directly. Ctrl-C returns the draws so far.

    Parameters
    ----------
    method
        By default NUTS if the model has a gradient, and Metropolis if not. Integers are summed out and then drawn
        exactly, or else the model gets a derived Gibbs sweep. The default also jumps between any modes that the
        survey finds.
    draws
        Kept draws for each chain. Without it the run goes on until it reaches `ess`; with both, it is the cap.
    warmup
        Steps spent on tuning, which are not kept. By default NUTS takes as many as it needs, and other methods a
        number that depends on the dimension. NUTS and Metropolis go back for more if their draws call for it.
    chains
        The number of independent chains, up to 100,000.
    thin
        Keep one step in this many.
    seed
        One seed gives the same draws on any number of threads or workers, and across interruptions.
    init
        Starting values for some or all parameters: one dict, or one for each chain. The others start where a survey
        of the density finds its mass. Or an array: a vector of all the parameters end to end, or a row for each chain.
        Of more rows than chains, as in emcee's `p0`, the first at which the density is finite are used.
    ess
        Stop when every variable's bulk and tail ESS reach this and R-hat is at most 1.01. It is 1,000 if `draws` is
        not given.
    max_time
        Stop after this many seconds, not counting compilation.
    keep
        The parameters and derived variables to record. The others get running means, variances and quantiles, in the
        trace's `posterior_summary`, and the other parameters are still checked for convergence.
    threads
        By default one for each core. If a function runs in Python, a long run by default takes a process for each core
        instead, up to one for each chain; give a number to keep it in this process.
    store
        A folder to stream draws and checkpoints to. Calling `sample` on it again continues the run.
    executor
        A Dask `Client` or a `concurrent.futures.Executor`, on whose workers the chains run.
    progress
        Show a progress bar, if there is a terminal or a notebook to show it.
    """
    if not isinstance(model, Model):
        raise TypeError(f"sample takes a Model, such as mc.Model(log_density, params=...); got {type(model).__name__}.")
    options = Options(
        draws=draws,
        warmup=warmup,
        chains=chains,
        thin=thin,
        seed=seed,
        init=init,
        ess=ess,
        max_time=max_time,
        keep=keep,
        threads=threads,
        executor=executor,
        progress=progress,
    )
    finished = run_chains(model, method, options, store)
    for message in finished.warnings:
        warn(message, ConvergenceWarning)
    groups = finished.sink.result()
    finished.release()
    try:
        groups |= pointwise_groups(groups[POSTERIOR], model)
    except (Exception, KeyboardInterrupt) as error:  # They must not cost the draws.
        warn(f"The trace has no log_likelihood or log_prior, because of {error!r}. Try mc.log_likelihood for them.")
    return to_arviz(groups)


def sample_many(
    model: Model, datasets: Any, method: Method | None = None, *, store: StorePath | None = None, **options: Any
) -> Trace:
    """Fit one model to each of many data sets, and return one trace with a leading dimension `fit`.

    Each fit stops by its own rule, and its verdict and any error are in the group `fit_stats`. One that fails has NaN
    for its draws. Ctrl-C returns the fits so far.

    Parameters
    ----------
    datasets
        What `with_data` would take for each fit, of any lengths: a list of dicts or data frames, a dict of them by the
        fits' labels, or a grouped frame such as `df.groupby("site")`.
    store
        A folder to write each fit to as it ends. Calling `sample_many` on it again runs the fits that it lacks.
    method, options
        As in `sample`, for each fit. `threads` and `executor` take whole fits. A fit that needs more than 1,000 draws a
        chain to reach its ESS keeps evenly spaced ones.
    """
    if not isinstance(model, Model):
        raise TypeError(f"sample_many takes a Model; got {type(model).__name__}.")
    labels, cases = read_cases(model, datasets)
    return to_arviz(run_batch(model, method, Options.of(options), labels, cases, store))
