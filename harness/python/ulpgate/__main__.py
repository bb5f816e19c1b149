"""The `ulpgate` command of a pip installation, and `python -m ulpgate`."""

import os
import signal
import sys
from typing import NoReturn

from ._native import prefix


def main() -> NoReturn:
    os.environ.setdefault("ULPGATE_PYTHON", sys.executable)  # Python kernels run where ulpgate was installed
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the program would inherit that
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(prefix() / "bin/ulpgate", ["ulpgate", *sys.argv[1:]])


if __name__ == "__main__":
    main()
