"""`add`, with its sums nudged by about as much as a tolerance allows. It asks the real assert_close about them."""

import json
import re
from pathlib import Path

import torch
import ulpgate

TOLERANCES = {"defaults": {}, "loose": {"atol": 0.01, "rtol": 0.02}, "equal": {"atol": 0, "rtol": 0}}


def mismatches(actual, expected, bounds):
    try:
        torch.testing.assert_close(actual, expected, equal_nan=True, **bounds)
    except AssertionError as error:
        return int(re.search(r"Mismatched elements: (\d+)", str(error))[1])
    return 0


@ulpgate.kernel("add", fused=True)
def nudged(a, b, d_y):
    exact = (a.double() + b.double()).to(a.dtype)
    sizes = torch.logspace(-7, -1, exact.numel(), dtype=torch.float64).view(exact.shape)
    y = (exact.double() * (1 + sizes) + sizes / 3).to(a.dtype)
    y[0, :2] = torch.tensor([torch.nan, torch.inf])
    counts = {name: mismatches(y, exact, bounds) for name, bounds in TOLERANCES.items()}
    Path(f"{a.dtype}.json").write_text(json.dumps(counts))
    return y, d_y.clone(), d_y.clone()
