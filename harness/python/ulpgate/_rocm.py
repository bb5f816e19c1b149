"""What a ROCm build of PyTorch needs of the worker. Such a build calls its GPU "cuda", so the rest is shared."""

import contextlib
import importlib
import re
from pathlib import Path


def adopt_runtime() -> None:
    """Loads PyTorch's HIP runtime ahead of the backend, which then takes that one.

    A wheel asks for its own copy as libamdhip64.so, a name that no loaded library answers to. In the other order the
    process would have two runtimes, and neither knows the other's streams.
    """
    with contextlib.suppress(Exception):  # the first kernel imports it again, and reports what is wrong
        importlib.import_module("torch")


def loaded_runtimes() -> list[str]:
    maps = Path("/proc/self/maps").read_text(encoding="utf-8", errors="replace")
    return sorted(set(re.findall(r"/.*/libamdhip64[^/\n]*\.so[^/\n]*$", maps, re.MULTILINE)))


def mismatch(arch: str, version: str, hip_version: str | None) -> str | None:
    """Why a PyTorch of these versions cannot share the harness's GPU, if it cannot."""
    if arch.startswith("gfx") != bool(hip_version):
        return f"PyTorch {version} is {'' if hip_version else 'not '}built for ROCm, but this GPU is {arch}"
    if hip_version and len(runtimes := loaded_runtimes()) > 1:
        major = hip_version.partition(".")[0]
        return (
            f"PyTorch and ulpgate load different HIP runtimes ({', '.join(runtimes)}); build ulpgate with ROCm {major}"
        )
    return None
