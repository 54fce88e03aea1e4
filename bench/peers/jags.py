"""One chain of JAGS, through its command line."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bench.harness import best_seconds

SETTINGS = {
    "": [],
    "glm": ["load glm"],
    "mix": ["load mix", 'set factory "mix::TemperedMix" off, type(sampler)'],  # Its tempering only slows these.
}


class Program(NamedTuple):
    text: str
    data: Mapping[str, ArrayLike]
    start: Mapping[str, ArrayLike]
    setting: str = ""


def r_dump(arrays: Mapping[str, ArrayLike]) -> str:
    def literal(array: np.ndarray) -> str:
        flat = f"c({', '.join(map(str, array.ravel(order='F').tolist()))})"
        return f"structure({flat}, .Dim=c{array.shape})" if array.ndim > 1 else flat

    return "".join(f'"{name}" <- {literal(np.asarray(array))}\n' for name, array in arrays.items())


def run_jags(program: Program, keep: Sequence[str], count: int) -> tuple[float, dict[str, np.ndarray]]:
    """The seconds for so many sweeps with monitors on, and their draws. Set-up, burn-in and output are not timed."""
    start = r_dump(program.start) + '".RNG.name" <- "base::Marsaglia-Multicarry"\n".RNG.seed" <- 1\n'
    script = [*SETTINGS[program.setting], 'model in "model"', 'data in "data"', "compile", 'parameters in "start"']
    script += ["initialize", f"adapt {count // 20}", f"update {count // 20}", *(f"monitor {name}" for name in keep)]
    script += ["system date +%s.%N > began", f"update {count}", "system date +%s.%N > ended", "coda *", "exit", ""]
    files = {"model": program.text, "data": r_dump(program.data), "start": start, "script": "\n".join(script)}
    with tempfile.TemporaryDirectory() as folder:
        times = []

        def run() -> None:
            subprocess.run(["jags", "script"], cwd=folder, check=True, capture_output=True)
            times.append(float(Path(folder, "ended").read_text()) - float(Path(folder, "began").read_text()))

        for file, text in files.items():
            Path(folder, file).write_text(text)
        best_seconds(run, budget=10)
        draws = np.loadtxt(Path(folder, "CODAchain1.txt"), usecols=1).reshape(-1, count).T
    return min(times), {"all": draws[None]}
