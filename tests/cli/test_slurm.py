"""`submit`, against a real Slurm."""

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from running import BUILD, Ulpgate
from sharding import arguments, outcomes, rows_that_stall, stalling_at
from slurm import one_node, wait_until


@pytest.fixture(scope="module")
def slurm():
    with tempfile.TemporaryDirectory() as folder:  # munged wants a short path that all may enter
        os.chmod(folder, 0o755)
        with one_node(Path(folder)) as cluster:
            yield cluster


@pytest.fixture
def ulpgate(tmp_path):
    """The sanitized build, if there is one. The folder's name needs quoting."""
    folder = tmp_path / "it's 100%a"
    folder.mkdir()
    return Ulpgate(Path(os.environ.get("ULPGATE_SANITIZED_BUILD", BUILD)).resolve(), folder)


def submit(slurm, ulpgate, *words, env=None):
    command = [ulpgate.program, "submit", *words, "-o", "run.h5", "--format", "json"]
    process = slurm.start(*command, env=env, cwd=ulpgate.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    slurm.clients.append(process)
    return process


def finish(process, status):
    printed, said = process.communicate(timeout=300)
    assert process.returncode == status, said
    return json.loads(printed or "{}"), said


def wait_for_stall(log):
    wait_until(lambda: log.exists() and "stalled" in log.read_text(), "a shard stalls")


def test_four_shards_with_one_cancelled_midway_give_the_unsharded_run(slurm, ulpgate):
    suite = arguments(ulpgate)
    whole = ulpgate.results("run", *suite, status=1)
    own = ulpgate.results("run", *suite, "--shard", "2/4", status=(0, 1))
    rows = rows_that_stall(own)[1]
    before = [r["kernel"] for r in own].index("stalls") + 1
    process = submit(slurm, ulpgate, *suite, "--partition", "one", "--shards", 4, env=stalling_at(ulpgate, rows))
    wait_for_stall(ulpgate.folder / "run.h5.shards/0-one/2.log")
    (ulpgate.folder / "gate").unlink()
    slurm("scancel", next(task for task in slurm.queue() if task.endswith("_2")))
    merged, said = finish(process, status=1)

    assert outcomes(merged["results"]) == outcomes(whole)
    assert outcomes(ulpgate.results("report", "run.h5")) == outcomes(whole)
    assert f"Shard 2 on one ended unfinished, with {before} results" in said
    assert [run["shard"] for run in merged["runs"]] == ["0/4", "1/4", "2/4", "2/4", "3/4"]
    assert [sum(r["run"] == run for r in merged["results"]) for run in (2, 3)] == [before, len(own) - before]


def test_jobs_outlive_a_killed_submit_and_an_interruption_cancels_them(slurm, ulpgate):
    suite = [*arguments(ulpgate), "--filter", "*/stalls"]
    words = [*suite, "--partition", "one", "--partition", "two --comment=own", "--shards", 1]
    process = submit(slurm, ulpgate, *words, env=stalling_at(ulpgate, 5))
    for array in "0-one", "1-two":
        wait_for_stall(ulpgate.folder / "run.h5.shards" / array / "0.log")
    process.kill()
    process.communicate()
    jobs = slurm.queue()
    assert sorted(slurm("squeue", "--noheader", "--format=%P=%k").split()) == ["one=(null)", "two=own"]
    assert "holds an unfinished submission" in finish(submit(slurm, ulpgate, *words), 2)[1]
    assert "it had other options" in finish(submit(slurm, ulpgate, *words, "--resume", "--seed", 1), 2)[1]

    process = submit(slurm, ulpgate, *words, "--resume")
    assert process.stderr.readline() == "0 of 2 shards done, 2 running\n"
    assert slurm.queue() == jobs
    process.send_signal(signal.SIGINT)
    assert "interrupted after 4 results" in finish(process, 130)[1]
    assert not slurm.queue()

    merged, _ = finish(submit(slurm, ulpgate, *words, "--resume"), 0)
    assert outcomes(merged["results"]) == outcomes(ulpgate.results("run", *suite))


def test_a_shard_that_never_gains_a_result_is_given_up_with_its_log(slurm, ulpgate):
    words = ["smoke", "--partition", "one", "--shards", 1, "--retries", 1, "--sbatch=--gres=none"]
    _, said = finish(submit(slurm, ulpgate, *words, env={"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}), 2)
    assert said.count("has the shards 0 of 1") == 2
    assert "gave up on the shards 0 on one" in said
    assert "there is no GPU to run on" in said


def test_what_slurm_refuses_leaves_no_job_behind(slurm, ulpgate):
    assert "Invalid generic resource" in finish(submit(slurm, ulpgate, "smoke", "--partition", "one"), 2)[1]
    words = ["smoke", "--backend", "host", "--partition", "one,absent", "--sbatch=--hold"]
    said = finish(submit(slurm, ulpgate, *words), 2)[1]
    assert "on one has the shards 0-7 of 8" in said
    assert "on absent: sbatch failed" in said
    assert not slurm.queue()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("smoke --partition p", "submit needs -o RUN.h5"),
        ("smoke -o run.h5", "submit needs --partition"),
        ("somke -o run.h5 --partition p", "did you mean 'smoke'"),
        ("smoke -o run.h5 --partition p --backend cdua", "did you mean 'cuda'"),
        ("smoke -o run.h5 --partition p,,q", "--partition takes the name of a partition"),
        ("smoke -o run.h5 --partition p --shards 0", "--shards takes a whole number"),
        ("smoke -o no/run.h5 --partition p", "no/run.h5"),
        ("absent.lua -o run.h5 --partition p --no-check", "cannot run Slurm's squeue"),
    ],
)
def test_mistakes_are_found_before_slurm_is_asked(ulpgate, words, message):
    assert message in ulpgate("submit", *words.split(), env={"PATH": "/absent"}, status=2).stderr
    assert not os.listdir(ulpgate.folder)
