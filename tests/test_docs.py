"""Runs every Python block in the docs, each page as one script, and every example. `make docs` checks the links."""

import re
import runpy
from pathlib import Path
from unittest.mock import patch

import pytest

from bench.chart import summary_table
from mcmc_engine.compiler.frontend.registry import RULES
from mcmc_engine.compiler.graph.node import PRIMITIVES
from mcmc_engine.distributions.family import FAMILIES, SCIPY_NAMES

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text("utf-8"))
]

pytestmark = pytest.mark.filterwarnings(
    "error::mcmc_engine.errors.ConvergenceWarning", "error::mcmc_engine.errors.PerformanceWarning"
)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def forget_what_recipes_register():
    with patch.dict(RULES), patch.dict(PRIMITIVES), patch.dict(FAMILIES), patch.dict(SCIPY_NAMES):
        yield


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(BLOCK.findall(page.read_text("utf-8"))), "utf-8")
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda example: example.name)
def test_example_runs(example, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(example)])
    runpy.run_path(str(example), run_name="__main__")


def test_the_headline_figures_are_those_of_the_results():
    for page in ROOT / "README.md", ROOT / "docs" / "benchmarks.md":
        assert summary_table() in page.read_text("utf-8")
