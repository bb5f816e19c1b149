"""Judges GPU training kernels against exact references, with no tolerance to pick."""

from ._kernel import Case, Kernel, kernel

__all__ = ["Case", "Kernel", "kernel"]
