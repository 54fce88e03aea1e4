"""Runs Python in a process of its own, as a user would."""

import subprocess
import sys
import textwrap

PRELUDE = "import sys, time\nimport numpy as np\nimport mcmc_engine as mc\n"


def start(source, folder, *arguments, name="script.py", **options):
    script = folder / name
    script.write_text(PRELUDE + textwrap.dedent(source), encoding="utf-8")
    command = [sys.executable, str(script), *map(str, arguments)]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True, **options)


def run(source, folder, *arguments, **options):
    with start(source, folder, *arguments, **options) as process:
        try:
            output, _ = process.communicate(timeout=300)
        finally:
            process.kill()
    assert process.returncode == 0
    return output
