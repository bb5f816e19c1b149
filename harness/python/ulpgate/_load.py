"""Reads a run's HDF5 file. docs/format.md describes its tables."""

import numbers
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

FORMAT_VERSION = 1

Table = dict[str, "NDArray[Any]"]


def _column(dataset: Any) -> Any:
    # Text is held as objects: in an array of fixed width, one long traceback would pad every row to its length.
    return (dataset.asstr("utf-8") if dataset.dtype.kind in "SO" else dataset)[:]


def load(path: str | os.PathLike[str]) -> dict[str, Table]:
    """The tables of a file that `ulpgate run -o` wrote: runs, plugins, results, outputs, bins and samples.

    Each is a dict of columns, so `pandas.DataFrame(load(path)["results"])` is a frame.
    """
    import h5py  # type: ignore[import-untyped]

    if not Path(path).exists() and Path(f"{os.fspath(path)}.journal").exists():
        raise FileNotFoundError(f"{path} is not written yet: its run is under way, or `ulpgate run --resume` ends it")
    with open(path, "rb"):  # Python says why a file cannot be opened more plainly than HDF5 does
        pass
    try:
        with h5py.File(path, "r") as file:
            version = file.attrs.get("format_version")
            if isinstance(version, numbers.Integral) and int(version) > FORMAT_VERSION:
                raise ValueError(
                    f"{path} has format version {version}, but this ulpgate reads up to {FORMAT_VERSION}; upgrade it"
                )
            if not isinstance(version, numbers.Integral) or "results" not in file:
                raise ValueError(f"{path} is HDF5, but not a run of ulpgate")
            tables = {name: group for name, group in file.items() if isinstance(group, h5py.Group)}
            return {name: {key: _column(column) for key, column in group.items()} for name, group in tables.items()}
    except OSError as error:
        raise ValueError(f"{path} is not an HDF5 file, or is damaged: {error}") from error
