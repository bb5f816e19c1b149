#include "common/quantizer_inputs.h"

enum { X };

/* The amax at which NVFP4's tensor scale is 1. */
#define NVFP4_UNIT_AMAX 2688.0

/* x in patches, each of which is one block of every direction that the case has. */
typedef struct canvas {
    ug_inputs *in;
    const ug_case *c;
    blocking b;
    int width, height;
} canvas;

static void fill_named(ug_inputs *in, const ug_case *c, const char *name, bool by_col, int64_t most)
{
    if (tensor_named(c, name, by_col) >= 0)
        ug_fill_integers(in, tensor_named(c, name, by_col), 0, most);
}

/* Fills the inputs other than x. A delayed scale is 1, and its history is empty. */
static canvas start(ug_inputs *in, const ug_case *c)
{
    fill_named(in, c, "rbits", false, 255);
    fill_named(in, c, "rbits", true, 255);
    fill_named(in, c, "rng_state", false, INT32_MAX);
    if (setting(c, "scaling") == DELAYED)
        ug_fill_constant(in, tensor_named(c, "encode_scale", false), 1);
    const blocking b = blocking_of(c, !has_direction(c, false));
    const int width = b.width ? b.width : 32;
    return (canvas){in, c, b, width, b.height > 1 || setting(c, "direction") == BOTH_WAYS ? width : 1};
}

static void put(const canvas *on, int64_t i, int64_t j, double value)
{
    ug_put(on->in, X, on->b.by_col ? j : i, on->b.by_col ? i : j, value);
}

static double get(const canvas *on, int64_t i, int64_t j)
{
    return ug_get(on->in, X, on->b.by_col ? j : i, on->b.by_col ? i : j);
}

/* Diagonals, which cross every whole block of either direction once, and at each of its places in turn. */
static bool is_pin(const canvas *on, int64_t i, int64_t j)
{
    return (i + j + j / on->width) % on->width == 0;
}

static double some_sign(const canvas *on)
{
    return ug_draw(on->in, 2) ? -1 : 1;
}

static double largest_of(ug_dtype dtype)
{
    return ug_decode(ug_encode(INFINITY, dtype) - 1, dtype);
}

static double least_normal_of(ug_dtype dtype)
{
    return dtype == UG_F16 ? 0x1p-14 : 0x1p-126;
}

/* The value of T that is that many codes from a positive one, kept positive and finite. */
static double nudged(const canvas *on, double value, int64_t codes)
{
    const ug_dtype dtype = on->c->dtype;
    const int64_t code = (int64_t)ug_encode(value, dtype) + codes;
    return fmin(ug_decode((uint64_t)(code > 0 ? code : 0), dtype), largest_of(dtype));
}

/* A patch's pins hold `pin`, and the rest lie within `size`. */
typedef struct motif {
    double pin, size;
} motif;

static void paint(const canvas *on, motif (*motif_of)(const canvas *on, int64_t turn))
{
    int64_t turn = 0;
    ug_fill_uniform(on->in, X, -1, 1);
    for (int64_t top = 0; top < on->b.rows; top += on->height) {
        for (int64_t left = 0; left < on->b.cols; left += on->width) {
            const motif m = motif_of(on, turn++);
            for (int64_t i = top; i < least(top + on->height, on->b.rows); i++)
                for (int64_t j = left; j < least(left + on->width, on->b.cols); j++)
                    put(on, i, j, is_pin(on, i, j) ? some_sign(on) * m.pin : get(on, i, j) * m.size);
        }
    }
}

static void pin_tensor_scale(const canvas *on)
{
    for (int64_t i = 0; on->b.scheme == NVFP4 && i < (on->b.row_scaled ? on->b.rows : 1); i++)
        put(on, i, on->b.cols - 1, NVFP4_UNIT_AMAX);
}

void fill_normal(ug_inputs *in, const ug_case *c)
{
    const canvas on = start(in, c);
    if (setting(c,
                "rht")) { /* Rounded among bf16's subnormals, they become multiples of 2^-12, whose sums are exact. */
        ug_fill_normal(in, X, 0, 0x1p-121);
        ug_fill_scaled(in, X, X, 0x1p121);
    } else {
        ug_fill_normal(in, X, 0, 1);
    }
    if (setting(c, "scaling") == DELAYED) {
        ug_fill_uniform(in, tensor_named(c, "encode_scale", false), on.b.format->largest / 8, on.b.format->largest / 6);
        ug_fill_uniform(in, tensor_named(c, "amax_history", false), 0, 8);
    }
}

static motif spread_motif(const canvas *on, int64_t turn)
{
    const double size = ldexp(1 + (double)ug_draw(on->in, 1 << 23) * 0x1p-23, 12 - (int)(turn * 7 % 25));
    return (motif){size, size};
}

void fill_spread(ug_inputs *in, const ug_case *c)
{
    const canvas on = start(in, c);
    paint(&on, spread_motif);
}

void fill_unit(ug_inputs *in, const ug_case *c)
{
    const canvas on = start(in, c);
    ug_fill_uniform(in, X, -1, 1);
    put(&on, 0, 0, 1);
}

void fill_peaks(ug_inputs *in, const ug_case *c)
{
    const canvas on = start(in, c);
    ug_fill_uniform(in, X, -1, 1);
    for (int64_t i = 0; i < on.b.rows; i++)
        for (int64_t j = 0; j < on.b.cols; j++)
            if (is_pin(&on, i, j))
                put(&on, i, j, some_sign(&on) * 4 / fmax(fabs(get(&on, i, j)), 0x1p-4));
    put(&on, on.b.rows - 1, on.b.cols - 1, -333);
}

/* Each code, then the midpoint above it and its two neighbours. */
static double tie_at(const canvas *on, ug_dtype format, int64_t turn, double factor)
{
    const int64_t steps = (int64_t)ug_encode(narrow_format_of(format)->largest, format);
    const uint64_t code = (uint64_t)(turn / 4 % steps);
    const double low = factor * ug_decode(code, format), high = factor * ug_decode(code + 1, format);
    return turn % 4 == 0 ? low : nudged(on, (low + high) / 2, turn % 4 - 2);
}

void fill_ties(ug_inputs *in, const ug_case *c)
{
    const canvas on = start(in, c);
    const narrow_format *f = on.b.format;
    int64_t turn = 0;
    for (int64_t i = 0; i < on.b.rows; i++) {
        for (int64_t j = 0; j < on.b.cols; j++) {
            const bool pin = is_pin(&on, i, j);
            put(&on, i, j, (turn % 2 ? -1 : 1) * (pin ? f->largest : tie_at(&on, f->dtype, turn / 2, 1)));
            turn += !pin;
        }
    }
    pin_tensor_scale(&on);
}

void fill_between(ug_inputs *in, const ug_case *c)
{
    const canvas on = start(in, c);
    ug_fill_uniform(in, X, -6, 6);
    for (int64_t i = 0; i < on.b.rows; i++)
        for (int64_t j = 0; j < on.b.cols; j++)
            if (is_pin(&on, i, j))
                put(&on, i, j, 6);
    pin_tensor_scale(&on);
}

/* A power of two changes at the largest code times a power of two, or under `floor` at a power of two. Binades come in
 * a scattered order that starts with the least scale's, so that a small tensor still reaches both ends. Every second
 * time round, the neighbours are further off: near the least scale, a ratio is subnormal and hides the nearest. */
static motif threshold_motif(const canvas *on, int64_t turn)
{
    const double largest = on->b.format->largest;
    const bool narrow = on->c->dtype == UG_F16;
    const int lowest = narrow ? -24 : -133, binades = narrow ? 41 : 263;
    const int first = narrow ? 0 : ilogb(largest) - 127 - lowest;
    const double base = turn / 3 % 2 ? 1 : ldexp(largest, -ilogb(largest));
    const double at = ldexp(base, lowest + (int)((first + turn / 6 * 100) % binades));
    const int64_t distance = turn / 6 / binades % 2 ? 16 : 1;
    const double amax =
        on->b.scheme == NVFP4 ? tie_at(on, UG_E4M3, turn, 6) : nudged(on, at, (turn % 3 - 1) * distance);
    return (motif){amax, amax};
}

void fill_thresholds(ug_inputs *in, const ug_case *c)
{
    const canvas on = start(in, c);
    paint(&on, threshold_motif);
    pin_tensor_scale(&on);
}

void fill_all_values(ug_inputs *in, const ug_case *c)
{
    const canvas on = start(in, c);
    for (int64_t i = 0; i < on.b.rows; i++) {
        for (int64_t j = 0; j < on.b.cols; j++) {
            const uint64_t half = (uint64_t)(i * on.b.cols + j) % 0x10000;
            ug_put_bits(in, X, on.b.by_col ? j * on.b.rows + i : i * on.b.cols + j,
                        c->dtype == UG_F32 ? half << 16 | (uint64_t)ug_draw(in, 0x10000) : half);
        }
    }
}

void fill_zeros(ug_inputs *in, const ug_case *c)
{
    start(in, c);
    ug_fill_uniform(in, X, -1, 1);
    ug_fill_scaled(in, X, X, 0);
}

void fill_tiny(ug_inputs *in, const ug_case *c)
{
    const canvas on = start(in, c);
    const double amax = least_normal_of(c->dtype);
    ug_fill_normal(in, X, 0, amax / 8);
    put(&on, 0, 0, amax);
}

enum { MOTIFS_WITHOUT_INFINITY = 6 };

static motif special_motif(const canvas *on, int64_t turn)
{
    const double tiny = least_normal_of(on->c->dtype), most = largest_of(on->c->dtype);
    const motif motifs[] = {{NAN, 1},     {0, 0},          {3, 1},       {tiny / 2, tiny / 2}, {NAN, NAN},
                            {0x1p-20, 0}, {INFINITY, 1},   {most, most}, {INFINITY, NAN},      {INFINITY, INFINITY},
                            {most, 1},    {INFINITY, most}};
    return motifs[turn % UG_COUNT(motifs)];
}

static motif nan_motif(const canvas *on, int64_t turn)
{
    return special_motif(on, (turn + turn / MOTIFS_WITHOUT_INFINITY) % MOTIFS_WITHOUT_INFINITY);
}

void fill_nans(ug_inputs *in, const ug_case *c)
{
    const canvas on = start(in, c);
    paint(&on, nan_motif);
}

void fill_specials(ug_inputs *in, const ug_case *c)
{
    const canvas on = start(in, c);
    paint(&on, special_motif);
    put(&on, on.b.rows - 1, on.b.cols - 1, -INFINITY);
}

void fill_noop_1(ug_inputs *in, const ug_case *c)
{
    fill_normal(in, c);
    ug_fill_constant(in, tensor_named(c, "noop", false), 1);
}

void fill_noop_2(ug_inputs *in, const ug_case *c)
{
    fill_normal(in, c);
    ug_fill_constant(in, tensor_named(c, "noop", false), 2);
}

const char *unfit_under_rht(const ug_case *c)
{
    return setting(c, "rht") ? "its Hadamard sums would not be exact" : NULL;
}

const char *unfit_for_all_values(const ug_case *c)
{
    return setting(c, "rows") * setting(c, "cols") < 0x10000 ? "it needs 65536 elements" : unfit_under_rht(c);
}

const char *unfit_without_noop(const ug_case *c)
{
    return setting(c, "noop") ? NULL : "it needs noop = true";
}
