"""PyTorch kernels for a model: by autograd, with a backward of their own, fused, and an optimizer."""

import torch
import ulpgate


@ulpgate.kernel("swiglu", name="python", contract="eager")
def swiglu(gate, up):
    return torch.nn.functional.silu(gate) * up


@ulpgate.kernel("add", name="python")
def add(a, b):
    return a + b


@add.backward
def add_backward(d_y):
    return d_y, d_y


@ulpgate.kernel("cross_entropy", name="python", fused=True, overwrites="logits")
def cross_entropy(logits, target, d_loss):
    wide = logits.float().requires_grad_()
    loss = torch.nn.functional.cross_entropy(wide, target)
    return loss, logits.copy_(torch.autograd.grad(loss, wide, d_loss)[0])


@ulpgate.kernel("adamw", name="python", overwrites="m")
def adamw(param, grad, m, v, master, lr, beta1, beta2, eps, step):
    m.lerp_(grad.float(), 1 - beta1)
    v = beta2 * v + (1 - beta2) * grad.float() ** 2
    master = master - lr * (m / (1 - beta1**step)) / ((v / (1 - beta2**step)).sqrt() + eps)
    return master.to(param.dtype), m, v, master
