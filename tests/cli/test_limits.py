"""Past each limit of docs/robustness.md comes a refusal, within caps on memory and processor time."""

import io
import struct
import zipfile

import h5py
import numpy as np
import pytest
from stored import result, store

CAPS = "ulimit -v 800000 -t 10"
SWEEP = 'sweep { op = "rms_norm", kernels = "portable", %s }'
ALL = "local all = {} for i = 1, 1001 do all[i] = i end\n"


def refusal(ulpgate, *words, under=CAPS):
    return ulpgate(*words, status=2, under=under).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("local s = 'x' while true do s = s .. s end", "more memory than the limit of 256 MiB"),
        (ALL + SWEEP % "rows = all, hidden = all", "1000000"),
        (SWEEP % "rows = 1 << 30, hidden = 1 << 30", "the limit is 2^48"),
        ("x = " + "{" * 100000, "suite.lua: nested deeper than the limit of 200 levels"),
        ("hf_config('deep.json')", "maximum parsing depth"),
        ("hf_config('/dev/zero')", "larger than the limit of 16.0 MiB"),
    ],
    ids=["memory", "cases", "tensor", "nesting", "config's nesting", "config's size"],
)
def test_a_suite_past_a_limit(ulpgate, text, message):
    (ulpgate.folder / "deep.json").write_text("[" * 100000)
    assert message in refusal(ulpgate, "run", ulpgate.suite(text), "--backend", "host")


def test_a_case_past_the_cap_on_memory_costs_only_itself(ulpgate):
    suite = ulpgate.suite(SWEEP % "rows = { 1 << 22, 1 }, hidden = 32, timed = false")
    large, small = ulpgate.results("run", suite, "--backend", "host", "--threads", 1, under=CAPS)
    assert (large["verdict"], small["verdict"]) == ("skipped", "pass")
    assert "of host memory" in large["reason"]


@pytest.mark.parametrize(
    ("length", "header", "message"),
    [
        (1 << 30, b"{", "the limit is 32.0 MiB"),
        (None, b'{"x":' + b"[" * 100000, "maximum parsing depth"),
        (None, b'{"x":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]}}', "more than 2^63 bytes"),
    ],
    ids=["size", "nesting", "tensor"],
)
def test_a_safetensors_header_past_a_limit(ulpgate, length, header, message):
    (ulpgate.folder / "t").write_bytes(struct.pack("<Q", length or len(header)) + header)
    assert message in refusal(ulpgate, "check", "rms_norm", "t")


def write_npz_that_claims(path, name, size):
    x = np.ones((1, 4), np.float32)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for key, tensor in {"x": x, "weight": x[0], "y": x}.items():
            np.save(content := io.BytesIO(), tensor)
            archive.writestr(f"{key}.npy", content.getvalue())
        archive.writestr(f"{name}.npy", bytes(1 << 20), compresslevel=0)
        archive.getinfo(f"{name}.npy").file_size = size


def test_a_npz_is_unpacked_only_as_far_as_is_needed_and_fits(ulpgate):
    path = ulpgate.folder / "t.npz"
    write_npz_that_claims(path, "d_y", 1 << 30)
    assert "array 'd_y': it unpacks to 1.00 GiB" in refusal(ulpgate, "check", "rms_norm", path)
    write_npz_that_claims(path, "d_y", 1 << 50)
    assert "its size is impossible" in refusal(ulpgate, "check", "rms_norm", path)
    write_npz_that_claims(path, "optimizer", 1 << 30)
    ulpgate("check", "rms_norm", path, "--set", "eps=0", "--threads", 1, under=CAPS)


@pytest.mark.parametrize(("written", "message"), [(False, "does not hold them"), (True, "of memory")])
def test_a_small_file_that_claims_many_results(ulpgate, written, message):
    with h5py.File(store(ulpgate.folder / "run.h5", [result()]), "r+") as file:
        del file["results"]
        column = file.create_dataset("results/run", (4000000,), "i1", chunks=(1000000,), compression="gzip")
        if written:
            column[:] = 0
    assert message in refusal(ulpgate, "report", "run.h5")


def test_a_limit_on_the_size_of_files_is_a_full_disk(ulpgate):
    run = ["run", ulpgate.suite(SWEEP % "rows = 1, hidden = 1, timed = false"), "--backend", "host", "-o", "run.h5"]
    assert "File too large; the results are safe" in refusal(ulpgate, *run, under="ulimit -f 32")
    assert [r["run"] for r in ulpgate.results(*run, "--resume")] == [0]
