/* The truth: every operation correctly rounded to UG_PRECISION bits. */
#include "oracle/engine.h"
#include "oracle/oracle.h"

static void compute(ug_function f, mpfr_ptr out, mpfr_srcptr a, mpfr_srcptr b)
{
    switch (f) {
    case UG_ADD:
        mpfr_add(out, a, b, MPFR_RNDN);
        break;
    case UG_SUB:
        mpfr_sub(out, a, b, MPFR_RNDN);
        break;
    case UG_MUL:
        mpfr_mul(out, a, b, MPFR_RNDN);
        break;
    case UG_DIV:
        mpfr_div(out, a, b, MPFR_RNDN);
        break;
    case UG_EXP:
        mpfr_exp(out, a, MPFR_RNDN);
        break;
    case UG_LOG:
        mpfr_log(out, a, MPFR_RNDN);
        break;
    case UG_TANH:
        mpfr_tanh(out, a, MPFR_RNDN);
        break;
    case UG_SIGMOID:
        mpfr_neg(out, a, MPFR_RNDN);
        mpfr_exp(out, out, MPFR_RNDN);
        mpfr_add_ui(out, out, 1, MPFR_RNDN);
        mpfr_ui_div(out, 1, out, MPFR_RNDN);
        break;
    case UG_RSQRT:
        mpfr_rec_sqrt(out, a, MPFR_RNDN);
        break;
    case UG_SQRT:
        mpfr_sqrt(out, a, MPFR_RNDN);
        break;
    case UG_POW:
        mpfr_pow(out, a, b, MPFR_RNDN);
        break;
    case UG_ERF:
        mpfr_erf(out, a, MPFR_RNDN);
        break;
    case UG_SIN:
        mpfr_sin(out, a, MPFR_RNDN);
        break;
    case UG_COS:
        mpfr_cos(out, a, MPFR_RNDN);
        break;
    }
}

static void apply(ug_function f, const ug_strip *out, const ug_strip *a, const ug_strip *b, int64_t n)
{
    for (int64_t i = 0; i < n; i++) {
        compute(f, out->exact + i, a->exact + i, b->exact + i);
        out->value[i] = mpfr_get_d(out->exact + i, MPFR_RNDN);
    }
}

static void sum(const ug_strip *total, const ug_strip *x, int64_t n)
{
    for (int64_t i = 0; i < n; i++)
        mpfr_add(total->exact, total->exact, x->exact + i, MPFR_RNDN);
    total->value[0] = mpfr_get_d(total->exact, MPFR_RNDN);
}

const ug_engine ug_mpfr_engine = {"mpfr", true, apply, sum};

const char *ug_mpfr_version(void)
{
    return mpfr_get_version();
}
