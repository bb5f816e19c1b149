"""A limit of ATen that every adapter built on F.cross_entropy shares."""

from ulpgate import Case


def cpu_softmax_fits(case: Case) -> bool | str:
    if case.backend != "host" or case.dtype == "f32":
        return True
    return "on the CPU, PyTorch's log_softmax rounds the sum of exponentials to T, which no contract admits"
