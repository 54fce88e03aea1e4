"""One more file among the families is all that a new family takes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import mcmc_engine

HERE = Path(__file__).parent


def test_a_new_family_is_one_file(tmp_path):
    package = tmp_path / "mcmc_engine"
    shutil.copytree(Path(mcmc_engine.__file__).parent, package)
    shutil.copy(HERE / "new_family" / "nakagami.py", package / "distributions" / "families")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    subprocess.run([sys.executable, HERE / "new_family" / "check.py"], env=environment, check=True)
