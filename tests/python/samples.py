"""Right answers, computed by NumPy and by PyTorch."""

import numpy as np


def numpy_rms_norm(dtype=np.float32, shape=(2, 3, 40), eps=1e-6):
    random = np.random.default_rng(0)
    x, weight = random.normal(size=shape).astype(dtype), (1 + random.normal(size=shape[-1]) / 4).astype(dtype)
    wide = x.astype(np.float64)
    y = wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + eps) * weight.astype(np.float64)
    return {"x": x, "weight": weight, "y": y.astype(np.float32).astype(dtype)}


def torch_rms_norm(dtype, device="cpu"):
    import torch

    torch.manual_seed(0)
    x = torch.randn(2, 5, 96, dtype=dtype, device=device, requires_grad=True)
    weight = torch.nn.Parameter(1 + torch.randn(96, dtype=dtype, device=device) / 4)
    y = torch.nn.functional.rms_norm(x, (96,), weight, 1e-5)
    d_y = torch.randn_like(y)
    y.backward(d_y)
    return {"x": x, "weight": weight, "y": y, "d_y": d_y, "d_x": x.grad, "d_weight": weight.grad}


def train(dtype, device="cpu", steps=2):
    """The parameters of a small residual model after some steps."""
    import torch

    torch.manual_seed(0)
    norm, inner, head = torch.nn.RMSNorm(48, eps=1e-5), torch.nn.Linear(48, 48), torch.nn.Linear(48, 31)
    first = torch.nn.Linear(48, 48)
    model = torch.nn.ModuleList([first, norm, inner, head]).to(device, dtype)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(steps):
        h = first(torch.randn(3, 7, 48, dtype=dtype, device=device))
        for _ in range(2):  # one weight, so each call has only a part of its gradient
            h = h + inner(norm(h))
        target = torch.randint(31, (21,), device=device)
        loss = torch.nn.functional.cross_entropy(head(h).flatten(0, 1).float(), target, label_smoothing=0.1)
        optimizer.zero_grad()
        (loss / 3).backward()
        optimizer.step()
    return [parameter.detach().cpu() for parameter in model.parameters()]


def digests(result):
    return {name: output.digest for name, output in result.outputs.items()}


class Foreign:
    """An array of a framework that ulpgate has never heard of."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__
