"""Where things are, and how the tests run other programs."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("ULPGATE_BUILD", ROOT / "build")).resolve()
HIDDEN = ("PYTHONPATH", "ULPGATE_PYTHON", "LD_LIBRARY_PATH")


def output_of(*command, cwd=None, env=None, status=0):
    """Its stdout and stderr, in an environment that does not lead back to the checkout."""
    environment = {name: value for name, value in os.environ.items() if name not in HIDDEN} | (env or {})
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=cwd, env=environment, timeout=1200
    )
    assert done.returncode == status, done.stdout[-6000:]
    return done.stdout


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
