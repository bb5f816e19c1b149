"""Python kernels for swiglu and rms_norm: each way of writing one, and each way of getting it wrong."""

import os

import torch
import torch.nn.functional as F
import ulpgate


def silu_times(gate, up):
    return (F.silu(gate.float()) * up.float()).to(gate.dtype)


def gradients(gate, up, d_y, sigmoid):
    d_gate = d_y.float() * up * sigmoid * (1 + gate * (1 - sigmoid))
    return d_gate.to(gate.dtype), (d_y.float() * gate * sigmoid).to(gate.dtype)


def swiglu(name, function, **declarations):
    return ulpgate.kernel("swiglu", name=name, **declarations)(function)


@ulpgate.kernel("rms_norm", contract="llama")
def llama(x, weight, *, eps):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)).to(x.dtype)


@ulpgate.kernel("swiglu", contract="f32")
def explicit(gate, up, ctx):
    ctx.sigmoid = torch.sigmoid(gate.float())
    return (gate * ctx.sigmoid * up).to(gate.dtype)


@explicit.backward
def explicit_backward(gate, up, d_y, ctx):
    return gradients(gate, up, d_y, ctx.sigmoid)


@ulpgate.kernel("swiglu", contract="f32", fused=True, overwrites=["gate"])
def fused(gate, up, d_y):
    y = silu_times(gate, up)
    d_gate, d_up = gradients(gate, up, d_y, torch.sigmoid(gate.float()))
    return {"y": y, "d_gate": gate.copy_(d_gate), "d_up": d_up}


def scribble(gate, up):
    up.data[0, 0] = 0
    return silu_times(gate, up)


def raises(gate):
    raise RuntimeError("no luck")


def out_of_memory(gate):
    raise torch.OutOfMemoryError("tried to allocate the moon")


swiglu("autograd", silu_times, contract="f32")
swiglu("prepared", lambda gate, up, state: state(gate, up), prepare=lambda case: silu_times)
swiglu("keywords", lambda **given: silu_times(given["gate"], given["up"]))
swiglu("overclaims", lambda gate, up: F.silu(gate) * up, contract="f32")
swiglu("undeclared", fused.function, fused=True)
swiglu("scribbles", scribble)
swiglu("picky", silu_times, supports=lambda case: case.width % 2 == 0 or f"a width of {case.width} is odd")
swiglu("absent", silu_times, prepare=lambda case: __import__("no_such_package"))
swiglu("elsewhere", silu_times, backend="hip")
swiglu("raises", raises)
swiglu("out_of_memory", out_of_memory)
swiglu("quits", lambda gate: exit(3))
swiglu("aborts", lambda gate: os.abort())
swiglu("misspelt", lambda gaet, up: up)
swiglu("too_wide", lambda gate, up: F.silu(gate.float()) * up)
swiglu("detached", lambda gate, up: silu_times(gate, up).detach())
swiglu("forgets_up", lambda gate, up: silu_times(gate, up.detach()))
swiglu("two_values", lambda gate, up: (gate, up))
