"""Calls a C plugin's kernel on PyTorch tensors, for properties that relate one case to another."""

import ctypes as c

import torch
from places import BUILD

Pass = c.CFUNCTYPE(c.c_int, c.c_void_p)
CALLBACKS = {
    "tensor": c.CFUNCTYPE(c.c_void_p, c.c_void_p, c.c_char_p),
    "number": c.CFUNCTYPE(c.c_double, c.c_void_p, c.c_char_p),
    "choice": c.CFUNCTYPE(c.c_void_p, c.c_void_p, c.c_char_p),
    "allocate": c.CFUNCTYPE(c.c_void_p, c.c_void_p, c.c_size_t),
    "release": c.CFUNCTYPE(None, c.c_void_p, c.c_void_p),
    "stop": c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_int, c.c_char_p),
}
capsule_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))


def structure(*groups):
    fields = [(name, kind) for kind, names in groups for name in names.split()]
    return type("Structure", (c.Structure,), {"_fields_": fields})


# As much of ulpgate/kernel.h as is needed. Its structs grow only at the end.
Call = structure(
    (c.c_int32, "size warp_size multiprocessors"),
    (c.c_void_p, "arch stream"),
    (c.c_uint64, "schedule_seed"),
    (c.c_void_p, "state"),
    *((kind, name) for name, kind in CALLBACKS.items()),
)
Kernel = structure(
    (c.c_uint32, "size flags"),
    (c.c_char_p, "op name contract backend archs in_place overwrites unrepeatable"),
    (Pass, "prepare forward backward fused finish"),
)
Plugin = structure(
    (c.c_uint32, "size abi"), (c.c_char_p, "name commit compiler"), (c.POINTER(c.POINTER(Kernel)), "kernels")
)


def find_kernel(plugin, op, name):
    entry = c.CDLL(str(BUILD / f"lib/ulpgate/{plugin}.so")).ug_plugin_entry
    entry.restype = c.POINTER(Plugin)
    for kernel in entry().contents.kernels:
        assert kernel, f"{plugin} has no {op}/{name}"
        if (kernel.contents.op, kernel.contents.name) == (op.encode(), name.encode()):
            return kernel.contents


def launch(kernel, tensors, params):
    """Forward and backward on the default stream. `tensors` holds the outputs too."""
    device = next(iter(tensors.values())).device
    capsules = {name: torch.utils.dlpack.to_dlpack(tensor) for name, tensor in tensors.items()}
    views = {name.encode(): capsule_pointer(capsule, b"dltensor") for name, capsule in capsules.items()}
    choices = {name: c.create_string_buffer(text.encode()) for name, text in params.items() if isinstance(text, str)}
    scratch, complaints = [], []

    def allocate(_, size):
        scratch.append(torch.full((size,), 255, dtype=torch.uint8, device=device))
        return scratch[-1].data_ptr()

    def stop(_, status, why):
        complaints.append(why)
        return status

    functions = {
        "tensor": lambda _, name: views.get(name),
        "number": lambda _, name: params[name.decode()],
        "choice": lambda _, name: c.addressof(choices[name.decode()]),
        "allocate": allocate,
        "release": lambda *_: None,
        "stop": stop,
    }
    call = Call(c.sizeof(Call), 32, 2, **{name: CALLBACKS[name](function) for name, function in functions.items()})
    for step in kernel.prepare, kernel.forward, kernel.backward:
        assert not step or step(c.addressof(call)) == 0, complaints
    if device.type == "cuda":
        torch.cuda.synchronize()
    if kernel.finish:
        kernel.finish(c.addressof(call))
