"""Planted faults, assert_close beside the verdicts, and the `faults` suite."""

import json
import sys
from pathlib import Path

import pytest

HOST = ["--backend", "host"]
FAULTY = [*HOST, "--plugin", "faulty"]
NORMS = """
sweep { op = "rms_norm", dtype = { "bf16", "f16" }, rows = 3, hidden = 64, inputs = { "normal", "large" },
        kernels = { "twin", "rms_*" }, timed = false }
assert_close { name = "defaults" }
assert_close { name = "equal", id = "rms_norm/bf16/*", atol = 0, rtol = 0 }
"""


def planted(*kernels):
    return f'planted {{ op = "rms_norm", twin = "twin", kernels = {{ {", ".join(map(repr, kernels))} }} }}\n'


def rows_of(report, heading):
    section = report.split(f"### {heading}\n")[1].split("###")[0]
    rows = [[cell.strip(" *") for cell in line.split("|")[1:-1]] for line in section.splitlines() if line[:1] == "|"]
    return {row[0]: dict(zip(rows[0], row, strict=True)) for row in rows[2:]}


def test_the_table_says_what_caught_each_fault(ulpgate):
    faults = "rms_store_truncates", "rms_sumsq_f16", "rms_clobbers_upstream"
    only = [word for kernel in ("twin", *faults) for word in ("--filter", f"*/{kernel}")]
    report = ulpgate("run", ulpgate.suite(NORMS + planted(*faults)), *FAULTY, *only, "-o", "run.h5").stdout
    rows = rows_of(report, "Planted faults")
    assert "Caught: 3 of 3." in report
    assert [rows[fault]["caught by"].split(",")[0] for fault in faults] == ["budget", "budget", "inputs"]
    assert (rows["rms_sumsq_f16"]["ulpgate, all"], rows["rms_sumsq_f16"]["defaults, random"]) == ("2/4", "1/2")
    assert (rows["rms_store_truncates"]["ulpgate, all"], rows["rms_store_truncates"]["defaults, all"]) == ("2/4", "0/4")
    assert [rows["Faults caught"][f"{method}, all"] for method in ("ulpgate", "defaults")] == ["3/3", "1/3"]
    assert rows_of(report, "Beside `assert_close`")["twin"]["ulpgate, all"] == "0/4"
    assert ulpgate("report", "run.h5").stdout == report
    assert "Caught: 3 of 3." in ulpgate("report", "run.h5", "--format", "html").stdout


def test_a_tolerance_that_also_rejects_the_twin_catches_nothing(ulpgate):
    suite = NORMS.replace('{ "bf16", "f16" }', '"f32"').replace("/bf16/", "/f32/") + planted("rms_clobbers_upstream")
    report = ulpgate("run", ulpgate.suite(suite), *FAULTY, "--filter", "*/twin", "--filter", "*_upstream").stdout
    assert rows_of(report, "Beside `assert_close`")["twin"]["equal, all"] == "2/2"
    assert rows_of(report, "Planted faults")["rms_clobbers_upstream"]["equal, all"] == "-"


def test_a_fault_that_nothing_rejects_fails_the_run_and_the_merge(ulpgate):
    skipped = 'sweep { op = "rms_norm", rows = 1, hidden = 1, kernels = "rms_offset_i32", arch = "sm_90" }\n'
    run = ["run", ulpgate.suite(NORMS + skipped + planted("rms_offset_i32")), *FAULTY, "--filter", "*_i32"]
    report = ulpgate(*run, status=1).stdout
    assert "no case rejects the fault that suite.lua:7 plants" in report
    assert rows_of(report, "Planted faults")["rms_offset_i32"]["caught by"] == "nothing"
    for shard in 0, 1:
        ulpgate(*run, "--shard", f"{shard}/2", "-o", f"{shard}.h5")
    ulpgate("merge", "-o", "all.h5", "0.h5", "1.h5", status=(0, 1))
    assert {r["verdict"] for r in ulpgate.results("report", "all.h5", status=(0, 1))} == {"fail", "skipped"}


def test_assert_close_counts_what_pytorchs_own_does(ulpgate):
    suite = """sweep { op = "add", dtype = { "bf16", "f16", "f32" }, rows = 9, hidden = 4001, kernels = "nudged",
                       timed = false }
        assert_close { name = "defaults" }
        assert_close { name = "loose", atol = 0, rtol = 0 }
        assert_close { name = "loose", outputs = "y", atol = 0.01, rtol = 0.02 }
        assert_close { name = "equal", atol = 0, rtol = 0 }
        assert_close { name = "elsewhere", id = "rope/*" }"""
    plugin = ["--plugin", Path(__file__).parents[1] / "plugins/nudged.py", "--python", sys.executable]
    results = ulpgate.results("run", ulpgate.suite(suite), *HOST, *plugin, status=1)
    for result, dtype in zip(results, ["bfloat16", "float16", "float32"], strict=True):
        real = json.loads((ulpgate.folder / f"torch.{dtype}.json").read_text())
        assert {tolerance["name"]: tolerance["failed"] for tolerance in result["tolerances"]} == real
        assert 2 < real["loose"] < real["defaults"] < real["equal"]


def test_the_faults_suite_has_32_on_the_cases_of_edges_and_huge(ulpgate):
    ids = set(ulpgate("list", "cases", "faults", *HOST).stdout.split())
    assert len({id.split("/")[-1] for id in ids} - {"twin"}) == 32
    assert ids <= {id for name in ("edges", "huge") for id in ulpgate("list", "cases", name, *FAULTY).stdout.split()}
    assert {id.rsplit("/", 1)[0] + "/twin" for id in ids} <= ids


def test_the_faults_suite_needs_no_option(ulpgate):
    report = ulpgate("run", "faults", *HOST, "--filter", "geglu/*rows=13,*").stdout
    row = rows_of(report, "Planted faults")["geglu_tanh_overflow"]
    caught = {name for name, cell in row.items() if ", " in name and not cell.startswith("0/")}
    assert caught == {"ulpgate, all", "defaults, all", "upstream, all"}


@pytest.mark.parametrize("option", ["--resume", "--no-timing"])
def test_a_change_in_an_included_suite_stops_only_a_resume(ulpgate, option):
    run = ["run", ulpgate.suite('include("part.lua")'), *HOST, "-o", "run.h5"]
    ulpgate.suite('sweep { op = "add", rows = 1, hidden = 1, timed = false }', "part.lua")
    ulpgate(*run)
    ulpgate.suite('sweep { op = "add", rows = 1, hidden = 2, timed = false }', "part.lua")
    done = ulpgate(*run, option, status=2 if option == "--resume" else 0)
    assert ("a suite that it includes, has changed" in done.stderr) == (option == "--resume")
