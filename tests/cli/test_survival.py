"""Unruly kernels, kills, and disks that are full or shut: each costs as little as it can, and leaves nothing behind."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from running import ROOT

MANY = "local all = {} for i = 1, 40 do all[i] = i end\n"
MANY += 'sweep { op = "triple", rows = all, cols = 3, kernels = "honest", timed = false }'


def run_of(ulpgate, *kernels):
    names = ", ".join(f'"{kernel}"' for kernel in kernels)
    suite = ulpgate.suite(f'sweep {{ op = "triple", rows = 2, cols = 3, kernels = {{ {names} }}, timed = false }}')
    return ["run", suite, "--backend", "host", *ulpgate.plugin("unruly"), *ulpgate.plugin("misbehaving")]


def survivors(ulpgate):
    """The processes that work in the test's folder, once they have had time to end."""

    def is_ours(process):
        try:
            return (process / "cwd").readlink() == ulpgate.folder
        except OSError:
            return False

    for _ in range(1000):
        if not (found := [process.name for process in Path("/proc").glob("[0-9]*") if is_ours(process)]):
            break
        time.sleep(0.01)
    return found


def test_each_unruly_kernel_costs_one_result(ulpgate):
    expected = {
        "floods": ("pass", ""),
        "floods_for_ever": ("timeout", "took more than 1 s"),
        "aborts": ("crash", "signal 6"),
        "is_killed": ("crash", "as it does when the host runs out of memory"),
        "freezes": ("timeout", "took more than 1 s"),
        "hoards": ("skipped", "it ran out of memory: it has taken all"),
        "breeds": ("pass", ""),
        "breeds_and_crashes": ("crash", "signal 6"),
        "needs_memory": ("pass", ""),
        "honest": ("pass", ""),
    }
    run = [*run_of(ulpgate, *expected), "--timeout", 1, "--threads", 1, "-o", "run.h5"]
    done = ulpgate(*run, status=1, under="ulimit -v 1000000 -c 0")
    for result in ulpgate.results("report", "run.h5"):
        verdict, reason = expected.pop(result["kernel"])
        assert (result["verdict"], reason in result["reason"]) == (verdict, True), result
    assert expected == {}
    assert "a kernel printed 20.0 MiB, and only the first 4.00 MiB is shown" in done.stderr
    assert len(done.stderr) < 9 << 20
    assert "last words" in done.stderr
    assert "last words" not in done.stdout
    assert survivors(ulpgate) == []


def test_memory_that_a_kernel_hoarded_is_there_for_the_next(ulpgate):
    results = ulpgate.results(*run_of(ulpgate, "hoards", "needs_memory"), "--threads", 1, under="ulimit -v 1000000")
    assert [result["verdict"] for result in results] == ["skipped", "pass"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_nothing_that_a_kernel_started_outlives_the_run(ulpgate, ending):
    command = [ulpgate.program, *run_of(ulpgate, "breeds_and_hangs")]
    with subprocess.Popen(command, cwd=ulpgate.folder, stderr=subprocess.PIPE) as process:
        assert b"bred\n" in iter(process.stderr.readline, b"")
        process.send_signal(ending)
    assert survivors(ulpgate) == []


def test_kills_at_random_moments_lose_nothing(ulpgate):
    command = [sys.executable, ROOT / "scripts/kill_runs.py", "--ulpgate", ulpgate.program, "--kills", "5"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_resume_refuses_a_changed_plugin_or_config(ulpgate):
    config, plugin = ulpgate.folder / "config.json", ulpgate.folder / "mine.so"
    shutil.copy(ulpgate.plugins / "misbehaving.so", plugin)
    config.write_text('{"hidden_size": 3}')
    suite = ulpgate.suite('sweep { op = "triple", rows = 2, cols = hf_config(".").hidden, kernels = "honest" }')
    run = ["run", suite, "--backend", "host", "--no-timing", "--plugin", plugin, "-o", "run.h5", "--resume"]
    first = ulpgate.results(*run)
    config.write_text('{"hidden_size": 4}')
    assert "a config that the suite reads, or" in ulpgate(*run, status=2).stderr
    config.write_text('{"hidden_size": 3, "transformers_version": "5.0"}')
    assert ulpgate.results(*run) == first
    plugin.write_bytes(plugin.read_bytes() + b"\0")
    assert "mine.so has changed" in ulpgate(*run, status=2).stderr


def test_a_link_to_the_output_shares_its_lock(ulpgate):
    ulpgate(*run_of(ulpgate, "honest"), "-o", "run.h5")
    (ulpgate.folder / "latest.h5").symlink_to("run.h5")
    command = [ulpgate.program, *run_of(ulpgate, "breeds_and_hangs"), "-o", "latest.h5"]
    with subprocess.Popen(command, cwd=ulpgate.folder, stderr=subprocess.PIPE) as process:
        try:
            assert b"bred\n" in iter(process.stderr.readline, b"")
            second = ulpgate(*run_of(ulpgate, "honest"), "-o", "run.h5", status=2)
        finally:
            process.kill()
    assert "another run is writing 'run.h5'" in second.stderr
    assert len(ulpgate.results("report", "run.h5")) == 1


def test_an_output_does_not_replace_another_kind_of_file(ulpgate):
    run = run_of(ulpgate, "honest")
    assert "will not replace 'suite.lua'" in ulpgate(*run, "-o", "suite.lua", status=2).stderr
    for _ in range(2):
        ulpgate(*run, "-o", "results")


def test_what_a_kill_left_half_written_is_removed(ulpgate):
    for name in "run.h5.~00abcd", "other.h5.~00abcd", "run.h5.~1~":
        (ulpgate.folder / name).touch()
    ulpgate(*run_of(ulpgate, "honest"), "-o", "run.h5")
    assert sorted(os.listdir(ulpgate.folder)) == ["other.h5.~00abcd", "run.h5", "run.h5.~1~", "suite.lua"]


def in_namespace(ulpgate, options, script):
    unshare = ["unshare", *options.split(), "bash", "-ec"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine has no user namespaces")
    return subprocess.run([*unshare, script], cwd=ulpgate.folder, capture_output=True, text=True)


def test_a_file_that_is_read_only_is_refused_before_the_work(ulpgate):
    run = [*run_of(ulpgate, "prints"), "-o", "run.h5"]
    ulpgate(*run)
    (ulpgate.folder / "run.h5").chmod(0o444)
    done = in_namespace(ulpgate, "--user", shlex.join(map(str, [ulpgate.program, *run])))
    assert (done.returncode, done.stderr) == (2, "ulpgate: cannot write 'run.h5': Permission denied\n")


@pytest.mark.parametrize("spare_kib", [0, 24, 112], ids=["at the start", "midway", "at the end"])
def test_a_full_disk_leaves_the_old_file_and_the_results(ulpgate, spare_kib):
    ulpgate(*run_of(ulpgate, "honest"), "-o", "old.h5")
    run = ["run", ulpgate.suite(MANY), "--backend", "host", *ulpgate.plugin("misbehaving"), "-o", "disk/run.h5"]
    size = -(-(ulpgate.folder / "old.h5").stat().st_size // 4096) * 4 + spare_kib
    script = f"""mkdir disk kept; mount -t tmpfs -o size={size}k none disk; cp old.h5 disk/run.h5
        {shlex.join(map(str, [ulpgate.program, *run]))} || echo "status $?" >&2; cp disk/* kept"""
    said = in_namespace(ulpgate, "--user --map-root-user --mount", script).stderr
    assert "No space left on device" in said
    assert said.endswith("status 2\n")
    kept = ulpgate.folder / "kept"
    assert (kept / "run.h5").read_bytes() == (ulpgate.folder / "old.h5").read_bytes()
    assert sorted(os.listdir(kept)) == ["run.h5", "run.h5.journal"][: 1 + (spare_kib > 0)]
    if spare_kib:
        runs = [result["run"] for result in ulpgate.results(*run[:-1], "kept/run.h5", "--resume")]
        assert len(runs) == 40
        assert runs.count(0) == 40 if spare_kib > 100 else 0 < runs.count(0) < 40
