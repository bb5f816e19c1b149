/* A cast to FP8 or FP4, with no scale. Each x stands for the `span` bit patterns that start at its own, so a sweep of
 * all 2^32 needs no input of 16 GiB. Stochastic rounding gives 256 codes for each pattern, one for each random byte. */
#include "common/narrow.h"

#include <ulpgate/bits.h>

#include <stdio.h>

enum { ROWS, COLS, FORMAT, SPAN, STOCHASTIC, FIRST };
enum { X, Q };
enum { SATURATING, OVERFLOWING };
enum { RANDOM_BYTES = 256, PIECE = 16 * RANDOM_BYTES };

static const char *const format_names[] = {"e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "e2m1", NULL};
static const ug_dtype formats[] = {UG_E4M3, UG_E5M2, UG_E4M3FNUZ, UG_E5M2FNUZ, UG_E2M1};

static const ug_param params[] = {
    [ROWS] = {"rows", UG_DIM},
    [COLS] = {"cols", UG_DIM},
    [FORMAT] = {"format", UG_CHOICE, 0, "e2m1 has two codes a byte, the first in the low nibble", format_names},
    [SPAN] = {"span", UG_INT, 1, "each x stands for this many bit patterns: its own, plus 0, 1, ..."},
    [STOCHASTIC] = {"stochastic", UG_BOOL, false, "e2m1: each pattern gives 256 codes, for the random bytes 0 to 255"},
    [FIRST] = {"first", UG_INT, 0, "the bit pattern at which the inputs `consecutive` start"},
    {0},
};

static const ug_tensor_spec tensors[] = {
    [X] = {"x", UG_INPUT, UG_T, "rows cols"},
    [Q] = {"q", UG_OUTPUT, UG_U8, "rows bytes"},
    {0},
};

static const ug_link links[] = {{"first", "x", UG_SETS_CONTENTS}, {0}};

static const ug_contract contracts[] = {
    [SATURATING] = {"default", "to nearest, ties to even; whatever is beyond the largest code gives that code"},
    [OVERFLOWING] = {"overflowing", "what rounds past the largest code gives infinity, or else NaN; e2m1 saturates"},
    {0},
};

static const narrow_format *format_of(const ug_case *c)
{
    return narrow_format_of(formats[ug_int(c, FORMAT)]);
}

static int codes_per_byte(const ug_case *c)
{
    return format_of(c)->dtype == UG_E2M1 ? 2 : 1;
}

static int64_t codes_per_pattern(const ug_case *c)
{
    return ug_int(c, STOCHASTIC) ? RANDOM_BYTES : 1;
}

static int64_t codes_per_row(const ug_case *c)
{
    return ug_int(c, COLS) * ug_int(c, SPAN) * codes_per_pattern(c);
}

static int64_t extent(const ug_case *c, const char *axis)
{
    (void)axis;
    return codes_per_row(c) / codes_per_byte(c);
}

static bool check_params(const ug_case *c, ug_error *error)
{
    if (ug_int(c, SPAN) < 1 || c->params[COLS] * c->params[SPAN] > 0x1p40)
        return ug_fail(error, "span must be at least 1, and cols * span at most 2^40");
    if (c->params[FIRST] >= ldexp(1, 8 * (int)ug_dtype_bytes(c->dtype)))
        return ug_fail(error, "first must be a bit pattern of %s", ug_dtype_name(c->dtype));
    if (ug_int(c, STOCHASTIC) && format_of(c)->dtype != UG_E2M1)
        return ug_fail(error, "stochastic rounding needs the format e2m1");
    return codes_per_row(c) % codes_per_byte(c) == 0 || ug_fail(error, "e2m1 needs an even cols * span");
}

static void infer(ug_case *c, const ug_tensor *saved, const bool *stated)
{
    for (int i = 0; i < UG_COUNT(formats) && !stated[FORMAT]; i++)
        if (saved[Q].dtype == formats[i])
            c->params[FORMAT] = i;
}

static uint32_t bits_at(const ug_tensor *x, int64_t index)
{
    uint32_t bits = 0;
    memcpy(&bits, (const char *)x->data + index * ug_dtype_bytes(x->dtype), (size_t)ug_dtype_bytes(x->dtype));
    return bits;
}

/* The values of a row's patterns from the `first`. Patterns wrap around. */
static void load_patterns(const ug_case *c, const ug_tensor *x, int64_t row, int64_t first, int count, float *v)
{
    const int64_t span = ug_int(c, SPAN);
    for (int i = 0; i < count;) {
        const int64_t col = (first + i) / span, step = (first + i) % span;
        const uint32_t base = bits_at(x, row * ug_int(c, COLS) + col) + (uint32_t)step - (uint32_t)i;
        const int end = span - step < count - i ? i + (int)(span - step) : count;
        for (; c->dtype == UG_F32 && i < end; i++)
            v[i] = float_with(base + (uint32_t)i);
        for (; i < end; i++)
            v[i] = (float)ug_decode((base + (uint32_t)i) & 0xFFFF, c->dtype);
    }
}

static void cast_nearest(const narrow_format format, const float *restrict v, int count, uint8_t *restrict codes)
{
    for (int i = 0; i < count; i++)
        codes[i] = narrow_cast(v[i], &format);
}

static void cast_stochastic(float v, uint8_t *codes)
{
    for (int rbits = 0; rbits < RANDOM_BYTES; rbits++)
        codes[rbits] = narrow_cast_stochastic(v, (uint8_t)rbits);
}

/* A tie with the first value past the largest goes to the even code, like any other. */
static void let_overflow(const narrow_format *f, const float *restrict v, int count, uint8_t *restrict codes)
{
    const float tie = f->largest + (float)ug_ulp(f->largest, f->dtype) / 2;
    const float least = narrow_cast(f->largest, f) % 2 ? tie : nextafterf(tie, INFINITY);
    const uint8_t beyond = f->dtype == UG_E5M2 ? (uint8_t)ug_encode(INFINITY, UG_E5M2) : f->nan;
    for (int i = 0; i < count; i++)
        codes[i] = fabsf(v[i]) >= least ? (codes[i] & 0x80) | beyond : codes[i];
}

/* Up to a PIECE of codes from the `first` of a row, one to a byte, with the values that they are casts of. */
typedef struct piece {
    int64_t row, first;
    int count;
    float v[PIECE];
    uint8_t codes[PIECE];
} piece;

typedef struct sweep {
    const ug_case *c;
    const ug_tensor *x;
    bool overflows;
} sweep;

static void cast_piece(const sweep *s, int64_t row, int64_t first, piece *p)
{
    const int64_t left = codes_per_row(s->c) - first, each = codes_per_pattern(s->c);
    const int count = left < PIECE ? (int)left : PIECE;
    p->row = row;
    p->first = first;
    p->count = count;
    load_patterns(s->c, s->x, row, first / each, count / (int)each, p->v);
    for (int64_t i = 0; each > 1 && i < count / each; i++)
        cast_stochastic(p->v[i], p->codes + i * each);
    if (each == 1)
        cast_nearest(*format_of(s->c), p->v, count, p->codes);
    if (s->overflows)
        let_overflow(format_of(s->c), p->v, count, p->codes);
}

static int64_t pieces_per_row(const ug_case *c)
{
    return (codes_per_row(c) + PIECE - 1) / PIECE;
}

static void expect_piece(ug_ref *r, int64_t index)
{
    const sweep *s = ug_context(r);
    const narrow_format f = *format_of(s->c);
    piece p = {0};
    uint8_t bytes[PIECE];
    cast_piece(s, index / pieces_per_row(s->c), index % pieces_per_row(s->c) * PIECE, &p);
    ug_bits patch = {p.row, p.first, 1, p.count, .bits = p.codes, .codes = f.dtype};
    if (f.dtype == UG_E2M1) {
        patch = (ug_bits){p.row, p.first / 2, 1, p.count / 2, .bits = bytes};
        for (int64_t k = 0; k < patch.cols; k++)
            bytes[k] = (uint8_t)(p.codes[2 * k] | p.codes[2 * k + 1] << 4);
    } else if (narrow_is_fnuz(&f)) { /* what AMD's instructions make of an infinity is left open */
        patch.other = bytes;
        for (int i = 0; i < p.count; i++)
            bytes[i] = fabsf(p.v[i]) == INFINITY ? f.nan : p.codes[i];
    }
    ug_expect_bits(r, Q, &patch);
}

static void describe(const void *context, const ug_mismatch *mismatch)
{
    const sweep *s = context;
    const ug_case *c = s->c;
    const int per_byte = codes_per_byte(c);
    const int64_t row = mismatch->index / extent(c, "bytes"), first = mismatch->index % extent(c, "bytes") * per_byte;
    const int byte = (int)ug_tensor_get(&mismatch->outputs[Q], mismatch->index);
    piece p = {0};
    cast_piece(s, row, first / PIECE * PIECE, &p);
    const bool high = per_byte == 2 && (byte & 0xF) == p.codes[first % PIECE];
    const int i = (int)(first % PIECE) + high, stored = per_byte == 1 ? byte : high ? byte >> 4 : byte & 0xF;
    const int64_t pattern = (p.first + i) / codes_per_pattern(c), span = ug_int(c, SPAN);
    const uint32_t bits = bits_at(s->x, row * ug_int(c, COLS) + pattern / span) + (uint32_t)(pattern % span);
    char rbits[32] = "";
    if (ug_int(c, STOCHASTIC))
        snprintf(rbits, sizeof rbits, ", rbits %d", i % RANDOM_BYTES);
    snprintf(mismatch->text, mismatch->room,
             "  input     bits %0*X = %.9g%s\n  expected  code %0*X = %g\n  stored    code %0*X = %g",
             2 * (int)ug_dtype_bytes(c->dtype), c->dtype == UG_F32 ? bits : bits & 0xFFFF,
             p.v[i / codes_per_pattern(c)], rbits, 2 / per_byte, p.codes[i], narrow_value(p.codes[i], format_of(c)),
             2 / per_byte, stored, narrow_value((uint8_t)stored, format_of(c)));
}

static void reference(ug_ref *r, const ug_case *c)
{
    const sweep s = {c, ug_input(r, X), ug_contract_in(r) == &contracts[OVERFLOWING] && codes_per_byte(c) == 1};
    if (ug_plain_stage(r, (ug_plain_work){ug_int(c, ROWS) * pieces_per_row(c), expect_piece, &s}))
        ug_describe_mismatches(r, Q, describe, &s);
}

static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    (void)c;
    return (ug_work){(double)(ug_tensor_bytes(&inputs[X]) + ug_tensor_bytes(&inputs[Q])), 0};
}

static void normal(ug_inputs *in, const ug_case *c)
{
    ug_fill_normal(in, X, 0, format_of(c)->largest / 2);
}

static int64_t count_inputs(const ug_case *c)
{
    return ug_int(c, ROWS) * ug_int(c, COLS);
}

static void consecutive(ug_inputs *in, const ug_case *c)
{
    for (int64_t i = 0; i < count_inputs(c); i++)
        ug_put_bits(in, X, i, (uint64_t)(ug_int(c, FIRST) + i * ug_int(c, SPAN)));
}

/* In turn: each of the special values, then each midpoint; at, below and above it; with both signs. */
static void midpoints(ug_inputs *in, const ug_case *c)
{
    static const double specials[] = {0, INFINITY, NAN};
    const narrow_format *f = format_of(c);
    const int places = UG_COUNT(specials) + narrow_cast(f->largest, f) + 1;
    for (int64_t i = 0; i < count_inputs(c); i++) {
        const int place = (int)(i / 6 % places), code = place - UG_COUNT(specials);
        const double low = code < 0 ? specials[place] : narrow_value((uint8_t)code, f);
        const double size = code < 0 ? low : low + ug_ulp(low, f->dtype) / 2;
        const uint64_t sign = (uint64_t)(i % 2) << (8 * ug_dtype_bytes(c->dtype) - 1);
        ug_put_bits(in, X, i, (ug_encode(size, c->dtype) + (uint64_t)(i / 2 % 3) - 1) ^ sign);
    }
}

static const ug_pattern patterns[] = {
    {"normal", "a deviation of half the largest code", normal, true},
    {"midpoints", "zero, infinity, NaN and each midpoint between codes, with their neighbours: 786 values", midpoints},
    {"consecutive", "bit patterns from `first` on, `span` apart", consecutive},
    {0},
};

const ug_op ug_op_cast = {
    .size = sizeof(ug_op),
    .name = "cast",
    .doc = "q = the FP8 or FP4 code of each x, or of a span of bit patterns from each",
    .params = params,
    .tensors = tensors,
    .contracts = contracts,
    .patterns = patterns,
    .extent = extent,
    .check_params = check_params,
    .floor = least_work,
    .reference = reference,
    .links = links,
    .infer = infer,
};
