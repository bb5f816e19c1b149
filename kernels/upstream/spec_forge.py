"""SpecForge's Domino loss: its Triton kernels, and the PyTorch path that they replace."""

from typing import Any

from _aten import cpu_softmax_fits
from _lazy import loader
from ulpgate import kernel


def declare(name: str, contract: str, *, use_fused: bool, **where: Any) -> None:
    loss = loader("specforge.core.domino_loss", "domino_weighted_cross_entropy")

    @kernel("domino_ce", name=name, contract=contract, prepare=loss, packages="specforge", **where)
    def domino_ce(
        state: Any, base: Any, correction: Any, target: Any, weight: Any, block: int, suffix_start: int
    ) -> Any:
        return state(base, correction, target, weight, block, suffix_start, use_fused=use_fused)


declare("specforge", "default", use_fused=True, backend="cuda")
declare("specforge_eager", "eager", use_fused=False, supports=cpu_softmax_fits)
