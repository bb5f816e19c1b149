"""The adapters of kernels/upstream, on the CPU."""

import json
import os
import sys
import venv
from collections import defaultdict

import pytest

# Small enough to be quick, and between them every param of every op.
SLICE = [
    "domino_ce/*/rows=16,vocab=19/*",
    "domino_ce/bf16/rows=8,vocab=2,block=4,*",
    "cross_entropy/*/rows=6,vocab=3[,/]*",
    "cross_entropy/f32/rows=12,vocab=5,ignore_index=4/*",
    "cross_entropy/f32/rows=6,vocab=2053,logit_scale=-1/*",
    "cross_entropy/bf16/rows=6,vocab=4104,reduction=none,*",
    "rms_norm/*/rows=3,hidden=128/*",
    "rms_norm/bf16/rows=7,hidden=3,*",
    "add_rms_norm/bf16/rows=3,hidden=3/*",
    "layer_norm/*/rows=3,hidden=3/*",
    "geglu/bf16/rows=13,width=3*",
    "rope/bf16/tokens=[38],*",
    "swiglu/*/rows=29,width=3/*",
    "swiglu/bf16/rows=16,width=5,*",
    "swiglu_mlp/bf16/rows=11,hidden=24,width=40*",
    "linear_cross_entropy/bf16/rows=11,hidden=7,*",
    "linear_cross_entropy/f32/rows=11,hidden=24,vocab=128,*",
    "newton_schulz/*/rows=16,cols=40*/normal/",
    "newton_schulz/bf16/rows=45,cols=19/*",
]
THIRD_PARTY = {"specforge": "specforge_eager", "megatron": "megatron"}  # those that have a kernel for the CPU


@pytest.fixture
def run(command):
    def results(*globs, suite="edges", python=sys.executable, status=0):
        filters = [argument for glob in globs for argument in ("--filter", glob)]
        options = "--plugin", "upstream", "--python", python, "--backend", "host", "--oracle", "fast"
        return json.loads(command("run", suite, *options, *filters, "--format", "json", status=status))["results"]

    return results


def kernels_by_verdict(results):
    kernels = defaultdict(set)
    for result in results:
        kernels[result["verdict"]].add((result["op"], result["kernel"]))
    return kernels


def test_pytorch_passes_but_for_its_known_defect(run):
    results = run(*(f"{cases}torch_[enu]*" for cases in SLICE), "newton_schulz/*/normal/torch_muon")
    assert kernels_by_verdict(results)["pass"] == {
        ("cross_entropy", "torch_native_cpu"),
        ("cross_entropy", "torch_upcast"),
        ("domino_ce", "torch_upcast"),
        *(("add_rms_norm", f"torch_{way}") for way in ("eager", "native_cpu", "upcast")),
        *(("layer_norm", f"torch_{way}") for way in ("native_cpu", "upcast")),
        *((op, f"torch_{way}") for op in ("geglu", "rope") for way in ("eager", "upcast")),
        ("rms_norm", "torch_eager"),
        ("rms_norm", "torch_native_cpu"),
        ("rms_norm", "torch_upcast"),
        ("swiglu", "torch_eager"),
        ("swiglu", "torch_upcast"),
        *((op, f"torch_{way}") for op in ("swiglu_mlp", "linear_cross_entropy") for way in ("eager", "upcast")),
        *(("newton_schulz", f"torch_{way}") for way in ("eager", "muon")),
    }
    known = [result["id"] for result in results if result["verdict"] == "known"]
    assert known
    assert all("/all_ignored/" in name and "reduction" not in name for name in known)

    reasons = {result["id"]: result["reason"] for result in results if result["verdict"] == "skipped"}
    assert "sum of exponentials" in reasons["cross_entropy/bf16/rows=6,vocab=3/normal/torch_native_cpu"]
    assert "offset" in reasons["rms_norm/bf16/rows=7,hidden=3,eps=1e-05,offset=1/normal/torch_eager"]


def test_compiled_code_serves_a_second_shape(run):
    results = run("swiglu/bf16/rows=29,width=[14]0??/extremes/torch_compile")
    assert [result["verdict"] for result in results] == ["pass", "pass"]


def test_without_pytorch_every_adapter_is_skipped(run, tmp_path):
    venv.create(tmp_path / "bare")
    results = run(
        *(f"*/f32/*/normal/{name}*" for name in ("t", "l", "megatron", "spec", "fla")),
        suite="smoke",
        python=tmp_path / "bare/bin/python",
        status=2,
    )
    assert len(kernels_by_verdict(results)["skipped"]) >= 14
    assert all(result["verdict"] == "skipped" for result in results)
    assert any("No module named 'torch'" in result["reason"] for result in results)


def test_an_absent_package_skips_only_its_own_adapters(run, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({list(THIRD_PARTY)}))\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    domino, cross_entropy = "domino_ce/f32/rows=16,vocab=19/normal", "cross_entropy/f32/rows=6,vocab=3/normal"
    results = run(f"{domino}/specforge_eager", f"{domino}/torch_upcast", f"{cross_entropy}/megatron")
    by_kernel = {result["kernel"]: result for result in results}
    for package, name in THIRD_PARTY.items():
        assert by_kernel[name]["verdict"] == "skipped"
        assert f"No module named '{package}" in by_kernel[name]["reason"]
    assert by_kernel["torch_upcast"]["verdict"] == "pass"


def test_quantizers_in_pytorch_pass_and_torchaos_but_for_its_known_defects(run):
    shapes = "rows=12,cols=256", "rows=33,cols=*0", "*swizzle*", "*rht*", "*groups=[36],*"
    globs = [f"*quantize/bf16/{shape}/*/{kernel}" for shape in shapes for kernel in ("torch_eager", "torchao")]
    results = run(*globs, "cast/f32/*/torch_[en]*", "cast/f32/*/torchao")
    ops = {"cast", "dequantize", *(f"{scheme}_quantize" for scheme in ("fp8", "mxfp8", "mxfp4", "nvfp4"))}
    assert kernels_by_verdict(results)["pass"] == {
        *((op, kernel) for op in ops for kernel in ("torch_eager", "torchao")),
        ("cast", "torch_native"),
        ("group_requantize", "torch_eager"),
    }
    known = [result for result in results if result["verdict"] == "known"]
    assert {result["kernel"] for result in known} == {"torchao"}
    assert all("have the wrong bits" in result["reason"] for result in known)


PROBE = """
import torch, ulpgate
from _settings import strict_loader
matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
{setting}
def settings():
    sums = matmul.allow_bf16_reduced_precision_reduction, matmul.allow_fp16_reduced_precision_reduction
    return sums, matmul.fp32_precision, cudnn.conv.fp32_precision
first = settings()

def change_and_give_up(case):
    case.cleanup.callback(setattr, matmul, "allow_fp16_reduced_precision_reduction", True)
    matmul.allow_fp16_reduced_precision_reduction = False
    import absent

@ulpgate.kernel("add", prepare=change_and_give_up)
def gives_up(a, b):
    return a + b

@ulpgate.kernel("add", prepare=strict_loader("_grouped_products", "dense_tf32"))
def takes_tf32(state, a, b):
    state(torch.empty(1, 1), torch.ones(1, 1), torch.ones(1, 1), None, ("x", "weight"))
    return a + b

@ulpgate.kernel("add")
def probe(a, b):
    assert settings() == first
    return a + b
"""


@pytest.mark.parametrize(
    "setting",
    ["", "matmul.allow_tf32 = True", "matmul.fp32_precision = 'tf32'; cudnn.rnn.fp32_precision = 'ieee'"],
)
def test_adapters_leave_the_workers_settings_as_they_found_them(command, tmp_path, setting):
    (tmp_path / "probe.py").write_text(PROBE.format(setting=setting))
    (tmp_path / "suite.lua").write_text("""
sweep { op = "swiglu_mlp", rows = 3, hidden = 8, width = 8, kernels = "torch_eager" }
sweep { op = "gdn_pre", dtype = "f32", seq = 4, batch = 1, key_dim = 4, value_dim = 4, kernels = "torch_eager" }
sweep { op = "add", rows = 1, hidden = 8, kernels = { "gives_up", "takes_tf32", "probe" } }
""")
    options = "--plugin", "upstream", "--plugin", "probe.py", "--python", sys.executable, "--backend", "host"
    results = json.loads(command("run", "suite.lua", *options, "--no-timing", "--format", "json"))["results"]
    assert [result["verdict"] for result in results] == ["pass", "pass", "skipped", "pass", "pass"]
