"""gdn_pre: what its kernels promise across cases, its saved tensors, its table and its adapters."""

import json
import sys
from collections import Counter
from itertools import pairwise

import pytest

torch = pytest.importorskip("torch")

HEADS = {"key_heads": 1, "value_heads": 4, "key_dim": 16, "value_dim": 8, "width": 4}
CONVOLVED, CHANNELS = 64, 104
BOUNDARIES = [0, 1, 1, 3, 6, 15, 16, 33, 40, 40]  # lengths of 0, 1 and under the width; on and beside tile edges
PER_TOKEN = {"query": (4, 16), "key": (4, 16), "value": (4, 8), "gate": (4, 8), "beta": (4,), "g": (4,)}


def make_inputs(device):
    generator = torch.Generator().manual_seed(8)
    seq = BOUNDARIES[-1]

    def normal(*shape):
        return torch.randn(shape, generator=generator).to(device)

    inputs = {"x": normal(seq, 1, CHANNELS).bfloat16(), "conv_weight": normal(CONVOLVED, 4).bfloat16()}
    for name, shape in PER_TOKEN.items():
        inputs[f"d_{name}"] = normal(1, seq, *shape).to(torch.bfloat16 if len(shape) > 1 else torch.float32)
    return inputs | {"a_log": normal(4), "dt_bias": normal(4)}


def outputs_of(plugin, name, inputs, boundaries=None):
    from direct import find_kernel, launch

    outputs = {name: torch.full_like(inputs[f"d_{name}"], torch.nan) for name in PER_TOKEN}
    outputs |= {f"d_{name}": torch.empty_like(inputs[name]) for name in ("x", "conv_weight", "a_log", "dt_bias")}
    packing = {"cu_seqlens": torch.tensor(boundaries, dtype=torch.int32).to(inputs["x"].device)} if boundaries else {}
    params = {"seq": len(inputs["x"]), "batch": 1, "sequences": len(boundaries or [0]) - 1, "decay_dtype": "f32"}
    launch(find_kernel(plugin, "gdn_pre", name), inputs | packing | outputs, HEADS | params)
    return outputs


def cut(tensors, start, end):
    """Those tokens of the tensors that have tokens."""
    return {
        name: (tensor[start:end] if name in ("x", "d_x") else tensor[:, start:end]).clone()
        for name, tensor in tensors.items()
        if tensor.dim() > 2
    }


def changed_by_packing(plugin, name, device="cpu"):
    inputs = make_inputs(device)
    packed, changed = outputs_of(plugin, name, inputs, BOUNDARIES), set()
    assert all(tensor.isfinite().all() for tensor in packed.values())
    for start, end in pairwise(sorted(set(BOUNDARIES))):
        alone = outputs_of(plugin, name, inputs | cut(inputs, start, end))
        for output, part in cut(packed, start, end).items():
            if not torch.equal(part.view(torch.uint8), alone[output].view(torch.uint8)):
                changed.add(output)
    return changed


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", ["unfused", "streamed", "mega"])
def test_a_packed_batch_has_the_bits_of_its_sequences_run_one_by_one(name, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    assert changed_by_packing("kernels_host" if device == "cpu" else "kernels_cuda", name, device) == set()


def test_a_convolution_that_crosses_sequences_does_not():
    assert changed_by_packing("faulty_host", "conv_crosses_sequences") == {"query", "key", "value", "d_x"}


@pytest.mark.parametrize("name", ["unfused", "mega"])
def test_the_copies_of_a_head_have_the_same_bits(name):
    outputs = outputs_of("kernels_host", name, make_inputs("cpu"))
    for heads in outputs["query"], outputs["key"]:
        assert torch.equal(heads, heads[:, :, :1].expand_as(heads))


def test_saved_tensors_give_the_heads_and_the_sequences():
    import ulpgate

    inputs = make_inputs("cpu")
    tensors = inputs | outputs_of("kernels_host", "mega", inputs, BOUNDARIES)
    tensors["cu_seqlens"] = torch.tensor(BOUNDARIES, dtype=torch.int32)
    ulpgate.assert_within_budget("gdn_pre", **tensors)
    ulpgate.assert_within_budget("gdn_pre", **{name: tensors[name] for name in tensors if name != "gate"})
    with pytest.raises(AssertionError, match="value"):
        ulpgate.assert_within_budget("gdn_pre", **{name: tensors[name] for name in tensors if name != "cu_seqlens"})
    with pytest.raises(ValueError, match=r"x has shape \[40, 1, 103\].* should be \[40, 1, 104\]"):
        ulpgate.assert_within_budget("gdn_pre", **tensors | {"x": tensors["x"][..., 1:]})
    tensors["cu_seqlens"][2] = 0
    with pytest.raises(ValueError, match="cu_seqlens must not decrease"):
        ulpgate.assert_within_budget("gdn_pre", **tensors)


def test_the_table_says_which_kernels_have_the_same_bits(command, tmp_path):
    sweep = f'sweep {{ op = "gdn_pre", seq = 5, batch = 1, {", ".join(f"{k} = {v}" for k, v in HEADS.items())} }}\n'
    rule = 'same_bits { op = "gdn_pre", kernels = { "streamed", "%s" } }'

    def report(text, status=0):
        (tmp_path / "suite.lua").write_text(text)
        return command("run", "suite.lua", "--backend", "host", "--oracle", "fast", status=status)

    same = {}
    for table in report(sweep + rule % "mega").split("budget used · same bits as\n\n")[1].split("\n\n")[:2]:
        names, _, cells = (line.strip("| ").split("|")[1:] for line in table.splitlines())
        same |= {name.strip(): cell.split()[-1] for name, cell in zip(names, cells, strict=True)}
    assert same == {"unfused": "none", "streamed": "mega", "mega": "streamed"}
    assert "same bits" not in report(sweep)
    assert "its bits differ from streamed's" in report(sweep + rule % "unfused", status=1)


def test_pytorch_passes_dense_and_packed_with_gate_copied_or_a_view(command, tmp_path):
    (tmp_path / "suite.lua").write_text(
        'sweep { op = "gdn_pre", seq = 9, batch = 1, key_heads = 1, value_heads = 2, key_dim = 4, value_dim = 3,'
        ' sequences = { 0, 4 }, copy_gate = { true, false }, decay_dtype = { "f32", "T" }, timed = false,'
        ' dtype = { "bf16", "f32" }, kernels = { "torch_eager", "torch_upcast" } }'
    )
    options = "--plugin", "upstream", "--python", sys.executable, "--backend", "host", "--oracle", "fast"
    results = json.loads(command("run", "suite.lua", *options, "--format", "json"))["results"]
    passed = Counter((result["kernel"], result["dtype"]) for result in results if result["verdict"] == "pass")
    assert passed == {("torch_upcast", "bf16"): 8, ("torch_upcast", "f32"): 8, ("torch_eager", "f32"): 8}
