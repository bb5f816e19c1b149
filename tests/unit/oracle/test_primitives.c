/* Element-wise functions carry an operand's error soundly and tightly, and columns move with their budgets. */
#include "toy.h"

static ug_val to_the_hundredth(ug_ref *r, ug_val x)
{
    return ug_pow(r, x, ug_constant(r, 100));
}

static ug_val power_of_ten(ug_ref *r, ug_val x)
{
    return ug_pow(r, ug_constant(r, 10), x);
}

static double hundredth(double x)
{
    return pow(x, 100);
}

static const struct function {
    ug_val (*formula)(ug_ref *, ug_val);
    double (*libm)(double);
    double low, high;
} functions[] =
    {
        {ug_sqrt, sqrt, 1e-3, 9}, {ug_erf, erf, -4, 4},         {ug_sin, sin, -40, 40},
        {ug_cos, cos, -40, 40},   {power_of_ten, exp10, -9, 9}, {to_the_hundredth, hundredth, 0.5, 1.5},
},
  *tried;

static ug_val of_rounded(ug_ref *r, ug_val x)
{
    return tried->formula(r, ug_may_round(r, 0, x));
}

TEST(a_rounded_operand_uses_most_of_the_budget_and_no_more)
{
    enum { COUNT = 997 };
    for (tried = functions; tried < functions + UG_COUNT(functions); tried++) {
        for (ug_engine_choice engine = UG_MPFR; engine <= UG_FAST; engine++) {
            sample *s = toy(of_rounded, UG_F32, 1, COUNT);
            for (int i = 0; i < COUNT; i++)
                ug_tensor_set(&s->inputs[X], i, tried->low + (tried->high - tried->low) * i / COUNT);
            evaluate(s, engine);
            int tight = 0;
            for (int i = 0; i < COUNT; i++) {
                const double x = ug_tensor_get(&s->inputs[X], i), exact = exact_of(s, "y", i);
                const double error = fabs(tried->libm(ug_round_to(x, UG_BF16)) - exact);
                assert_near(exact, tried->libm(x), 1e-14 * fabs(exact));
                assert_true(error <= budget_of(s, "y", i));
                tight += error > 0.6 * budget_of(s, "y", i);
            }
            assert_true(tight > COUNT / 2);
            sample_free(s);
        }
    }
}

static double budget_at(ug_val (*formula)(ug_ref *, ug_val), double x)
{
    sample *s = toy(formula, UG_F32, 1, 1);
    set_values(s, "x", &x);
    evaluate(s, UG_MPFR);
    const double budget = budget_of(s, "y", 0);
    sample_free(s);
    return budget;
}

static ug_val to_the_first(ug_ref *r, ug_val x)
{
    return ug_pow(r, x, ug_constant(r, 1));
}

TEST(zero_is_no_pole_of_a_root_or_a_power)
{
    assert_near(budget_at(ug_sqrt, 0), 0x1p-63, 0x1p-70); /* the root of what may be flushed */
    assert_true(budget_at(to_the_first, 0) < 0x1p-120 && budget_at(to_the_hundredth, 0) < 0x1p-120);
    assert_true(isinf(budget_at(ug_sqrt, -1)) && isinf(budget_at(to_the_hundredth, -1)));
}

enum { WIDE = 1400, KEPT = 200 }; /* several strips */

/* Of the columns before the last KEPT, neighbours change places, and those that were odd may round. */
static ug_val swapped(ug_ref *r, ug_val x)
{
    const int64_t pairs = (WIDE - KEPT) / 2;
    ug_val odd = ug_columns(r, ug_may_round(r, 0, x), 1, pairs, 2), even = ug_columns(r, x, 0, pairs, 2);
    return ug_join(r, ug_interleave(r, odd, even), ug_iota(r, KEPT));
}

TEST(columns_move_with_their_budgets)
{
    for (ug_engine_choice engine = UG_MPFR; engine <= UG_FAST; engine++) {
        sample *s = toy(swapped, UG_F32, 3, WIDE);
        evaluate(s, engine);
        for (int64_t i = 0; i < 3 * WIDE; i++) {
            const int64_t kept = i % WIDE - (WIDE - KEPT);
            const double x = kept >= 0 ? (double)kept : ug_tensor_get(&s->inputs[X], i ^ 1);
            assert_near(exact_of(s, "y", i), x, 0);
            assert_near(budget_of(s, "y", i), kept >= 0 || i % 2 ? 0 : fabs(ug_round_to(x, UG_BF16) - x), 1e-7);
        }
        sample_free(s);
    }
}

static ug_val past_the_end(ug_ref *r, ug_val x)
{
    return ug_columns(r, x, 1, 3, 2);
}

static ug_val uneven(ug_ref *r, ug_val x)
{
    return ug_interleave(r, x, ug_iota(r, 2));
}

TEST(columns_that_do_not_fit_are_a_mistake)
{
    for (int i = 0; i < 2; i++) {
        sample *s = toy(i ? uneven : past_the_end, UG_F32, 1, 5);
        ug_error error;
        assert_false(ug_judge(&s->trial, &s->candidate, 1, &error));
        assert_contains(error.message, i ? "5 columns cannot alternate with 2" : "no 3 columns from 1 in steps of 2");
        sample_free(s);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rounded_operand_uses_most_of_the_budget_and_no_more),
        cmocka_unit_test(zero_is_no_pole_of_a_root_or_a_power),
        cmocka_unit_test(columns_move_with_their_budgets),
        cmocka_unit_test(columns_that_do_not_fit_are_a_mistake),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
