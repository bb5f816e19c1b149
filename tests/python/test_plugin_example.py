"""examples/softcap, built outside the tree against an installation that was moved."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
import ulpgate
from places import BUILD, ROOT, code_blocks, output_of

EXAMPLE = ROOT / "examples/softcap"
NVCC = shutil.which("nvcc", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("plugin")
    output_of("cmake", "--install", BUILD, "--prefix", scratch / "first")
    return (scratch / "first").rename(scratch / "moved")


def follow_the_docs(prefix, tool):
    """Runs the page's commands for one build tool in a copy of the example, and gives the folder and the output."""
    folder = shutil.copytree(EXAMPLE, prefix.parent / tool)
    (script,) = [block for block in code_blocks("docs/plugins.md", "sh") if f"{tool} " in block]
    env = {"PREFIX": str(prefix), "PATH": f"{prefix}/bin:{os.environ['PATH']}"} | ({"CUDACXX": NVCC} if NVCC else {})
    return folder, output_of("bash", "-euc", script, cwd=folder, env=env)


@pytest.fixture(scope="module")
def by_cmake(prefix):
    folder, shown = follow_the_docs(prefix, "cmake")
    assert " pass" in shown
    return folder


def results(prefix, folder, *options, status=0):
    command = [prefix / "bin/ulpgate", "run", "suite.lua", "--no-timing", "-o", "run.h5", *options]
    output_of(*command, cwd=folder, status=status)
    printed = output_of(prefix / "bin/ulpgate", "report", "run.h5", "--format", "json", cwd=folder)
    return {(result["kernel"], result["dtype"], result["verdict"]) for result in json.loads(printed)["results"]}


def test_cmake(prefix, by_cmake):
    found = results(prefix, by_cmake, "--plugin", "build/softcap.so", "--backend", "host", "--filter", "*/loops")
    assert found == {("loops", "f32", "pass"), ("loops", "f16", "skipped"), ("loops", "bf16", "skipped")}
    assert "100% tests passed" in output_of("ctest", "--test-dir", "build", "--no-tests=error", cwd=by_cmake)
    assert (b"softcap_cuda" in (by_cmake / "build/softcap.so").read_bytes()) == bool(NVCC)


def test_the_cuda_kernel(prefix, by_cmake):
    probe = [prefix / "bin/ulpgate", "list", "cases", "smoke", "--backend", "cuda"]
    if not NVCC or subprocess.run(probe, capture_output=True).returncode != 0:
        pytest.skip("it needs nvcc and a GPU")
    found = results(prefix, by_cmake, "--plugin", "build/softcap.so", "--backend", "cuda", "--filter", "*/fused")
    assert found == {("fused", dtype, "pass") for dtype in ("bf16", "f16", "f32")}


def test_pkg_config_and_a_planted_fault(prefix):
    folder, shown = follow_the_docs(prefix, "pkg-config")
    assert " pass" in shown
    (folder / "host.c").write_text((EXAMPLE / "host.c").read_text().replace("1 - t * t", "1 - t"))
    flags = output_of("pkg-config", "--cflags", "--libs", "ulpgate", env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"})
    output_of("cc", "-shared", "-fPIC", *folder.glob("*.c"), *flags.split(), "-lm", "-o", "wrong.so", cwd=folder)
    assert ("loops", "f32", "fail") in results(prefix, folder, "--plugin", "wrong.so", "--backend", "host", status=1)


def test_python_judges_the_plugins_op(by_cmake):
    x = np.linspace(-9, 9, 12, dtype=np.float32)
    arguments = {"x": x, "y": 5 * np.tanh(x / 5), "plugins": [by_cmake / "build/softcap.so"]}
    assert ulpgate.check("softcap", **arguments, cap=5)
    assert not ulpgate.check("softcap", **arguments)


def test_kernels_alone_link_to_nothing(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(mine C)\nfind_package(ulpgate REQUIRED)\n"
        f"add_library(mine MODULE {EXAMPLE}/host.c)\ntarget_link_libraries(mine ulpgate::headers m)\n"
        "target_link_options(mine PRIVATE LINKER:--no-undefined,--no-as-needed)\n"
    )
    output_of("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    output_of("cmake", "--build", "build", cwd=tmp_path)
    assert "libulpgate" not in output_of("ldd", tmp_path / "build/libmine.so")


@pytest.mark.parametrize("language", ["c", "cuda", "cmake", "lua"])
def test_the_docs_quote_the_example(language):
    blocks = code_blocks("docs/plugins.md", language)
    sources = [path.read_text() for path in EXAMPLE.iterdir() if path.is_file()]
    assert blocks
    assert [block for block in blocks if not any(block in source for source in sources)] == []
