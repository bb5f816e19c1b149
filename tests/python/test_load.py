"""`load` on files that the harness wrote."""

import json
import shutil

import h5py
import pandas as pd
import pytest
import ulpgate
from places import ROOT

SAMPLE = ROOT / "tests/data/format_v1.h5"


def test_tables_hold_what_the_report_does(command, tmp_path):
    printed = command("run", "smoke", "--filter", "swiglu/*", "--no-timing", "-o", "run.h5", "--format", "json")
    results, tables = json.loads(printed)["results"], ulpgate.load(tmp_path / "run.h5")
    assert set(tables) >= {"runs", "plugins", "results", "outputs", "bins", "samples"}
    assert all(list(pd.DataFrame(table)) == list(table) for table in tables.values())
    for column in ("id", "verdict", "reason", "seed"):
        assert tables["results"][column].tolist() == [result[column] for result in results]
    owners = tables["results"]["id"][tables["outputs"]["result"]]
    assert owners.tolist() == [result["id"] for result in results for _ in result["outputs"]]
    binned = pd.DataFrame(tables["bins"]).groupby("output")["elements"].sum()
    assert binned.tolist() == tables["outputs"]["judged"].tolist()
    assert tables["samples"]["time_ns"].shape == (0,)


def test_a_file_of_the_first_version(command):
    results = json.loads(command("report", SAMPLE, "--format", "json"))["results"]
    assert ulpgate.load(str(SAMPLE))["results"]["reason"].tolist() == [result["reason"] for result in results]


def test_a_newer_version_is_refused(tmp_path):
    with h5py.File(shutil.copy(SAMPLE, tmp_path / "new.h5"), "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(ValueError, match="format version 2, but this ulpgate reads up to 1"):
        ulpgate.load(tmp_path / "new.h5")


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "run.h5"
    with pytest.raises(FileNotFoundError, match=r"run\.h5"):
        ulpgate.load(path)
    (tmp_path / "run.h5.journal").touch()
    with pytest.raises(FileNotFoundError, match="--resume"):
        ulpgate.load(path)
    for content in (b"id,op\n", SAMPLE.read_bytes()[:2000]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not an HDF5 file, or is damaged"):
            ulpgate.load(path)
    h5py.File(path, "w").close()
    with pytest.raises(ValueError, match="not a run of ulpgate"):
        ulpgate.load(path)
