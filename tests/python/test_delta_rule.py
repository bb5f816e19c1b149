"""gated_delta_rule on saved tensors, from a loop in PyTorch."""

import pytest
import torch
import ulpgate

OP = "gated_delta_rule"


def saved(dtype=torch.float32, state_dtype=torch.float32, rate=0.05):
    """Inputs, outputs, and autograd's gradients of y alone."""
    generator = torch.Generator().manual_seed(0)

    def normal(*shape):
        return torch.randn(2, *shape, generator=generator)

    inputs = {name: torch.nn.functional.normalize(normal(70, 2, 8), dim=-1).to(dtype) for name in ("query", "key")}
    inputs |= {"value": normal(70, 2, 6).to(dtype), "initial_state": normal(2, 8, 6)}
    inputs |= {"beta": normal(70, 2).sigmoid(), "g": -rate * normal(70, 2).abs()}
    query, key, value, state, beta, g = (tensor.requires_grad_().float() for tensor in inputs.values())
    ys = []
    for t in range(70):
        state = state * g[:, t, :, None, None].exp()
        delta = value[:, t] - (state * key[:, t, :, :, None]).sum(2)
        state = state + key[:, t, :, :, None] * (beta[:, t, :, None] * delta)[:, :, None]
        state = state.to(state_dtype).float()
        ys.append((state * query[:, t, :, :, None]).sum(2) * 8**-0.5)
    y, d_y = torch.stack(ys, 1).to(dtype), normal(70, 2, 6).to(dtype)
    gradients = torch.autograd.grad(y, list(inputs.values()), d_y)
    named = {f"d_{name}": gradient for name, gradient in zip(inputs, gradients, strict=True)}
    return inputs | named | {"y": y, "final_state": state, "d_y": d_y}


def forward_of(tensors):
    return {name: tensor for name, tensor in tensors.items() if not name.startswith("d_")}


def test_autograd_passes_with_d_final_state_left_out():
    result = ulpgate.check(OP, **saved())
    assert (result.verdict, result.coverage, len(result.outputs)) == ("pass", 1, 8)


def test_a_forward_is_judged_alone_but_gradients_need_d_y():
    tensors = saved()
    assert set(ulpgate.assert_within_budget(OP, **forward_of(tensors)).outputs) == {"y", "final_state"}
    del tensors["d_y"]
    with pytest.raises(ValueError, match="an input is missing: d_y"):
        ulpgate.check(OP, **tensors)


def test_a_state_in_bf16_fails_and_wide_radii_do_not_admit_it():
    result = ulpgate.check(OP, **saved(torch.bfloat16, torch.bfloat16))
    assert (result.verdict, result.admitted_by) == ("fail", ())


def test_radii_above_the_signal_are_undecided_and_fast_decay_is_not():
    result = ulpgate.check(OP, contract="chunked", **saved(torch.bfloat16))
    assert result.verdict == "undecided"
    assert "only generated random inputs have statistical ones" in result.reason
    assert ulpgate.check(OP, contract="chunked", **forward_of(saved(torch.bfloat16, rate=3)))
