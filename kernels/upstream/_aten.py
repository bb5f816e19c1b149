"""Where ATen's CPU kernels keep no contract."""

from ulpgate import Case


def cpu_softmax_fits(case: Case) -> bool | str:
    if case.backend != "host" or case.dtype == "f32":
        return True
    return "on the CPU, PyTorch's log_softmax rounds the sum of exponentials to T, which no contract admits"


def cpu_layer_norm_fits(case: Case) -> bool | str:
    return case.dtype == "f32" or "on the CPU, PyTorch sums d_weight and d_bias in T, which no contract admits"
