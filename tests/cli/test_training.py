"""`train`: the parity suite's gate, what is counted, kernels that go wrong, and the suite's words."""

import csv
import io
import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from stored import store

ROOT = Path(__file__).parents[2]
HOST = ["--backend", "host", "--threads", 1, "--oracle", "fast"]
SAVED_BYTES, TENSOR_BYTES = 100000, 16 * 32 * 2  # what `saves` keeps for its backward, and one activation

TOY = """
train {
  name = "toy", steps = 60, sum = "add", envelope = "portable",
  data = function()
    local batch = { tokens = {}, target = {} }
    for row = 1, 16 do
      local token = math.random(0, 15)
      batch.tokens[row], batch.target[row] = { token }, (7 * token + 3) % 32
    end
    return batch
  end,
  model = function(batch)
    local h = layer { name = "embed", op = "embedding", tokens = batch.tokens, vocab = 16, hidden = 32,
      table = normal(0, 0.02) }
    for i = 1, 3 do
      local gate = layer { name = i .. ".norm", op = "rms_norm", x = h, weight = 1 }
      local y = layer { name = i .. ".act", op = "swiglu", gate = gate, up = h }
      h = layer { name = i .. ".residual", op = "add", a = h, b = y }
    end
    return layer { name = "head", op = "cross_entropy", logits = h, target = batch.target }
  end,
  optimizer = { op = "adamw", lr = 1e-2, master_weights = true },
  variants = { VARIANTS },
}
"""


def variant(name):
    kernel, _, recompute = name.partition("+")
    return f'{{ name = "{name}", kernels = {{ "{kernel}", "portable" }}, recompute = {str(bool(recompute)).lower()} }},'


def toy(*names):
    return TOY.replace("VARIANTS", " ".join(map(variant, names or ["portable"])))


def by_kernel(results):
    return {result["kernel"]: result for result in results}


def curve(result):
    return [(step["loss"], step["digest"]) for step in result["steps"]]


@pytest.fixture(scope="module")
def parity(program):
    """The shipped suite's host model, with two faulty variants more."""
    text = (ROOT / "suites/parity.lua").read_text()
    faulty = variant("flce_gradients_doubled") + variant("rms_store_truncates")
    tiny = text[: text.index('parity {\n  name = "mini"')]
    suite = program.suite(tiny.replace("variants = {\n", "variants = {\n" + faulty))
    return by_kernel(program.results("run", suite, *HOST, "--plugin", "faulty", "-o", "parity.h5", status=1))


KERNELS = "plain plain+again saves saves+again owns in_place overwrites overwrites+again"
WRONG = "tramples overruns fused declines sly spoils dies"


@pytest.fixture(scope="module")
def toys(program):
    suite = program.suite(toy(*WRONG.split(), *KERNELS.split()), "toys.lua")
    return by_kernel(program.results("run", suite, *HOST, *program.plugin("layers"), "-o", "toys.h5", status=1))


def test_parity_trains_200_steps_and_passes_our_kernels(parity):
    plain, recomputed = parity["portable"], parity["portable+recompute"]
    assert (plain["verdict"], recomputed["verdict"], parity["torch_eager"]["verdict"]) == ("pass", "pass", "skipped")
    assert {"budget", "gap", "learns"} <= set(plain["checks"].split())
    steps = plain["steps"]
    assert [step["number"] for step in steps] == list(range(1, 201))
    assert steps[0]["loss"] == pytest.approx(4.16, abs=0.05)
    assert 0.562 < sum(step["loss"] for step in steps[-20:]) / 20 < 0.9
    assert all(step["time_ns"] > 0 and step["peak_bytes"] > 0 and len(step["gradients"]) == 11 for step in steps)
    assert all(step["envelope_low"] < step["envelope_high"] for step in steps)
    assert 0.01 < plain["gap_limit"] < 0.1
    assert {output["tensor"].split("@")[1] for output in plain["outputs"]} == {"1", "100", "200"}
    assert curve(recomputed) == curve(plain)
    assert recomputed["peak_bytes"] < plain["peak_bytes"]


def test_parity_names_a_doubled_gradient_that_the_curve_hides(parity):
    doubled = parity["flce_gradients_doubled"]
    assert doubled["verdict"] == "fail"
    assert doubled["reason"].startswith("step 1, head (linear_cross_entropy/flce_gradients_doubled): d_x: ")
    assert doubled["gap_used"] < 1
    norms = [result["steps"][0]["gradient_norm"] for result in (doubled, parity["portable"])]
    assert norms[0] / norms[1] == pytest.approx(2, rel=0.01)


def test_parity_names_a_truncating_store(parity):
    truncating = parity["rms_store_truncates"]
    assert truncating["verdict"] == "fail"
    assert truncating["reason"].startswith("step 1, block1.norm (rms_norm/rms_store_truncates): y: ")
    assert all("norm." in output["tensor"] for output in truncating["outputs"] if output["failed"])


EXPERTS = """op = "moe_mlp", x = gate, ffn = 8, experts = 4, top_k = 2, score = "sigmoid", expert_bias = 0,
  router_weight = normal(0, 0.1), weight1 = normal(0, 0.1), weight2 = normal(0, 0.1)"""


def test_a_layer_of_experts_trains_as_a_block(ulpgate):
    text = toy("portable", "portable+recompute", "moe_router_part_dropped")
    for old, new in ('op = "swiglu", gate = gate, up = h', EXPERTS), ("i = 1, 3", "i = 1, 1"), ("= 60", "= 20"):
        text = text.replace(old, new)
    results = by_kernel(ulpgate.results("run", ulpgate.suite(text), *HOST, "--plugin", "faulty", status=1))
    plain, recomputed, faulty = results.values()
    assert (plain["verdict"], recomputed["verdict"], faulty["verdict"]) == ("pass", "pass", "fail")
    assert "1.act.routing_map@20" in {output["tensor"] for output in plain["outputs"]}
    trained = {gradient["tensor"] for gradient in plain["steps"][0]["gradients"] if gradient["norm"] > 0}
    assert {name for name in trained if ".act." in name} == {"1.act.router_weight", "1.act.weight1", "1.act.weight2"}
    assert curve(recomputed) == curve(plain)
    assert faulty["reason"].startswith("step 1, 1.act (moe_mlp/moe_router_part_dropped): d_x: ")


def test_the_gpu_model_has_each_peer(ulpgate):
    ids = ulpgate("list", "cases", "parity", "--backend", "host").stdout.split()
    assert {f"train/bf16/steps=200/mini/{name}" for name in ("torch_eager", "liger", "sm90+recompute")} <= set(ids)
    assert {f"train/bf16/steps=200/mini_moe/{name}" for name in ("torch_grouped", "sm90")} <= set(ids)


def test_the_report_has_the_ablation_table_and_the_curves(program, parity):
    report = program("report", "parity.h5", "--baseline", "portable", "--plots", "plots").stdout
    table = [[cell.strip() for cell in line.split("|")[1:-1]] for line in report.splitlines() if line.startswith("|")]
    rows = {row[0]: dict(zip(table[0], row, strict=True)) for row in table[2:]}
    assert rows["portable"]["losses"] == "baseline"
    assert (rows["portable+recompute"]["losses"], rows["portable+recompute"]["gradients"]) == ("identical",) * 2
    assert rows["flce_gradients_doubled"]["gradients"] == "differ from step 1"
    assert float(rows["portable"]["last loss"]) == pytest.approx(parity["portable"]["steps"][-1]["loss"], rel=1e-4)
    assert "throughput" not in table[0]  # emulated times have no ratio
    assert "| identical to portable " in program("report", "parity.h5").stdout
    assert "correct runs" in (program.folder / "plots/tiny-gap.svg").read_text()
    assert "Training tiny" in program("report", "parity.h5", "--format", "html").stdout
    assert len(list(csv.DictReader(io.StringIO(program("report", "parity.h5", "--format", "csv").stdout)))) == 5
    junit = ElementTree.fromstring(program("report", "parity.h5", "--format", "junit").stdout)
    assert len(junit.findall(".//failure")) == 2
    assert "it is a training run" in program("explain", "parity.h5", "*doubled", status=2).stderr


def test_throughput_is_against_the_baseline(ulpgate):
    steps = [{"number": 1, "loss": 2.0, "digest": "a"}]
    common = {"op": "train", "inputs": "m", "method": "cupti", "verdict": "pass", "steps": steps}
    times = {"slow": 5e6, "fast": 4e6}
    results = [{"id": f"train/bf16/steps=1/m/{k}", "kernel": k, "time_ns": t, **common} for k, t in times.items()]
    store(ulpgate.folder / "run.h5", results)
    assert re.search(r"\| fast .* \+25(\.0)?% ", ulpgate("report", "run.h5").stdout)
    assert re.search(r"\| slow .* -20(\.0)?% ", ulpgate("report", "run.h5", "--baseline", "fast").stdout)


def test_how_a_kernel_uses_memory_changes_no_bit(toys):
    for name in KERNELS.split():
        assert (name, toys[name]["verdict"]) == (name, "pass"), toys[name]["reason"]
        assert curve(toys[name]) == curve(toys["plain"])


def test_memory_is_counted_exactly(toys):
    peak = {name: result["peak_bytes"] for name, result in toys.items()}
    # In the last swiglu's backward: the embedding's output, and three of each block less the last residual, which is
    # gone; the upstream gradient and two new ones; and what three forwards saved.
    assert peak["saves"] == (1 + 8 + 3) * TENSOR_BYTES + 3 * SAVED_BYTES
    assert peak["owns"] == peak["saves"]
    assert SAVED_BYTES < peak["saves+again"] < 2 * SAVED_BYTES
    weights = 16 * 32 + 3 * 32
    assert toys["plain"]["input_bytes"] == weights * (2 + 3 * 4) + 2 * 16 * 8


@pytest.mark.parametrize(
    ("name", "verdict", "reason"),
    [
        ("tramples", "fail", r"step 1, 3.act \(swiglu/tramples\): it changed an input .*: gate"),
        ("overruns", "fail", r"step 1, 1.act \(swiglu/overruns\): it wrote at byte 0 past the end of y"),
        ("fused", "skipped", "swiglu/fused needs its upstream gradient in the forward"),
        ("declines", "skipped", r"step 1, 1.act \(swiglu/declines\): declined: not today"),
        ("sly", "fail", r"step \d+, head.loss \(cross_entropy\): .* beyond the limit.*\nstep 60, .* not below half"),
        ("spoils", "fail", r"(?s).*step 5, 3.norm.weight \(rms_norm\): its gradient is the first that is not finite"),
        ("dies", "crash", r"step 7, 3.act \(swiglu/dies\): the worker died of signal 6"),
    ],
)
def test_a_failure_names_its_step_op_and_tensor(toys, name, verdict, reason):
    assert toys[name]["verdict"] == verdict
    assert re.match(reason, toys[name]["reason"]), toys[name]["reason"]


def test_a_run_that_dies_keeps_its_steps(toys):
    assert curve(toys["dies"]) == curve(toys["plain"])[:6]


@pytest.mark.parametrize(("judge", "place"), [("layers", "step 1, 1.act"), ("ops", "step 30, 2.act")])
def test_the_envelope_is_not_taken_on_trust(ulpgate, judge, place):
    envelope = f'judge = "{judge}", envelope = {{ "bf16_only", "portable" }}'
    suite = ulpgate.suite(toy().replace('envelope = "portable"', envelope))
    (result,) = ulpgate.results("run", suite, *HOST, *ulpgate.plugin("layers"), status=1)
    assert result["verdict"] == "undecided"
    assert f"the envelope in f32 is `fail`: {place} (swiglu/bf16_only): d_gate" in result["reason"]


def test_a_model_that_cannot_learn_is_not_a_kernels_fault(ulpgate):
    (result,) = ulpgate.results("run", ulpgate.suite(toy().replace("steps = 60", "steps = 3")), *HOST, status=1)
    assert result["verdict"] == "undecided"
    assert "nor do all correct runs" in result["reason"]


def test_judging_by_ops_takes_each_in_turn(ulpgate):
    suite = ulpgate.suite(toy("portable+again").replace("steps = 60", 'steps = 5, judge = "ops"'))
    (result,) = ulpgate.results("run", suite, *HOST, status=1)
    judged = {output["tensor"] for output in result["outputs"]}
    assert {name for name in judged if "act.y" in name} == {"1.act.y@1", "2.act.y@3", "3.act.y@5"}
    assert {"head.loss@1", "head.loss@3", "head.loss@5"} <= judged


def test_filter_resume_and_compare_work_on_variants(ulpgate):
    text = toy("plain", "saves").replace("steps = 60", "steps = 15")
    run = ["run", ulpgate.suite(text), *HOST, *ulpgate.plugin("layers"), "--plugin", "faulty", "--no-timing"]
    ulpgate(*run, "-o", "base.h5", "--filter", "*/plain")
    plain, saves = ulpgate.results(*run, "-o", "base.h5", "--resume")
    assert (plain["run"], saves["run"]) == (0, 1)
    assert (curve(saves), saves["gap_limit"]) == (curve(plain), plain["gap_limit"])

    ulpgate.suite(text.replace('{ "plain",', '{ "saves", "rms_norm/twin",'))
    ulpgate(*run, "-o", "new.h5")
    changes = ulpgate("compare", "base.h5", "new.h5", status=1).stdout.replace("\\", "")
    assert "peak memory went from" in changes
    assert "also allows rms_norm.normed:bf16" in changes


def test_python_and_c_kernels_train_one_model(ulpgate):
    plugin = ["--plugin", ROOT / "tests/plugins/python_layers.py", "--python", sys.executable]
    suite = ulpgate.suite(toy("python", "python+again").replace("steps = 60", "steps = 15"))
    plain, again = ulpgate.results("run", suite, *HOST, *plugin)
    assert "rms_norm/portable swiglu/python add/python cross_entropy/python adamw/python" in plain["lineup"]
    assert curve(plain) == curve(again)
    assert plain["peak_bytes"] is None  # PyTorch does not count on the CPU


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("x = h,", 'x = "embed.x",', "suite.lua:16: layer 1.norm: unknown tensor 'embed.x'; did you mean 'embed.y'?"),
        ("weight = 1", "wieght = 1", "unknown rms_norm input or param 'wieght'; did you mean 'weight'?"),
        (", weight = 1", "", "layer 1.norm: rms_norm needs weight"),
        ("weight = 1", "weight = { 1, 2, 3 }", "weight takes a tensor, or a new weight's start"),
        ("vocab = 16,", "", "layer embed: embedding needs vocab"),
        ("up = h", 'up = "1.norm.weight"', "up of swiglu must be bf16 [16, 32], not bf16 [32]"),
        ("target = batch.target", "target = 1", "target holds integers, so it cannot be a weight"),
        ("batch.target }", "batch.targets }", "did you mean 'target'?"),
        ('i .. ".act"', '"act"', "there is a layer named act already"),
        ('"head"', '"my head"', "a name is made of letters"),
        ("return layer {", "layer {", "model must return the loss"),
        ("logits = h,", 'logits = h, reduction = "none",', "the loss must be one number"),
        (' sum = "add",', "", "embed.y has 3 gradients, so train needs `sum`"),
        ('sum = "add"', 'sum = "rms_norm"', "weight of rms_norm must be"),
        ('op = "adamw", lr = 1e-2, master_weights = true', 'op = "add"', "add is no optimizer"),
        ("lr = 1e-2", "rate = 1", "unknown param of the optimizer 'rate'"),
        ("lr = 1e-2", "beta1 = function(step) return step / 40 end", "at step 40, "),
        ("lr = 1e-2", "lr = function() end", "the optimizer's lr must give a number, not nil"),
        ("steps = 60", "steps = 2.5", "steps must be an integer from 3"),
        ('{ "portable", "portable" }', '"portible"', "unknown kernel 'portible'; did you mean 'portable'?"),
        ("variants = { {", 'variants = { "portable", {', "a variant must be a table"),
        ("row = 1, 16", "row = 1, math.random(15, 16)", "is not numbers in the shape"),
        ("{ token }", "{ token / 2 }", "tokens must hold 32-bit integers"),
        ("math.random(0, 15)", "math.random(0, 16)", "embed refuses the data of step"),
        ("train {", "layer { name = 'x' } train {", "layer can be called only from the model of a train"),
    ],
)
def test_a_mistake_in_the_suite_is_named(ulpgate, right, wrong, message):
    assert right in toy()
    assert message in ulpgate("run", ulpgate.suite(toy().replace(right, wrong)), *HOST, status=2).stderr


def test_the_manuals_model_trains(ulpgate):
    text, *_ = re.findall(r"```lua\n(.*?)```", (ROOT / "docs/training.md").read_text(), re.DOTALL)
    results = ulpgate.results("run", ulpgate.suite(text.replace("steps = 100", "steps = 25")), *HOST)
    assert [result["verdict"] for result in results] == ["pass", "pass", "skipped"]


def test_training_is_clean_under_sanitizers(sanitized):
    text = toy("overwrites+again", "declines", "tramples").replace("steps = 60", "steps = 4")
    done = sanitized("run", sanitized.suite(text), *HOST, *sanitized.plugin("layers"), "--format", "json", status=1)
    assert [result["verdict"] for result in json.loads(done.stdout)["results"]] == ["undecided", "skipped", "fail"]
    assert "Sanitizer" not in done.stderr
