/* Seeded properties: an honest evaluation in f32 stays within its budget, in whatever order it adds, however it
 * associates, and whichever of its contract's roundings it takes. */
#include "core/random.h"
#include "sample.h"

#include <stdlib.h>

#ifdef __SANITIZE_ADDRESS__
enum { TRIALS = 80, MOST_TERMS = 3000 }; /* these look for faults of memory, and are ten times as slow */
#else
enum { TRIALS = 400, MOST_TERMS = 3000 };
#endif

/* One kernel's habits, drawn from a seed. */
typedef struct habits {
    uint64_t key, draws;
    int order;
    ug_dtype narrow; /* T, or f32 where the contract allows no rounding */
} habits;

static int pick(habits *h, int count)
{
    return (int)(ug_random(h->key, h->draws++) % (uint64_t)count);
}

#define PICK(h, ...) (((const char *const[]){__VA_ARGS__})[pick(h, UG_COUNT(((const char *const[]){__VA_ARGS__})))])

static float to(ug_dtype dtype, float x)
{
    return (float)ug_round_to(x, dtype);
}

static float at(const sample *s, const char *name, int64_t index)
{
    return (float)ug_tensor_get(tensor_of(s, name), index);
}

static void put(const sample *s, const char *name, int64_t index, float value)
{
    ug_tensor_set(tensor_of(s, name), index, value);
}

static float param(const sample *s, const char *name)
{
    return (float)s->c.params[ug_find_param(s->c.op, name, &(ug_error){0})];
}

enum { TREE, LANES, BLOCKS, NUM_ORDERS };

/* Destroys the terms. */
static float add_up(float *terms, int64_t n, int order, ug_dtype dtype)
{
    const int64_t width = order == LANES ? 32 : order == BLOCKS ? (int64_t)ceil(sqrt((double)n)) : n;
    for (int64_t i = width; i < n; i++)
        terms[i % width] = to(dtype, terms[i % width] + terms[i]);
    n = UG_MIN(n, width);
    for (; order != BLOCKS && n > 1; n = (n + 1) / 2)
        for (int64_t i = 0; i < n / 2; i++)
            terms[i] = to(dtype, terms[i] + terms[n - 1 - i]);
    for (int64_t i = n - 1; i > 0; i--)
        terms[i - 1] = to(dtype, terms[i - 1] + terms[i]);
    return terms[0];
}

static void rms_norm(const sample *s, habits *h, bool native)
{
    static float terms[MOST_TERMS], rstds[MOST_TERMS];
    const int64_t rows = (int64_t)param(s, "rows"), hidden = (int64_t)param(s, "hidden");
    const ug_dtype stats = native ? h->narrow : UG_F32, normed = pick(h, 4) ? h->narrow : UG_F32;
    const ug_dtype d_normed = pick(h, 4) ? h->narrow : UG_F32, product = pick(h, 4) ? h->narrow : UG_F32;
    const bool cubed = pick(h, 2);
    for (int64_t row = 0, first = 0; row < rows; row++, first += hidden) {
        for (int64_t i = 0; i < hidden; i++)
            terms[i] = to(stats, at(s, "x", first + i) * at(s, "x", first + i));
        const float mean = to(stats, add_up(terms, hidden, native ? TREE : h->order, stats) * (1.0F / (float)hidden));
        const float r = rstds[row] = to(stats, 1 / sqrtf(to(stats, mean + to(stats, param(s, "eps")))));
        float m[MOST_TERMS];
        for (int64_t i = 0; i < hidden; i++) {
            const float w = to(stats, at(s, "weight", i) + param(s, "offset"));
            put(s, "y", first + i, to(normed, at(s, "x", first + i) * r) * w);
            m[i] = to(d_normed, at(s, "d_y", first + i) * w);
            terms[i] = m[i] * (cubed ? at(s, "x", first + i) : at(s, "x", first + i) * r);
        }
        const float pull = add_up(terms, hidden, h->order, UG_F32) / (float)hidden;
        for (int64_t i = 0; i < hidden; i++) {
            const float x = at(s, "x", first + i);
            put(s, "d_x", first + i, cubed ? r * m[i] - r * r * pull * r * x : r * fmaf(-x * r, pull, m[i]));
        }
    }
    for (int64_t i = 0; i < hidden; i++) {
        for (int64_t row = 0; row < rows; row++)
            terms[row] =
                to(product, at(s, "d_y", row * hidden + i) * to(normed, at(s, "x", row * hidden + i) * rstds[row]));
        put(s, "d_weight", i, add_up(terms, rows, h->order, UG_F32));
    }
}

static void swiglu(const sample *s, habits *h)
{
    const float limit = param(s, "limit") > 0 ? param(s, "limit") : INFINITY, alpha = param(s, "alpha");
    const bool base_two = pick(h, 2), spread_out = pick(h, 2);
    for (int64_t i = 0; i < ug_tensor_count(tensor_of(s, "gate")); i++) {
        const float gate = at(s, "gate", i), up = at(s, "up", i), d_y = at(s, "d_y", i);
        const float g = fminf(gate, limit), u = fmaxf(fminf(up, limit), -limit) + param(s, "up_offset");
        const float sigmoid = 1 / (1 + (base_two ? exp2f(g * (-alpha * (float)M_LOG2E)) : expf(-alpha * g)));
        const float a = to(h->narrow, g * sigmoid), d_a = to(h->narrow, d_y * u);
        const float slope =
            spread_out ? sigmoid + alpha * (g * sigmoid) * (1 - sigmoid) : sigmoid * (1 + alpha * g * (1 - sigmoid));
        put(s, "y", i, a * u);
        put(s, "d_gate", i, gate <= limit ? d_a * slope : 0);
        put(s, "d_up", i, fabsf(up) <= limit ? d_y * a : 0);
    }
}

typedef struct moments {
    float count, mean, squares;
} moments;

/* Welford's updates, in 32 lanes that are then merged in a tree. */
static moments running_moments(const float *x, int64_t n)
{
    moments lanes[32] = {{0}};
    for (int64_t i = 0; i < n; i++) {
        moments *m = &lanes[i % 32];
        const float step = x[i] - m->mean;
        m->mean += step * (1 / ++m->count);
        m->squares += step * (x[i] - m->mean);
    }
    for (int half = 16; half > 0; half /= 2) {
        for (moments *a = lanes, *b = lanes + half; a < lanes + half && b->count > 0; a++, b++) {
            const float count = a->count + b->count, share = b->count / count, gap = b->mean - a->mean;
            *a = (moments){count, a->count / count * a->mean + share * b->mean,
                           a->squares + b->squares + gap * gap * a->count * share};
        }
    }
    return lanes[0];
}

static moments moments_of(const float *x, int64_t n, int order)
{
    static float terms[MOST_TERMS];
    if (order == LANES)
        return running_moments(x, n);
    const float mean = add_up(memcpy(terms, x, (size_t)n * sizeof *x), n, order, UG_F32) * (1 / (float)n);
    for (int64_t i = 0; i < n; i++)
        terms[i] = (x[i] - mean) * (x[i] - mean);
    return (moments){(float)n, mean, add_up(terms, n, order, UG_F32)};
}

static void layer_norm(const sample *s, habits *h)
{
    static float terms[MOST_TERMS], pulls[MOST_TERMS], means[MOST_TERMS], rstds[MOST_TERMS];
    const int64_t rows = (int64_t)param(s, "rows"), hidden = (int64_t)param(s, "hidden");
    const float per_col = 1.0F / (float)hidden;
    for (int64_t row = 0, first = 0; row < rows; row++, first += hidden) {
        for (int64_t i = 0; i < hidden; i++)
            terms[i] = at(s, "x", first + i);
        const moments of_row = moments_of(terms, hidden, h->order);
        const float mean = of_row.mean, r = 1 / sqrtf(of_row.squares * per_col + param(s, "eps"));
        means[row] = to(h->narrow, mean);
        rstds[row] = to(h->narrow, r);
        for (int64_t i = 0; i < hidden; i++) {
            const float x = at(s, "x", first + i), w = at(s, "weight", i);
            put(s, "y", first + i, (h->order == TREE ? x * r - mean * r : (x - mean) * r) * w + at(s, "bias", i));
            terms[i] = at(s, "d_y", first + i) * w;
            pulls[i] = terms[i] * (x - means[row]) * rstds[row];
        }
        const float shift = add_up(terms, hidden, h->order, UG_F32), pull = add_up(pulls, hidden, h->order, UG_F32);
        for (int64_t i = 0; i < hidden; i++) {
            const float m = at(s, "d_y", first + i) * at(s, "weight", i), c = at(s, "x", first + i) - means[row];
            put(s, "d_x", first + i, (m * (float)hidden - c * rstds[row] * pull - shift) * (per_col * rstds[row]));
        }
    }
    for (int64_t i = 0; i < hidden; i++) {
        for (int64_t row = 0; row < rows; row++) {
            terms[row] = at(s, "d_y", row * hidden + i);
            pulls[row] = terms[row] * (at(s, "x", row * hidden + i) - means[row]) * rstds[row];
        }
        put(s, "d_weight", i, add_up(pulls, rows, h->order, UG_F32));
        put(s, "d_bias", i, add_up(terms, rows, h->order, UG_F32));
    }
}

/* Through tanh, or through a sigmoid; and through erf, or through erfc. */
static void geglu(const sample *s, habits *h)
{
    const bool approximate = param(s, "approximate") == 0, one_sided = pick(h, 2);
    for (int64_t i = 0; i < ug_tensor_count(tensor_of(s, "gate")); i++) {
        const float g = at(s, "gate", i), up = at(s, "up", i), d_y = at(s, "d_y", i);
        const float z = 0.7978846F * (g + 0.044715F * (g * g * g)), t = tanhf(z), sigmoid = 1 / (1 + expf(-2 * z));
        const float twice = approximate ? (one_sided ? 2 * sigmoid : 1 + t)
                                        : (one_sided ? erfcf(-g * 0.70710678F) : 1 + erff(g * 0.70710678F));
        const float flatness = one_sided ? 4 * sigmoid * (1 - sigmoid) : 1 - t * t;
        const float density =
            approximate ? flatness * (0.39894228F + 0.05351611F * g * g) : 0.39894228F * expf(-g * g / 2);
        const float a = to(h->narrow, 0.5F * g * twice);
        put(s, "y", i, a * up);
        put(s, "d_gate", i, to(h->narrow, d_y * up) * (0.5F * twice + g * density));
        put(s, "d_up", i, d_y * a);
    }
}

/* Of d = 64 and the layout half, for which factor 16 has its ramp from pair 10 to pair 23. */
static void rope(const sample *s, habits *h)
{
    const float theta = param(s, "theta"), factor = param(s, "factor"), scale = 1 + 0.1F * logf(factor);
    const int way = pick(h, 3);
    for (int64_t i = 0; i < ug_tensor_count(tensor_of(s, "x")) / 2; i++) {
        const int64_t row = i / 32, first = row * 64 + i % 32;
        const float pair = (float)(i % 32), ramp = fminf(fmaxf((pair - 10) / 13, 0), 1);
        const float plain = way == 0   ? 1 / powf(theta, pair / 32)
                            : way == 1 ? expf(pair * (-logf(theta) / 32))
                                       : exp2f(-pair / 32 * log2f(theta));
        const float frequency = factor == 1 ? plain : plain / factor * ramp + plain * (1 - ramp);
        const float angle = at(s, "positions", row / (int64_t)param(s, "heads")) * frequency;
        for (int back = 0; back < 2; back++) {
            const float c = to(h->narrow, cosf(angle) * scale),
                        sine = to(h->narrow, sinf(back ? -angle : angle) * scale);
            const float x1 = at(s, back ? "d_y" : "x", first), x2 = at(s, back ? "d_y" : "x", first + 32);
            put(s, back ? "d_x" : "y", first, to(h->narrow, x1 * c) - to(h->narrow, x2 * sine));
            put(s, back ? "d_x" : "y", first + 32, to(h->narrow, x2 * c) + to(h->narrow, x1 * sine));
        }
    }
}

/* Online, in 32 lanes that each rescale at every step; or with the maximum first, and log2(e) folded in. */
static float log_sum_exp(const float *z, int64_t n, const habits *h)
{
    static float terms[MOST_TERMS];
    float top = -INFINITY;
    for (int64_t i = 0; i < n; i++)
        top = fmaxf(top, z[i]);
    if (h->order == TREE) {
        for (int64_t i = 0; i < n; i++)
            terms[i] = exp2f(z[i] * (float)M_LOG2E - top * (float)M_LOG2E);
        return (top * (float)M_LOG2E + log2f(add_up(terms, n, TREE, UG_F32))) * (float)M_LN2;
    }
    for (int64_t lane = 0; lane < UG_MIN(n, 32); lane++) {
        float seen = -0x1p127F, sum = 0;
        for (int64_t i = lane; i < n; i += 32) {
            sum = sum * expf(seen - fmaxf(seen, z[i])) + expf(z[i] - fmaxf(seen, z[i]));
            seen = fmaxf(seen, z[i]);
        }
        terms[lane] = sum * expf(seen - top);
    }
    return top + logf(add_up(terms, UG_MIN(n, 32), h->order, UG_F32));
}

/* The other classes' share of the softmax, which is 1 - p[target] without the cancellation. */
static float complement(const float *z, int64_t n, int64_t target, float lse, const habits *h)
{
    static float terms[MOST_TERMS];
    float sums[2];
    for (int whole = 0; whole < 2; whole++) {
        for (int64_t i = 0; i < n; i++)
            terms[i] = whole || i != target ? expf(z[i] - lse) : 0;
        sums[whole] = add_up(terms, n, h->order, UG_F32);
    }
    return sums[0] * (1 / sums[1]);
}

/* Gives the row's loss. Under Liger's contract, it rounds where Liger does. */
static float cross_entropy_row(const sample *s, const habits *h, int64_t row, float d_loss, float count)
{
    static float z[MOST_TERMS], slope[MOST_TERMS], terms[MOST_TERMS];
    const int64_t vocab = (int64_t)param(s, "vocab"), target = (int64_t)at(s, "target", row);
    const float scale = param(s, "logit_scale"), cap = param(s, "softcap"), e = param(s, "label_smoothing"),
                k = param(s, "z_loss");
    for (int64_t i = 0; i < vocab; i++) {
        const float scaled = to(h->narrow, scale * at(s, "logits", row * vocab + i)),
                    t = cap > 0 ? tanhf(scaled / cap) : 0;
        z[i] = cap > 0 ? cap * t : scaled;
        slope[i] = 1 - t * t;
        terms[i] = e > 0 ? z[i] * (e / (float)vocab) : 0;
    }
    const float lse = log_sum_exp(z, vocab, h);
    const bool liger = strcmp(s->trial.terms.contract->name, "liger") == 0;
    for (int64_t i = 0; i < vocab; i++) {
        const float p = expf(z[i] - lse);
        const float unit = liger && i == target
                               ? -complement(z, vocab, target, lse, h) + 2 * k * lse * p - e / (float)vocab + e
                               : p + 2 * k * lse * p - e / (float)vocab - (i == target ? 1 - e : 0);
        put(s, "d_logits", row * vocab + i,
            to(h->narrow, to(h->narrow, unit / count * slope[i]) * to(h->narrow, d_loss)) * scale);
    }
    return to(h->narrow, (lse - (1 - e) * z[target] - add_up(terms, vocab, h->order, UG_F32) + k * lse * lse) / count);
}

static void cross_entropy(const sample *s, const habits *h)
{
    static float losses[MOST_TERMS];
    const int64_t rows = (int64_t)param(s, "rows");
    const bool mean = param(s, "reduction") == 0, per_row = tensor_of(s, "loss")->rank == 1;
    float count = 0;
    for (int64_t row = 0; row < rows; row++)
        count += at(s, "target", row) >= 0 ? 1 : 0;
    for (int64_t row = 0; row < rows; row++) {
        const float d_loss = at(s, "d_loss", per_row ? row : 0);
        losses[row] = at(s, "target", row) < 0 ? 0 : cross_entropy_row(s, h, row, d_loss, mean ? count : 1);
        if (per_row)
            put(s, "loss", row, losses[row]);
    }
    if (!per_row)
        put(s, "loss", 0, to(h->narrow, add_up(losses, rows, h->order, UG_F32)));
}

/* Gives the case some pattern that fits it, half of the time the random one. */
static sample *start(habits *h, ug_case c, const char *contract, bool rounds)
{
    int patterns = 0;
    while (c.op->patterns[patterns].name)
        patterns++;
    do
        c.pattern = &c.op->patterns[pick(h, 2) ? 0 : pick(h, UG_MAX(patterns, 1))];
    while (ug_case_unfit(&c));
    h->order = pick(h, NUM_ORDERS);
    h->narrow = rounds ? c.dtype : UG_F32;
    return sample_new(c, contract, h->key);
}

/* Returns the most budget used, so that the caller can see that budgets are also tight. */
static double finish(sample *s)
{
    double most = 0;
    passes(s);
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        const ug_score *score = &s->candidate.scores[t];
        if (score->failed > 0 || score->spread_used > 1)
            fail_msg("%s under %s, seed %d: %s used %g, spread %g", ug_case_id(&s->c), s->trial.terms.contract->name,
                     (int)s->trial.seed, s->c.op->tensors[t].name, score->budget_used, score->spread_used);
        most = fmax(most, score->budget_used);
    }
    sample_free(s);
    return most;
}

#define DTYPE(h) PICK(h, "bf16", "f16", "f32")

TEST(rms_norm_budgets_hold)
{
    double most = 0;
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        habits h = {seed};
        const char *contract = PICK(&h, "f32", "llama", "native"), *dtype = DTYPE(&h);
        const char *shape = PICK(&h, "rows=1 hidden=1", "rows=900 hidden=1", "rows=700 hidden=2", "rows=40 hidden=77",
                                 "rows=2 hidden=2900");
        const ug_case c = case_from("rms_norm %s normal %s %s", dtype, shape, PICK(&h, "", "offset=1 eps=1e-5"));
        sample *s = start(&h, c, contract, strcmp(contract, "f32") != 0);
        rms_norm(s, &h, strcmp(contract, "native") == 0);
        most = fmax(most, finish(s));
    }
    assert_true(most > 0.9);
}

TEST(swiglu_budgets_hold)
{
    double most = 0;
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        habits h = {seed};
        const char *contract = PICK(&h, "f32", "eager"), *dtype = DTYPE(&h);
        const char *shape = seed % 25 ? PICK(&h, "rows=1 width=1", "rows=3 width=700") : "rows=1 width=65536";
        const ug_case c = case_from("swiglu %s normal %s %s", dtype, shape,
                                    PICK(&h, "", "limit=2", "limit=7 alpha=1.702 up_offset=1"));
        sample *s = start(&h, c, contract, strcmp(contract, "f32") != 0);
        swiglu(s, &h);
        most = fmax(most, finish(s));
    }
    assert_true(most > 0.9);
}

/* For an op with the contract f32 and one other. `shapes` ends with NULL. */
static void try_habits(void (*kernel)(const sample *, habits *), const char *op, const char *rounding,
                       const char *const *shapes)
{
    int num_shapes = 1;
    while (shapes[num_shapes])
        num_shapes++;
    double most = 0;
    for (uint64_t seed = 0; seed < TRIALS / 4; seed++) {
        habits h = {seed};
        const bool rounds = pick(&h, 2);
        const char *dtype = DTYPE(&h), *shape = shapes[seed % 20 ? 1 + pick(&h, num_shapes - 1) : 0];
        sample *s = start(&h, case_from("%s %s normal %s", op, dtype, shape), rounds ? rounding : "f32", rounds);
        kernel(s, &h);
        most = fmax(most, finish(s));
    }
    assert_true(most > 0.9);
}

#define TRY_HABITS(op, rounding, ...) try_habits(op, #op, rounding, (const char *const[]){__VA_ARGS__, NULL})

/* The first shape of each is the costly one, and is tried seldom. */
TEST(layer_budgets_hold)
{
    TRY_HABITS(layer_norm, "saved_stats", "rows=2 hidden=2900", "rows=300 hidden=1", "rows=300 hidden=2",
               "rows=20 hidden=77");
    TRY_HABITS(geglu, "eager", "rows=512 width=128", "rows=3 width=700", "rows=3 width=700 approximate=none");
    TRY_HABITS(rope, "eager", "tokens=40 heads=8 head_dim=64", "tokens=8 heads=2 head_dim=64 theta=1e6",
               "tokens=8 heads=2 head_dim=64 factor=16");
}

TEST(a_running_mean_may_miss_an_exact_zero)
{
    sample *s = sample_new(case_from("layer_norm f32 sparse rows=100 hidden=77"), NULL, 0);
    layer_norm(s, &(habits){.order = LANES, .narrow = UG_F32});
    finish(s);
}

TEST(cross_entropy_budgets_hold)
{
    double most = 0;
    for (uint64_t seed = 0; seed < 2 * (uint64_t)TRIALS; seed++) {
        habits h = {seed};
        const char *contract = PICK(&h, "default", "liger"), *dtype = DTYPE(&h),
                   *reduction = PICK(&h, "mean", "sum", "none");
        const char *shape = PICK(&h, "rows=3 vocab=1", "rows=300 vocab=2", "rows=20 vocab=77", "rows=2 vocab=2900");
        const char *extras =
            PICK(&h, "", "", "label_smoothing=0.1", "label_smoothing=1", "softcap=2", "softcap=30 z_loss=1e-4",
                 "logit_scale=1.5", "label_smoothing=0.2 softcap=30 z_loss=0.01 logit_scale=0.3");
        const ug_case c = case_from("cross_entropy %s normal %s reduction=%s %s", dtype, shape, reduction, extras);
        sample *s = start(&h, c, contract, strcmp(contract, "default") != 0);
        cross_entropy(s, &h);
        most = fmax(most, finish(s));
    }
    assert_true(most > 0.9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rms_norm_budgets_hold),      cmocka_unit_test(swiglu_budgets_hold),
        cmocka_unit_test(layer_budgets_hold),         cmocka_unit_test(a_running_mean_may_miss_an_exact_zero),
        cmocka_unit_test(cross_entropy_budgets_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
