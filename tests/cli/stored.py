"""Made-up result files, for the commands that read them. A column that no row has is left out, and reads as blank."""

import h5py
import numpy as np


def result(kernel="mine", rows=64, time_ns=2000.0, op="rms_norm", inputs="normal", **columns):
    params = f"rows={rows},hidden=4096"
    size = rows * 8192
    bins = [{"top_ulps": 0.5, "elements": 990}, {"top_ulps": 2.0, "elements": 10}]
    return {
        "id": f"{op}/bf16/{params}/{inputs}/{kernel}",
        **{"op": op, "dtype": "bf16", "params": params, "inputs": inputs, "kernel": kernel, "verdict": "pass"},
        **{"time_ns": time_ns, "time_q1_ns": 0.98 * time_ns, "time_q3_ns": 1.02 * time_ns, "method": "events"},
        **{"floor_bytes": 5.0 * size, "floor_flops": 6.5 * size, "floor_ns": 5 * size / 3000},
        **{"input_bytes": 2 * size, "peak_bytes": 2 * size, "launches": 2, "budget_used": 0.25},
        "outputs": [{"tensor": "y", "elements": 1000, "judged": 1000, "share_rounded": 0.99, "bins": bins}],
        **columns,
    }


def write_table(file, name, rows):
    group = file.create_group(name)
    for column, example in {column: value for row in rows for column, value in row.items()}.items():
        if isinstance(example, list):
            children = [{name[:-1]: i, **child} for i, row in enumerate(rows) for child in row.get(column, [])]
            if children:
                write_table(file, column, children)
        elif isinstance(example, str):
            group[column] = np.array([row.get(column, "").encode(errors="surrogateescape") for row in rows])
        else:
            group[column] = [row.get(column, -1 if isinstance(example, int) else np.nan) for row in rows]


def store(path, results, device="NVIDIA H100", started="2026-01-01T00:00:00Z", **run):
    rates = {"copy_bytes_per_s": 3e12, "gemm_flops_per_s": 6e14}
    with h5py.File(path, "w") as file:
        file.attrs["format_version"] = 1
        write_table(file, "runs", [{"device": device, "started": started, "suite": "made_up", **rates, **run}])
        write_table(file, "results", [{"device": device, **row} for row in results])
    return path


# Each means something to Markdown, HTML, XML, a spreadsheet, gnuplot or a file system.
HOSTILE = [
    "</script><script>ran=1</script>",
    '"><img src=x onerror="ran=1"><!--',
    "`touch ran` '`touch ran`'",
    "'\nsystem('touch ran')\n#",
    "a_b^c {/Symbol p} &amp; ~1~_ %s\\",
    "=SUM(1,2) | *a* [b](c) $x$ ```",
    "@name #12 www.a.test http://a.test",
    "../../é ]]> &#60;",
]


def store_hostile(path):
    """Each name is an op, a kernel, a pattern, a reason and a warning."""
    results = []
    for name in HOSTILE:
        results += [result(name, op=name, inputs=name, warnings=name, contract=name)]
        for verdict in ("fail", "crash", "known", "skipped"):
            results += [result(verdict, op=name, inputs=name, verdict=verdict, reason=name)]
    text = " ".join(HOSTILE)
    return store(path, results, device=HOSTILE[1], suite=text, suite_text=text, commit=HOSTILE[2])
