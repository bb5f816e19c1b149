"""`--shard` and `merge`, and what a scheduler's signals do to a run."""

import json
import os
import signal
import time
from pathlib import Path

import h5py
import pytest
from running import ROOT
from sharding import SUITE, arguments, outcomes, stalled
from stored import result, store


@pytest.fixture(scope="module")
def whole(program):
    """Also leaves the three shards, as 0.h5 to 2.h5."""
    for i in range(3):
        program("run", *arguments(program), "--shard", f"{i}/3", "-o", f"{i}.h5", status=(0, 1))
    return program.results("run", *arguments(program), status=1)


def ids_of_shard(ulpgate, suite, shard, *more):
    run = ["run", ulpgate.suite(suite), "--no-timing", "--oracle", "fast", *ulpgate.plugin("misbehaving")]
    return [r["id"] for r in ulpgate.results(*run, "--shard", shard, *(more or ["--backend", "host"]))]


def test_one_large_case_weighs_as_much_as_many_small(ulpgate):
    suite = 'sweep { op = "triple", rows = { 1, 2, 3, 90000, 4, 5 }, cols = 3, kernels = "honest", timed = false }'
    assert sorted(len(ids_of_shard(ulpgate, suite, f"{i}/2")) for i in range(2)) == [1, 5]


def test_the_split_depends_on_the_suite_alone(ulpgate):
    suite = 'sweep { op = "rms_norm", rows = { 1, 2, 3, 4, 5, 6, 7 }, hidden = { 8, 9 } }'
    ours = ids_of_shard(ulpgate, suite, "1/3")
    others = ids_of_shard(ulpgate, suite, "1/3", "--warp", 64, "--seed", 3, "--plugin", "faulty", "--filter", "*/twin")
    assert {id.rsplit("/", 1)[0] for id in ours} == {id.rsplit("/", 1)[0] for id in others}
    on_every_machine = [f"rows={rows},hidden={hidden}" for rows, hidden in ((1, 8), (2, 8), (4, 9), (5, 9), (7, 8))]
    assert [id.split("/")[2] for id in ours if id.endswith("/portable")] == on_every_machine


def test_optional_kernels_that_a_machine_lacks_do_not_move_the_split(ulpgate):
    suite = """
        sweep { op = "rms_norm", rows = { 1, 2, 3, 4 }, hidden = 8, kernels = { "portable", "twin?" } }
        sweep { op = "rms_norm", rows = { 1, 2, 3, 4, 5 }, hidden = 9, kernels = "portable" }
        sweep { op = "rms_norm", rows = { 1, 2, 3 }, hidden = 7, kernels = "twin?" }"""
    for shard in "0/3", "1/3":
        with_twins = ids_of_shard(ulpgate, suite, shard, "--backend", "host", "--plugin", "faulty")
        assert any(id.endswith("/twin") for id in with_twins)
        assert ids_of_shard(ulpgate, suite, shard) == [id for id in with_twins if id.endswith("/portable")]


def test_same_bits_with_a_kernel_that_is_not_loaded_asks_nothing(ulpgate):
    suite = 'sweep { op = "swiglu", rows = 1, width = 8 } same_bits { op = "swiglu", kernels = { "x?", "portable" } }'
    [only] = ulpgate.results("run", ulpgate.suite(suite), "--backend", "host", "--no-timing")
    assert (only["verdict"], "same_bits" in only["checks"]) == ("pass", False)


def test_merged_shards_are_the_unsharded_run(program, whole):
    assert {r["verdict"] for r in whole} == {"pass", "fail", "known", "skipped"}
    done = program("merge", "-o", "all.h5", "2.h5", "0.h5", "1.h5", status=1)
    assert "mark is stale, which fails 4 results" in done.stderr
    assert outcomes(program.results("report", "all.h5")) == outcomes(whole)
    assert f"{len(whole)} repeats left out" in program("merge", "-o", "all.h5", "all.h5", "all.h5").stdout
    assert outcomes(program.results("report", "all.h5")) == outcomes(whole)


def test_missing_shards_are_named_and_may_come_later(program, whole):
    said = program("merge", "-o", "some.h5", "1.h5", status=2).stderr
    assert "suite.lua on host-warp32: shards 0,2 of 3 are missing" in said
    assert not list(program.folder.glob("some.h5*"))
    assert "shard 2 of 3 is missing" in program("merge", "-o", "some.h5", "0.h5", "1.h5", "--partial").stderr
    assert all(r["verdict"] == "pass" for r in program.results("report", "some.h5", "--filter", "swiglu/*"))
    program("merge", "-o", "some.h5", "some.h5", "2.h5", status=1)
    assert outcomes(program.results("report", "some.h5")) == outcomes(whole)


@pytest.mark.usefixtures("whole")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["--seed", 1], "with seed 1: shards 0-1 of 3 are missing"),
        (["--warp", 64], "on host-warp64: shards 0-1 of 3 are missing"),
        (["--filter", "triple/*"], "host-warp32: shard 2 of 3 is missing"),
        (["--shard", "2/4"], "shards 0-1,3 of 4 are missing"),
        (["--plugin", "faulty"], "'0.h5' and 'odd.h5' cannot be shards of one run: they loaded different plugins"),
    ],
)
def test_a_shard_of_another_run_fills_no_gap(program, change, message):
    program("run", *arguments(program), "--shard", "2/3", *change, "-o", "odd.h5", status=(0, 1))
    assert message in program("merge", "-o", "no.h5", "0.h5", "1.h5", "odd.h5", status=2).stderr


@pytest.mark.usefixtures("whole")
def test_a_shard_of_an_edited_suite_fills_no_gap(program):
    edited = arguments(program)
    program.suite(SUITE + "-- edited")
    program("run", *edited, "--shard", "2/3", "-o", "odd.h5", status=(0, 1))
    assert "another text of the suite" in program("merge", "-o", "no.h5", "0.h5", "1.h5", "odd.h5", status=2).stderr


def test_an_empty_shard_exits_2_but_is_not_missing(ulpgate):
    run = ["run", "smoke", "--backend", "host", "--no-timing", "--filter", "swiglu/bf16/*"]
    statuses = [ulpgate(*run, "--shard", f"{i}/2", "-o", f"{i}.h5", status=(0, 2)).returncode for i in range(2)]
    assert sorted(statuses) == [0, 2]
    assert "1 result of 2 runs" in ulpgate("merge", "-o", "all.h5", "0.h5", "1.h5").stdout


def with_output(kernel="mine", digest="aa", unrepeatable=0, **columns):
    return result(kernel, outputs=[{"tensor": "y", "digest": digest, "unrepeatable": unrepeatable}], **columns)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"verdict": "fail"}, "pass against fail"),
        ({"digest": "bb"}, "the bits of y differ"),
        ({"inputs_digest": "22"}, "the inputs differ"),
        ({"contract": "llama"}, "the contract"),
    ],
)
def test_conflicts_are_refused(ulpgate, tmp_path, other, message):
    store(tmp_path / "a.h5", [with_output(inputs_digest="11"), with_output("fine")])
    store(tmp_path / "b.h5", [with_output(**{"inputs_digest": "11", **other}), with_output("fine")])
    for partial in [], ["--partial"]:
        said = ulpgate("merge", "-o", "all.h5", "a.h5", "b.h5", *partial, status=2).stderr
        assert "1 result is in conflict" in said
        assert f"/normal/mine on H100, in 'a.h5' and 'b.h5': {message}" in said
    assert sorted(os.listdir(tmp_path)) == ["a.h5", "b.h5"]


def test_what_is_no_conflict(ulpgate, tmp_path):
    store(tmp_path / "old.h5", [with_output("timed"), with_output("atomic", unrepeatable=1), with_output("fits")])
    new = [with_output("timed", time_ns=5.0), with_output("atomic", "bb", 1), result("fits", verdict="skipped")]
    store(tmp_path / "new.h5", new, started="2026-02-01T00:00:00Z")
    store(tmp_path / "h200.h5", [with_output("timed", "cc", verdict="fail")], device="NVIDIA H200")
    ulpgate("merge", "-o", "all.h5", "new.h5", "old.h5", "h200.h5")
    kept = [(r["kernel"], r["verdict"], r["run"]) for r in ulpgate.results("report", "all.h5")]
    assert kept == [("timed", "pass", 0), ("atomic", "pass", 0), ("fits", "pass", 1), ("timed", "fail", 2)]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"shard": "1/2", "commit": "abc"}, "they ran ulpgate"),
        ({"shard": "1/2", "split": "ff"}, "they divided the suite in different ways"),
        ({"shard": "1/2", "plugins": [{"path": "k.so", "digest": "2", "commit": "c-dirty"}]}, "plugin k.so differs"),
        ({"shard": "1/2", "part": "1/2"}, "shard 1 of 2 is unfinished"),
        ({"shard": "2/2"}, "'b.h5' is damaged"),
        ({"shard": f"1/{2**62}"}, f"shards 0,2-{2**62 - 1} of"),
    ],
)
def test_shards_that_do_not_belong_together(ulpgate, tmp_path, second, message):
    plugins = [{"path": "k.so", "digest": "1", "commit": "c-dirty"}]
    store(tmp_path / "a.h5", [result("a")], shard="0/2", plugins=plugins)
    store(tmp_path / "b.h5", [result("b")], **{"plugins": plugins, **second})
    assert message in ulpgate("merge", "-o", "all.h5", "a.h5", "b.h5", status=2).stderr


def test_a_report_names_the_shards_that_it_lacks(ulpgate, tmp_path):
    for shard, name in enumerate("abc"):
        store(tmp_path / f"{name}.h5", [result(name)], shard=f"{shard}/3")
    assert "shard 1 of 3 is missing" in ulpgate("report", "a.h5", "c.h5").stdout
    for files in ["a.h5"], ["a.h5", "b.h5", "c.h5"]:
        assert "Results are missing" not in ulpgate("report", *files).stdout


def test_files_from_before_merge_still_open_and_merge(ulpgate, tmp_path):
    old = ROOT / "tests/data/linear-h100.h5"
    ulpgate("merge", "-o", "all.h5", old)
    assert outcomes(ulpgate.results("report", "all.h5")) == outcomes(ulpgate.results("report", old))
    for i in range(2):
        store(tmp_path / f"{i}.h5", [result(f"kernel{i}")], shard=f"{i}/2")
    assert "2 results" in ulpgate("merge", "-o", "all.h5", "0.h5", "1.h5").stdout


def test_a_shard_that_was_split_in_another_way_is_not_resumed(ulpgate):
    run = ["run", *arguments(ulpgate), "--shard", "0/2", "-o", "run.h5"]
    ulpgate(*run, status=(0, 1))
    with h5py.File(ulpgate.folder / "run.h5", "r+") as file:
        del file["runs/split"]
    assert "divided the suite in another way" in ulpgate(*run, "--resume", status=2).stderr


def test_a_run_does_not_resume_from_another_device_in_a_merged_file(ulpgate):
    run = ["run", *arguments(ulpgate), "--filter", "*rows=7,*"]
    for warp in 32, 64:
        ulpgate(*run, "--warp", warp, "-o", f"{warp}.h5")
    ulpgate("merge", "-o", "all.h5", "32.h5", "64.h5")
    assert "it ran on host-warp64" in ulpgate(*run, "-o", "all.h5", "--resume", status=2).stderr


def worker_of(process):
    def is_child(folder):
        try:
            return (folder / "stat").read_text().rsplit(")", 1)[1].split()[1] == str(process.pid)
        except OSError:
            return False

    return next(int(folder.name) for folder in Path("/proc").glob("[0-9]*") if is_child(folder))


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_worker_that_is_ended_just_before_its_parent_is_no_crash(ulpgate, whole, ending):
    run = ["run", *arguments(ulpgate), "-o", "run.h5"]
    with stalled(ulpgate, 7, *run) as process:
        os.kill(worker_of(process), ending)
        time.sleep(0.1)
        process.send_signal(ending)
        process.communicate()
    said = ulpgate("merge", "-o", "all.h5", "run.h5", status=2).stderr
    assert ("the run is unfinished" if ending == signal.SIGTERM else "`run --resume` finishes it") in said
    assert outcomes(ulpgate.results(*run, "--resume", status=1)) == outcomes(whole)
    ulpgate("merge", "-o", "all.h5", "run.h5")


def test_a_worker_that_is_ended_alone_is_a_crash(ulpgate):
    with stalled(ulpgate, 7, "run", *arguments(ulpgate), "--filter", "*rows=7,*", "--format", "json") as process:
        os.kill(worker_of(process), signal.SIGKILL)
        assert [r["verdict"] for r in json.loads(process.communicate()[0])["results"]] == ["crash"]


def test_a_suspension_is_no_timeout(ulpgate):
    only = ["--filter", "*rows=7,*", "--timeout", 1, "--format", "json"]
    with stalled(ulpgate, 7, "run", *arguments(ulpgate), *only) as process:
        process.send_signal(signal.SIGSTOP)
        time.sleep(1)
        process.send_signal(signal.SIGCONT)
        assert [r["verdict"] for r in json.loads(process.communicate()[0])["results"]] == ["pass"]
