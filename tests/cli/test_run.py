"""`run`: selection, marks, the store, interruption and exit statuses."""

import csv
import io
import os
import pty
import signal
import subprocess
import time

import h5py
import pytest

TEN = 'sweep { op = "triple", rows = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 }, cols = 3, kernels = "stalls", timed = false }'


@pytest.fixture
def triple(ulpgate):
    """The arguments that run a suite of the test op."""
    return lambda text: ["run", ulpgate.suite(text), "--backend", "host", *ulpgate.plugin("misbehaving")]


def sweep_of(*kernels, rows="3"):
    names = ", ".join(f'"{kernel}"' for kernel in kernels)
    return f'sweep {{ op = "triple", rows = {rows}, cols = 3, kernels = {{ {names} }}, timed = false }}\n'


def digests(results):
    return {r["id"]: (r["verdict"], [output["digest"] for output in r["outputs"]]) for r in results}


def test_the_file_is_plain_hdf5_and_reports_as_the_run_did(ulpgate):
    printed = ulpgate("run", "smoke", "--backend", "host", "--filter", "swiglu/*", "-o", "a run.h5").stdout
    assert ulpgate("report", "a run.h5").stdout == printed
    assert sorted(os.listdir(ulpgate.folder)) == ["a run.h5"]
    with h5py.File(ulpgate.folder / "a run.h5") as file:
        assert file.attrs["format_version"] == 1
        assert list(file["results/dtype"].asstr()) == ["bf16", "f16", "f32"]
        assert len(file["samples/time_ns"]) >= 3
        assert "sweep" in file["runs/suite_text"].asstr()[0]
        assert file["plugins/path"].asstr()[0] == "lib/ulpgate/references.so"
        assert "MPFR 4" in file["runs/libraries"].asstr()[0]
        assert file["runs/copy_bytes_per_s"][0] > 0
        assert file["runs/gemm_flops_per_s"][0] > 0
    rows = list(csv.DictReader(io.StringIO(ulpgate("report", "a run.h5", "--format", "csv").stdout)))
    fixed = [
        "id",
        "op",
        "kernel",
        "dtype",
        "arch",
        "verdict",
        "budget_used",
        "coverage",
        "time_ns",
        "floor_ns",
        "peak_bytes",
    ]
    assert len(rows) == 3
    assert all(row[column] for row in rows for column in fixed)


def test_the_seed_alone_decides_the_bits(ulpgate):
    run = ["run", "smoke", "--backend", "host", "--no-timing"]
    first = ulpgate.results(*run, "--threads", 1)
    assert [r["outputs"] for r in ulpgate.results(*run, "--threads", 3)] == [r["outputs"] for r in first]
    assert digests(ulpgate.results(*run, "--oracle", "mpfr")) == digests(first)
    other = digests(ulpgate.results(*run, "--seed", 1))
    assert all(other[id] != outcome for id, outcome in digests(first).items())
    assert {r["time_ns"] for r in first} == {None}


def test_shards_split_the_results(ulpgate, triple):
    whole = digests(ulpgate.results(*triple(TEN)))
    parts = [digests(ulpgate.results(*triple(TEN), "--shard", f"{i}/3")) for i in range(3)]
    assert sum(map(len, parts)) == 10
    assert parts[0] | parts[1] | parts[2] == whole


def test_sweeps_that_overlap_give_each_result_once(ulpgate, triple):
    results = ulpgate.results(*triple(sweep_of("honest") + sweep_of("honest", "in_place")))
    assert [r["kernel"] for r in results] == ["honest", "in_place"]


def test_nothing_judged_and_a_missing_requirement_exit_2(ulpgate, triple):
    run = triple(sweep_of("honest", "declines"))
    ulpgate(*run, "--require", "*/honest")
    assert "is required, but was skipped: declined" in ulpgate(*run, "--require", "*/declines", status=2).stderr
    assert "no result matches --require" in ulpgate(*run, "--require", "*/liger", status=2).stderr
    assert "nothing to judge" in ulpgate(*run, "--filter", "*/liger", status=2).stderr
    assert "every result was skipped" in ulpgate(*run, "--filter", "*/declines", status=2).stderr


def test_a_kernel_or_arch_that_is_not_here_is_skipped_with_the_reason(ulpgate, triple):
    elsewhere = 'sweep { op = "triple", rows = 4, cols = 3, kernels = "honest", arch = "sm_90" }'
    results = ulpgate.results(*triple(sweep_of("honest") + elsewhere))
    assert [r["reason"] for r in results] == ["", "the suite does not ask for it on host"]


def test_same_bits(ulpgate, triple):
    sweep = sweep_of("honest", "in_place", "nudges")
    assert {r["verdict"] for r in ulpgate.results(*triple(sweep))} == {"pass"}
    rule = 'same_bits { op = "triple", kernels = { "honest", "in_place", "nudges" } }'
    honest, nudges, in_place = ulpgate.results(*triple(sweep + rule), status=1)
    assert (honest["verdict"], in_place["verdict"], nudges["verdict"]) == ("pass", "pass", "fail")
    assert "its bits differ from honest's" in nudges["reason"]
    assert "/normal/*" in nudges["replay"]


def test_known_excuses_a_defect_until_it_is_gone(ulpgate, triple):
    sweep = sweep_of("honest", "changes_input")
    known = 'known { id = "triple/*/%s", reason = "a bad day" }'
    results = ulpgate.results(*triple(sweep + known % "*"))
    assert [r["verdict"] for r in results] == ["pass", "known"]
    assert results[1]["reason"].startswith("a bad day (suite.lua:2)")
    ulpgate(*triple(sweep + known % "*"), "--filter", "*/honest")
    stale = ulpgate.results(*triple(sweep_of("honest") + known % "honest"), status=1)
    assert stale[0]["verdict"] == "fail"
    assert "remove the mark" in stale[0]["reason"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_cut_short_resumes(ulpgate, triple, ending):
    run = [*triple(TEN), "-o", "run.h5"]
    env = {**os.environ, "MISBEHAVING_STOP_AT": "7"}
    with subprocess.Popen([ulpgate.program, *run], cwd=ulpgate.folder, env=env, stderr=subprocess.PIPE) as process:
        assert b"stalled\n" in iter(process.stderr.readline, b"")
        assert "run.h5" in ulpgate(*run, status=2).stderr
        for _ in range(5):  # `timeout` signals more than once too
            process.send_signal(ending)
            time.sleep(0.001)
        said = process.stderr.read().decode()  # ends only once the worker has gone too
    if ending == signal.SIGINT:
        assert process.returncode == 130
        assert "interrupted after 6 of 10 results" in said
        assert len(ulpgate.results("report", "run.h5")) == 6

    assert "it had --seed 0" in ulpgate(*run, "--resume", "--seed", 1, status=2).stderr
    resumed = ulpgate.results(*run, "--resume")
    assert [r["run"] for r in resumed] == [0] * 6 + [1] * 4
    assert digests(resumed) == digests(ulpgate.results(*triple(TEN)))
    assert "the suite has changed" in ulpgate(*triple(TEN + "\n"), "-o", "run.h5", "--resume", status=2).stderr
    assert len(ulpgate.results("report", "run.h5")) == 10


def test_seeds_are_runs_of_their_own_and_resume(ulpgate, triple):
    run = triple(sweep_of("honest", rows="{ 2, 3 }"))
    ulpgate(*run, "--seed", 6, "--seeds", 2, "-o", "run.h5")
    results = ulpgate.results(*run, "--seed", 5, "--seeds", 3, "-o", "run.h5", "--resume")
    assert [(r["seed"], r["run"]) for r in results[::2]] == [(6, 0), (7, 1), (5, 2)]
    for seed in 5, 6, 7:
        own = [r for r in results if r["seed"] == seed]
        assert digests(own) == digests(ulpgate.results(*run, "--seed", seed))
        assert all(f"--seed {seed}" in r["replay"] for r in own)
    assert "it had --seed 7" in ulpgate(*run, "--seed", 5, "--seeds", 2, "-o", "run.h5", "--resume", status=2).stderr


def test_fail_fast_stops_after_the_first_bad_case_and_resumes(ulpgate, triple):
    sweeps = sweep_of("honest", rows="1") + sweep_of("changes_input", "honest", rows="{ 2, 3 }")
    run = [*triple(sweeps), "-o", "run.h5"]
    results = ulpgate.results(*run, "--fail-fast", "--seeds", 2, status=1)
    assert sorted(r["failed_checks"] for r in results) == ["", "", "inputs"]
    assert "unfinished" in ulpgate("merge", "-o", "all.h5", "run.h5", status=2).stderr
    for form in "md", "html":
        assert "the run is unfinished" in ulpgate("report", "run.h5", "--format", form).stdout
    assert len(ulpgate.results(*run, "--resume", status=1)) == 5
    for form in "md", "html":
        assert "Results are missing" not in ulpgate("report", "run.h5", "--format", form).stdout


def test_a_bad_output_path_is_found_before_the_work(ulpgate, triple):
    done = ulpgate(*triple(sweep_of("prints")), "-o", "no/such/run.h5", status=2)
    assert "no/such/run.h5" in done.stderr
    assert "a kernel's own output" not in done.stderr


def test_a_terminal_gets_a_bar_and_a_pipe_gets_lines(ulpgate, triple):
    run = triple(sweep_of("prints"))
    piped = ulpgate(*run)
    assert "0/1: triple/" in piped.stderr
    assert "\r" not in piped.stderr
    assert "\033" not in piped.stderr
    assert "a kernel's own output" in piped.stderr
    assert "a kernel's own output" not in piped.stdout
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm"}
    subprocess.run([ulpgate.program, *run], cwd=ulpgate.folder, env=env, stderr=theirs, stdout=subprocess.DEVNULL)
    os.close(theirs)
    assert b"\r[....................] 0/1: triple/" in os.read(ours, 4096)
    os.close(ours)
