"""`capture` in PyTorch programs on the CPU."""

import gc
import json
import weakref

import pytest
import torch
import ulpgate
from safetensors import safe_open
from safetensors.torch import load_file
from samples import train
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("error::ulpgate.CaptureWarning")
RMS_NORM = {"x", "weight", "y", "d_y", "d_x", "d_weight"}


def leaves(*shapes, dtype=torch.float32):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


def metadata(path):
    with safe_open(path, "pt") as file:
        return file.metadata()


@pytest.fixture
def judged(command):
    """The outputs of a file, all of which must pass."""

    def judge(path):
        (result,) = json.loads(command("check", path.stem.split("-")[0], path, "--format", "json"))["results"]
        return {output["tensor"] for output in result["outputs"]}

    return judge


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_training_keeps_its_bits_and_each_file_passes(dtype, tmp_path, judged):
    with ulpgate.capture(tmp_path) as files:
        captured = train(dtype)
    assert all(map(torch.equal, captured, train(dtype)))
    assert [path.stem for path in files[:4]] == ["rms_norm-000", "rms_norm-001", "cross_entropy-000", "rms_norm-002"]
    assert [judged(path) for path in files] == 2 * [
        {"y", "d_x", "d_weight"},
        {"y", "d_x", "d_weight"},
        {"loss", "d_logits"},
    ]
    assert metadata(files[2])["label_smoothing"] == "0.1"


def test_a_later_backward_adds_this_calls_own_gradients(tmp_path):
    x, weight, d_y = leaves((4, 16), 16, (4, 16))
    with ulpgate.capture(tmp_path) as files:
        total = x + functional.rms_norm(x, (16,), weight, 1e-5)
    assert set(load_file(files[0])) == {"x", "weight", "y"}
    total.backward(d_y, retain_graph=True)
    total.backward(2 * d_y)
    saved = load_file(files[0])
    (own,) = torch.autograd.grad(functional.rms_norm(x, (16,), weight, 1e-5), x, d_y)
    assert set(saved) == RMS_NORM
    assert torch.equal(saved["d_x"], own)
    assert torch.equal(saved["d_y"], d_y)


def test_a_suite_runs_on_a_captured_file(tmp_path, command):
    with ulpgate.capture(tmp_path, ops="rms_norm", limit=1) as files:
        train(torch.bfloat16)
    assert sorted(tmp_path.iterdir()) == files
    (tmp_path / "s.lua").write_text(
        f'sweep {{ op = "rms_norm", inputs = file("{files[0].name}"), kernels = "portable" }}'
    )
    (result,) = json.loads(command("run", "s.lua", "--no-timing", "--format", "json"))["results"]
    assert (result["params"], result["verdict"]) == ("rows=21,hidden=48,eps=1e-05", "pass")


class Thrifty(torch.autograd.Function):
    """Writes y over gate, and scribbles on d_y."""

    @staticmethod
    def forward(ctx, gate, up):
        ctx.save_for_backward(gate.clone(), up)
        ctx.mark_dirty(gate)
        return gate.copy_(functional.silu(gate) * up)

    @staticmethod
    def backward(ctx, d_y):
        gate, up = ctx.saved_tensors
        d_gate = torch.ops.aten.silu_backward(d_y * up, gate)
        return d_gate, d_y.mul_(functional.silu(gate))


@ulpgate.kernel("swiglu", contract="eager", overwrites=["gate", "d_y"])
def thrifty(gate, up):
    return Thrifty.apply(gate, up)


@ulpgate.kernel("swiglu")
def plain(gate, up, *, alpha=1.5):
    return gate * torch.sigmoid(alpha * gate) * up


def test_a_kernel_that_overwrites_its_inputs(tmp_path, judged):
    gate, up = leaves((3, 20), (3, 20))
    with ulpgate.capture(tmp_path) as files:
        thrifty(gate.clone(), up=up).square().sum().backward()
    assert judged(files[0]) == {"y", "d_gate", "d_up"}
    assert metadata(files[0]) == {"ulpgate.kernel": "thrifty", "ulpgate.contract": "eager"}


def test_inputs_from_one_node_and_default_params(tmp_path, judged):
    (both,) = leaves((3, 40))
    with ulpgate.capture(tmp_path) as files:
        plain(*both.chunk(2, -1)).sum().backward()
        plain(both, both).sum().backward()
    assert [judged(path) for path in files] == [{"y", "d_gate", "d_up"}, {"y"}]
    assert metadata(files[0])["alpha"] == "1.5"


def test_a_fused_kernel_built_on_functional_is_one_call(tmp_path, judged):
    @ulpgate.kernel("cross_entropy", fused=True)
    def fused(logits, target, d_loss, **params):
        loss = functional.cross_entropy(logits, target, **params)
        return loss, *torch.autograd.grad(loss * d_loss, logits)

    with ulpgate.capture(tmp_path) as files:
        fused(*leaves((3, 9)), torch.tensor([0, 8, 2]), 0.5, reduction="sum")
    assert [judged(path) for path in files] == [{"loss", "d_logits"}]


def test_an_unused_output_has_an_upstream_gradient_of_zero(tmp_path):
    @ulpgate.kernel("domino_ce")
    def both(base, correction, target, weight, *, block=2):
        final = base + torch.stack([torch.zeros_like(correction[0]), correction[0]])
        losses = [weight @ functional.cross_entropy(z, target, reduction="none") for z in (final, base)]
        return *losses, final.argmax(-1), base.argmax(-1)

    with ulpgate.capture(tmp_path, ops=["domino_ce"]) as files:
        both(*leaves((2, 5), (1, 5)), torch.tensor([1, 4]), torch.ones(2))[0].backward()
    saved = load_file(files[0])
    assert (saved["d_final_loss"].item(), saved["d_base_loss"].item()) == (1, 0)
    assert torch.equal(saved["d_base"][1:], saved["d_correction"])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_rms_norm_over_two_axes_with_no_weight_or_eps(dtype, tmp_path, judged):
    x, d_y = leaves((3, 4, 5), (3, 4, 5), dtype=dtype)
    with ulpgate.capture(tmp_path) as files:
        functional.rms_norm(x / 1024, (4, 5)).backward(d_y)
    assert judged(files[0]) == {"y", "d_x"}


@pytest.mark.parametrize(("bias", "gradients"), [(True, {"d_weight", "d_bias"}), (False, {"d_weight"})])
def test_layer_norm_with_or_without_a_bias(bias, gradients, tmp_path, judged):
    x, d_y = leaves((2, 3, 8), (2, 3, 8))
    with ulpgate.capture(tmp_path) as files:
        torch.nn.LayerNorm(8, eps=0.5, bias=bias)(x).backward(d_y)
    assert judged(files[0]) == {"y", "d_x", *gradients}


@pytest.mark.parametrize("shape", [(7,), (2, 7, 3)])
def test_cross_entropy_with_classes_on_another_axis(shape, tmp_path, judged):
    target = torch.randint(7, shape[:1] + shape[2:] if len(shape) > 1 else ())
    with ulpgate.capture(tmp_path) as files:
        torch.nn.CrossEntropyLoss(reduction="none", ignore_index=2)(*leaves(shape), target).sum().backward()
    assert judged(files[0]) == {"loss", "d_logits"}


def test_a_checkpointed_call(tmp_path, judged):
    x, weight = leaves((4, 16), 16)
    with ulpgate.capture(tmp_path) as files:
        checkpoint(torch.rms_norm, x, (16,), weight, use_reentrant=False).square().sum().backward()
    assert [judged(path) for path in files] == [{"y", "d_x", "d_weight"}]


def test_an_output_that_is_changed_in_place(tmp_path, judged):
    viewing = ulpgate.kernel("swiglu")(lambda gate, up: (functional.silu(gate) * up).view(gate.shape))
    with ulpgate.capture(tmp_path) as files:
        losses = [function(*leaves((3, 20), (3, 20))).mul_(3).sum() for function in (plain, viewing)]
    losses[0].backward()
    with pytest.warns(ulpgate.CaptureWarning, match="hides the upstream gradient"):
        losses[1].backward()
    assert [judged(path) for path in files] == [{"y", "d_gate", "d_up"}, {"y"}]


def test_earlier_files_stay(tmp_path):
    for _ in range(2):
        with ulpgate.capture(tmp_path / "new", limit=1), torch.no_grad():
            functional.rms_norm(*leaves((2, 4)), (4,))
    assert sorted(path.stem for path in (tmp_path / "new").iterdir()) == ["rms_norm-000", "rms_norm-001"]


def test_the_copies_go_with_the_graph(tmp_path):
    with ulpgate.capture(tmp_path):
        y = functional.rms_norm(*leaves((2, 4)), (4,))
    kept = [weakref.ref(item) for item in gc.get_objects() if type(item).__name__ == "Recording"]
    assert kept
    del y
    assert kept[-1]() is None


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda x: functional.cross_entropy(x, torch.tensor([0, 1]), torch.ones(4)), "no class weights"),
        (lambda x: functional.cross_entropy(x, x.softmax(-1)), "not probabilities"),
        (lambda x: functional.rms_norm(x.double(), (4,)), "not f64"),
    ],
)
def test_a_call_that_is_not_the_op_runs_and_warns(call, reason, tmp_path):
    (x,) = leaves((2, 4))
    with pytest.warns(ulpgate.CaptureWarning) as caught, ulpgate.capture(tmp_path):
        outputs = [call(x), call(x)]
    assert torch.equal(outputs[0], call(x))
    assert [reason in str(caught[0].message), "nothing was captured" in str(caught[1].message)] == [True, True]
    assert (len(caught), caught[1].filename, list(tmp_path.iterdir())) == (2, __file__, [])


def test_compiled_code_is_left_whole(tmp_path):
    (x,) = leaves((2, 4))
    compiled = torch.compile(lambda x: plain(functional.rms_norm(x, (4,)), x), backend="aot_eager", fullgraph=True)
    with pytest.warns(ulpgate.CaptureWarning, match="outside torch.compile"), ulpgate.capture(tmp_path):
        y = compiled(x)
    assert torch.equal(y, plain(functional.rms_norm(x, (4,)), x))


def test_misuse_is_refused_and_leaves_nothing_behind(tmp_path):
    with pytest.raises(ValueError, match="did you mean 'swiglu'"), ulpgate.capture(tmp_path, ops=["swigl"]):
        pass
    with pytest.raises(ValueError, match="limit must be"), ulpgate.capture(tmp_path, limit=0):
        pass
    with pytest.raises(RuntimeError, match="another capture"), ulpgate.capture(tmp_path), ulpgate.capture(tmp_path):
        pass
    plain(*leaves(4, 4))
    functional.rms_norm(*leaves(4), (4,))
    assert list(tmp_path.iterdir()) == []
