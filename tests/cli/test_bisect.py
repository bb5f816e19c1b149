"""`bisect`, on repositories that are made for each test."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from history import COMPILE, SUITE, History, git, kernel
from safetensors.numpy import save_file

# Most commits leave the kernel alone, so each text of it is compiled once.
MAKE = f'built="$BUILDS/$(cksum <kernel.c)" && {{ test -f "$built" || {COMPILE} "$built"; }} && cp "$built" mine.so'
COMMON = ["--backend", "host", "--oracle", "fast", "--threads", "1"]


@pytest.fixture
def scratch(tmp_path_factory, monkeypatch):
    """Every bisect must leave its TMPDIR empty."""
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("BUILDS", str(tmp_path_factory.getbasetemp()))
    yield folder
    assert list(folder.iterdir()) == []


@pytest.fixture
def history(ulpgate, scratch):
    return History(ulpgate.folder)


@pytest.fixture
def bisect(ulpgate, scratch):
    def run(*arguments, good="c0", setup=MAKE, plugin="mine.so", suite="suite.lua", **options):
        ends = ["--good", good] if good else []
        return ulpgate("bisect", suite, *ends, "--setup", setup, "--plugin", plugin, *COMMON, *arguments, **options)

    return run


def culprits(done):
    return [int(number) for number in re.findall(r"^## .* moved at \w+: Change (\d+)$", done.stdout, re.MULTILINE)]


def rows(done):
    lines = [line for line in done.stdout.splitlines() if line.startswith("| swiglu")]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def snapshot(folder):
    return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


@pytest.mark.parametrize("metric", ["error", "bits"])
def test_a_legal_rounding_is_found_among_30_commits_though_all_pass(history, bisect, metric):
    history.line(30, syntax=[14, 15], rounding=range(17, 30))
    done = bisect("--metric", metric)
    assert culprits(done) == [17]
    assert history.hash(17) in done.stdout
    assert re.search("skipped: --setup exited with status 1: kernel.c.*error", done.stderr)
    assert sorted(row[1] for row in rows(done)) == ["d_up", "y"]
    for _, _, before, after in rows(done):
        assert before.endswith("pass")
        assert after.endswith("pass")
        before_rms, after_rms = (float(re.search(r"rms ([\d.]+)", cell)[1]) for cell in (before, after))
        assert 0.27 < before_rms < 0.31 < 0.38 < after_rms < 0.5  # one rounding gives 1/sqrt(12)


def test_a_broken_gradient_is_found_among_30_commits(history, bisect):
    history.line(30, syntax=[14, 15], rounding=range(20, 30), gradient=range(9, 30))
    done = bisect()
    assert culprits(done) == [9]
    [[_, before, after, reason]] = rows(done)
    assert (before, after) == ("pass", "fail")
    assert reason.startswith("d_gate: ")
    assert len(re.findall(r"^\[\d+\]", done.stderr, re.MULTILINE)) <= 9


def test_memory_and_the_saved_steps(ulpgate, history, bisect):
    history.line(4, scratch=[2, 3])
    done = bisect("--metric", "memory", "--save", "steps")
    assert culprits(done) == [2]
    assert rows(done)[0][1:] == ["12.0 KiB (12288)", "16.0 KiB (16384)"]
    [saved] = (ulpgate.folder / "steps").glob(f"*-{history.hash(2)[:7]}.h5")
    assert ulpgate.results("report", saved)[0]["peak_bytes"] == 16384


def test_a_slowdown_is_found_by_rounds_paired_with_the_good_build(ulpgate, history, bisect):
    """The slowdown is some hundredfold, so that no load on the machine can hide it."""
    history.line(3, slow=[1, 2])
    done = bisect("--metric", "time", "--rounds", "10", suite=ulpgate.suite(SUITE.replace("1024", "8")))
    assert culprits(done) == [1]
    before, after = (float(re.search(r"([\d.]+)x the good end's", cell)[1]) for cell in rows(done)[0][1:])
    assert after > before


TRAIN = """
train {
  name = "toy", steps = 6, envelope = "portable", sum = "add",
  data = function() return { tokens = { { 0 }, { 1 }, { 2 }, { 3 } }, target = { 1, 2, 3, 0 } } end,
  model = function(batch)
    local function embed(name)
      return layer { name = name, op = "embedding", tokens = batch.tokens, vocab = 4, hidden = 128,
                     table = normal(0, 1) }
    end
    local y = layer { name = "act", op = "swiglu", gate = embed("gate"), up = embed("up") }
    return layer { name = "head", op = "cross_entropy", logits = y, target = batch.target }
  end,
  optimizer = { op = "adamw", lr = 0.5, master_weights = true },
  variants = { { name = "mine", kernels = { "swiglu/mine", "portable" } } },
}
"""


def test_a_training_run_is_bisected(ulpgate, history, bisect):
    history.line(3, rounding=[1, 2])
    done = bisect("--metric", "error", suite=ulpgate.suite(TRAIN))
    assert culprits(done) == [1]
    assert re.search(r"train/bf16/steps=6/toy/mine \| act\.y@.*; pass .*; pass", done.stdout)


def test_a_training_run_has_the_paired_rounds_that_bisect_needs(ulpgate):
    """The old build waits 2 ms in each step, which no load on the machine makes shorter."""
    for name, edits in {"old": ["slow"], "new": []}.items():
        (ulpgate.folder / "kernel.c").write_text(kernel(*edits))
        subprocess.run(f"{COMPILE} {name}.so", shell=True, check=True, cwd=ulpgate.folder)
    builds = ["--plugin", "new.so", "--old-plugin", "old.so", "--rounds", "10"]
    [result] = ulpgate.results("run", ulpgate.suite(TRAIN), *builds, *COMMON)
    assert result["old_time_ns"] > 2e6
    assert 0 < result["time_ratio"] < 1


def test_commits_that_do_not_build_beside_the_culprit_give_a_range(history, bisect):
    history.line(5, syntax=[1, 2], gradient=range(2, 5))
    done = bisect(status=1)
    assert culprits(done) == []
    assert re.findall(r"^- \w+ Change (\d)(.*)", done.stdout, re.MULTILINE) == [
        ("1", " (--setup exited with status 1)"),
        ("2", " (--setup exited with status 1)"),
        ("3", ""),
    ]


def test_a_midpoint_like_neither_end_is_passed_over_if_it_was_mended(history, bisect):
    history.line(7, crash=[3], gradient=[5, 6])
    done = bisect()
    assert "Change 3" in done.stderr
    assert culprits(done) == [5]


def test_a_result_that_moved_twice_gives_both_commits(history, bisect):
    history.line(5, crash=[1, 2], gradient=[3, 4])
    done = bisect()
    assert culprits(done) == [1, 3]
    assert [row[1:3] for row in rows(done)] == [["pass", "crash"], ["crash", "fail"]]


@pytest.mark.parametrize("on_branch", [True, False])
def test_a_merge_is_blamed_only_if_its_branch_is_good(history, bisect, on_branch):
    fault = ["gradient"] if on_branch else []
    history.commit()
    history.commit()
    history.commit(*fault)
    tip = history.commit(*fault)
    good = history.commit(parents=[0])  # the branch forked before the good end
    merge = history.commit("gradient", parents=[good, tip])
    history.check_out()
    done = bisect(good=f"c{good}")
    assert culprits(done) == [2 if on_branch else merge]
    assert ("came in with the merge" in done.stdout) == on_branch


def test_a_branch_that_cannot_be_searched_gives_no_culprit(history, bisect):
    history.commit("syntax")
    history.commit("gradient")
    history.commit(parents=[0])
    history.commit("gradient", parents=[2, 1])
    history.check_out()
    done = bisect(good="c2", status=1)
    assert culprits(done) == []
    assert "Change 3, or a commit that it merges" in done.stdout


def test_ends_on_two_branches_are_searched_from_their_fork(history, bisect):
    history.commit()
    history.commit("gradient")
    history.commit(parents=[0])
    history.check_out()
    assert culprits(bisect("--bad", "c1", good="c2")) == [1]
    assert "the change is on the good end's own branch" in bisect("--bad", "c2", good="c1", status=2).stderr


@pytest.mark.parametrize(
    ("spans", "metric", "message"),
    [
        ({"rounding": [1]}, "verdict", "the ends do not differ in verdict"),
        ({"fickle": [0]}, "bits", "the good end, .*, does not agree with itself: swiglu/"),
        ({"fickle": [1]}, "bits", "the bad end, .*, does not agree with itself"),
        ({"fickle": [0, 1], "unrepeatable": [0, 1]}, "bits", "no result has a figure for --metric bits"),
        ({"syntax": [0]}, "bits", "the good end, .*, cannot be measured: --setup exited with status 1\n.*kernel.c"),
        ({"crash": [1]}, "error", "no result has a figure for --metric error at both ends"),
    ],
)
def test_ends_that_cannot_be_bisected_are_refused(history, bisect, spans, metric, message):
    history.line(2, **spans)
    done = bisect("--metric", metric, status=2)
    assert re.search(message, done.stderr)
    assert done.stdout == ""


def test_a_dirty_checkout_gives_its_suite_and_kept_files_and_is_left_alone(ulpgate, history, bisect):
    """Each commit's own suite and inputs would fail to load, and the checkout's own kernel to build."""
    for edits in [], ["rounding"]:
        history.commit(*edits, files={"bench/suite.lua": "error()", "bench/in.safetensors": "old"})
    history.check_out()
    folder = ulpgate.folder
    values = np.linspace(-3, 3, 64).reshape(1, 64).astype(ml_dtypes.bfloat16)
    save_file(dict.fromkeys(["gate", "up", "d_y"], values), folder / "bench/in.safetensors")
    (folder / "bench/suite.lua").write_text(
        'sweep { op = "swiglu", inputs = file("in.safetensors"), kernels = "mine" }'
    )
    (folder / "bench/make.sh").write_text(f"cd .. && {MAKE}")
    (folder / "kernel.c").write_text("half written")
    git(folder, "add", "kernel.c")
    before = snapshot(folder)
    ulpgate.folder = folder / "bench"
    hook = {"GIT_DIR": str(folder / ".git"), "GIT_INDEX_FILE": str(folder / ".git/index")}
    done = bisect("--metric", "bits", "--keep", "make.sh", setup="sh make.sh", plugin=folder / "mine.so", env=hook)
    assert culprits(done) == [1]
    assert "not committed" in done.stderr
    assert snapshot(folder) == before


def test_a_partial_clone_fetches_into_the_scratch_tree_or_says_that_it_cannot(ulpgate, history, bisect):
    history.line(2, gradient=[1])
    git(history.folder, "config", "uploadpack.allowFilter", "true")
    git(history.folder, "clone", "--filter=blob:none", history.folder.as_uri(), "partial")
    ulpgate.folder /= "partial"
    before = snapshot(ulpgate.folder)
    assert culprits(bisect()) == [1]
    assert snapshot(ulpgate.folder) == before
    shutil.rmtree(history.folder / ".git")
    assert "cannot check out" in bisect(status=2).stderr


def test_a_suite_that_changes_on_the_way_stops_it(ulpgate, history, bisect):
    history.line(2, gradient=[1])
    done = bisect(setup=f"{MAKE} && echo >> '{ulpgate.folder}/suite.lua'", status=2)
    assert "changed during the bisect" in done.stderr


def test_a_plugin_that_only_the_checkout_has_is_not_used(ulpgate, history, bisect):
    history.line(2, gradient=[1])
    subprocess.run(MAKE, shell=True, check=True, cwd=ulpgate.folder)
    assert "there is no mine.so in its tree" in bisect(setup="true", status=2).stderr


def test_values_stay_text_and_each_has_its_own_caches(ulpgate, bisect):
    values = ["-1.0", "a b,c", "$(touch ran)`touch ran`", "'; touch ran; \"{step}*"]
    for place, value in enumerate(values):
        (ulpgate.folder / value).mkdir()
        (ulpgate.folder / value / "kernel.c").write_text(kernel(*["gradient"][: place // 2]))
    caches = ["TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "CUDA_CACHE_PATH"]
    claim = "mkdir " + " ".join(f'"${name}"' for name in caches)  # fails if one is shared
    done = bisect(
        "--values=" + ",".join(value.replace(",", "\\,") for value in values),
        good=None,
        suite=ulpgate.suite(SUITE),
        setup=f'{claim} && cd "./$ULPGATE_VALUE" && {COMPILE} "$ULPGATE_STEP/$ULPGATE_VALUE.so"',
        plugin="{step}/{value}.so",
        env=dict.fromkeys(caches, str(ulpgate.folder)),
    )
    assert done.stdout.startswith("## The verdict moved at value \\$(touch ran)\\`touch ran\\`\n")
    assert "before (a b,c)" in done.stdout
    assert list(ulpgate.folder.rglob("ran")) == []


ADAPTER = """
import os, sys, ulpgate
sys.path.append(os.environ["CHECKOUT"] + "/inserted")
import sibling, by_path, by_insertion, by_pth, by_finder.part
with open(os.environ["LOG"], "a") as log:
    print(os.environ["ULPGATE_VALUE"], sibling.N, by_path.N, by_insertion.N, by_pth.N, by_finder.part.N, file=log)
ulpgate.kernel("swiglu", name="unused")(lambda gate, up: gate)
"""
FINDER = """
import sys, importlib.util
class Finder:
    def find_spec(name, path, target=None):
        return importlib.util.spec_from_file_location(name, {!r}) if name == "by_finder" else None
sys.meta_path.append(Finder)
"""


def test_python_imports_each_commits_own_code(ulpgate, history, bisect, tmp_path_factory):
    """Through each way of finding the checkout, the two kinds of editable install among them."""
    modules = ["sibling", "path/by_path", "inserted/by_insertion", "src/by_pth", "pkg/__init__", "pkg/part"]
    for number, edits in enumerate([[], ["gradient"], ["gradient"]]):
        history.commit(*edits, files={f"{module}.py": f"N = {number}" for module in modules})
    history.check_out()
    folder, log = ulpgate.folder, tmp_path_factory.mktemp("log") / "log"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
    [site] = folder.glob(".venv/lib/python*/site-packages")
    (site / "editable.pth").write_text(f"{folder}/src\nimport editable_finder\n")
    (site / "editable_finder.py").write_text(FINDER.format(f"{folder}/pkg/__init__.py"))
    (folder / "adapter.py").write_text(ADAPTER)
    before = snapshot(folder)
    arguments = ["--bad", "c1", "--plugin", "adapter.py", "--keep", "adapter.py", "--python", ".venv/bin/python"]
    done = bisect(*arguments, env={"CHECKOUT": str(folder), "PYTHONPATH": f"{folder}/path", "LOG": str(log)})
    assert culprits(done) == [1]
    assert set(log.read_text().splitlines()) == {history.hash(number) + f" {number}" * 5 for number in (0, 1)}
    assert snapshot(folder) == before


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -signal.SIGKILL)]
)
def test_a_signal_leaves_no_trace_and_no_process(ulpgate, history, scratch, tmp_path_factory, number, status):
    history.line(2, gradient=[1])
    before, pids = snapshot(ulpgate.folder), tmp_path_factory.mktemp("pids") / "pids"
    setup = f"mkdir locked; touch locked/file; chmod 0 locked; setsid sleep 600 & echo $! $$ $PPID >{pids}; sleep 600"
    command = [ulpgate.program, "bisect", "suite.lua", "--good", "c0", "--plugin", "mine.so", "--setup", setup]
    with subprocess.Popen(command, cwd=ulpgate.folder, stderr=subprocess.PIPE, start_new_session=True) as process:
        wait_until(lambda: pids.exists() and pids.read_text().endswith("\n"))
        os.killpg(process.pid, number)
        assert process.communicate(timeout=60)[1].endswith(b"interrupted\n")  # the last holder of the pipe has gone
    assert process.returncode == status
    assert not any(Path("/proc", pid).exists() for pid in pids.read_text().split()[:2])
    assert snapshot(ulpgate.folder) == before


def test_mistakes_are_refused_before_anything_is_built(ulpgate, history):
    history.line(2)
    for arguments, message in {
        "": "needs --good COMMIT or --values",
        "--good c0 --metric eror": "did you mean 'error'",
        "--good nowhere": "'nowhere' is not a commit",
        "--good c1": "are the same commit",
        "--good c1 --bad c0": "Swap them",
        "--good c0 --values a,b": "--values goes without",
        "--good c0 --keep absent": "cannot keep absent",
        "--good c0 --keep ..": "within the checkout",
        "--good c0 --rounds 12": "--rounds is for --metric time",
        "--good c0 --seed x": "--seed takes a whole number",
        "--good c0 --backend cdua": "did you mean 'cuda'",
        "--values a": "two or more",
        "--values a,b,a": "comes twice",
        "--values a,b --setup {value}": 'write "$ULPGATE_VALUE"',
    }.items():
        said = ulpgate("bisect", "suite.lua", "--plugin", "mine.so", *arguments.split(), status=2).stderr
        assert message in said
        assert "[1]" not in said
    assert "cannot read the suite" in ulpgate("bisect", "no.lua", "--good=c0", "--plugin=x.so", status=2).stderr
    shutil.rmtree(ulpgate.folder / ".git")
    assert "needs a git checkout" in ulpgate("bisect", "suite.lua", "--good=c0", "--plugin=x.so", status=2).stderr
