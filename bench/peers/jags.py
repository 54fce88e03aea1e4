"""One chain of JAGS, through its command line."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bench.harness import best_seconds


class Program(NamedTuple):
    text: str
    data: Mapping[str, ArrayLike]
    start: Mapping[str, ArrayLike]
    module: str = ""


def r_dump(arrays: Mapping[str, ArrayLike]) -> str:
    def literal(array: np.ndarray) -> str:
        flat = f"c({', '.join(map(str, array.ravel(order='F').tolist()))})"
        return f"structure({flat}, .Dim=c{array.shape})" if array.ndim > 1 else flat

    return "".join(f'"{name}" <- {literal(np.asarray(array))}\n' for name, array in arrays.items())


def run_jags(program: Program, keep: Sequence[str], count: int) -> tuple[float, dict[str, np.ndarray]]:
    """The seconds for so many sweeps with monitors on, and their draws. Set-up, burn-in and output are not timed."""
    with tempfile.TemporaryDirectory() as folder:
        start = r_dump(program.start) + '".RNG.name" <- "base::Marsaglia-Multicarry"\n".RNG.seed" <- 1\n'
        for file, text in {"model": program.text, "data": r_dump(program.data), "start": start}.items():
            Path(folder, file).write_text(text)
        head = [f"load {program.module}"] * bool(program.module) + ['model in "model"', 'data in "data"', "compile"]
        head += ['parameters in "start"', "initialize", f"adapt {count // 20}", f"update {count // 20}"]
        head += [f"monitor {variable}" for variable in keep]

        def run(*lines: str) -> None:
            Path(folder, "script").write_text("\n".join([*head, *lines, "exit", ""]))
            subprocess.run(["jags", "script"], cwd=folder, check=True, capture_output=True)

        seconds = best_seconds(lambda: run(f"update {count}")) - best_seconds(run)
        run(f"update {count}", "coda *")
        draws = np.loadtxt(Path(folder, "CODAchain1.txt"), usecols=1).reshape(-1, count).T
    return seconds, {"all": draws[None]}
