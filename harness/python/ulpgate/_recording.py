"""One call of an op in a PyTorch program, on its way to a file.

Nothing is added to autograd's graph, not even a view: that would regroup the sum of an input's gradients, and change
its bits. The call's own nodes are hooked instead, and what they send to each input is added up on the side.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from ._arrays import HostArray, to_host
from ._library import Call
from ._signature import Signature

Layout = Callable[[torch.Tensor], torch.Tensor]
Gradients = Sequence[torch.Tensor | None]
Edge = tuple[Any, int]  # a node of the graph, and which of its inputs


@dataclass
class Arguments:
    """A call in the op's words."""

    tensors: dict[str, torch.Tensor]
    params: dict[str, object]
    layouts: dict[str, Layout] = field(default_factory=dict)  # from PyTorch's axes to the op's, for X and for d_X


def _edge_of(tensor: torch.Tensor) -> Edge:
    edge = torch.autograd.graph.get_gradient_edge(tensor)
    return edge.node, edge.output_nr


class Recording:
    """Made before the call, since a kernel may overwrite its inputs."""

    def __init__(self, signature: Signature, arguments: Arguments, labels: Mapping[str, str]) -> None:
        self.signature, self.layouts = signature, arguments.layouts
        settings = signature.settings(arguments.params)
        self.call = Call(signature.op, signature.plugins, {}, {**labels, **settings})
        self.call.arrays = {name: self._copy(name, tensor) for name, tensor in arguments.tensors.items()}
        self.gradients: dict[str, torch.Tensor] = {}
        self.unused: dict[str, tuple[torch.Size, torch.dtype]] = {}
        self.on_backward: Callable[[Recording], None] | None = None
        self.edges = self._input_edges(arguments.tensors) if torch.is_grad_enabled() else {}

    def _copy(self, name: str, tensor: torch.Tensor) -> HostArray:
        layout = self.layouts.get(name.removeprefix("d_"))
        array = to_host(name, layout(tensor.detach()) if layout else tensor)
        return array.copy() if tensor.is_cpu else array

    def _input_edges(self, tensors: Mapping[str, torch.Tensor]) -> dict[Edge, str | None]:
        """The gradient that flows along each: none for a tensor given as two inputs, which gets their sum."""
        edges = {name: _edge_of(tensor) for name, tensor in tensors.items() if tensor.requires_grad}
        uses, wanted = Counter(edges.values()), self.signature.named("gradient")
        return {
            edge: f"d_{name}" if uses[edge] == 1 and f"d_{name}" in wanted else None for name, edge in edges.items()
        }

    def take_outputs(self, outputs: Mapping[str, torch.Tensor]) -> None:
        self.call.arrays |= {name: self._copy(name, tensor) for name, tensor in outputs.items()}

    def follow_backward(self, outputs: Mapping[str, torch.Tensor], then: "Callable[[Recording], None]") -> None:
        """Calls `then` when the first backward pass through the call ends. It should call `take_gradients`."""
        edges, self.edges = self.edges, {}  # the nodes will hold this object, which must not hold them in turn
        upstream = self.signature.named("upstream")
        followed = {f"d_{name}": y for name, y in outputs.items() if f"d_{name}" in upstream}
        self.unused = {name: (y.shape, y.dtype) for name, y in followed.items()}
        nodes = {name: y.grad_fn for name, y in followed.items() if y.grad_fn is not None}
        if not edges or not nodes:
            return
        self.on_backward = then
        for name, node in nodes.items():
            node.register_prehook(partial(self._add, {followed[name].output_nr: name}))
        seen, pending = {node for node, _ in edges}, list(nodes.values())
        while pending:
            node = pending.pop()
            if node in seen:
                continue
            seen.add(node)
            pending += [after for after, _ in node.next_functions if after is not None]
            if names := {i: to for i, edge in enumerate(node.next_functions) if (to := edges.get(edge))}:
                node.register_hook(partial(self._add, names))

    def _add(self, names: Mapping[int, str], gradients: Gradients, *_: Gradients) -> None:
        if self.on_backward is None:
            return
        first = not self.gradients
        for place, name in names.items():
            if (gradient := gradients[place]) is not None:
                total = self.gradients.get(name)
                self.gradients[name] = gradient.detach().clone() if total is None else total + gradient.detach()
        if first and self.gradients:
            torch.autograd.Variable._execution_engine.queue_callback(partial(self.on_backward, self))

    def take_gradients(self) -> Call:
        """The whole call. This object lets go of it, as the graph may live on."""
        call, gradients = self.call, self.gradients
        self.call, self.gradients, self.on_backward = Call(call.op), {}, None
        if not gradients.keys() & self.unused.keys():
            raise ValueError("its output is a view that was then changed in place, which hides the upstream gradient")
        for name, (shape, dtype) in self.unused.items():
            if name not in gradients:  # the loss does not depend on this output
                gradients[name] = torch.zeros(shape, dtype=dtype)
        call.arrays |= {name: self._copy(name, gradient) for name, gradient in gradients.items()}
        return call
