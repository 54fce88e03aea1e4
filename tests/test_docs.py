"""Runs every Python block in the docs, each page as one script, and every example."""

import re
import runpy
from pathlib import Path
from unittest.mock import patch

import pytest

from mcmc_engine.compiler.frontend.registry import RULES
from mcmc_engine.compiler.graph.node import PRIMITIVES
from mcmc_engine.distributions.family import FAMILIES, SCIPY_NAMES

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text())]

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
    script.write_text("\n".join(BLOCK.findall(page.read_text())))
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda example: example.name)
def test_example_runs(example, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(example)])
    runpy.run_path(str(example), run_name="__main__")


def test_the_api_reference_is_current():
    assert runpy.run_path(str(ROOT / "docs" / "make_api.py"))["render"]() == (ROOT / "docs" / "api.md").read_text()


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
