"""Which budget judges a recurrence, and why its suites need slow decay."""

SUITE = """sweep {
  op = "gated_delta_rule", batch = 1, seq = 49, heads = 1, key_dim = 8, value_dim = 8, chunk = 16,
  inputs = { "slow_decay", "fast_decay" }, kernels = { "portable", "twin", "gdr_carry_dropped" }, timed = false,
}"""


def test_slow_decay_shows_a_dropped_carry_and_results_name_their_budget(ulpgate, tmp_path):
    (tmp_path / "rule.lua").write_text(SUITE)
    run = "run", tmp_path / "rule.lua", "--backend", "host", "--plugin", "faulty", "-o", tmp_path / "rule.h5"
    results = {(r["inputs"], r["kernel"]): r for r in ulpgate.results(*run, status=1)}
    assert {key for key, r in results.items() if r["verdict"] != "pass"} == {("slow_decay", "gdr_carry_dropped")}
    assert "outside their budget, which is statistical" in results["slow_decay", "gdr_carry_dropped"]["reason"]
    assert results["slow_decay", "portable"]["checks"].endswith("budget radii")
    assert results["slow_decay", "twin"]["checks"].endswith("budget radii statistical")
    report = ulpgate("report", tmp_path / "rule.h5", status=(0, 1)).stdout
    assert "radii alone: 2. Also by a statistical budget: 4." in report
    assert "Judged statistically, by norm" not in report
