"""`run --devices`, on the host and on pretended GPUs; and reports of several architectures."""

import os
import shutil
import signal
import sys

import h5py
import pytest
from running import BUILD
from sharding import arguments, outcomes, stalled
from stored import result, store
from test_report import tables_of


@pytest.fixture(scope="module")
def whole(program):
    return outcomes(program.results("run", *arguments(program), status=1))


@pytest.fixture(scope="module")
def gpus(tmp_path_factory):
    """The environment of a machine with GPUs of these models. The library finds its backends beside itself."""
    library = tmp_path_factory.mktemp("pretended") / "lib/libulpgate.so"
    parts = library.parent / "ulpgate"
    parts.mkdir(parents=True)
    (library.parents[1] / "share").symlink_to(BUILD / "share")
    shutil.copy(BUILD / "lib/libulpgate.so", library)
    for part in (BUILD / "lib/ulpgate").iterdir():
        if not part.name.startswith("device_"):
            (parts / part.name).symlink_to(part)
    (parts / "device_cuda.so").symlink_to(BUILD / "tests/plugins/pretend_gpus.so")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        patch.delenv("HIP_VISIBLE_DEVICES", raising=False)
        yield lambda models: {"LD_PRELOAD": str(library), "PRETEND_GPUS": models}


def runs_of(path):
    with h5py.File(path) as file:
        return list(zip(file["runs/device"].asstr(), file["runs/part"].asstr(), strict=True))


def test_devices_of_one_model_divide_the_suite_and_each_model_does_all(ulpgate, whole, gpus):
    run = ["run", *arguments(ulpgate, "auto"), "--devices", "all", "-o", "run.h5"]
    results = ulpgate.results(*run, env=gpus("ABA"), status=1)
    for model in "model A", "model B":
        assert outcomes(r for r in results if r["device"] == model) == whole
    assert runs_of(ulpgate.folder / "run.h5") == [("model A", "0/2"), ("model B", ""), ("model A", "1/2")]
    assert {r["run"] for r in results} == {0, 1, 2}
    assert sorted(os.listdir(ulpgate.folder)) == ["opened", "run.h5", "suite.lua"]


def test_jobs_divide_a_devices_work_and_take_turns_on_it(ulpgate, whole, gpus):
    run, env = ["run", *arguments(ulpgate, "auto"), "-o", "run.h5"], {**gpus("AA"), "PRETEND_WATCH": "1"}
    assert outcomes(ulpgate.results(*run, "--jobs", 3, env=env, status=1)) == whole
    assert runs_of(ulpgate.folder / "run.h5") == [("model A", f"{job}/3") for job in range(3)]
    assert not (ulpgate.folder / "overlaps").exists()
    assert "it had other --devices or --jobs" in ulpgate(*run, "--jobs", 2, "--resume", env=env, status=2).stderr
    assert outcomes(ulpgate.results(*run, "--jobs", 2, "--devices", "0,1", env=env, status=1)) == whole
    assert (ulpgate.folder / "overlaps").exists()  # two devices do not wait for each other


def test_jobs_import_ahead_once_the_plugins_have_set_the_environment(ulpgate, gpus):
    plugin = """
import sys, ulpgate
ahead = {"torch._dynamo", "wave"}
assert "torch" not in sys.modules and "wave" not in sys.modules
@ulpgate.kernel("add", name=__name__, imports="absent wave", supports=lambda case: ahead <= sys.modules.keys())
def add(a, b):
    return a + b
"""
    for name in "first", "second":
        (ulpgate.folder / f"{name}.py").write_text(plugin)
    suite = ulpgate.suite('sweep { op = "add", rows = { 1, 2 }, hidden = 8, kernels = { "first", "second" } }')
    run = ["run", suite, "--plugin", "first.py", "--plugin", "second.py", "--python", sys.executable, "--no-timing"]
    assert [r["verdict"] for r in ulpgate.results(*run, "--jobs", 2, env=gpus("A"))] == ["pass"] * 4


def test_a_worker_that_replaces_another_imports_nothing_ahead(ulpgate, gpus):
    (ulpgate.folder / "mine.py").write_text("""
import os, sys, ulpgate
@ulpgate.kernel("add", imports="wave")
def crashes(a, b):
    os._exit(3)
@ulpgate.kernel("add", supports=lambda case: "wave" not in sys.modules)
def follows(a, b):
    return a + b
""")
    suite = ulpgate.suite('sweep { op = "add", rows = 1, hidden = 8, kernels = { "crashes", "follows" } }')
    run = ["run", suite, "--plugin", "mine.py", "--python", sys.executable, "--no-timing", "--jobs", 2]
    assert [r["verdict"] for r in ulpgate.results(*run, env=gpus("A"), status=1)] == ["crash", "pass"]


def test_jobs_have_their_devices_floors(ulpgate, gpus):
    suite = ulpgate.suite('sweep { op = "swiglu", rows = { 1, 2, 3, 4 }, width = 8, kernels = "portable" }')
    ulpgate("run", suite, "--devices", "0,1", "--jobs", 2, "-o", "run.h5", env=gpus("AA"))
    with h5py.File(ulpgate.folder / "run.h5") as file:
        rates = list(file["runs/copy_bytes_per_s"])
    assert rates[0] == rates[1] != rates[2] == rates[3]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--backend", "host"], "--jobs is for GPUs"),
        (["--fail-fast"], "--fail-fast cannot go with --jobs"),
        (["--old-plugin", "old.so"], "--old-plugin cannot go with --jobs"),
        ([], "cannot use device 0: "),
    ],
)
def test_jobs_are_refused_where_they_would_mislead(ulpgate, gpus, more, message):
    assert message in ulpgate("run", "smoke", "--jobs", 2, *more, env=gpus(""), status=2).stderr


def test_each_worker_sees_one_of_the_allowed_devices_and_has_its_own_cores(ulpgate, gpus):
    env = {**gpus("AAAAAA"), "CUDA_VISIBLE_DEVICES": "5,1,3"}
    ulpgate("run", *arguments(ulpgate, "gpu"), "--devices", "0,2", "--filter", "*/stalls", env=env)
    lines = [line.split() for line in (ulpgate.folder / "opened").read_text().splitlines()]
    cores = {device: set(cores) for device, *cores in lines}  # the last opening is for the work
    assert set(cores) == {"5", "3"}
    assert len(os.sched_getaffinity(0)) < 2 or not cores["5"] & cores["3"]


@pytest.mark.parametrize(
    ("models", "visible", "devices", "message"),
    [
        ("AA", {}, "0,2", "cannot use device 2: "),
        ("", {}, "all", "cannot use device 0: "),
        ("AA", {}, "1,1", "device 1 is named twice"),
        ("AA", {"CUDA_VISIBLE_DEVICES": "1,1"}, "all", "device 1 is named twice"),
        ("AA", {"CUDA_VISIBLE_DEVICES": "1"}, "1", "there is no device 1: CUDA_VISIBLE_DEVICES lists 1"),
        ("AA", {"HIP_VISIBLE_DEVICES": ""}, "all", "there is no device 0: HIP_VISIBLE_DEVICES lists 0"),
        ("AA", {}, "0,,1", "--devices takes `all`, or numbers"),
        ("AA", {}, "-1", "--devices takes `all`, or numbers"),
    ],
)
def test_a_device_that_is_not_there_is_not_replaced_by_the_host(ulpgate, gpus, models, visible, devices, message):
    assert message in ulpgate("run", "smoke", "--devices", devices, env={**gpus(models), **visible}, status=2).stderr


def test_the_backend_gpu_does_not_fall_back(ulpgate, gpus):
    assert "there is no GPU to run on" in ulpgate("run", "smoke", "--backend", "gpu", env=gpus(""), status=2).stderr


def test_machines_with_different_numbers_of_devices_share_a_suite(ulpgate, whole):
    for i, devices in enumerate(["0,1", "0,1,2"]):
        ulpgate("run", *arguments(ulpgate), "--shard", f"{i}/2", "--devices", devices, "-o", f"{i}.h5", status=(0, 1))
    ulpgate("merge", "-o", "all.h5", "0.h5", "1.h5", status=1)
    assert outcomes(ulpgate.results("report", "all.h5")) == whole


def test_what_is_required_is_asked_of_all_devices_together(ulpgate):
    run = ["run", *arguments(ulpgate), "--devices", "0,1"]
    assert len(ulpgate.results(*run, "--filter", "*rows=7,*", "--require", "*rows=7,*")) == 1
    assert "is required, but was skipped" in ulpgate(*run, "--require", "*/declines", status=2).stderr
    assert "nothing to judge" in ulpgate(*run, "--filter", "none", status=2).stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_run_on_devices_that_is_cut_short_resumes(ulpgate, whole, ending):
    run = ["run", *arguments(ulpgate), "-o", "run.h5", "--devices"]
    with stalled(ulpgate, 12, *run, "0,1") as process:
        process.send_signal(ending)
        said = process.communicate()[1]  # ends only once every process has gone
    if ending == signal.SIGINT:
        assert (process.returncode, "--resume goes on" in said) == (130, True)
        assert 0 < len(ulpgate.results("report", "run.h5")) < len(whole)
    else:
        assert "holds an unfinished run" in ulpgate(*run, "0,1", status=2).stderr
    assert "it had other --devices" in ulpgate(*run, "0", "--resume", status=2).stderr
    resumed = ulpgate.results(*run, "0,1", "--resume", status=1)
    assert outcomes(resumed) == whole
    assert len({r["run"] for r in resumed}) > 2
    assert sorted(os.listdir(ulpgate.folder)) == ["run.h5", "suite.lua"]


def test_one_real_gpu(on_gpu):
    run = ["run", "smoke", "--no-timing", "--filter", "swiglu/*"]
    assert outcomes(on_gpu.results(*run, "--devices", 0)) == outcomes(on_gpu.results(*run))


def with_bits(kernel, rows, y, d_x, **columns):
    outputs = [{"tensor": "y", "digest": y, "unrepeatable": 0}, {"tensor": "d_x", "digest": d_x, "unrepeatable": 0}]
    outputs.append({"tensor": "d_weight", "digest": os.urandom(8).hex(), "unrepeatable": 1})
    return result(kernel, rows, outputs=outputs, **columns)


def test_the_report_says_which_outputs_differ_between_architectures(ulpgate, tmp_path):
    for name, arch, d_x in ("A100", "sm_80", "1"), ("MI300X", "gfx942", "2"), ("H100", "sm_90", "1"):
        rows = [with_bits("mine", 1, "0", d_x), with_bits("mine", 2, "0", "0"), with_bits("steady", 1, "0", "0")]
        rows.append(with_bits("fed_otherwise", 1, name, name, inputs_digest=name))
        rows.append(with_bits("tuned", 1, "0", "0") if name == "H100" else result("tuned", 1, verdict="skipped"))
        store(tmp_path / f"{name}.h5", [{**row, "arch": arch} for row in rows], device=name)
    files = ["A100.h5", "MI300X.h5", "H100.h5"]
    report = ulpgate("report", *files).stdout
    devices = ["A100 (sm_80)", "MI300X (gfx942)", "H100 (sm_90)"]
    assert [
        ["op", "kernel", *devices, "cases whose bits differ"],
        ["rms_norm", "mine", "2 pass · 0.25 · A", "2 pass · 0.25 · B", "2 pass · 0.25 · A", "d_x 1/2"],
        ["rms_norm", "steady", *["1 pass · 0.25 · A"] * 3, "none"],
        ["rms_norm", "fed_otherwise", *["1 pass · 0.25"] * 3, "not compared"],
        ["rms_norm", "tuned", *["1 skipped · 0.25"] * 2, "1 pass · 0.25", "not compared"],
    ] in tables_of(report)
    outputs = [["result", "output", *devices], ["rms_norm/bf16/rows=1,hidden=4096/normal/mine", "d_x", "A", "B", "A"]]
    assert outputs in tables_of(report)
    summary = "Bits differ between devices in 1 of the 6 outputs"
    assert summary in report
    assert summary in ulpgate("report", *files, "--format", "html", env={"ULPGATE_GNUPLOT": "absent"}).stdout
    assert "Architectures" not in ulpgate("report", "H100.h5").stdout


def test_the_layers_for_many_devices_are_clean_under_sanitizers(sanitized):
    for warp in 32, 64:
        run = ["run", *arguments(sanitized), "--warp", warp, "--devices", "0,1", "-o", f"{warp}.h5"]
        sanitized(*run, "--filter", "*/portable", status=1)
    sanitized(*run, "--filter", "*/portable", "--resume", status=1)
    sanitized("merge", "-o", "all.h5", "32.h5", "64.h5", "32.h5")
    assert "Architectures" in sanitized("report", "all.h5").stdout
