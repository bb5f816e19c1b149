"""Judges GPU training kernels against exact references, with no tolerance to pick."""

# These import NumPy, h5py and PyTorch only when they are called: a kernel's interpreter may lack any of them.
from ._capture import CaptureWarning, capture
from ._check import BudgetWarning, assert_within_budget, check
from ._kernel import Case, Kernel, kernel
from ._load import load
from ._native import prefix
from ._result import Output, Result

__all__ = [
    "BudgetWarning",
    "CaptureWarning",
    "Case",
    "Kernel",
    "Output",
    "Result",
    "assert_within_budget",
    "capture",
    "check",
    "kernel",
    "load",
    "prefix",
]
