"""Which GPUs a build is for, and HIP as far as it goes without one."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("ULPGATE_BUILD", ROOT / "build")).resolve()


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def cached(name):
    found = re.search(rf"^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)
    return found[1] if found else ""


def write_program(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def ask_cards(folder, call):
    (folder / "ask.cmake").write_text(f'include("{ROOT}/cmake/cards.cmake")\n{call}\nmessage("found ${{found}}")\n')
    return output_of("cmake", "-P", "ask.cmake", cwd=folder, env={"PATH": f"{folder}:{os.environ['PATH']}"})


@pytest.mark.parametrize(
    ("answer", "found", "warning"),
    [
        (r"printf '9.0\n10.3\n9.0\n'", "90;103", ""),
        (r"printf '7.5\n8.9\n'", "89", "needs sm_80"),
        ("echo 14.0", "80", "newer than"),
        ("echo 'library version 9.0 does not match'; exit 18", "80", ""),
    ],
)
def test_a_build_is_for_the_nvidia_cards_present(tmp_path, answer, found, warning):
    write_program(tmp_path / "nvidia-smi", answer)
    write_program(tmp_path / "nvcc", r"printf 'sm_75\nsm_80\nsm_89\nsm_90\nsm_103\n'")
    said = ask_cards(tmp_path, "present_cuda_architectures(found nvcc)")
    assert said.splitlines()[-1] == f"found {found}"
    assert warning in said if warning else "Warning" not in said


@pytest.mark.parametrize(
    ("versions", "found"),
    [([0], "gfx942"), ([0, 90010, 90010], "gfx90a"), ([90500, 90402, 110000], "gfx950;gfx942;gfx1100")],
)
def test_a_build_is_for_the_amd_cards_present(tmp_path, versions, found):
    for index, version in enumerate(versions):
        node = tmp_path / f"nodes/{index}"
        node.mkdir(parents=True)
        (node / "properties").write_text(f"simd_count 4\ngfx_target_version {version}\nvendor_id 4098\n")
    assert ask_cards(tmp_path, f"present_hip_architectures(found {tmp_path})") == f"found {found}\n"


def test_the_matrix_refuses_a_misspelt_architecture():
    done = subprocess.run([ROOT / "scripts/matrix", "sm90"], capture_output=True, text=True)
    assert (done.returncode, "not 'sm90'" in done.stderr) == (2, True)


@pytest.fixture
def copy_of_build(tmp_path):
    for folder in "bin", "lib", "share":
        shutil.copytree(BUILD / folder, tmp_path / folder, symlinks=True, ignore=shutil.ignore_patterns("*_cuda.so"))
    return tmp_path


def test_a_machine_without_rocm_runs_a_build_that_has_hip(copy_of_build):
    for name in "device_hip.so", "kernels_hip.so":
        (copy_of_build / "lib/ulpgate" / name).write_text("This does not load, like one whose runtime is missing.")
    env = {**os.environ, "LD_PRELOAD": str(copy_of_build / "lib/libulpgate.so")}
    said = output_of(copy_of_build / "bin/ulpgate", "run", "smoke", "--filter", "add/f32/*", "--no-timing", env=env)
    assert "Running on the host, since the hip backend cannot be used" in said
    assert " pass" in said


@pytest.fixture
def built_for_amd():
    if cached("ULPGATE_HIP") != "ON":
        pytest.skip("this build has no HIP for AMD; scripts/setup --hip installs a compiler")


@pytest.mark.usefixtures("built_for_amd")
def test_the_hip_backend_loads_and_misses_the_driver(ulpgate):
    if Path("/dev/kfd").exists():
        pytest.skip("this machine has AMD's driver")
    assert "no AMD driver" in ulpgate("run", "smoke", "--backend", "hip", status=2).stderr


@pytest.mark.usefixtures("built_for_amd")
def test_amd_code_rounds_where_the_kernels_count_on_it():
    """The build writes the probes' optimised assembly. `fusable` shows that a fused product would be seen."""
    for arch in cached("ULPGATE_HIP_ARCHITECTURES").split(";"):
        text = (BUILD / f"tests/simt/rounding_{arch}.s").read_text()
        code = dict(re.findall(r"^(\w+):.*?\n(.*?)s_endpgm", text, re.MULTILINE | re.DOTALL))
        fused = {name for name, body in code.items() if re.search(r"v_(pk_)?(fma|mad|mac)\w*_(f32|f16|mix)", body)}
        assert fused == {"fusable", "quotient"}, arch
        assert "v_div_fixup_f32" in code["quotient"]
        assert "v_cvt_f16_f32" in code["narrowed_product"] or "v_cvt_pk_f16_f32" in code["narrowed_product"]
        assert set(re.findall(r"amdhsa_float_denorm_mode_\w+ (\d)", text)) == {"3"}, "subnormals are flushed"


def test_smoke_passes_on_hip(ulpgate):
    if ulpgate("list", "cases", "smoke", "--backend", "hip", status=(0, 2)).returncode != 0:
        pytest.skip("there is no GPU for HIP")
    ulpgate("run", "smoke", "--backend", "hip", "--require", "*/portable", "--no-timing")


def run_rocm(script, **options):
    start = f"import json, sys; sys.path.insert(0, '{BUILD}/lib/ulpgate/python'); from ulpgate import _rocm\n"
    return json.loads(output_of(sys.executable, "-c", start + script, **options))


def test_pytorch_must_be_for_the_gpus_maker():
    pairs = [("gfx942", "7.0.1"), ("sm_90", None), ("gfx942", None), ("sm_90", "7.0.1")]
    assert run_rocm(f"print(json.dumps([_rocm.mismatch(arch, '2.9', hip) for arch, hip in {pairs}]))") == [
        None,
        None,
        "PyTorch 2.9 is not built for ROCm, but this GPU is gfx942",
        "PyTorch 2.9 is built for ROCm, but this GPU is sm_90",
    ]


@pytest.mark.parametrize(("first", "shared"), [("_rocm.adopt_runtime()", True), ("", False)])
def test_a_wheels_hip_runtime_is_shared_only_if_it_loads_first(tmp_path, first, shared):
    """Empty libraries, named and linked as ROCm's and a wheel's are."""
    for folder, file in ("rocm", "libamdhip64.so.7"), ("torch", "libamdhip64.so"):
        here = tmp_path / folder
        here.mkdir()
        link = ["cc", "-shared", "-nostdlib", "-xc", "/dev/null", "-Wl,--no-as-needed"]
        output_of(*link, "-o", here / file)
        output_of(*link, "-o", here / "user.so", f"-L{here}", f"-l:{file}", f"-Wl,-rpath,{here}")
        output_of(*link, "-o", here / file, "-Wl,-soname,libamdhip64.so.7")
    (tmp_path / "torch/__init__.py").write_text("import ctypes; ctypes.CDLL(__path__[0] + '/user.so')")
    script = f"import ctypes; {first}\nctypes.CDLL('rocm/user.so'); import torch\n"
    why = run_rocm(script + "print(json.dumps(_rocm.mismatch('gfx942', '2.9', '7.0.1')))", cwd=tmp_path)
    assert why is None if shared else "different HIP runtimes" in why
