"""The switches of scripts/mutation, on a toy. The whole campaign is too slow for every commit."""

import os
import subprocess
import sys

from running import ROOT

sys.path.insert(0, str(ROOT / "scripts/mutation"))
import sites

TOY = """#include "simt/numbers.h"
#include <cstdio>
using namespace simt;
int passed;
#define barrier() void(passed++)
int main(int count, char **)
{
    const float values[8] = {7, 1.001f * count, 300, 5, 11, 13};
    const float *x = values + 1; /* a comment < 3 [0] */
    float sum = 0;
    for (int i = 0; i < ceil_div(count + 4, 2); i++)
        sum += x[i] * 1.5f;
    barrier();
    const float third = sum / 7;
    std::printf("%a %a %d %d", sum, third, narrow<bf16>(third * 14).bits, passed);
}
"""


def test_each_kind_of_mutant_changes_a_toy_only_while_it_is_on(tmp_path):
    mutants = dict(enumerate(sites.mutants_of("toy.cpp", TOY)))
    kinds = {mutant.change.kind for mutant in mutants.values()}
    assert kinds == {"index", "tail", "barrier", "accumulator", "constant", "rounding"}
    assert len({mutant.name for mutant in mutants.values()}) == len(mutants)
    flags = [
        "-std=c++20",
        f"-I{ROOT}/kernels",
        f"-I{ROOT}/harness/include",
        f"-include{ROOT}/scripts/mutation/switch.h",
    ]
    for name, text in ("plain", TOY), ("mutated", sites.with_switches(TOY, mutants)):
        subprocess.run(["c++", *flags, "-xc++", "-", "-o", tmp_path / name], input=text.encode(), check=True)

    def output(name, **switches):
        return subprocess.check_output([tmp_path / name], env={**os.environ, "MUTANT_FORMAT": "bf16", **switches})

    right = output("plain")
    assert output("mutated") == right
    unchanged = [m for number, m in mutants.items() if output("mutated", MUTANT=str(number)) == right]
    assert [mutant.change.words for mutant in unchanged] == ["+ 4 is one more"]  # 5 and 6 halve, upwards, alike


def test_the_sample_is_of_portable_code_and_grows_by_adding():
    few, more = (sites.sample(ROOT / "kernels", count, 0) for count in (5, 10))
    assert (len(few), len(more)) == (30, 60)
    assert set(few) < set(more)
    assert not [file for file in sites.portable_files(ROOT / "kernels") if "sm90" in file or "faulty" in file]
