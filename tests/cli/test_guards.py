"""Each way of misbehaving costs one result and gets the right verdict, and its honest counterpart passes."""

import pytest

HOST = [
    ("honest", "pass", ""),
    ("in_place", "pass", ""),
    ("changes_input_openly", "pass", ""),
    ("jitters_openly", "pass", ""),
    ("writes_after", "fail", "it wrote at byte 4 past the end of y"),
    ("writes_before", "fail", "it wrote 4 bytes before the start of y"),
    ("overruns_scratch", "fail", "at byte 0 past the end of its scratch"),
    ("reads_scratch", "fail", "y changed when outputs, scratch and guards held other bytes"),
    ("trusts_stale_flag", "fail", "y changed when outputs, scratch and guards held other bytes"),
    ("reads_before", "fail", "y changed when outputs, scratch and guards held other bytes"),
    ("changes_input", "fail", "it changed the input x"),
    ("jitters", "fail", "y differs between two launches"),
    ("tires", "fail", "y of the last timed launch differs"),
    ("skips_last_row", "fail", "y: 7 of 35 elements are outside their budget"),
    ("caches", "fail", "it gave the same outputs for other inputs"),
    ("asks_amiss", "fail", "the param 'columns'"),
    ("frees_amiss", "fail", "released memory that it did not hold"),
    ("gives_up", "fail", "no luck"),
    ("crashes", "crash", "signal 11"),
    ("exits", "crash", "exited with status 0 during the first launch"),
    ("hangs", "timeout", "the first launch took more than 2 s"),
    ("declines", "skipped", "not today"),
    ("is_greedy", "skipped", "no room for the kernel's scratch of 1.00 PiB"),
    ("makes_do", "pass", ""),
    ("makes_do_then_gives_up", "fail", "no luck"),
    ("writes_after_then_runs_out", "fail", "past the end of y"),
    ("runs_out_late", "skipped", "no room for the kernel's scratch"),
    ("errs_then_runs_out", "fail", "y: 1 of 35 elements are outside their budget"),
    ("errs_then_runs_out_when_timed", "fail", "y: 1 of 35 elements are outside their budget"),
    ("elsewhere", "skipped", "it is for sm_90, not host"),
]

GPU = [
    ("honest", "pass", ""),
    ("forks_and_joins", "pass", ""),
    ("synchronises_openly", "pass", ""),
    ("faults", "crash", "illegal memory access"),
    ("writes_after", "fail", "past the end of y"),
    ("strays", "fail", "3500 of 3500 elements are outside their budget"),
    ("peeks", "fail", "differs between a replayed graph and a launch"),
    ("synchronises", "fail", "must declare UG_SYNCHRONISES"),
]


def run_triple(ulpgate, sweep, *arguments, status):
    suite = ulpgate.suite(f'sweep {{ op = "triple", {sweep} }}')
    results = ulpgate.results("run", suite, *ulpgate.plugin("misbehaving"), *arguments, status=status)
    return {result["kernel"]: result for result in results}


def assert_verdicts(results, expected):
    for kernel, verdict, reason in expected:
        assert (kernel, results[kernel]["verdict"]) == (kernel, verdict), results[kernel]["reason"]
        assert reason in results[kernel]["reason"]


def test_host_kernels_get_their_verdicts_in_one_run(ulpgate):
    results = run_triple(ulpgate, "rows = 5, cols = 7", "--backend", "host", "--timeout", 2, status=1)
    assert_verdicts(results, HOST)
    assert results["prints"]["verdict"] == "pass"
    assert results["honest"]["method"] == "clock"


def test_peak_memory_counts_outputs_and_live_scratch(ulpgate):
    sweep = 'rows = 5, cols = 7, kernels = { "honest", "in_place", "churns" }'
    results = run_triple(ulpgate, sweep, "--backend", "host", status=0)
    assert {kernel: r["peak_bytes"] for kernel, r in results.items()} == {"honest": 140, "in_place": 0, "churns": 3140}


def test_peak_memory_is_neither_the_first_launchs_nor_one_that_read_low(ulpgate):
    results = run_triple(ulpgate, 'rows = 5, cols = 7, kernels = "frees_late"', "--backend", "host", status=0)
    assert results["frees_late"]["peak_bytes"] == 500


@pytest.mark.parametrize("strides", ["padded", "odd"])
def test_padding_is_guarded(ulpgate, strides):
    sweep = f'rows = 5, cols = 7, strides = "{strides}", kernels = {{ "honest", "in_place", "writes_padding" }}'
    results = run_triple(ulpgate, sweep, "--backend", "host", status=1)
    expected = [
        ("honest", "pass", ""),
        ("in_place", "pass", ""),
        ("writes_padding", "fail", "padding after row 0 of y"),
    ]
    assert_verdicts(results, expected)


def test_a_void_element_makes_a_pass_undecided(ulpgate):
    sweep = 'rows = 2, cols = 2, inputs = "overflowing", kernels = { "honest", "skips_last_row" }'
    results = run_triple(ulpgate, sweep, "--backend", "host", status=1)
    assert_verdicts(
        results, [("honest", "undecided", "1 of 4 elements are void"), ("skips_last_row", "fail", "2 of 4")]
    )
    assert results["honest"]["coverage"] == 0.75


def test_a_case_too_large_is_skipped_with_the_sizes(ulpgate):
    sweep = 'rows = { 2, 2 ^ 20 }, cols = 2 ^ 20, kernels = "honest", timed = false'
    reason = run_triple(ulpgate, sweep, "--backend", "host", status=0)["honest"]["reason"]
    assert reason.startswith("it needs 20.0 TiB of host memory, and ")


def test_a_read_of_a_guard_is_caught_under_the_sanitizer(sanitized):
    sweep = 'rows = 5, cols = 7, kernels = { "reads_before", "honest" }'
    results = run_triple(sanitized, sweep, "--backend", "host", status=1)
    assert_verdicts(results, [("reads_before", "crash", "first launch"), ("honest", "pass", "")])


def test_gpu_kernels_get_their_verdicts_in_one_run(on_gpu):
    plugin = on_gpu.plugin("misbehaving_cuda")
    assert_verdicts(run_triple(on_gpu, "rows = 50, cols = 70", *plugin, "--no-timing", status=1), GPU)


def test_a_gpu_case_is_timed_by_one_method(on_gpu):
    plugin = on_gpu.plugin("misbehaving_cuda")
    for other, method in ("forks_and_joins", "events"), ("synchronises_openly", "cupti"):
        results = run_triple(
            on_gpu, f'rows = 8192, cols = 8192, kernels = {{ "honest", "{other}" }}', *plugin, status=0
        )
        for result in results.values():
            assert (result["method"], result["launches"], result["cache"]) == (method, 1, "cold")
            assert result["busy_ns"] > 0
