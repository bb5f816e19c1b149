"""Under `ulpgate bisect`, what would be imported from the user's checkout comes from the step's tree instead.

An editable install, PYTHONPATH or a plugin's own change of sys.path would otherwise give every step today's code.
"""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType


class Redirect:
    def __init__(self, checkout: Path, step: Path) -> None:
        self.checkout, self.step = checkout, step
        # These may lie within the checkout, as a .venv does, without being part of any commit.
        tools = [step, Path(__file__).resolve().parent, Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()]
        self.staying = [folder for folder in tools if folder != checkout and folder.is_relative_to(checkout)]
        self.seen: dict[str, str] = {}

    def moved(self, path: str) -> str:
        if path not in self.seen:
            real = Path(path).resolve()
            moves = real.is_relative_to(self.checkout) and not any(map(real.is_relative_to, self.staying))
            moves = moves and "site-packages" not in real.relative_to(self.checkout).parts
            self.seen[path] = str(self.step / "tree" / real.relative_to(self.checkout)) if moves else path
        return self.seen[path]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        sys.path[:] = map(self.moved, sys.path)
        path = path and [self.moved(folder) for folder in path]
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if not (spec and spec.has_location and spec.origin) or self.moved(spec.origin) == spec.origin:
            return spec
        if not Path(self.moved(spec.origin)).exists():
            raise ModuleNotFoundError(f"No module named {name!r} at this commit", name=name)
        return spec_from_file_location(name, self.moved(spec.origin))


def redirect_imports() -> None:
    if checkout := os.environ.get("ULPGATE_CHECKOUT"):
        sys.meta_path.insert(0, Redirect(Path(checkout), Path(os.environ["ULPGATE_STEP"])))
