"""pip installs the package into a new virtual environment, from a wheel and from a git URL.

Each is a whole build, without CUDA. Where ccache is installed they take their objects from scripts/test's build.
"""

import importlib.util
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from places import ROOT, code_blocks, output_of

SOURCES = ["CMakeLists.txt", "pyproject.toml", ".gitignore", "cmake", "harness", "kernels", "references", "suites"]
VERSION = re.search(r"project\(ulpgate VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
PIP = ["-m", "pip", "--disable-pip-version-check"]

WITHOUT_TORCH = """
import importlib.util, sys
import numpy as np, ulpgate
assert not importlib.util.find_spec("torch")
x = np.full((2, 4), 3, np.float32)
print(ulpgate.assert_within_budget("rms_norm", x=x, weight=x[0], y=x, eps=0))
assert ulpgate.prefix().is_relative_to(sys.prefix)
libraries = open("/proc/self/maps").read()
assert "hdf5" not in libraries and "liblua" not in libraries
assert all(sys.prefix in line for line in libraries.splitlines() if "libmpfr" in line)
"""

KERNEL = """
import torch, ulpgate

@ulpgate.kernel("swiglu")
def mine(gate, up):
    return torch.nn.functional.silu(gate) * up
"""


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("package").resolve()


@pytest.fixture(scope="module")
def building(scratch):
    """The environment of a build. To ccache, its paths and flags are those of scripts/test's."""
    env = {"TMPDIR": str(scratch), "SKBUILD_BUILD_DIR": "build", "CMAKE_ARGS": "-DULPGATE_CUDA=OFF -DULPGATE_WERROR=ON"}
    if shutil.which("ccache"):
        env |= {f"CMAKE_{language}_COMPILER_LAUNCHER": "ccache" for language in ("C", "CXX")}
        env |= {"CCACHE_BASEDIR": str(scratch)}
        # CMake's defaults. pip's would be gcc and g++, and the compiler's name is part of the cache's key.
        env |= {"CC": os.environ.get("CC", "cc"), "CXX": os.environ.get("CXX", "c++")}
    return env


@pytest.fixture(scope="module")
def repository(scratch):
    """The working tree as a commit, so that changes are tested before they are committed."""
    folder = scratch / "repository"
    folder.mkdir()
    output_of("cp", "-r", *SOURCES, folder, cwd=ROOT)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        output_of(*git, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(scratch, repository, building):
    output_of(sys.executable, *PIP, "wheel", "--no-deps", "-w", scratch / "dist", repository, env=building)
    shutil.rmtree(repository / "build")  # nothing installed may lean on it
    (built,) = (scratch / "dist").iterdir()
    return built


@pytest.fixture(scope="module", params=["wheel", "git"])
def venv(request, scratch, repository, building):
    source = request.getfixturevalue("wheel") if request.param == "wheel" else f"git+file://{repository}"
    folder = scratch / f"from-{request.param}"
    output_of(sys.executable, "-m", "venv", folder)
    output_of(folder / "bin/python", *PIP, "install", "--no-cache-dir", "--no-compile", source, env=building)
    return folder


@pytest.fixture
def with_torch(venv):
    """Borrows this environment's PyTorch, which is too large to install again."""
    (packages,) = venv.glob("lib/python*/site-packages")
    link = packages / "torch.pth"
    link.write_text(f"{Path(importlib.util.find_spec('torch').origin).parents[1]}\n")
    yield venv
    link.unlink()


def test_one_wheel_serves_every_python(wheel):
    assert re.fullmatch(rf"ulpgate-{re.escape(VERSION)}-py3-none-linux_\w+\.whl", wheel.name)
    names = set(zipfile.ZipFile(wheel).namelist())
    inside = ["include/ulpgate/kernel.h", "lib/cmake/ulpgate/ulpgate-config.cmake", "lib/pkgconfig/ulpgate.pc"]
    assert {"ulpgate/py.typed", *(f"ulpgate/_prefix/{name}" for name in inside)} <= names
    assert [name for name in names if not name.startswith("ulpgate") or name.endswith(".pyc")] == []


def test_the_command_runs_smoke(venv, tmp_path):
    report = output_of(venv / "bin/ulpgate", "run", "smoke", "-o", "run.h5", cwd=tmp_path)
    assert re.search(r"\*\*(\d+) results: \1 pass", report)
    load = "import ulpgate; print(set(ulpgate.load('run.h5')['results']['verdict']))"
    assert output_of(venv / "bin/python", "-c", load, cwd=tmp_path) == "{'pass'}\n"


def test_python_m_is_the_command(venv, tmp_path):
    assert output_of(venv / "bin/python", "-m", "ulpgate", "--version", cwd=tmp_path).startswith(f"ulpgate {VERSION}")
    assert "smoke" in output_of(venv / "bin/python", "-m", "ulpgate", "run", "smok", cwd=tmp_path, status=2)


def test_numpy_needs_no_torch(venv, tmp_path):
    assert output_of(venv / "bin/python", "-c", WITHOUT_TORCH, cwd=tmp_path).startswith("pass: rms_norm/f32/")


def test_the_readmes_example(with_torch, tmp_path):
    example = code_blocks("README.md", "python")[0]
    assert "assert_within_budget" in example
    (tmp_path / "example.py").write_text(example)
    output_of(with_torch / "bin/python", "example.py", cwd=tmp_path)


def test_python_kernels_run_in_the_commands_own_interpreter(with_torch, tmp_path):
    (tmp_path / "mine.py").write_text(KERNEL)
    options = ["--plugin", "mine.py", "--filter", "*/mine", "--require", "swiglu/*/mine", "--no-timing"]
    assert " pass" in output_of(with_torch / "bin/ulpgate", "run", "smoke", *options, cwd=tmp_path)


def test_missing_libraries_are_named_as_apt_packages(tmp_path):
    command = ["cmake", "-S", ROOT, "-B", tmp_path, "-DULPGATE_CUDA=OFF"]
    shown = output_of(*command, env={"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}, status=1)
    named = re.search(r"sudo apt-get install (.*)", shown)[1].split()
    assert {"libmpfr-dev", "libhdf5-dev", "liblua5.4-dev"} <= set(named)
    assert set(named) <= set(re.findall(r"[\w.-]+", (ROOT / "scripts/setup").read_text()))
