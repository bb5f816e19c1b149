"""Slices of the shipped suites under ASan and UBSan. It is slow, so it has a file, and a test worker, of its own."""

from test_suites import HOST, is_honest, on_host


def test_kernels_and_harness_are_clean_under_sanitizers(sanitized):
    sanitized("run", "smoke", *HOST, "-o", "smoke.h5")
    sanitized("report", "smoke.h5")
    for warp, shard in (32, "0/47"), (64, "1/47"):
        results = sanitized.results("run", "edges", "--warp", warp, "--shard", shard, "--plugin", "faulty", status=1)
        assert {r["verdict"] for r in on_host(results) if is_honest(r["kernel"])} == {"pass"}
        in_bounds = [r for r in on_host(results) if r["kernel"] != "ggemm_column_overhang"]  # which ASan stops
        assert {r["verdict"] for r in in_bounds} == {"pass", "fail"}
