"""newton_schulz's two checks, on kernels that NumPy emulates."""

import ml_dtypes
import numpy as np
import pytest
import ulpgate

BF16, F32 = ml_dtypes.bfloat16, np.float32
QUINTIC = [
    (4.0848, -6.8946, 2.9270),
    (3.9505, -6.3029, 2.6377),
    (3.7418, -5.5913, 2.3037),
    (2.8769, -3.1427, 1.2046),
    (2.8366, -3.0525, 1.2012),
]
SIMPLE = [(3.4445, -4.7750, 2.0315)] * 5


def nearest(x):
    return np.asarray(x, F32).astype(BF16).astype(F32)


def truncated(x, bits=16):
    return (np.asarray(x, F32).view(np.uint32) >> bits << bits).view(F32)


def kept(x):
    return x


def kernel(x, triples=QUINTIC, *, normalize=True, store=nearest, term=nearest, operand=kept, eps=1e-7):
    """As `eager`; with term=kept, as `fused`."""
    wide = (x.T if len(x) > x.shape[1] else x).astype(F32)
    if normalize:
        wide = store(wide / term(term(np.linalg.norm(wide)) + F32(eps)))
    for a, b, c in triples:
        gram = store(operand(wide) @ operand(wide).T)
        square = operand(gram) @ operand(gram) * c if term is kept else term(c * gram) @ gram
        mix = store(term(b * gram) + term(square))
        wide = store(term(a * wide) + term(operand(mix) @ operand(wide)))
    return (wide.T if len(x) > x.shape[1] else wide).astype(x.dtype)


def gaussian(rows=32, cols=96, dtype=BF16):
    return np.random.default_rng(rows).normal(size=(rows, cols)).astype(dtype)


def check(x, y, **options):
    return ulpgate.check("newton_schulz", x=x, y=y, **{"oracle": "fast", **options})


@pytest.mark.parametrize("oracle", ["mpfr", "fast"])
@pytest.mark.parametrize("shape", [(5, 9), (9, 5)])
def test_the_reference_is_the_polynomial_of_the_singular_values(shape, oracle):
    x = gaussian(*shape, F32)
    u, values, v = np.linalg.svd(x / (np.linalg.norm(x.astype(float)) + 1e-7), full_matrices=False)
    for a, b, c in QUINTIC:
        values = a * values + b * values**3 + c * values**5
    assert check(x, (u * values @ v).astype(F32), oracle=oracle).outputs["y"].share_rounded == 1
    assert check(x, (u @ v).astype(F32), oracle=oracle).verdict == "fail", "the polar factor is not the answer"


@pytest.mark.parametrize("step", range(5))
def test_one_step_is_judged_by_element_budgets(step):
    x = kernel(gaussian(dtype=F32), QUINTIC[:step], store=kept, term=kept).astype(BF16)

    def judged(contract, **how):
        y = kernel(x, [QUINTIC[step]], normalize=False, **how)
        return check(x, y, steps=1, first_step=step, normalize=False, contract=contract)

    eager = judged("eager")
    assert (eager.verdict, np.isnan(eager.outputs["y"].norm_allowed)) == ("pass", True)
    assert judged("eager", term=kept)
    assert judged("fused", term=kept)
    if step == 0:
        assert judged("fused").admitted_by == ("eager",)
        assert judged("eager", store=truncated, term=truncated).verdict == "fail"


def test_normalisation_alone():
    x = (gaussian(dtype=F32) * 2e-9).astype(BF16)
    assert check(x, kernel(x, []), steps=0)
    assert check(x, kernel(x, [], term=kept), steps=0, contract="fused")
    assert not check(x, kernel(x, [], eps=0), steps=0)


@pytest.mark.parametrize("cut", [nearest, lambda x: truncated(x, 13)])
def test_f32_on_tensor_cores_needs_its_own_contract(cut):
    x = gaussian(dtype=F32)
    for triples in QUINTIC[:1], QUINTIC:
        assert check(x, kernel(x, triples, store=kept, term=kept), steps=len(triples), contract="fused")
        result = check(x, kernel(x, triples, store=kept, term=kept, operand=cut), steps=len(triples))
        assert (result.verdict, result.admitted_by) == ("fail", ("bf16_operands",))


def test_several_steps_are_judged_statistically_and_say_so():
    x = gaussian(64, 256)
    eager, short = check(x, kernel(x), threads=1), check(x, kernel(x, QUINTIC[:4]), threads=2)
    assert (eager.verdict, short.verdict) == ("pass", "fail")
    assert 0.04 < eager.outputs["y"].norm_allowed == short.outputs["y"].norm_allowed < 0.06
    assert eager.budget_used == eager.outputs["y"].norm_error / eager.outputs["y"].norm_allowed
    assert "statistical" in str(eager)
    assert "statistical" in short.reason


def test_the_coefficients_may_be_named_or_given():
    x = gaussian(48, 16)
    y = kernel(x, SIMPLE, term=kept)
    assert check(x, y, coefficients="simple", contract="fused")
    assert not check(x, y, contract="fused")
    assert check(x, kernel(x, QUINTIC[2::-1]), steps=3, abc=F32(QUINTIC[2::-1]))
    assert not check(x, kernel(x, QUINTIC[:3]), steps=3, abc=F32(QUINTIC[2::-1]))


def test_one_nan_fails_a_norm():
    x = gaussian(16, 48)
    y = kernel(x)
    y[3, 4] = np.nan
    result = check(x, y)
    assert (result.verdict, result.outputs["y"].worst_index) == ("fail", (3, 4))


def test_noise_that_swamps_the_answer_is_undecided():
    x = (gaussian(32, 4, F32) @ gaussian(4, 96, F32)).astype(BF16)
    result = check(x, kernel(x))
    assert (result.verdict, result.coverage) == ("undecided", 0)
    assert result.outputs["y"].norm_allowed > 0.25
    diverging = gaussian(4, 6) * BF16(100)
    assert check(diverging, diverging, normalize=False).verdict == "undecided"


def test_zeros_must_stay_zeros():
    x = np.zeros((3, 5), BF16)
    assert check(x, x)
    assert check(x, x + BF16(1e-30)).verdict == "fail"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": -1}, "steps must not be negative"),
        ({"eps": -1.0}, "eps must not be negative"),
        ({"abc": F32([[1, 2]])}, r"it should be \[1, 3\]"),
        ({"contract": "bf16_operands"}, "is for f32"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        check(gaussian(2, 2), gaussian(2, 2), **options)
