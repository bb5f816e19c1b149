"""Any framework's array as dense bits in host memory. No framework is imported: one that is in use is loaded."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _dlpack

MAX_RANK = 6  # UG_MAX_RANK

_PACKED_FP4 = "float4_e2m1fn_x2"  # PyTorch's; that of ml_dtypes has one code a byte
_FORMATS = {
    "float64": "f64",
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
    "float8_e4m3fnuz": "e4m3fnuz",
    "float8_e5m2fnuz": "e5m2fnuz",
    "float8_e8m0fnu": "e8m0",
    _PACKED_FP4: "e2m1",
    "int64": "i64",
    "int32": "i32",
    "uint8": "u8",
    "bool": "u8",
}
_WIDENED = {"int8", "int16", "uint16", "uint32", "uint64"}


@dataclass(frozen=True)
class HostArray:
    dtype: str  # as ulpgate names it
    bits: NDArray[Any]  # row-major and aligned; it may be the caller's own memory

    def copy(self) -> "HostArray":
        return HostArray(self.dtype, self.bits.copy())

    def to_torch(self) -> Any:
        torch = sys.modules["torch"]
        kind = next(kind for kind, dtype in _FORMATS.items() if dtype == self.dtype)
        return torch.tensor(self.bits.reshape(-1).view(np.uint8)).view(getattr(torch, kind)).view(self.bits.shape)


def _is_instance(value: object, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def _from_torch(tensor: Any) -> tuple[str, NDArray[Any]]:
    if tensor.is_cuda:  # the kernel may have run on a stream other than the current one
        sys.modules["torch"].cuda.synchronize(tensor.device)
    if str(tensor.dtype) == f"torch.{_PACKED_FP4}":  # few of PyTorch's functions take it
        return _PACKED_FP4, _dlpack.read(tensor.view(sys.modules["torch"].uint8).cpu())[1]
    # DLPack knows nothing of autograd, nor of a negation that PyTorch has yet to apply.
    return _dlpack.read(tensor.detach().cpu().resolve_conj().resolve_neg())


def _read(value: Any) -> tuple[str, NDArray[Any]]:
    """Frameworks make their own copies to the host: not all can through DLPack, or for every type."""
    if _is_instance(value, "torch", "Tensor"):
        return _from_torch(value)
    if _is_instance(value, "cupy", "ndarray"):
        value.device.synchronize()
        value = value.get()
    elif _is_instance(value, "jax", "Array"):
        value = np.asarray(value)  # waits for it, and gathers its shards
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
        return array.dtype.name, array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())
    if not hasattr(value, "__dlpack__"):
        raise TypeError(f"it is a {type(value).__name__}, not an array of PyTorch, NumPy, JAX, CuPy or DLPack")
    return _dlpack.read(value)


def _pack_fp4(name: str, codes: NDArray[Any]) -> NDArray[Any]:
    if codes.ndim == 0 or codes.shape[-1] % 2:
        raise ValueError(f"{name} has the shape {list(codes.shape)}, but FP4 codes go in pairs along the last axis")
    return np.asarray(codes[..., 0::2] & 0xF | codes[..., 1::2] << 4)


def to_host(name: str, value: object) -> HostArray:
    try:
        kind, bits = _read(value)
    except (BufferError, RuntimeError, TypeError) as error:
        raise TypeError(f"{name} cannot be read: {error}") from error
    if kind in _WIDENED:
        if kind == "uint64" and (bits.view(np.int64) < 0).any():
            raise ValueError(f"{name} holds integers of 2^63 or more")
        kind, bits = "int64", bits.view(kind).astype(np.int64)
    if kind == "float4_e2m1fn":
        kind, bits = _PACKED_FP4, _pack_fp4(name, bits.view(np.uint8))
    if kind not in _FORMATS:
        raise TypeError(f"{name} has the type {kind}, which no op takes; convert it to the type that the kernel used")
    if bits.ndim > MAX_RANK:  # leading axes are batch axes, which the library would fold in any case
        bits = bits.reshape(-1, *bits.shape[1 - MAX_RANK :])
    return HostArray(_FORMATS[kind], np.require(bits, requirements=["C", "A"]))
