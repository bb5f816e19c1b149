"""`with ulpgate.capture(folder)`: saves ops' real tensors from a PyTorch program."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from . import _kernel
from ._plugins import Plugins, plugin_paths


class CaptureWarning(UserWarning):
    """A call, or its gradients, could not be saved."""


@contextmanager
def capture(
    folder: str | os.PathLike[str], *, limit: int = 4, ops: str | Iterable[str] | None = None, plugins: Plugins = ()
) -> Iterator[list[Path]]:
    """Saves calls in the block as FOLDER/OP-NNN.safetensors, and gives the list of those files, which grows.

    It sees `@ulpgate.kernel` functions, and rms_norm and cross_entropy of torch.nn.functional. A file gains its
    gradients when the backward runs, in the block or after it. Training gives the same bits with and without it.

    Args:
        folder: made if it is absent. Files that are in it stay.
        limit: the most files for each op; its later calls are passed over.
        ops: the ops to save; by default, all.
        plugins: shared libraries that bring the ops of the kernels.
    """
    from ._recorder import Recorder
    from ._signature import Signature

    if not isinstance(limit, int) or limit < 1:
        raise ValueError(f"limit must be an integer of at least 1, not {limit!r}")
    if _kernel.interceptor:
        raise RuntimeError("another capture is under way")
    paths = plugin_paths(plugins)
    chosen = None if ops is None else [Signature(op, paths).op for op in (ops.split() if isinstance(ops, str) else ops)]
    recorder = Recorder(Path(folder).absolute(), limit, chosen, paths)
    recorder.folder.mkdir(parents=True, exist_ok=True)
    _kernel.interceptor = recorder.intercept
    try:
        with recorder:
            yield recorder.files
    finally:
        _kernel.interceptor = None
    if not recorder.files:
        warnings.warn(
            "nothing was captured: capture sees @ulpgate.kernel functions, and rms_norm and cross_entropy of "
            "torch.nn.functional, outside torch.compile and CUDA graphs",
            CaptureWarning,
            stacklevel=3,
        )
