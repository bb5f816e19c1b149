/* Gathered rows keep their budgets, and a sum of values admits every order and little more. */
#include "toy.h"

#include <ulpgate/gather.h>

enum { TERMS = 5, COUNT = 300, TO_BF16 = 0 };

/* Of two rows: the second, rounded, over the first. */
static ug_val swapped(ug_ref *r, ug_val x)
{
    static const int64_t rows[] = {1, 0};
    const ug_val parts[] = {ug_gather(r, ug_may_round(r, TO_BF16, x), rows, 1), ug_gather(r, x, rows + 1, 1)};
    return ug_stack(r, parts, 2);
}

TEST(rows_move_with_their_budgets)
{
    for (ug_engine_choice engine = UG_MPFR; engine <= UG_FAST; engine++) {
        sample *s = toy(swapped, UG_F32, 2, COUNT);
        evaluate(s, engine);
        for (int i = 0; i < COUNT; i++) {
            const double second = ug_tensor_get(&s->inputs[X], COUNT + i);
            assert_near(exact_of(s, "y", i), second, 0);
            assert_near(budget_of(s, "y", i), fabs(ug_round_to(second, UG_BF16) - second), 0x1p-20);
            assert_near(exact_of(s, "y", COUNT + i), ug_tensor_get(&s->inputs[X], i), 0);
            assert_near(budget_of(s, "y", COUNT + i), 0, 0);
        }
        sample_free(s);
    }
}

static int sum_point;

/* Each column adds itself and the next few, starting over past the last. */
static ug_val window_sum(ug_ref *r, ug_val x)
{
    ug_val twice = ug_join(r, x, x), terms[TERMS];
    for (int i = 0; i < TERMS; i++)
        terms[i] = ug_columns(r, twice, i, COUNT, 1);
    return ug_sum_of(r, terms, TERMS, sum_point);
}

/* A chain in the order that `code` stands for, among the 120. */
static double chain(const sample *s, int col, int code, ug_dtype partial)
{
    int left[TERMS] = {0, 1, 2, 3, 4};
    double sum = 0;
    for (int count = TERMS; count > 0; code /= count--) {
        sum = (float)(sum + ug_tensor_get(&s->inputs[X], (col + left[code % count]) % COUNT));
        sum = count > 1 && count < TERMS ? ug_round_to(sum, partial) : sum;
        left[code % count] = left[count - 1];
    }
    return sum;
}

TEST(a_sum_admits_every_order_and_little_more)
{
    for (sum_point = UG_NO_POINT; sum_point <= TO_BF16; sum_point++) {
        sample *s = toy(window_sum, UG_F32, 1, COUNT);
        for (int i = 0; i < COUNT; i += 3)
            ug_tensor_set(&s->inputs[X], i, -ldexp(ug_tensor_get(&s->inputs[X], i), i % 7));
        evaluate(s, UG_MPFR);
        double most_used = 0;
        for (int col = 0; col < COUNT; col++) {
            for (int code = 0; code < 120; code++) {
                const double sum = chain(s, col, code, sum_point == TO_BF16 ? UG_BF16 : UG_F32);
                most_used = fmax(most_used, fabs(sum - exact_of(s, "y", col)) / budget_of(s, "y", col));
            }
        }
        assert_true(most_used > 0.6 && most_used <= 1);
        sample_free(s);
    }
}

static ug_val past_the_last_row(ug_ref *r, ug_val x)
{
    static const int64_t row = 2;
    return ug_gather(r, x, &row, 1);
}

static ug_val past_the_last_element(ug_ref *r, ug_val x)
{
    ug_expect_lattice(r, Y, (ug_span){0, 2}, (ug_lattice){1, 1, 2, 3}, x);
    return x;
}

static void assert_mistake(ug_val (*formula)(ug_ref *, ug_val), const char *message)
{
    ug_error error;
    sample *s = toy(formula, UG_F32, 2, 3);
    assert_false(ug_evaluate(&s->trial, s->exact, s->budgets, &error));
    assert_contains(error.message, message);
    sample_free(s);
}

TEST(a_place_out_of_range_is_a_mistake)
{
    assert_mistake(past_the_last_row, "there is no row 2 among 2");
    assert_mistake(past_the_last_element, "y has no such lattice");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_move_with_their_budgets),
        cmocka_unit_test(a_sum_admits_every_order_and_little_more),
        cmocka_unit_test(a_place_out_of_range_is_a_mistake),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
