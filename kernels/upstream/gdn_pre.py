"""gdn_pre by PyTorch, and by Megatron's streamed fusion."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from _lazy import load, loader
from _settings import tune_only_if_timed, without_tf32
from ulpgate import Case, kernel

FUSION = "megatron.core.fusions.fused_pre_gated_delta_rule"


def formula(state: Any, x: Any, conv_weight: Any, a_log: Any, dt_bias: Any, cu_seqlens: Any, **params: Any) -> Any:
    heads = tuple(params[name] for name in ("key_heads", "value_heads", "key_dim", "value_dim"))
    return state(x, conv_weight, a_log, dt_bias, cu_seqlens, heads, params["copy_gate"])


def eager_supports(case: Case) -> bool | str:
    return case.backend != "host" or case.dtype == "f32" or "on the CPU, F.conv1d's backward adds its taps in T"


def prepare_eager(case: Case) -> Any:
    without_tf32(case, load("torch.backends", "cudnn"))
    return load("_gdn_pre", "eager")


def prepare_compiled(case: Case) -> Any:
    return load("_compiling", "compiled_for_shape")(load("_gdn_pre", "upcast"), case)


kernel("gdn_pre", name="torch_eager", contract="unfused", supports=eager_supports, prepare=prepare_eager)(formula)
kernel("gdn_pre", name="torch_upcast", prepare=loader("_gdn_pre", "upcast"))(formula)
kernel("gdn_pre", name="torch_compile", prepare=prepare_compiled)(formula)


def megatron_supports(case: Case) -> bool | str:
    convolved = 2 * case.key_heads * case.key_dim + case.value_heads * case.value_dim
    if any(dim & (dim - 1) for dim in (case.key_dim, case.value_dim)):
        return "key_dim and value_dim must be powers of two"
    if not 2 <= case.width <= 4:
        return "causal-conv1d takes a width of 2 to 4"
    if convolved % 8 or (convolved + case.value_heads * (case.value_dim + 2)) % 8:
        return "causal-conv1d takes the convolved channels, and all of x's, in eights"
    return case.dense or "its backward writes d_x with the strides of x"


def prepare_megatron(case: Case) -> Callable[..., Any]:
    """It tunes itself for each shape, over 55 compilations."""
    tuner = load("triton.runtime", "Autotuner")
    tune_only_if_timed(case, [found for found in vars(import_module(FUSION)).values() if isinstance(found, tuner)])
    import_module("causal_conv1d")
    fusion: Callable[..., Any] = load(FUSION, "fused_streamed_pre_gated_delta_rule")
    return fusion


def number_tokens(ctx: Any, cu_seqlens: Any, seq: int) -> None:
    """A model makes seq_idx once for all of its layers."""
    ctx.seq_idx = load(FUSION, "_resolve_packed_seq_idx")(cu_seqlens, None, seq)


@kernel(
    "gdn_pre",
    contract="megatron",
    backend="cuda",
    unrepeatable=["d_conv_weight", "d_a_log", "d_dt_bias"],
    supports=megatron_supports,
    prepare=prepare_megatron,
    before=number_tokens,
    packages=["megatron-core", "causal-conv1d"],
)
def megatron(
    state: Any, ctx: Any, x: Any, conv_weight: Any, a_log: Any, dt_bias: Any, cu_seqlens: Any, **params: Any
) -> Any:
    query, key, value, gate, beta, g = state(
        x,
        conv_weight.view(-1, 1, params["width"]),
        None,
        a_log,
        dt_bias,
        num_key_heads=params["key_heads"],
        num_value_heads=params["value_heads"],
        key_head_dim=params["key_dim"],
        value_head_dim=params["value_dim"],
        cu_seqlens=cu_seqlens,
        seq_idx=ctx.seq_idx,
    )
    return query, key, value, gate.contiguous() if params["copy_gate"] else gate, beta, g
