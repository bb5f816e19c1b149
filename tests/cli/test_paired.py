"""`run --old-plugin`. A slow build sleeps for many times the kernel's own time, so no figure here is a close call."""

import h5py
import pytest
from builds import build, command


def paired(ulpgate, old, new, *options):
    return [*command(ulpgate, new, 2), "--old-plugin", build(ulpgate, old), "--rounds", 10, *options]


@pytest.mark.parametrize(("old", "new", "change"), [("old", "slow", "slower"), ("slow", "new", "faster")])
def test_a_change_is_found_and_confirmed(ulpgate, old, new, change):
    (result,) = ulpgate.results(*paired(ulpgate, old, new, "-o", "run.h5"))
    assert (result["verdict"], result["time_change"]) == ("pass", change)
    assert result["time_ratio_low"] <= result["time_ratio"] <= result["time_ratio_high"]
    with h5py.File(ulpgate.folder / "run.h5") as file:
        assert list(file["rounds/set"]) == [0] * 10 + [1] * 10
        assert file["old_plugins/path"][0].decode().endswith(f"{old}.so")
    assert change in ulpgate("report", "run.h5").stdout


def test_shipped_kernels_pair_with_themselves(sanitized):
    suite = sanitized.suite('sweep { op = "swiglu", rows = 1, width = 8 }')
    (result,) = sanitized.results("run", suite, "--backend", "host", "--old-plugin", "kernels", "--rounds", 10)
    assert len(result["rounds"]) >= 10


def test_an_old_build_that_cannot_be_timed_is_no_fault_of_the_new(ulpgate):
    for old, why in [("declines", "not today"), ("tires", "signal 6")]:
        done = ulpgate(*paired(ulpgate, old, "new", "--rounds", 20), status=2)
        assert "1 pass" in done.stdout
        assert "not paired: the old build" in done.stdout
        assert why in done.stdout
        assert "no result could be timed in both builds" in done.stderr


def test_a_new_build_that_crashes_in_the_rounds_has_crashed(ulpgate):
    (result,) = ulpgate.results(*paired(ulpgate, "old", "tires", "--rounds", 40), status=1)
    assert result["verdict"] == "crash"
    assert "in the paired rounds" in result["reason"]
    assert not result["time_change"]


def test_resume_refuses_another_old_build(ulpgate):
    ulpgate(*paired(ulpgate, "old", "new", "-o", "run.h5"))
    assert "another --old-plugin" in ulpgate(*command(ulpgate, "new", 2), "-o", "run.h5", "--resume", status=2).stderr


def test_bad_usage(ulpgate):
    for arguments, message in [
        (paired(ulpgate, "renamed", "new"), "has no host kernel with the op and name"),
        (paired(ulpgate, "old", "new", "--no-timing"), "cannot go with --no-timing"),
        (paired(ulpgate, "old", "new", "--rounds", 9), "--rounds takes a whole number from 10"),
        (paired(ulpgate, "old", "new", "--old-plugin", "absent.so"), "--old-plugin: cannot load the plugin absent.so"),
        ([*command(ulpgate, "new", 2), "--rounds", 10], "--rounds needs --old-plugin"),
    ]:
        assert message in ulpgate(*arguments, status=2).stderr
