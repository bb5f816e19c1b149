"""An op's names, and how Python's keyword arguments become its arrays and params."""

import difflib
import numbers
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ._arrays import HostArray, to_host
from ._library import Call


def param_text(name: str, value: Any, is_bool: bool = False) -> str:
    if getattr(value, "shape", None) == ():  # a scalar of some framework
        value = value.item()
    if isinstance(value, str):
        return value
    if is_bool and isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        hint = "; leave it out for the op's default" if value is None else ""
        wanted = "True or False" if is_bool else "a number or a word"
        raise TypeError(f"{name} is a param, so it takes {wanted}, not {type(value).__name__}{hint}")
    return str(int(value)) if isinstance(value, numbers.Integral) else repr(float(value))


class Signature:
    def __init__(self, op: str, plugins: Sequence[str] = ()) -> None:
        described = Call(op, plugins).signature()
        self.op, self.plugins = op, plugins
        self.params: list[str] = described["params"]
        self.bools: list[str] = described["bools"]
        self.tensors: dict[str, Mapping[str, str]] = {tensor["name"]: tensor for tensor in described["tensors"]}

    def named(self, role: str) -> list[str]:
        """The tensors that are an "input", an "upstream" gradient, an "output" or a "gradient", in the op's order."""
        return [name for name, tensor in self.tensors.items() if tensor["role"] == role]

    def absent(self, given: Collection[str]) -> list[str]:
        """The optional tensors that a call with the given ones lacks."""
        implied = {"", *(self.tensors[name]["only_with"] for name in given)}
        return [name for name, tensor in self.tensors.items() if tensor["only_with"] not in implied]

    def settings(self, params: Mapping[str, object]) -> dict[str, str]:
        return {name: param_text(name, value, name in self.bools) for name, value in params.items()}

    def bind(self, arguments: Mapping[str, object]) -> Call:
        for name in arguments:
            if name not in self.tensors and name not in self.params:
                raise TypeError(self._unknown(name))
        params = {name: value for name, value in arguments.items() if self._is_param(name, value)}
        tensors = {name: value for name, value in arguments.items() if name not in params}
        absent = self.absent([name for name, value in tensors.items() if value is not None])
        arrays = {name: self._array(name, value) for name, value in tensors.items() if name not in absent}
        return Call(self.op, self.plugins, arrays, self.settings(params))

    def _is_param(self, name: str, value: object) -> bool:
        """An optional tensor may share its name with the bool that says it is there."""
        return name in self.params and (name not in self.tensors or isinstance(value, bool))

    def _unknown(self, name: str) -> str:
        near = difflib.get_close_matches(name.lower(), [*self.tensors, *self.params], n=1)
        hint = f"; did you mean '{near[0]}'?" if near else "."
        choices = f"Its tensors are {', '.join(self.tensors)}; its params are {', '.join(self.params)}"
        return f"{self.op} has no tensor or param '{name}'{hint} {choices}"

    def _array(self, name: str, value: object) -> HostArray:
        role, dtype = self.tensors[name]["role"], self.tensors[name]["dtype"]
        if value is None and role == "gradient":
            raise TypeError(
                f"{name} is None. A .grad is set by backward(), and only on a leaf that requires grad or after "
                f"retain_grad(). To leave {name} unjudged, leave it out"
            )
        if value is None:
            raise TypeError(f"{name} is None; pass an array")
        if isinstance(value, int | float) and not isinstance(value, bool | np.generic):
            # A Python number has no format of its own, so it takes the op's, as it would in a framework.
            value = np.float32(value) if dtype == "f32" else np.asarray(value)
        return to_host(name, value)
