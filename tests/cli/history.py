"""Git repositories in which a kernel changes from commit to commit."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
KERNEL = (ROOT / "tests/data/drifting.c").read_text()
COMPILE = f"cc -shared -fPIC -I'{ROOT}/harness/include' kernel.c -lm -o"
SUITE = 'sweep { op = "swiglu", dtype = "bf16", rows = 2, width = 1024, kernels = "mine" }'

EDITS = {
    "rounding": ("return g * sigmoid_of(g)", "return widen(narrow(g * sigmoid_of(g)))"),
    "gradient": ("1 + g * (1 - sigmoid)", "1 + g * (1 - sigmoid * sigmoid)"),
    "syntax": ("return UG_OK;", "return UG_OK"),
    "crash": ("/* more work */", "/* more work */ _exit(3);"),
    "scratch": ("/* more work */", "/* more work */ call->allocate(call, 4096);"),
    "slow": ("/* more work */", "/* more work */ usleep(2000);"),
    "unrepeatable": (".forward = forward", '.forward = forward, .unrepeatable = "y d_gate d_up"'),
    "fickle": ("return 1 /", 'static int run; run = run ? run : symlink(".", "ran") ? 2 : 1; return run /'),
}


def kernel(*edits):
    text = KERNEL
    for old, new in map(EDITS.get, edits):
        assert old in text
        text = text.replace(old, new)
    return text


def git(folder, *arguments, **options):
    command = ["git", "-C", folder, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout.strip()


class History:
    """Commits are numbered from 0, and commit N has the tag cN and the subject 'Change N'."""

    def __init__(self, folder):
        self.folder, self.stream, self.count = folder, "", 0

    def commit(self, *edits, parents=None, files=None):
        number, self.count = self.count, self.count + 1
        message = f"Change {number}"
        self.stream += f"commit refs/tags/c{number}\nmark :{number + 1}\n"
        self.stream += f"committer Test <test@example.org> {10**9 + number} +0000\ndata {len(message)}\n{message}\n"
        for place, parent in enumerate(parents or range(number)[-1:]):
            self.stream += f"{'merge' if place else 'from'} :{parent + 1}\n"
        self.stream += "deleteall\n"
        for name, text in {"kernel.c": kernel(*edits), "suite.lua": SUITE, **(files or {})}.items():
            self.stream += f"M 644 inline {name}\ndata {len(text.encode())}\n{text}\n"
        return number

    def line(self, count, **spans):
        """Each edit is in the commits of its span."""
        for number in range(count):
            self.commit(*(edit for edit, span in spans.items() if number in span))
        return self.check_out()

    def check_out(self):
        git(self.folder, "init", "--quiet", "--template=", "--initial-branch=main")
        git(self.folder, "fast-import", input=f"{self.stream}reset refs/heads/main\nfrom :{self.count}\n")
        git(self.folder, "reset", "--hard")
        return self

    def hash(self, number):
        return git(self.folder, "rev-parse", f"c{number}")
