"""Sums up docs/benchmark-results.md: `python -m bench.chart` draws the chart, and prints its table."""

import re
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from bench.harness import figure

DOCS = Path(__file__).parent.parent / "docs"


class Job(NamedTuple):
    title: str
    peer: str
    rows: str  # A pattern for its rows, each written as "suite | case | unit | peer".


JOBS = [
    Job("NUTS on well-behaved models", "nutpie, NumPyro", r"nuts \| \w+, whole call"),
    Job("Hard models with no settings", "nutpie", r"hard \| .* \| ESS/s \| nutpie(?![^(]*\\\*)"),
    Job("Gradients of models written with loops", "Stan", r"loops \| .* \| Stan$"),
    Job("Discrete latents with no settings", "JAGS", r"derived \| (?!pumps|rats).* \| JAGS"),
    Job("Conjugate sweeps that the engine derives", "JAGS", r"derived \| (pumps|rats)"),
    Job("Sampling with no gradient", "emcee", r"metropolis \| .* \| emcee"),
    Job("1,000 small fits, or one of 200,000 rows", "NumPyro, nutpie", r"(many|large_data) \| .* \| ESS/s"),
    Job("From starting Python to a new model's answer", "NumPyro, PyMC", r".*(schools, a new model|schools has run)"),
    Job("Independent draws", "SciPy", r"direct \| .* \| (Numerical|Transformed|Discrete)"),
    Job("Bootstrap", "SciPy", r"resampling \| .* \| ms \| SciPy"),
    Job("Rebalancing", "imbalanced-learn", r"imbalance \| .* \| imbalanced-learn"),
]


def ratios_by_job() -> dict[Job, list[float]]:
    ratios, suite = {job: [] for job in JOBS}, ""
    for line in (DOCS / "benchmark-results.md").read_text(encoding="utf-8").splitlines():
        suite = line.removeprefix("## ") if line.startswith("## ") else suite
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if cells and cells[5].endswith("x"):
            case, unit, _, peer, _, ratio, _ = cells
            for job in JOBS:
                if re.match(job.rows, " | ".join([suite, case, unit, peer])):
                    ratios[job].append(float(ratio[:-1].replace(",", "")))
    return ratios


def summary_table() -> str:
    lines = ["| job | against | cases | times as fast |", "|---|---|--:|--:|"]
    for job, ratios in ratios_by_job().items():
        lines.append(f"| {job.title} | {job.peer} | {len(ratios)} | {figure(geometric_mean(ratios))} |")
    return "\n".join(lines)


def draw_chart() -> None:
    import matplotlib.pyplot as plt

    chart, axis = plt.subplots(figsize=(9, 0.42 * len(JOBS) + 0.8), layout="constrained")
    for row, ratios in enumerate(ratios_by_job().values()):
        (cases,) = axis.plot(ratios, [row] * len(ratios), "o", color="C0", alpha=0.55, markeredgewidth=0)
        (mean,) = axis.plot(geometric_mean(ratios), row, "|", color="black", markersize=16, markeredgewidth=2)
    axis.axvline(1, color="grey", linewidth=1)
    axis.set(xscale="log", xlabel="times as fast as the peer's best setting", ylim=(len(JOBS) - 0.5, -0.5))
    axis.set_xticks([1, 3, 10, 30, 100, 300], ["1", "3", "10", "30", "100", "300"])
    axis.set_yticks(range(len(JOBS)), [f"{job.title}\nagainst {job.peer}" for job in JOBS], fontsize=9)
    axis.grid(axis="y", color="0.92")
    axis.spines[["top", "right"]].set_visible(False)
    chart.legend([cases, mean], ["one case", "geometric mean"], loc="outside upper right", ncols=2, frameon=False)
    chart.savefig(DOCS / "images" / "speed.png", dpi=110)


if __name__ == "__main__":
    draw_chart()
    print(summary_table())
