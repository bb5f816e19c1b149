"""The `plugins` option: shared libraries that bring more ops."""

import os
from collections.abc import Iterable

Plugins = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def plugin_paths(plugins: Plugins) -> list[str]:
    paths = [plugins] if isinstance(plugins, str | os.PathLike) else plugins
    return list(dict.fromkeys(os.path.realpath(path) for path in paths))
