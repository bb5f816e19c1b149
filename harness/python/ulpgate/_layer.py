"""A Python kernel as a layer of a model. Other layers run between its passes, so each pass is accounted for alone."""

import ctypes
from collections.abc import Collection

import torch

from ._kernel import Case, Kernel
from ._launch import Launcher, check_views, hand_over
from ._native import library


class Layer(Launcher):
    def __init__(
        self, kernel: Kernel, case: Case, roles: dict[str, str], absent: Collection[str], *, forward_only: bool
    ) -> None:
        super().__init__(kernel, case, roles, absent)
        self.forward_only = forward_only
        self.autograd &= not forward_only  # so that it saves nothing

    def prepare(self, stream: int) -> None:
        super().prepare(stream)
        self.borrowed = {buffer.untyped_storage().data_ptr() for buffer in self.buffers.values()}
        self.kept_bytes, self.launch_ends = self.state_bytes, False

    def poison_free_memory(self) -> None:
        """Each step has other inputs, so a block's last contents are no answer."""

    def before(self) -> None:
        super().before()
        self.due = self.outputs + (self.gradients if self.kernel.fused else [])
        self.launch_ends = self.forward_only or self.kernel.fused

    def backward(self) -> None:
        if self.on_gpu:
            torch.cuda.reset_peak_memory_stats()
        self.idle_bytes = self.allocated("current")
        self.due, self.launch_ends = self.gradients, True
        super().backward()

    def copied_bytes(self) -> int:
        """Of the outputs that PyTorch holds. The harness counts its own copies of them."""
        owned = {t.data_ptr(): t.nbytes for t in self.results.values() if not self.is_borrowed(t)}
        return sum(owned.values())

    def is_borrowed(self, tensor: torch.Tensor) -> bool:
        return tensor.untyped_storage().data_ptr() in self.borrowed

    def after(self) -> None:
        peak = self.kept_bytes + self.allocated("peak") - self.idle_bytes
        kept = self.kept_bytes + self.allocated("current") - self.idle_bytes - self.copied_bytes()
        self.kept_bytes = self.state_bytes if self.launch_ends or not self.on_gpu else kept
        library().ug_python_set_memory(ctypes.c_int64(peak if self.on_gpu else -1), ctypes.c_int64(self.kept_bytes))
        check_views(self.kernel.views, self.results)
        for name in self.due:
            hand_over(name, self.results[name], self.buffers[name])
        if self.launch_ends:
            self.values, self.results = {}, {}
