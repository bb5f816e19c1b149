"""The Python worker: the C worker's own loop, with callbacks that load Python plugins and run their kernels."""

import contextlib
import ctypes
import faulthandler
import importlib.metadata
import importlib.util
import json
import os
import platform
import subprocess
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from . import _kernel, _rocm
from ._kernel import Case, Kernel
from ._native import library
from ._redirect import redirect_imports

if TYPE_CHECKING:
    from ._launch import Launcher

OK, DECLINED, FAILED, NO_ROOM = range(4)  # ug_status
PACKAGE = Path(__file__).parent

kernels: dict[tuple[str, str, str], Kernel] = {}  # by op, name and backend
launchers: "dict[int, Launcher]" = {}  # by the address of their call
cleanup = contextlib.ExitStack()  # one for all of a model's layers, which need not finish in any order
last_plugin: list[bytes] = []  # of those in Python; any of them may set the environment before PyTorch reads it


class Declined(Exception):
    """The kernel does not serve this case."""


def commit_of(folder: Path) -> str:
    """Not by `git describe --dirty`, which writes to the index."""

    def git(*arguments: str) -> bytes:
        return subprocess.run(["git", "--no-optional-locks", *arguments], cwd=folder, capture_output=True).stdout

    try:
        if git("check-ignore", "--", str(folder)):  # installed, say, in a virtual environment inside some checkout
            return ""
        commit = git("rev-parse", "--verify", "--short=12", "HEAD").decode().strip()
        return commit + "-dirty" if commit and git("status", "--porcelain", "--untracked-files=no") else commit
    except OSError:
        return ""


def versions_of(packages: list[str]) -> str:
    versions = [f"Python {platform.python_version()}"]
    for package in dict.fromkeys(["torch", "triton", *packages]):
        try:
            versions.append(f"{package} {importlib.metadata.version(package)}")
        except importlib.metadata.PackageNotFoundError:
            continue
    return ", ".join(versions)


def import_file(path: Path) -> None:
    """As a module of its own name if that is free, so that its siblings can import it, and it them."""
    sys.path.insert(0, str(path.parent))
    name = path.stem if path.stem not in sys.modules else f"ulpgate_plugin_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


def backend_of(kernel: Kernel, running: str) -> str:
    if kernel.backend == "gpu":
        return "cuda" if running == "host" else running
    return kernel.backend or running


def load(path: Path, backend: str) -> None:
    if any(getattr(module, "__file__", None) == str(path) for module in list(sys.modules.values())):
        found = []  # an earlier plugin imported it, and declared its kernels
    else:
        found = _kernel.declared = []
        import_file(path)
        _kernel.declared = None
        if not found:
            raise ValueError("it declares no kernel with @ulpgate.kernel")
    for kernel in found:
        served = backend_of(kernel, backend)
        kernels[kernel.op, kernel.name, served] = kernel
        lists = " ".join(kernel.overwrites), " ".join(kernel.unrepeatable), " ".join(kernel.views)
        texts = kernel.op, kernel.name, kernel.contract or "", served, *lists
        library().ug_python_declare_kernel(*(text.encode() for text in texts), ctypes.c_bool(kernel.fused))
    versions = versions_of([package for kernel in found for package in kernel.packages])
    library().ug_python_declare_plugin(os.fsencode(path.stem), commit_of(path.parent).encode(), versions.encode())


def start(job: dict[str, Any]) -> "Launcher":
    kernel = kernels[job["op"], job["kernel"], job["backend"]]
    case = Case(
        job["op"], job["dtype"], job["backend"], job["arch"], job["dense"], job["timed"], job["params"], cleanup
    )
    try:
        library().ug_say_chore(b"the import of PyTorch")
        from ._launch import Launcher
        from ._layer import Layer

        library().ug_say_step(b"prepare")
        arguments = kernel, case, job["roles"], job["absent"]
        result = Layer(*arguments, forward_only=job["forward_only"]) if job["in_model"] else Launcher(*arguments)
        if reason := result.why_not(job["changed"]):
            raise Declined(reason)
        result.prepare(job["stream"])
    except ModuleNotFoundError as error:
        raise Declined(f"{error} in {sys.executable}") from error
    return result


def take_step(call: int, step: str) -> None:
    if step == "prepare":
        launchers[call] = start(json.loads(library().ug_python_case()))
    elif step != "finish":
        getattr(launchers[call], step)()
    elif len(launchers) == 1:  # it empties PyTorch's cache, which a model's other layers would miss
        launchers.pop(call).finish()
    else:
        del launchers[call]


def abridged(text: str, room: int) -> bytes:
    whole = text.encode(errors="replace")
    return whole if len(whole) <= room else whole[: room // 2 - 5] + b"\n...\n" + whole[-room // 2 :]


def explain(error: BaseException, room: int) -> bytes:
    """The traceback without our own frames. The message is cut apart from them, since it starts with the cause."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [f for f in report.stack if Path(f.filename).parent != PACKAGE and "<frozen" not in f.filename]
    text, message = "".join(report.format()).strip(), "".join(report.format_exception_only()).strip()
    frames = text.removesuffix(message)
    shown = abridged(message, max(room // 2, room - len(frames.encode(errors="replace"))))
    return abridged(frames, room - len(shown)) + shown


def answer(work: Callable[[], None], why: int, room: int) -> int:
    """No exception may cross into C."""
    try:
        work()
        return OK
    except Declined as error:
        status, text = DECLINED, str(error).encode(errors="replace")
    except BaseException as error:
        if type(error).__name__ in ("OutOfMemoryError", "MemoryError"):
            status, text = NO_ROOM, str(error).partition(" Including")[0].encode(errors="replace")
        else:
            status, text = FAILED, explain(error, room - 256)
    text = text[: room - 1] + b"\0"
    ctypes.memmove(why, text, len(text))
    return status


def import_ahead() -> None:
    """Jobs that share a GPU start side by side. Later, each would keep it idle through these seconds of imports."""
    named = [module for kernel in kernels.values() for module in kernel.imports]
    for module in dict.fromkeys(["torch", "torch._dynamo", "torch._inductor.compile_fx", *named]):
        with contextlib.suppress(Exception):  # a kernel that needs it will meet the error again
            importlib.import_module(module)


def on_load(path: bytes, backend: bytes, why: int, room: int) -> int:
    status = answer(lambda: load(Path(os.fsdecode(path)), backend.decode()), why, room)
    if status == OK and "ULPGATE_TAKES_TURNS" in os.environ and [path] == last_plugin:
        import_ahead()
    return status


def on_step(call: int, step: bytes, why: int, room: int) -> int:
    status = answer(lambda: take_step(call, step.decode()), why, room)
    if not launchers:
        status = answer(cleanup.close, why, room) or status
    return status


def main() -> NoReturn:
    faulthandler.enable()
    redirect_imports()
    text, why = ctypes.c_char_p, (ctypes.c_void_p, ctypes.c_size_t)
    library().ug_python_case.restype = text
    arguments = [os.fsencode(argument) for argument in sys.argv[1:]]
    del sys.argv[1:]
    last_plugin[:] = [path for path in arguments if path.endswith(b".py")][-1:]
    if arguments[:1] == [b"hip"]:
        _rocm.adopt_runtime()
    status = library().ug_python_serve(
        len(arguments),
        (text * len(arguments))(*arguments),
        ctypes.CFUNCTYPE(ctypes.c_int, text, text, *why)(on_load),
        ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, text, *why)(on_step),
    )
    sys.stdout.flush()
    os._exit(status)  # tearing PyTorch down takes seconds, and there is nothing to save
