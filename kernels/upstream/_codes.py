"""What the quantizers' adapters share: PyTorch's names for the formats, and the two directions."""

from collections.abc import Callable

import torch
from torch import Tensor

Outputs = dict[str, Tensor]
Rowwise = Callable[[Tensor], Outputs]

DTYPES = {
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "f32": torch.float32,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "e4m3fnuz": torch.float8_e4m3fnuz,
    "e5m2fnuz": torch.float8_e5m2fnuz,
    "e2m1": torch.float4_e2m1fn_x2,
}


def each_direction(x: Tensor, direction: str, by_rows: Rowwise, by_columns: Rowwise | None = None) -> Outputs:
    outputs = by_rows(x.contiguous()) if direction != "col" else {}
    if direction != "row":
        columns = (by_rows if by_columns is None else by_columns)(x.t().contiguous())
        outputs.update({f"{name}_col": tensor for name, tensor in columns.items()})
    return outputs


def turned_back(outputs: Outputs) -> Outputs:
    """MXFP8 keeps its columnwise matrices oriented as x is."""
    return {name: tensor.t().contiguous() if name.endswith("_col") else tensor for name, tensor in outputs.items()}


def patterns(x: Tensor, span: int) -> Tensor:
    """The values that `cast` takes: in place of each x, the `span` bit patterns that start at its own."""
    integers = torch.int32 if x.dtype == torch.float32 else torch.int16
    steps = torch.arange(span, device=x.device).to(integers)
    return (x.view(integers)[..., None] + steps).flatten(1).view(x.dtype)
