"""Draws the README's chart from the tables in docs/benchmarks.md: `python -m bench.chart`."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"
PEERS = ("nutpie", "NumPyro", "CmdStan", "BlackJAX", "emcee", "JAGS", "imbalanced-learn", "SciPy")
SECTIONS = {"nuts": "NUTS", "metropolis": "Metropolis", "derived": "Derived steps"}


def headline_rows() -> list[tuple[str, str, float]]:
    """The section, label and ratio of each comparison of whole calls with a peer."""
    found, section = [], ""
    for line in (DOCS / "benchmarks.md").read_text().splitlines():
        section = line.removeprefix("### ") if line.startswith("### ") else section
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if section in SECTIONS and len(cells) == 7 and cells[3].startswith(PEERS) and cells[6]:
            case, unit, _, peer, _, ratio, _ = cells
            if "sampling time" not in case and unit != "sweeps/s":
                peer = peer.partition(" (")[0].partition(",")[0]
                name = case.partition(":")[0].removesuffix(", whole call").replace("`", "")
                found.append((SECTIONS[section], f"{name}: {unit} against {peer}", float(ratio[:-1])))
    return found


if __name__ == "__main__":
    rows = headline_rows()
    figure, axis = plt.subplots(figsize=(8, 0.28 * len(rows) + 1), layout="constrained")
    for name in SECTIONS.values():
        own = [(k, ratio) for k, (section, _, ratio) in enumerate(rows) if section == name]
        bars = axis.barh([k for k, _ in own], [ratio - 1 for _, ratio in own], left=1, label=name)
        axis.bar_label(bars, [f"{ratio:.3g}x" for _, ratio in own], padding=3, fontsize=9)
    axis.set(
        xscale="log", xlim=(1, 1000), xlabel="times the best peer setting, on one core", ylim=(len(rows) - 0.5, -0.5)
    )
    axis.set_xticks([1, 3, 10, 30, 100, 300], ["1", "3", "10", "30", "100", "300"])
    axis.set_yticks(range(len(rows)), [label for _, label, _ in rows], fontsize=9)
    axis.spines[["top", "right"]].set_visible(False)
    axis.legend(frameon=False, loc="upper right")
    figure.savefig(DOCS / "images" / "speed.png", dpi=110)
