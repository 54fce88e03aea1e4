"""With a Numba or llvmlite that the engine cannot use, importing it says so, and says what to do."""

import ast
import importlib
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from mcmc_kernels.native import requirements

ROOT = Path(__file__).parents[2]
PINS = " ".join(f'"{item}"' for item in requirements.requirements())


@pytest.mark.parametrize(
    ("damage", "finding"),
    [
        ("import numba; numba.__version__ = '9.0.0'", "found numba 9.0.0"),
        ("import numba; numba.__version__ = '0.68.0'", "found numba 0.68.0"),
        ("import llvmlite; llvmlite.__version__ = '0.44.0'", "found llvmlite 0.44.0"),
        ("import sys; sys.modules['numba'] = None", "numba cannot be imported"),
        ("import numba.core.ir_utils as utils; del utils.guard", "numba.core.ir_utils.guard"),
    ],
)
def test_importing_the_engine_names_the_fault_and_the_remedy(damage, finding):
    result = subprocess.run([sys.executable, "-c", f"{damage}; import mcmc_engine"], capture_output=True, text=True)
    message = result.stderr.splitlines()[-1]
    assert message.startswith("ImportError: mcmc-engine")
    assert finding in message and "python -m pip install" in message and message.endswith(PINS)


def test_with_the_compiler_turned_off_the_error_says_how_to_debug_in_python():
    command, environment = [sys.executable, "-c", "import mcmc_engine"], os.environ | {"NUMBA_DISABLE_JIT": "1"}
    message = subprocess.run(command, env=environment, capture_output=True, text=True).stderr.splitlines()[-1]
    assert message.startswith("ImportError: mcmc-engine")
    assert "Unset NUMBA_DISABLE_JIT" in message and "jit=False" in message and "pip" not in message


def test_everything_that_has_moved_is_named_at_once(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba.misc.appdirs", None)
    monkeypatch.delattr("numba.core.callconv.CPUCallConv.call_function")
    with pytest.raises(ImportError, match=r"numba \S+ without .*CPUCallConv\.call_function, numba\.misc\.appdirs"):
        requirements.check_installation()


def test_another_layout_of_arrays_is_refused(monkeypatch):
    import numba
    from numba.core.datamodel import default_manager

    model = default_manager[numba.float64[::1]]
    monkeypatch.setattr(model, "_fields", model._fields[1:])
    with pytest.raises(ImportError, match="without the array header"):
        requirements.check_installation()


def test_the_package_asks_pip_for_the_versions_that_it_checks():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert [item for item in declared if item.startswith(("llvmlite", "numba"))] == requirements.requirements()


def imported_internals():
    """Each module of Numba's internals that the source imports from, with the name imported, or a submodule alone."""
    for path in [*(ROOT / "kernels").rglob("*.py"), *(ROOT / "mcmc_engine").rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            module = node.module if isinstance(node, ast.ImportFrom) else ""
            if module.startswith(("numba.core", "numba.np", "numba.cpython", "numba.misc", "llvmlite")):
                for alias in node.names:
                    is_module = isinstance(getattr(importlib.import_module(module), alias.name), type(sys))
                    yield f"{module}.{alias.name}" if is_module else f"{module}:{alias.name}"


def test_every_internal_that_is_imported_is_checked():
    checked = set(requirements.INTERNALS)
    for module, names in requirements.INTERNALS.items():
        checked |= {f"{module}:{name.partition('.')[0]}" for name in names.split()}
    imported = set(imported_internals())
    assert imported and imported - checked == set(), "Add these to INTERNALS in native/requirements.py."
