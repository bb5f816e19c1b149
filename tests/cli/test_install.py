"""`cmake --install` gives a folder that can be moved to a machine without the build's libraries."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("ULPGATE_BUILD", Path(__file__).parents[2] / "build"))
SYSTEM = re.compile(r"lib(c|m|mvec|dl|rt|pthread|resolv|util|stdc\+\+|gcc_s)\.so|lib(cuda|cublas|cupti|nv|amd|hsa)")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}


def output_of(*command, cwd=None):
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=ENVIRONMENT, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("install").resolve()
    output_of("cmake", "--install", BUILD, "--prefix", scratch / "first place")
    return (scratch / "first place").rename(scratch / "moved é")


def test_libraries_resolve_inside_the_folder(installed):
    # What is built for HIP brings in ROCm's runtime, and all that it needs, from the machine.
    plugins = sorted(path for path in installed.glob("lib/ulpgate/*.so") if not path.stem.endswith("_hip"))
    assert plugins
    binaries = [installed / "bin/ulpgate", installed / "lib/libulpgate.so", installed / "lib/ulpgate/worker", *plugins]
    ours = set()
    for binary in binaries:
        for name, place in re.findall(r"^\s*(lib\S+) => (.*?)(?: \(0x\w+\))?$", output_of("ldd", binary), re.MULTILINE):
            if not SYSTEM.match(name):
                assert Path(place).resolve().is_relative_to(installed), f"{binary.name} takes {name} from {place}"
                ours.add(name)
    for library in ("libhdf5", "liblua", "libmpfr", "libgmp", "libsleef", "libjansson"):
        assert any(name.startswith(library) for name in ours), library


def test_system_libraries_are_left_out(installed):
    assert [path.name for path in installed.glob("lib/ulpgate/deps/*") if SYSTEM.match(path.name)] == []


def test_the_libraries_that_it_carries_are_small(installed):
    assert 0 < sum(path.lstat().st_size for path in installed.glob("lib/ulpgate/deps/*")) < 30e6


def test_headers_are_all_that_a_plugin_needs(installed, tmp_path):
    source = tmp_path / "plugin.c"
    source.write_text("".join(f"#include <ulpgate/{path.name}>\n" for path in installed.glob("include/ulpgate/*.h")))
    used = output_of("cc", "-M", "-I", installed / "include", source)
    assert "ulpgate/kernel.h" in used
    assert "/usr/include/dlpack" not in used


def test_moved_folder_runs_a_shipped_suite(installed, tmp_path):
    report = output_of(installed / "bin/ulpgate", "run", "smoke", "--filter", "swiglu/*", "--no-timing", cwd=tmp_path)
    assert re.match(r"\*\*\d+ results: \d+ pass", report)
    assert "| swiglu " in report


def test_adapters_have_ulpgates_commit_not_that_of_a_checkout_around_them(installed, tmp_path):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for step in ["init"], ["commit", "--allow-empty", "-m", "A user's project"]:
        output_of(*git, *step, cwd=installed.parent)
    run = ["run", "smoke", "--filter", "swiglu/*/portable", "--no-timing", "--format", "json"]
    report = output_of(
        installed / "bin/ulpgate", *run, "--plugin", "upstream", "--python", sys.executable, cwd=tmp_path
    )
    (record,) = json.loads(report)["runs"]
    assert {plugin["commit"] for plugin in record["plugins"] if plugin["path"].endswith(".py")} == {record["commit"]}
