"""`record`, `series` and `first_parting`; and a train's steps against the same model written in PyTorch."""

import math

import numpy as np
import pytest
import torch
import ulpgate

STEPS, ROWS, HIDDEN = 12, 8, 6

# It has all that the backward must get right: outputs with several readers, a tied weight and a schedule.
SUITE = """
train {
  name = "tied", steps = 12, dtype = "f32", sum = "add", envelope = "portable",
  data = function(step)
    local batch = { x = {}, target = {} }
    for row = 1, 8 do
      batch.x[row], batch.target[row] = {}, (row + step) % 6
      for col = 1, 6 do batch.x[row][col] = math.sin(row * col + step) end
    end
    return batch
  end,
  model = function(batch)
    local a = layer { name = "a.norm", op = "rms_norm", x = batch.x, weight = 1 }
    local n, sum = layer { name = "b.norm", op = "add_rms_norm", x = a, residual = batch.x, weight = 0.5 }
    local y = layer { name = "b.act", op = "swiglu", gate = n, up = sum }
    local h = layer { name = "c.norm", op = "rms_norm", x = y, weight = "a.norm.weight" }
    local unread
    h, unread = layer { name = "last", op = "add_rms_norm", x = h, residual = a, weight = 2 }
    return layer { name = "head", op = "cross_entropy", logits = h, target = batch.target }
  end,
  optimizer = { op = "adamw", weight_decay = 0.1, lr = function(step) return 0.1 / step end },
  variants = { { name = "kept", kernels = "portable" }, { name = "redone", kernels = "portable", recompute = true } },
}
"""


class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.last = (torch.nn.Parameter(torch.full((HIDDEN,), w).double()) for w in (1.0, 0.5, 2.0))

    def forward(self, x, target):
        def norm(h, weight):
            return torch.rms_norm(h, [HIDDEN], weight, 1e-6)

        a = norm(x, self.a)
        y = torch.nn.functional.silu(norm(a + x, self.b)) * (a + x)
        return torch.nn.functional.cross_entropy(norm(norm(y, self.a) + a, self.last), target)


def train(path, tamper=lambda step, model: None):
    model = Tied()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.1)
    rows, cols = torch.arange(1, ROWS + 1), torch.arange(1, HIDDEN + 1)
    with ulpgate.record(path) as run:
        for step in range(1, STEPS + 1):
            loss = model(torch.sin(torch.outer(rows, cols).double() + step), (rows + step) % HIDDEN)
            optimizer.zero_grad()
            loss.backward()
            tamper(step, model)
            run.step(loss, model)
            optimizer.param_groups[0]["lr"] = 0.1 / step
            optimizer.step()
    return path


def test_a_train_follows_the_same_model_in_pytorch(command, tmp_path):
    (tmp_path / "tied.lua").write_text(SUITE)
    command("run", "tied.lua", "--backend", "host", "--threads", "1", "-o", "run.h5", status=1)  # it cannot learn
    kept, redone = (ulpgate.series(tmp_path / "run.h5", name) for name in ("kept", "*/redone"))
    assert ulpgate.first_parting(kept, redone) is None
    for ours, theirs in zip(kept, ulpgate.series(train(tmp_path / "torch.jsonl")), strict=True):
        assert ours.loss == pytest.approx(theirs.loss, rel=1e-5)
        assert [g.norm for g in ours.gradients.values()] == pytest.approx(
            [g.norm for g in theirs.gradients.values()], rel=1e-4
        )
    with pytest.raises(ValueError, match=r"must name one variant .* train/f32/steps=12/tied/redone"):
        ulpgate.series(tmp_path / "run.h5")


def test_the_first_changed_bit_is_found(tmp_path):
    def nudge(step, model):
        for weight in (model.a, model.b) if step >= 7 else ():
            weight.grad[0] = torch.nextafter(weight.grad[0], torch.tensor(9.0).double())

    base = train(tmp_path / "base")
    assert ulpgate.first_parting(base, train(tmp_path / "same")) is None
    parting = ulpgate.first_parting(base, train(tmp_path / "nudged", nudge))
    assert (parting.step, parting.tensor) == (7, "b")  # of the two, the backward reaches it first
    assert str(parting).startswith("the runs part at step 7, in b: its gradient")


def test_an_envelope_lets_rounding_through_and_no_more(tmp_path):
    def noisy(seed, scale=1):
        generator = torch.Generator().manual_seed(seed)

        def tamper(step, model):
            for weight in model.parameters():
                weight.grad *= 1 + 2**-9 * torch.randn(HIDDEN, generator=generator)
            model.b.grad *= scale if step >= 4 else 1

        return train(tmp_path / f"{seed}", tamper)

    base, envelope = train(tmp_path / "base"), [noisy(seed) for seed in range(8)]
    assert ulpgate.first_parting(base, noisy(8), envelope=envelope) is None
    parting = ulpgate.first_parting(base, noisy(9, scale=2), envelope=envelope)
    assert (parting.step, parting.tensor) == (4, "b")
    with pytest.raises(ValueError, match="has 3 steps, but needs 12"):
        ulpgate.first_parting(base, base, envelope=[ulpgate.series(base)[:3]])


def recorded(path, *steps):
    with ulpgate.record(path, replace=True) as run:
        for loss, gradients in steps:
            run.step(loss, gradients)
    return ulpgate.series(path)


def test_any_frameworks_arrays_are_measured(tmp_path):
    gradients = {"w": np.float32([3, 4]), "v": torch.tensor([[12.0]], dtype=torch.bfloat16), "none": np.float16([])}
    (step,) = recorded(tmp_path / "a", (np.float32(1.5), gradients))
    assert (step.number, step.loss, step.gradients["w"].norm, step.gradient_norm) == (1, 1.5, 5, 13)
    assert step.time_ns > 0


def test_runs_part_at_a_nan_a_permutation_a_lost_tensor_or_an_end(tmp_path):
    w = {"w": np.float32([3, 4])}
    base = recorded(tmp_path / "a", (2, w), (1, w))
    for second, tensor, why in [
        ([(math.nan, w)], "loss", "1.0 and nan"),
        ([(1, {"w": np.float32([4, 3])})], "w", "the same norm, 5, and other bits"),
        ([(1, {})], "w", "only the first run"),
        ([], "loss", "the second run has ended"),
    ]:
        parting = ulpgate.first_parting(base, recorded(tmp_path / "b", (2, w), *second))
        assert (parting.step, parting.tensor) == (2, tensor)
        assert why in parting.why


def test_bad_use_is_refused_and_loses_nothing(tmp_path):
    path = tmp_path / "a"
    steps = recorded(path, (1, {}))
    with pytest.raises(FileExistsError), ulpgate.record(path):
        pass
    path.write_text(path.read_text() + '{"number": 2, "lo')
    assert ulpgate.series(path) == steps
    path.write_text("[]\n")
    with pytest.raises(ValueError, match="a:1 is not a step"):
        ulpgate.series(path)
    with pytest.raises(ValueError, match="after backward"):
        recorded(path, (1, Tied()))
    with pytest.raises(ValueError, match="has no steps"):
        ulpgate.first_parting(path, path)
