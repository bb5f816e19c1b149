"""Judges GPU training kernels against exact references, with no tolerance to pick."""

# These import NumPy, h5py and PyTorch only when they are called: a kernel's interpreter may lack any of them.
from ._capture import CaptureWarning, capture
from ._check import BudgetWarning, assert_within_budget, check
from ._kernel import Case, Kernel, kernel
from ._load import load
from ._native import prefix
from ._parting import Parting, first_parting
from ._result import Output, Result
from ._series import Step, record, series

__all__ = [
    "BudgetWarning",
    "CaptureWarning",
    "Case",
    "Kernel",
    "Output",
    "Parting",
    "Result",
    "Step",
    "assert_within_budget",
    "capture",
    "check",
    "first_parting",
    "kernel",
    "load",
    "prefix",
    "record",
    "series",
]
