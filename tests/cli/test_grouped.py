"""What the harness promises of grouped products, besides verdicts on their values."""

HOST = ["--backend", "host", "--no-timing", "--oracle", "fast", "--plugin", "faulty"]


def test_the_judged_launch_has_new_sizes_in_the_same_buffer(ulpgate):
    patterns = '{ "normal", "balanced", "skewed", "mostly_empty", "one_takes_all" }'
    kernels = '{ "portable", "ggemm_sizes_cached" }'
    sizes = "groups = 8, rows = 64, k = 2, n = 2"
    suite = ulpgate.suite(f'sweep {{ op = "grouped_gemm", {sizes}, inputs = {patterns}, kernels = {kernels} }}')
    results = ulpgate.results("run", suite, *HOST, status=1)
    assert len(results) == 10
    assert {(r["kernel"], r["verdict"]) for r in results} == {("portable", "pass"), ("ggemm_sizes_cached", "fail")}


def test_a_failure_names_the_contract_that_the_kernel_keeps(ulpgate):
    suite = ulpgate.suite("""
        sweep { op = "grouped_gemm", groups = 2, rows = 9, k = 5, n = 7, bias = true,
                kernels = "ggemm_bias_after_round" }
        sweep { op = "grouped_gemm_fp8", groups = 1, rows = 1, k = 512, n = 128, inputs = "absorbed",
                kernels = "ggemm_fp8_unpromoted" }""")
    results = ulpgate.results("run", suite, *HOST, status=1)
    assert [result["admitted_by"] for result in results] == ["bias_after_round", "fast_accum"]
