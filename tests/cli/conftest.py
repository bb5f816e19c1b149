import os
import subprocess
from pathlib import Path

import pytest
from running import BUILD, Ulpgate


@pytest.fixture
def ulpgate(tmp_path):
    return Ulpgate(BUILD, tmp_path)


@pytest.fixture(scope="session")
def in_new_folder(tmp_path_factory):
    return lambda name: Ulpgate(BUILD, tmp_path_factory.mktemp(name))


@pytest.fixture(scope="module")
def program(in_new_folder):
    """As `ulpgate`, in one folder for a module whose tests share their runs."""
    return in_new_folder("shared")


@pytest.fixture
def sanitized(tmp_path):
    if "ULPGATE_SANITIZED_BUILD" not in os.environ:
        pytest.skip("ULPGATE_SANITIZED_BUILD is not set; scripts/test sets it")
    return Ulpgate(Path(os.environ["ULPGATE_SANITIZED_BUILD"]).resolve(), tmp_path)


@pytest.fixture(scope="session")
def has_gpu():
    command = [BUILD / "bin/ulpgate", "list", "cases", "smoke", "--backend", "cuda"]
    return subprocess.run(command, capture_output=True).returncode == 0


@pytest.fixture
def on_gpu(ulpgate, has_gpu):
    if not has_gpu:
        pytest.skip("there is no GPU")
    return ulpgate
