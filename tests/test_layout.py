"""The direction of imports, as docs/architecture.md draws it. An import inside a function or for types alone counts."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import mcmc_engine
import mcmc_kernels

# From the top down. The members of a set do not import each other.
LAYERS = {
    "mcmc_engine": [
        {"direct", "resampling", "imbalance"},
        *["api", "analysis", "store", "many", "chains", "methods", "model", "distributions", "compiler"],
        *["threads", "limits", "large", "blas", "arguments", "inputs", "errors"],
    ],
    "mcmc_engine.compiler": [
        *["spot_checks", "recorder", "positional", "audit", "cache", "compiled", "policy", "blame", "traced_route"],
        *[
            "shards",
            "solvers",
            "graph_code",
            "graph_function",
            "scan",
            "frontend",
            "backend",
            "passes",
            "graph",
            "functions",
        ],
    ],
}
WITH_INTERNALS = ("mcmc_kernels.native", "mcmc_engine.compiler.backend")
PUBLIC_NUMBA = {"numba", "numba.types", "numba.extending"}
PUBLIC_EXTENDING = {"overload", "overload_method", "register_jitable"}
OF_DISPATCHERS = {"_cache", "overloads", "fndesc", "entry_point"}


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph("mcmc_engine", "mcmc_kernels", cache_dir=None)


@pytest.mark.parametrize("package", LAYERS)
def test_each_layer_imports_only_those_below_it(imports, package):
    layers = [layer if isinstance(layer, set) else {layer} for layer in LAYERS[package]]
    assert {f"{package}.{name}" for layer in layers for name in layer} == imports.find_children(package)
    assert imports.find_illegal_dependencies_for_layers(layers, containers={package}) == set()


def test_the_kernels_know_nothing_of_the_engine(imports):
    assert not imports.chain_exists("mcmc_kernels", "mcmc_engine", as_packages=True)


def test_no_modules_import_each_other_in_a_circle(imports):
    needs = {module: imports.find_modules_directly_imported_by(module) for module in imports.modules}
    assert len(list(TopologicalSorter(needs).static_order())) == len(needs)


def internals_in(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = {alias.name for alias in node.names}
            for module in names if isinstance(node, ast.Import) else [node.module]:
                if module.partition(".")[0] in ("numba", "llvmlite") and module not in PUBLIC_NUMBA:
                    yield module
                elif module == "numba.extending":
                    yield from names - PUBLIC_EXTENDING
        elif isinstance(node, ast.Attribute) and node.attr in OF_DISPATCHERS:
            yield node.attr


def test_numbas_internals_stay_in_two_folders():
    found = {}
    for package in (mcmc_engine, mcmc_kernels):
        folder = Path(package.__file__).parent
        for file in folder.rglob("*.py"):
            module = ".".join(file.relative_to(folder.parent).with_suffix("").parts)
            if internals := set(internals_in(ast.parse(file.read_bytes()))):
                found[module] = internals
    assert found, "The search finds nothing, even where there are internals."
    assert {module: names for module, names in found.items() if not module.startswith(WITH_INTERNALS)} == {}
