"""Python kernels that declare a view, or do untimed work before a launch."""

import torch
import ulpgate
from torch.nn import functional


@ulpgate.kernel("add_rms_norm", views="d_residual=d_x")
def one_tensor(x, residual, weight, eps):
    total = x + residual
    return functional.rms_norm(total, weight.shape, weight, eps), total


@ulpgate.kernel("add_rms_norm", views="d_residual=d_x")
def two_tensors(x, residual, weight, eps):
    return one_tensor(x, residual * 1, weight, eps)


def make_table(ctx, positions):
    ctx.turn = torch.polar(torch.ones(()), positions.float())[:, None]


@ulpgate.kernel("rope", contract="f32", before=make_table)
def fresh(ctx, x):
    return torch.view_as_real(torch.view_as_complex(x) * ctx.turn)


def keep_table(state, positions):
    state.setdefault("positions", positions.clone())


@ulpgate.kernel("rope", contract="f32", prepare=lambda case: {}, before=keep_table)
def stale(state, ctx, x):
    make_table(ctx, state["positions"])
    return fresh(ctx, x)
