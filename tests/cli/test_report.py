"""`report` on made-up files, read back by the parsers that will read it."""

import csv
import io
import re
import shutil
from xml.etree import ElementTree

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from stored import HOSTILE, result, store, store_hostile

needs_gnuplot = pytest.mark.skipif(not shutil.which("gnuplot"), reason="gnuplot is not installed")
SVG = "{http://www.w3.org/2000/svg}"


def as_on_github(markdown):
    html = cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE)
    return ElementTree.fromstring(f"<body>{html.replace('<br>', '<br/>')}</body>")


def text_of(element):
    return "".join(element.itertext())


def tables_of(markdown):
    return [[list(map(text_of, row)) for row in table.iter("tr")] for table in as_on_github(markdown).iter("table")]


def plots_in(folder):
    """The texts of each file."""
    files = {path.name: ElementTree.parse(path) for path in folder.iterdir()}
    return {name: [text_of(text).strip() for text in svg.iter(f"{SVG}text")] for name, svg in files.items()}


def test_devices_stand_side_by_side(ulpgate, tmp_path):
    store(tmp_path / "a.h5", [result("mine", time_ns=2000.0), result("theirs", time_ns=3000.0)])
    store(tmp_path / "b.h5", [result("mine", time_ns=1000.0), result("theirs", time_ns=4000.0)], device="NVIDIA H200")
    report = ulpgate("report", "a.h5", "b.h5", "--baseline", "theirs").stdout
    columns = {title: cell for head, row in tables_of(report)[:2] for title, cell in zip(head, row, strict=True)}
    assert list(columns) == ["shape", "mine on H100", "mine on H200", "theirs on H100", "theirs on H200"]
    assert re.search(r"2.00 us · 1.50x · 44%\W+1.00 us · 4.00x · 87%", report)
    assert report.count("Set-up: ") == 2


def test_tables_show_the_latest_run_and_data_formats_all(ulpgate, tmp_path):
    old = [result("mine", verdict="fail"), result("theirs", time_ns=4000.0), result("gone", time_ns=8000.0)]
    store(tmp_path / "old.h5", old)
    new = [result("mine", time_ns=1000.0), result("theirs", time_ns=3000.0)]
    store(tmp_path / "new.h5", new, started="2026-02-01T00:00:00Z")
    for files in (["old.h5", "new.h5"], ["new.h5", "old.h5"]):
        report = ulpgate("report", *files).stdout
        assert report.startswith("**3 results: 3 pass**")
        assert "2 of earlier runs are not shown" in report
    rows = ulpgate.results("report", "old.h5", "new.h5", "--baseline", "theirs")
    assert [(row["run"], row["speedup"]) for row in rows] == [(0, 2), (0, 1), (0, 0.5), (1, 3), (1, 1)]


def test_filters_choose_results_by_id(ulpgate, tmp_path):
    store(tmp_path / "a.h5", [result(kernel) for kernel in "abc"])
    kept = ulpgate.results("report", "a.h5", "--filter", "*/c", "--filter", "*/a")
    assert [row["kernel"] for row in kept] == ["a", "c"]
    assert "no result's id matches" in ulpgate("report", "a.h5", "--filter", "*/d", status=2).stderr


def test_one_bad_file_among_several_prints_nothing(ulpgate, tmp_path):
    store(tmp_path / "a.h5", [result()])
    done = ulpgate("report", "a.h5", "absent.h5", status=2)
    assert (done.stdout, "absent.h5" in done.stderr) == ("", True)


def test_junit_has_a_case_for_each_result(ulpgate, tmp_path):
    verdicts = ["pass", "fail", "undecided", "crash", "timeout", "known", "skipped"]
    results = [result(verdict, verdict=verdict, reason="first\nsecond") for verdict in verdicts]
    store(tmp_path / "a.h5", [*results, result(op="swiglu", time_ns=1.5e9)])
    store(tmp_path / "b.h5", [result(op="swiglu")], device="NVIDIA H200")
    root = ElementTree.fromstring(ulpgate("report", "a.h5", "b.h5", "--format", "junit").stdout)
    totals = [[suite.get(key) for key in ("name", "tests", "failures", "errors", "skipped")] for suite in (root, *root)]
    assert totals == [["ulpgate", *"9222"], ["rms_norm", *"7222"], ["swiglu", *"2000"]]
    outcomes = [case[0].tag if len(case) else None for case in root[0]]
    assert outcomes == [None, "failure", "failure", "error", "error", "skipped", "skipped"]
    assert root[0][1][0].get("message") == "fail: first"
    assert "second" in root[0][1][0].text
    assert [(case.get("name")[-12:], case.get("time")) for case in root[1]] == [
        ("mine on H100", "1.500000"),
        ("mine on H200", "0.000002"),
    ]


@needs_gnuplot
def test_plots_are_written_as_files(ulpgate, tmp_path):
    for day in (3, 1, 2):
        results = [result(kernel, rows, rows * 20.0 * day) for kernel in ("mine", "theirs") for rows in (64, 4096)]
        results.append(result("wrong", 4096, 9.0, verdict="fail"))
        store(tmp_path / f"{day}.h5", results, started=f"2026-01-0{day}T00:00:00Z", commit=str(day) * 12)
    report = ulpgate("report", "3.h5", "1.h5", "2.h5", "--plots", "plots", "--baseline", "theirs").stdout
    plots = plots_in(tmp_path / "plots")
    kinds = ["time", "bandwidth", "memory", "errors", "history", "error_history"]
    assert set(plots) == {"floor.svg", "roofline.svg", *(f"rms_norm-{kind}.svg" for kind in kinds)}
    assert report.startswith("**5 results")
    assert "mine: 246 us, 1.00x" in plots["floor.svg"]
    assert {"mine", "theirs", "copy rate", "100 us", "64 MiB"} <= set(plots["rms_norm-time.svg"])
    assert "roof: 3 TB/s, 600 TFLOP/s" in plots["roofline.svg"]
    commits = [text for text in plots["rms_norm-history.svg"] if re.fullmatch(r"\d{7}", text)]
    assert commits == ["1111111", "2222222", "3333333"]
    with_wrong = {name for name, texts in plots.items() if any("wrong" in text for text in texts)}
    assert with_wrong == {"rms_norm-errors.svg", "rms_norm-error_history.svg"}


@needs_gnuplot
def test_no_figure_upsets_a_plot(ulpgate, tmp_path):
    odd = [0.0, -1.0, 1e-300, 1e300, float("inf"), float("nan")]
    results = [result(time_ns=x, op=f"time{i}") for i, x in enumerate(odd)]
    results += [result(floor_bytes=x, floor_ns=x, peak_bytes=0, op=f"size{i}") for i, x in enumerate(odd)]
    results += [result(op="bins", outputs=[{"bins": [{"top_ulps": x, "elements": n} for x in odd for n in (-1, 1)]}])]
    store(tmp_path / "a.h5", results, copy_bytes_per_s=0.0, gemm_flops_per_s=float("nan"))
    ulpgate("report", "a.h5", "a.h5", "--plots", "plots")
    assert "time0-memory.svg" in plots_in(tmp_path / "plots")


def test_without_gnuplot_the_page_comes_and_says_why(ulpgate, tmp_path):
    store(tmp_path / "a.h5", [result()])
    missing = {"ULPGATE_GNUPLOT": str(tmp_path / "absent")}
    page = ulpgate("report", "a.h5", "--format", "html", env=missing).stdout
    assert re.search("There are no plots: .*absent.* was not found; install gnuplot", page)
    assert "2.00 us" in page
    assert page.endswith("</html>\n")
    done = ulpgate("report", "a.h5", "--plots", "plots", env=missing, status=2)
    assert (done.stdout, "install gnuplot" in done.stderr, (tmp_path / "plots").exists()) == ("", True, False)
    assert "gnuplot failed" in ulpgate("report", "a.h5", "--format", "html", env={"ULPGATE_GNUPLOT": "false"}).stdout


def test_doctor_says_that_gnuplot_is_missing(ulpgate):
    assert "Plots: none, since 'absent' was not found" in ulpgate("doctor", env={"ULPGATE_GNUPLOT": "absent"}).stdout


def test_names_stay_text_in_markdown(ulpgate, tmp_path):
    store_hostile(tmp_path / "a.h5")
    report = ulpgate("report", "a.h5", "--baseline", HOSTILE[0]).stdout
    page = as_on_github(report)
    ours = {"body", "p", "strong", "h3", "pre", "code", "ul", "li", "details", "summary"}
    assert {element.tag for element in page.iter()} == ours | {"table", "thead", "tbody", "tr", "th", "td"}
    assert len(list(page.iter("code"))) == len(list(page.iter("pre")))
    cells = {cell for table in tables_of(report) for row in table for cell in row}
    assert {name.replace("\n", "; ") for name in HOSTILE} <= cells
    assert not re.search(r"@\w|#\d", re.sub(r"(?ms)^(`{3,})$.*?^\1$", "", report))


def test_names_stay_text_in_junit(ulpgate, tmp_path):
    store_hostile(tmp_path / "a.h5")
    root = ElementTree.fromstring(ulpgate("report", "a.h5", "--format", "junit").stdout)
    assert [suite.get("name") for suite in root] == HOSTILE
    for name, suite in zip(HOSTILE, root, strict=True):
        assert suite[0].get("name").endswith(f"/{name}")
        assert name.split("\n")[0] in suite.find("testcase/failure").text
    store(tmp_path / "b.h5", [result(verdict="fail", reason="\x1b\udcff\uffff")])
    failure = ElementTree.fromstring(ulpgate("report", "b.h5", "--format", "junit").stdout)[0][0][0]
    assert failure.get("message") == "fail: \\x1b\\xff\ufffd"


def test_names_stay_text_in_csv(ulpgate, tmp_path):
    store_hostile(tmp_path / "a.h5")
    rows = list(csv.DictReader(io.StringIO(ulpgate("report", "a.h5", "--format", "csv").stdout)))
    assert {row["op"] for row in rows} == {"'" + name if name[0] in "=@" else name for name in HOSTILE}
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())


@needs_gnuplot
def test_names_stay_text_in_plots(ulpgate, tmp_path):
    store_hostile(tmp_path / "a.h5")
    ulpgate("report", "a.h5", "a.h5", "--plots", "plots")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.h5", "plots"]
    plots = plots_in(tmp_path / "plots")
    assert len(plots) == 2 + 6 * len(HOSTILE)
    assert all(re.fullmatch(r"\w[\w-]*\.svg", name, re.ASCII) for name in plots)
    assert set(HOSTILE) <= set(plots["floor.svg"])
    for name in HOSTILE:
        assert any({name, f"{name}: time against size"} <= set(texts) for texts in plots.values())
