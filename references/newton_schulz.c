/* Muon's orthogonalisation. From X = x / (|x| + eps), each step with its triple (a, b, c) takes
 *
 *     A = X X'        B = b A + c A A        X = a X + B X
 *
 * For a tall matrix A = X' X and the last product is X B', which is the same as transposing before and after.
 * Budgets soon outgrow X, so only one step is judged by them, and more by norm. */
#include <ulpgate/reference.h>

#include <math.h>
#include <stdlib.h>

enum { ROWS, COLS, STEPS, COEFFICIENTS, FIRST_STEP, TRIPLES, NORMALIZE, EPS };
enum { X, ABC, Y };
enum { AT_NORM, AT_X, AT_A, AT_B, AT_TERMS, AT_OPERANDS, AT_TF32 };
enum { QUINTIC, SIMPLE };

static const ug_param params[] = {
    [ROWS] = {"rows", UG_DIM},
    [COLS] = {"cols", UG_DIM},
    [STEPS] = {"steps", UG_INT, 5, "0 and 1 are judged by element budgets; more, statistically"},
    [COEFFICIENTS] = {"coefficients", UG_CHOICE, QUINTIC, "a cycle of five triples, or Muon's one",
                      (const char *const[]){"quintic", "simple", NULL}},
    [FIRST_STEP] = {"first_step", UG_INT, 0, "where in the cycle to start, so that a later step can be judged alone"},
    [TRIPLES] = {"triples", UG_INT, 0, "if not 0, the cycle is the rows of abc"},
    [NORMALIZE] = {"normalize", UG_BOOL, true, "first divide by the Frobenius norm"},
    [EPS] = {"eps", UG_FLOAT, 1e-7, "added to that norm"},
    {0},
};

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_T, "rows cols"},
    [ABC] = {"abc", UG_INPUT, UG_F32, "triples 3"},
    [Y] = {"y", UG_OUTPUT, UG_T, "rows cols"},
    {0},
};

static const ug_link links[] = {{"triples", "abc"}, {0}};

static const ug_point points[] = {
    [AT_NORM] = {"norm", "the norm, and norm + eps"},
    [AT_X] = {"X", "each iterate"},
    [AT_A] = {"A", "X X'"},
    [AT_B] = {"B", "b A + c A A"},
    [AT_TERMS] = {"terms", "b A, c A, c A A, a X and B X"},
    [AT_OPERANDS] = {"operands", "X, A and B, as a product reads them"},
    [AT_TF32] = {"cut_operands", "the same, which may also be truncated"},
    {0},
};

static const char *needs_f32(const ug_case *c)
{
    return c->dtype == UG_F32 ? NULL : "bf16_operands is for f32";
}

static const ug_contract contracts[] = {
    {"eager",
     "Muon as it is written, each operation rounded to T",
     {[AT_NORM] = UG_T, [AT_X] = UG_T, [AT_A] = UG_T, [AT_B] = UG_T, [AT_TERMS] = UG_T}},
    {"fused", "each sum in a product's epilogue, as by addmm", {[AT_X] = UG_T, [AT_A] = UG_T, [AT_B] = UG_T}},
    {"bf16_operands",
     "as fused, in f32 on tensor cores",
     {[AT_X] = UG_T, [AT_A] = UG_T, [AT_B] = UG_T, [AT_OPERANDS] = UG_BF16, [AT_TF32] = UG_TF32},
     needs_f32},
    {0},
};

typedef struct triple {
    double a, b, c;
} triple;

static triple named_triple(int64_t coefficients, int64_t step)
{
    static const triple quintic[] = {{4.0848, -6.8946, 2.9270},
                                     {3.9505, -6.3029, 2.6377},
                                     {3.7418, -5.5913, 2.3037},
                                     {2.8769, -3.1427, 1.2046},
                                     {2.8366, -3.0525, 1.2012}};
    return coefficients == SIMPLE ? (triple){3.4445, -4.7750, 2.0315} : quintic[step % UG_COUNT(quintic)];
}

static triple triple_at(const ug_ref *r, int64_t step)
{
    const ug_case *c = ug_case_in(r);
    const ug_tensor *abc = ug_input(r, ABC);
    step += ug_int(c, FIRST_STEP);
    if (!ug_present(abc))
        return named_triple(ug_int(c, COEFFICIENTS), step);
    const int64_t first = step % ug_int(c, TRIPLES) * 3;
    return (triple){ug_tensor_get(abc, first), ug_tensor_get(abc, first + 1), ug_tensor_get(abc, first + 2)};
}

static bool is_tall(const ug_case *c)
{
    return ug_int(c, ROWS) > ug_int(c, COLS);
}

static int64_t short_side(const ug_case *c)
{
    return ug_int(c, is_tall(c) ? COLS : ROWS);
}

static int64_t long_side(const ug_case *c)
{
    return ug_int(c, is_tall(c) ? ROWS : COLS);
}

/* The tables of a value: as sums read it, and as products do. Under most contracts they are one. */
typedef struct matrix {
    ug_val whole, operand;
} matrix;

typedef struct iteration {
    ug_val squares, norm;
    matrix x, a, b, next; /* with no `next`, the new X is y */
    triple k;
} iteration;

static matrix new_matrix(ug_ref *r, int64_t rows, int64_t cols)
{
    ug_val whole = ug_table(r, rows, cols);
    return (matrix){whole, ug_allows(r, AT_OPERANDS) ? ug_table(r, rows, cols) : whole};
}

static void keep(ug_ref *r, matrix m, ug_span rows, int point, ug_val x)
{
    x = ug_may_round(r, point, x);
    ug_keep(r, m.whole, rows, x);
    if (m.operand != m.whole)
        ug_keep(r, m.operand, rows, ug_may_round(r, AT_OPERANDS, x));
}

static void keep_iterate(ug_ref *r, ug_span rows, ug_val x)
{
    const iteration *it = ug_context(r);
    if (it->next.whole)
        keep(r, it->next, rows, AT_X, x);
    else
        ug_expect(r, Y, rows, x);
}

static ug_val times(ug_ref *r, double factor, ug_val x)
{
    return ug_mul(r, ug_constant(r, factor), x);
}

static ug_val term(ug_ref *r, ug_val x)
{
    return ug_may_round(r, AT_TERMS, x);
}

static void sum_squares(ug_ref *r, ug_span rows)
{
    ug_val x = ug_load(r, X, rows);
    ug_keep(r, ((const iteration *)ug_context(r))->squares, rows, ug_row_sum(r, ug_mul(r, x, x)));
}

static double usual_depth(double terms)
{
    return fmin(terms - 1, 4 * sqrt(terms));
}

/* To a kernel the squares are one sum, so the rows' sums get the depth that is left of it. */
static void find_norm(ug_ref *r, ug_span one)
{
    const iteration *it = ug_context(r);
    const double rows = ug_case_in(r)->params[ROWS], cols = ug_case_in(r)->params[COLS];
    ug_val sums = ug_transpose(r, ug_rows(r, it->squares, UG_ALL));
    ug_val sum = ug_row_sum_within(r, sums, usual_depth(rows * cols) - usual_depth(cols), UG_NO_POINT);
    ug_val norm = ug_add(r, ug_may_round(r, AT_NORM, ug_sqrt(r, sum)), ug_constant(r, ug_case_in(r)->params[EPS]));
    ug_keep(r, it->norm, one, ug_shared(r, ug_may_round(r, AT_NORM, norm)));
}

static void start(ug_ref *r, ug_span rows)
{
    const iteration *it = ug_context(r);
    ug_val x = ug_load(r, X, rows);
    keep_iterate(r, rows, it->norm ? ug_div(r, x, ug_rows(r, it->norm, UG_ALL)) : x);
}

static ug_val product(ug_ref *r, ug_val left, ug_val right, int64_t terms)
{
    return ug_matmul_within(r, left, right, terms, AT_TF32);
}

/* A BLAS may start its accumulator from the linear term, which then passes through each addition, and those may
 * truncate. So the product has one term more than the short side. */
static ug_val plus(ug_ref *r, ug_val linear, ug_val product)
{
    const int64_t terms = short_side(ug_case_in(r));
    return ug_add(r, ug_reworked(r, term(r, linear), (int)(2 * terms)), term(r, product));
}

static void form_a(ug_ref *r, ug_span rows)
{
    const iteration *it = ug_context(r);
    ug_val x = ug_rows(r, it->x.operand, UG_ALL), wide = is_tall(ug_case_in(r)) ? ug_transpose(r, x) : x;
    keep(r, it->a, rows, AT_A, product(r, ug_rows(r, wide, rows), ug_transpose(r, wide), long_side(ug_case_in(r))));
}

/* Python reads c * A @ A as (c * A) @ A. */
static void form_b(ug_ref *r, ug_span rows)
{
    const iteration *it = ug_context(r);
    const int64_t terms = short_side(ug_case_in(r)) + 1;
    ug_val left = ug_rows(r, it->a.operand, rows), right = ug_rows(r, it->a.operand, UG_ALL);
    ug_val square = ug_allows(r, AT_TERMS) ? product(r, term(r, times(r, it->k.c, left)), right, terms)
                                           : times(r, it->k.c, product(r, left, right, terms));
    ug_val linear = times(r, it->k.b, ug_rows(r, it->a.whole, rows));
    keep(r, it->b, rows, AT_B, plus(r, linear, square));
}

static void form_x(ug_ref *r, ug_span rows)
{
    const iteration *it = ug_context(r);
    const bool tall = is_tall(ug_case_in(r));
    ug_val left = ug_rows(r, (tall ? it->x : it->b).operand, rows);
    ug_val right = tall ? ug_transpose(r, it->b.operand) : ug_rows(r, it->x.operand, UG_ALL);
    ug_val linear = times(r, it->k.a, ug_rows(r, it->x.whole, rows));
    keep_iterate(r, rows, plus(r, linear, product(r, left, right, short_side(ug_case_in(r)) + 1)));
}

static void take_step(ug_ref *r, const ug_case *c, const iteration *it)
{
    const int64_t k = short_side(c);
    ug_product_stage(r, (ug_workload){k, k, c->params[ROWS] * c->params[COLS]}, form_a, it);
    ug_product_stage(r, (ug_workload){k, k, (double)k * (double)k}, form_b, it);
    ug_product_stage(r, (ug_workload){ug_int(c, ROWS), ug_int(c, COLS), (double)k * c->params[COLS]}, form_x, it);
}

static void reference(ug_ref *r, const ug_case *c)
{
    const int64_t rows = ug_int(c, ROWS), cols = ug_int(c, COLS), steps = ug_int(c, STEPS), span = 1024 / cols + 1;
    iteration it = {0};
    if (ug_int(c, NORMALIZE)) {
        it.squares = ug_table(r, rows, 1);
        it.norm = ug_table(r, 1, 1);
        ug_stage(r, rows, span, sum_squares, &it);
        ug_stage(r, 1, 1, find_norm, &it);
    }
    if (steps > 0) {
        it.next = new_matrix(r, rows, cols);
        it.a = new_matrix(r, short_side(c), short_side(c));
        it.b = new_matrix(r, short_side(c), short_side(c));
    }
    ug_stage(r, rows, span, start, &it);
    for (int64_t step = 0; step < steps; step++) {
        const matrix spare = it.x;
        it.x = it.next;
        it.next = step == steps - 1 ? (matrix){0} : spare.whole ? spare : new_matrix(r, rows, cols);
        it.k = triple_at(r, step);
        take_step(r, c, &it);
    }
}

static double effort(const ug_case *c)
{
    const double k = (double)short_side(c);
    return c->params[STEPS] * k * k * (2 * (double)long_side(c) + k) / 100;
}

static bool by_norm(const ug_case *c)
{
    return ug_int(c, STEPS) > 1;
}

static int64_t extent(const ug_case *c, const char *axis)
{
    (void)c;
    (void)axis;
    return 3;
}

static bool check_params(const ug_case *c, ug_error *error)
{
    static const int not_negative[] = {STEPS, FIRST_STEP, EPS};
    for (const int *p = not_negative; p < not_negative + UG_COUNT(not_negative); p++)
        if (c->params[*p] < 0)
            return ug_fail(error, "%s must not be negative, but is %g", params[*p].name, c->params[*p]);
    return c->dtype != UG_F16 || ug_fail(error, "newton_schulz is for bf16 and f32, not f16");
}

/* A and A A are symmetric, so half of each suffices. */
static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    const double k = (double)short_side(c), l = (double)long_side(c);
    return (ug_work){2 * (double)ug_tensor_bytes(&inputs[X]), c->params[STEPS] * (3 * k * k * l + k * k * k)};
}

/* A caller's own triples: the quintic cycle backwards. */
static triple pattern_triple(const ug_case *c, int64_t step)
{
    if (ug_int(c, TRIPLES) == 0)
        return named_triple(ug_int(c, COEFFICIENTS), step);
    return named_triple(QUINTIC, 4 - step % ug_int(c, TRIPLES) % 5);
}

static void zeros(ug_inputs *in, const ug_case *c)
{
    for (int64_t row = 0; row < ug_int(c, TRIPLES); row++) {
        const triple k = pattern_triple(c, row);
        ug_put(in, ABC, row, 0, k.a);
        ug_put(in, ABC, row, 1, k.b);
        ug_put(in, ABC, row, 2, k.c);
    }
}

/* The largest singular value is about the deviation times sqrt(rows) + sqrt(cols), and stays under 1. */
static void normal(ug_inputs *in, const ug_case *c)
{
    zeros(in, c);
    ug_fill_normal(in, X, 0, 0.9 / (sqrt(c->params[ROWS]) + sqrt(c->params[COLS]) + 4));
}

static const char *needs_eps(const ug_case *c)
{
    return !ug_int(c, NORMALIZE) || c->params[EPS] >= 0x1p-40 ? NULL : "it needs an eps of at least 2^-40";
}

static const char *needs_norm(const ug_case *c)
{
    return ug_int(c, NORMALIZE) ? needs_eps(c) : "it needs normalize";
}

static void near_eps(ug_inputs *in, const ug_case *c)
{
    zeros(in, c);
    ug_fill_normal(in, X, 0, c->params[EPS] / sqrt(c->params[ROWS] * c->params[COLS]));
}

static const char *needs_budgets(const ug_case *c)
{
    return by_norm(c) ? "over several steps its rounding noise grows too much to judge" : NULL;
}

static void sparse(ug_inputs *in, const ug_case *c)
{
    const int64_t k = short_side(c), l = long_side(c);
    zeros(in, c);
    for (int64_t line = 0; line < k; line++) {
        const int64_t places[] = {ug_edge(in, l, line), ug_edge(in, l, line + 1), ug_draw(in, l)};
        for (int i = 0; i < UG_COUNT(places); i++)
            ug_put(in, X, is_tall(c) ? places[i] : line, is_tall(c) ? line : places[i], i == 1 ? -0.25 : 0.5);
    }
}

/* The patterns below are worked out in f64, as a wide matrix with room for its A and B. */
typedef struct draft {
    int64_t k, l;
    double *x, *next, *a, *b;
} draft;

static const char *needs_few_elements(const ug_case *c)
{
    const double k = (double)short_side(c), work = k * k * (double)long_side(c) * (c->params[FIRST_STEP] + 1);
    return work <= 0x1p28 && c->params[ROWS] * c->params[COLS] <= 0x1p22 ? NULL : "it is too large to work out";
}

static void make_draft(ug_inputs *in, const ug_case *c, void (*work_out)(ug_inputs *, const ug_case *, draft *))
{
    const int64_t k = short_side(c), l = long_side(c);
    double *room = calloc((size_t)(2 * k * (l + k)), sizeof *room);
    if (!room)
        abort();
    draft d = {k, l, room, room + k * l, room + 2 * k * l, room + 2 * k * l + k * k};
    normal(in, c);
    for (int64_t i = 0; i < k * l; i++)
        d.x[i] = is_tall(c) ? ug_get(in, X, i % l, i / l) : ug_get(in, X, i / l, i % l);
    work_out(in, c, &d);
    for (int64_t i = 0; i < k * l; i++)
        ug_put(in, X, is_tall(c) ? i % l : i / l, is_tall(c) ? i / l : i % l, d.x[i]);
    free(room);
}

static double dot(const double *a, const double *b, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void add_multiple(double *to, double factor, const double *x, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] += factor * x[i];
}

static void scale(double *x, double factor, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        x[i] *= factor;
}

/* X = B X. */
static void mix_rows(draft *d)
{
    double *mixed = d->next;
    scale(mixed, 0, d->k * d->l);
    for (int64_t i = 0; i < d->k * d->k; i++)
        add_multiple(mixed + i / d->k * d->l, d->b[i], d->x + i % d->k * d->l, d->l);
    d->next = d->x;
    d->x = mixed;
}

static void iterate_draft(ug_inputs *in, const ug_case *c, draft *d)
{
    (void)in;
    const int64_t k = d->k, l = d->l;
    scale(d->x, 1 / sqrt(dot(d->x, d->x, k * l)), k * l);
    for (int64_t step = 0; step < ug_int(c, FIRST_STEP); step++) {
        const triple t = pattern_triple(c, step);
        for (int64_t i = 0; i < k * k; i++)
            d->a[i] = dot(d->x + i / k * l, d->x + i % k * l, l);
        for (int64_t i = 0; i < k * k; i++)
            d->b[i] = t.a * (i / k == i % k) + t.b * d->a[i] + t.c * dot(d->a + i / k * k, d->a + i % k * k, k);
        mix_rows(d);
    }
}

/* Gram-Schmidt. */
static void make_orthonormal(double *x, int64_t rows, int64_t cols)
{
    for (double *row = x; row < x + rows * cols; row += cols) {
        for (const double *earlier = x; earlier < row; earlier += cols)
            add_multiple(row, -dot(row, earlier, cols), earlier, cols);
        const double norm = sqrt(dot(row, row, cols));
        scale(row, norm > 0 ? 1 / norm : 0, cols);
    }
}

/* U S V', with seeded U and V, and `rank` singular values from 0.9 down to 0.1. */
static void set_singular_values(ug_inputs *in, draft *d, int64_t rank)
{
    for (int64_t i = 0; i < d->k * d->k; i++)
        d->b[i] = (double)ug_draw(in, 1 << 20) - 0x1p19;
    make_orthonormal(d->b, d->k, d->k);
    make_orthonormal(d->x, d->k, d->l);
    for (int64_t i = 0; i < d->k; i++)
        scale(d->x + i * d->l, i < rank ? 0.9 - 0.8 * (double)i / fmax((double)rank - 1, 1) : 0, d->l);
    mix_rows(d);
}

static void spread_draft(ug_inputs *in, const ug_case *c, draft *d)
{
    set_singular_values(in, d, short_side(c));
}

static void rank4_draft(ug_inputs *in, const ug_case *c, draft *d)
{
    (void)c;
    set_singular_values(in, d, 4);
}

static void iterate(ug_inputs *in, const ug_case *c)
{
    make_draft(in, c, iterate_draft);
}

static void spread(ug_inputs *in, const ug_case *c)
{
    make_draft(in, c, spread_draft);
}

static void rank4(ug_inputs *in, const ug_case *c)
{
    make_draft(in, c, rank4_draft);
}

static const char *needs_small_step(const ug_case *c)
{
    return by_norm(c) ? needs_budgets(c) : needs_few_elements(c);
}

static const ug_pattern patterns[] = {
    {"normal", "Gaussian, with singular values below 1", normal, true},
    {"iterate", "what first_step exact steps make of that, normalised", iterate, false, needs_few_elements},
    {"spread", "singular values spread over [0.1, 0.9]", spread, false, needs_few_elements},
    {"rank4", "four of those, and the rest 0; for one step", rank4, false, needs_small_step},
    {"sparse", "three terms in each line, at tile edges and seeded places; for one step", sparse, false, needs_budgets},
    {"near_eps", "the norm is near eps, so a wrong eps shows", near_eps, false, needs_norm},
    {"zeros", "x is 0, and so is y", zeros, false, needs_eps},
    {0},
};

const ug_op ug_op_newton_schulz = {
    .size = sizeof(ug_op),
    .name = "newton_schulz",
    .doc = "Muon's orthogonalisation: each step turns every singular value s into a s + b s^3 + c s^5",
    .params = params,
    .tensors = tensors,
    .points = points,
    .contracts = contracts,
    .patterns = patterns,
    .extent = extent,
    .check_params = check_params,
    .floor = least_work,
    .reference = reference,
    .links = links,
    .effort = effort,
    .by_norm = by_norm,
};
