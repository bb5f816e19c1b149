"""Reads the DLPack capsule of an array in host memory. NumPy's own reader refuses bfloat16 and the 8-bit floats."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

HOST = (1, 0)  # kDLCPU
_HOST_READABLE = {1, 3, 11}  # and the pinned memory of CUDA and of ROCm

# By DLDataTypeCode, as NumPy and ml_dtypes name the types.
_SIZED_TYPES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_OTHER_TYPES = {
    6: "bool",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


# Prototypes of our own: the attributes of ctypes.pythonapi are shared with every other package.
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _View:
    """The base of a NumPy view. The capsule is never marked as used, so it frees the tensor when the view goes."""

    def __init__(self, capsule: object, tensor: _Tensor) -> None:
        size = tensor.bits // 8
        self.capsule = capsule
        self.__array_interface__ = {
            "version": 3,
            "data": ((tensor.data or 0) + tensor.byte_offset, True),
            "typestr": f"u{size}",
            "shape": tuple(tensor.shape[: tensor.ndim]),
            "strides": tuple(size * step for step in tensor.strides[: tensor.ndim]) if tensor.strides else None,
        }


def _export(array: Any) -> object:
    on_host = array.__dlpack_device__()[0] in _HOST_READABLE
    try:
        # A producer that copies to the host does so after its own pending work, and returns when the copy is done.
        return array.__dlpack__(max_version=(1, 0), **({} if on_host else {"dl_device": HOST}))
    except TypeError:  # it predates DLPack 1.0
        if not on_host:
            raise BufferError("it cannot copy itself to the host; copy it there first") from None
        return array.__dlpack__()


def _tensor_in(capsule: object) -> _Tensor:
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        return _Tensor.from_address(address)
    if name != b"dltensor_versioned" or _Versioned.from_address(address).major != 1:
        raise BufferError("its DLPack capsule is used up, or of a version after 1")
    tensor: _Tensor = _Versioned.from_address(address).tensor
    return tensor


def read(array: Any) -> tuple[str, NDArray[Any]]:
    """The name of the array's type, and its bits as unsigned integers."""
    capsule = _export(array)
    tensor = _tensor_in(capsule)
    if tensor.device_type not in _HOST_READABLE:
        raise BufferError("it did not copy itself to the host; copy it there first")
    name = f"{_SIZED_TYPES[tensor.code]}{tensor.bits}" if tensor.code in _SIZED_TYPES else _OTHER_TYPES.get(tensor.code)
    if name is None or tensor.lanes != 1 or tensor.bits not in (8, 16, 32, 64):
        raise BufferError(f"no op takes its type ({name or f'DLPack code {tensor.code}'}, {tensor.bits} bits)")
    shape = tensor.shape[: tensor.ndim]
    if 0 in shape:  # it may have no address
        return name, np.empty(shape, f"u{tensor.bits // 8}")
    return name, np.asarray(_View(capsule, tensor))
