"""What every suite shares: the row of the report, timing, and control of the cores."""

import multiprocessing
import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# Read at import, before the process is pinned. Only Linux can pin; elsewhere the thread counts alone apply.
_CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


@dataclass
class Row:
    """One measurement beside a peer's, or beside a yardstick such as a floor or the same job at another size."""

    name: str
    unit: str
    ours: float
    peer: float | None = None
    peer_name: str = ""
    target: float | None = None  # The least ratio that we aim for or, with no peer, the bound on `ours` itself.
    lower_is_better: bool = False

    @property
    def ratio(self) -> float | None:
        """How many times better than the peer we are."""
        if self.peer is None:
            return None
        return self.peer / self.ours if self.lower_is_better else self.ours / self.peer

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        if self.ratio is not None:
            return self.ratio >= self.target
        return self.ours <= self.target if self.lower_is_better else self.ours >= self.target


def figure(value: float | None) -> str:
    if value is None:
        return ""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 1000 else f"{rounded:g}"


def use_cores(count: int) -> None:
    """Confine this thread, and the threads and processes that it starts, to `count` cores."""
    if _CORES:
        os.sched_setaffinity(0, _CORES[-count:])


@contextmanager
def two_cores() -> Iterator[None]:
    use_cores(2)
    try:
        yield
    finally:
        use_cores(1)


def best_seconds(job: Callable[[], object], repeats: int = 3, budget: float = 4.0) -> float:
    """The least wall time of `job`. It is repeated only while the repeats so far have taken under `budget` seconds."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def _measured(job: Callable[..., object], *arguments: object) -> int:
    job(*arguments)
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def peak_memory(job: Callable[..., object], *arguments: object) -> int:
    """The most bytes resident in a fresh process that runs the job. Linux only."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, job, *arguments).result()
