"""The shipped suites on the host: honest kernels pass, and every planted fault is caught."""

import math
import re
import shlex
from collections import defaultdict

HOST = ["--backend", "host"]
ONLY_IN_HUGE = {"rms_offset_i32", "permute_offset_i32"}
EDGES_WITH_FAULTS = ["run", "edges", *HOST, "--plugin", "faulty", "--oracle", "fast"]


def is_honest(kernel):
    return kernel.split("_")[0] in {"portable", "twin", "unfused", "streamed", "mega", "sm90"}


def passes_edges(kernel):
    return is_honest(kernel) or kernel in ONLY_IN_HUGE


def is_beyond_the_tensor_cores(result):
    declined = re.search("needs bf16 or f16|value_dim are at most 128", result["reason"])
    return declined and (result["op"], result["kernel"]) == ("gated_delta_rule", "sm90")


def on_host(results):
    """Without the cases that are meant for a GPU, or are off the grid of a kernel's recipe."""
    asked = [r for r in results if not re.search("does not ask for it on host|this recipe needs", r["reason"])]
    return [r for r in asked if not is_beyond_the_tensor_cores(r)]


def verdicts_by_kernel(results):
    verdicts = defaultdict(set)
    for result in results:
        verdicts[result["op"], result["kernel"]].add(result["verdict"])
    return verdicts


def test_smoke_passes_and_is_timed(ulpgate):
    results = ulpgate.results("run", "smoke", *HOST)
    assert {r["op"] for r in results} == {line.split()[0] for line in ulpgate("list", "ops").stdout.splitlines()}
    for result in results:
        assert (result["verdict"], result["coverage"], result["method"]) == ("pass", 1, "emulated")
        assert 0 < result["time_q1_ns"] <= result["time_ns"] <= result["time_q3_ns"]
        assert {"poison", "guards", "inputs", "second_launch", "repeat"} <= set(result["checks"].split())
        assert {"budget", "statistical", "bits"} & set(result["checks"].split())


def filters(globs):
    return [argument for glob in globs for argument in ("--filter", glob)]


def kernels_of_edges(ulpgate):
    ids = ulpgate("list", "cases", "edges", *HOST, "--plugin", "faulty").stdout.split()
    return {(id.split("/")[0], id.split("/")[-1]) for id in ids}


def test_edges_in_bf16_passes_honest_kernels_and_twins(ulpgate):
    listed = kernels_of_edges(ulpgate)
    honest = {(op, kernel) for op, kernel in listed if passes_edges(kernel)}
    globs = [f"{op}/bf16/*/{kernel}" for op, kernel in honest]
    verdicts = verdicts_by_kernel(on_host(ulpgate.results(*EDGES_WITH_FAULTS, *filters(globs))))
    assert verdicts == {kernel: {"pass"} for kernel in honest}


def test_edges_rejects_each_fault(ulpgate):
    """MPFR confirms each failure, which is slow. So a fault meets more cases only while it is not caught."""
    left = {(op, kernel) for op, kernel in kernels_of_edges(ulpgate) if not passes_edges(kernel)}
    assert len(left) >= 40
    for dtypes, shard in ("bf16", "0/13"), ("bf16", "0/3"), ("bf16", "0/1"), ("f*", "0/1"):
        if not left:
            break
        twins = ["twin*"] if dtypes != "bf16" else []  # in bf16, they have their own test
        globs = {f"{op}/{dtypes}/*/{name}" for op, kernel in left for name in (kernel, *twins)}
        results = ulpgate.results(*EDGES_WITH_FAULTS, "--shard", shard, *filters(globs), status=(0, 1))
        for (op, kernel), verdicts in verdicts_by_kernel(on_host(results)).items():
            assert verdicts <= ({"pass"} if is_honest(kernel) else {"pass", "fail"}), (op, kernel)
            if "fail" in verdicts:
                left.remove((op, kernel))
    assert not left


def test_edges_in_f16_and_f32_passes_with_warps_of_64(ulpgate):
    run = ["run", "edges", "--warp", 64, "--oracle", "fast", "--seed", 1, "--filter", "*/f[13][62]/*"]
    assert {(r["verdict"], r["device"]) for r in on_host(ulpgate.results(*run))} == {("pass", "host-warp64")}


def test_a_slice_of_edges_passes_under_the_engines_that_auto_chooses(ulpgate):
    results = on_host(ulpgate.results("run", "edges", *HOST, "--shard", "2/23"))
    assert {r["engine"] for r in results} == {"mpfr", "fast", "bits"}


def test_huge_cases_pass_the_32_bit_limit(ulpgate):
    ids = ulpgate("list", "cases", "huge", *HOST).stdout.split()
    assert len({id.split("/")[0] for id in ids}) == len(ulpgate("list", "ops").stdout.splitlines())
    for id in (id for id in ids if "strides=" not in id):
        values = (param.split("=")[1] for param in id.split("/")[2].split(","))
        assert math.prod(int(value) for value in values if value.isdigit() and int(value) > 0) > 2**31


def test_production_has_the_headline_shapes(ulpgate):
    ids = ulpgate("list", "cases", "production", *HOST).stdout
    for params in "4096,vocab=248320", "8192,vocab=128256", "32768,hidden=4096", "8192,width=14336":
        assert f"/bf16/rows={params}/normal/" in ids


def test_a_failure_says_what_where_and_how_to_replay_it(ulpgate):
    only = ["--filter", "cross_entropy/bf16/rows=1,vocab=2/confident/ce_target_rounded_early"]
    report = ulpgate("run", "edges", *HOST, "--plugin", "faulty", "--seed", 5, *only, status=1).stdout
    assert "d_logits[0, 0] stored 0, exact -0.000911051" in report
    assert "contracts that admit it: none" in report
    replay = next(line for line in report.splitlines() if "replay: " in line).split("replay: ")[1]
    again = ulpgate(*shlex.split(replay)[1:], status=1).stdout
    assert again == report
