"""Finds and loads the C library."""

import ctypes
import functools
from pathlib import Path


def prefix() -> Path:
    """The installation: inside the package in a wheel, and otherwise around it, as PREFIX/lib/ulpgate/python."""
    package = Path(__file__).absolute().parent  # not resolved: in a build folder the package is a link to its source
    for folder in package / "_prefix", *package.parents[3:4]:
        if (folder / "lib/libulpgate.so").exists():
            return folder
    raise ImportError(
        f"the ulpgate package at {package} has no library: install it with pip, or import it from lib/ulpgate/python "
        "in a build folder"
    )


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(str(prefix() / "lib/libulpgate.so"))
