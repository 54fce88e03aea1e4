"""Minimum bulk ESS per second, measured in one way for us and for every peer."""

import multiprocessing
import os
import signal
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from arviz_stats.base import array_stats

import mcmc_engine as mc
from bench.peers.inputs import Run

_SECONDS = 3.0


def elements(draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """As (element, chain, draw)."""
    parts = [np.moveaxis(value.reshape(*value.shape[:2], -1), -1, 0) for value in draws.values()]
    return np.concatenate(parts).astype(float, copy=False)


def least_ess(draws: Mapping[str, np.ndarray]) -> float:
    return float(np.min(array_stats.ess(elements(draws), method="bulk")))


def ess_per_second(run: Run, progress: Callable[[], object] = lambda: None, seeds: int = 7) -> float:
    """The median over these seeds, or as many as begin within three seconds of sampling."""
    rates, spent = [], 0.0
    while len(rates) < seeds and spent < _SECONDS:
        seconds, draws = run(len(rates) + 1)
        progress()
        rates.append(least_ess(draws) / seconds)
        spent += seconds
    return float(np.median(rates))


def ours(model: mc.Model, method: Any = None, *, whole_call: bool = True, **options: Any) -> Run:
    """The time is that of the whole `sample` call, with its warm-up, checks and trace. A first call compiles.

    Otherwise it is the trace's `sampling_time`, which is what the figures for NumPyro and CmdStan count.
    """

    def run(seed: int) -> tuple[float, dict[str, np.ndarray]]:
        with warnings.catch_warnings(action="ignore", category=mc.ConvergenceWarning):
            start = time.perf_counter()
            trace = mc.sample(model, method, seed=seed, progress=False, **options)
            seconds = time.perf_counter() - start if whole_call else trace.posterior.attrs["sampling_time"]
        return seconds, {
            name: value.values for name, value in trace.posterior.data_vars.items() if name in model.params
        }

    run(0)
    return run


def _child(pipe: Any, measure: Callable[..., Any], prepare: Callable[..., Run], arguments: tuple) -> None:
    os.setsid()
    warnings.simplefilter("ignore")
    try:
        run = prepare(*arguments)
    except ModuleNotFoundError:
        return pipe.send("not installed")
    pipe.send(None)
    pipe.send(measure(run, lambda: pipe.send(None)))


def peer_rate(
    prepare: Callable[..., Run], *arguments: Any, limit: float, measure: Callable[..., Any] = ess_per_second
) -> Any:
    """In a process of its own, which is given up if, once compiled, one run takes over `limit` seconds.

    The result is what `measure` gives, or else the reason why there is none.
    """
    context = multiprocessing.get_context("spawn")
    here, there = context.Pipe()
    process = context.Process(target=_child, args=(there, measure, prepare, arguments))
    process.start()
    there.close()
    try:
        message = here.recv()
        while message is None:
            message = here.recv() if here.poll(limit) else f"over {limit:g} s"
        return message
    except EOFError:
        return "failed"
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.join()
