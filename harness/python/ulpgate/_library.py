"""The calls of harness/python/arrays.h. ctypes releases the GIL for each."""

import ctypes
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._arrays import MAX_RANK, HostArray
from ._native import library

_ERROR_BYTES = 4096  # sizeof(ug_error)


class _Array(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("dtype", ctypes.c_char_p),
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.c_int64 * MAX_RANK),
    )


class _Call(ctypes.Structure):
    _fields_ = (
        ("op", ctypes.c_char_p),
        ("plugins", ctypes.POINTER(ctypes.c_char_p)),
        ("arrays", ctypes.POINTER(_Array)),
        ("settings", ctypes.POINTER(ctypes.c_char_p)),
    )


def _texts(items: Sequence[str]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * (len(items) + 1))(*map(os.fsencode, items))


@dataclass
class Call:
    """An op with its arrays and params. The library's refusals are raised as ValueError."""

    op: str
    plugins: Sequence[str] = ()
    arrays: dict[str, HostArray] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)

    def _invoke(self, name: str, returns: type, *arguments: object) -> Any:
        arrays = [
            _Array(key.encode(), array.dtype.encode(), array.bits.ctypes.data, array.bits.ndim, array.bits.shape)
            for key, array in self.arrays.items()
        ]
        settings = _texts([f"{key}={value}" for key, value in self.settings.items()])
        call = _Call(self.op.encode(), _texts(self.plugins), (_Array * (len(arrays) + 1))(*arrays), settings)
        error = ctypes.create_string_buffer(_ERROR_BYTES)
        function = library()[name]
        function.restype = returns
        returned = function(ctypes.byref(call), *arguments, error)
        if not returned:
            raise ValueError(error.value.decode(errors="replace"))
        return returned

    def _json(self, name: str, *arguments: object) -> Mapping[str, Any]:
        text = ctypes.c_void_p(self._invoke(name, ctypes.c_void_p, *arguments))
        try:
            return dict(json.loads(ctypes.string_at(text)))
        finally:
            library()["ug_py_free"](text)

    def signature(self) -> Mapping[str, Any]:
        return self._json("ug_py_signature")

    def absent(self) -> list[str]:
        return list(self._json("ug_py_absent")["absent"])

    def check(self, contract: str, oracle: str, threads: int) -> Mapping[str, Any]:
        return self._json("ug_py_check", contract.encode(), oracle.encode(), threads)

    def save(self, path: os.PathLike[str]) -> None:
        self._invoke("ug_py_save", ctypes.c_bool, os.fsencode(path))
