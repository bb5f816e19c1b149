/* A wrong code or scale in words. Its tile is worked out again, and places are given as those of x. */
#include "common/quantizer.h"

#include <stdarg.h>
#include <stdio.h>

enum { MOST_SHOWN = 32 }; /* of a block's values */

typedef struct scene {
    const quantizer *z;
    const ug_mismatch *mismatch;
    const ug_tensor *q, *scale; /* the kernel's; NULL if they were not saved */
    tile t;
    int i, j;     /* the element, in the tile */
    int left;     /* its block's first column */
    int num_cols; /* and the block's width */
} scene;

UG_PRINTF(2) static void say(const ug_mismatch *mismatch, const char *format, ...)
{
    const size_t used = strlen(mismatch->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(mismatch->text + used, mismatch->room - used, format, arguments);
    va_end(arguments);
}

static void say_range(const ug_mismatch *mismatch, int64_t first, int64_t count)
{
    say(mismatch, "%lld", (long long)first);
    if (count > 1)
        say(mismatch, ":%lld", (long long)first + count);
}

static void say_place(const scene *s, int i, int j, int64_t rows, int64_t cols)
{
    const blocking *b = &s->z->b;
    const int64_t firsts[] = {s->t.at.i + i, b->start + s->t.at.j + j}, counts[] = {rows, cols};
    say(s->mismatch, "%s[", s->z->input_name);
    say_range(s->mismatch, firsts[b->by_col], counts[b->by_col]);
    say(s->mismatch, ", ");
    say_range(s->mismatch, firsts[!b->by_col], counts[!b->by_col]);
    say(s->mismatch, "]");
}

static void say_block(const scene *s)
{
    const blocking *b = &s->z->b;
    say(s->mismatch, "  block     ");
    if (b->width) {
        const int top = s->i / b->height * b->height;
        const block_peak peak = s->t.peaks[s->i][s->j / b->width];
        say_place(s, top, s->left, least(b->height, s->t.rows - top), s->num_cols);
        say(s->mismatch, ", amax %.9g%s", peak.amax, peak.has_nan ? " and a NaN" : "");
    }
    if (s->z->amaxes)
        say(s->mismatch, "%sthe whole %s, amax %.9g", b->width ? ", in " : "", b->row_scaled ? "row" : "tensor",
            amax_for(s->z, s->t.at.i + s->i));
    for (int j = 0; b->height == 1 && b->width <= MOST_SHOWN && j < s->num_cols; j++)
        say(s->mismatch, "%s%.4g", j % 8 ? " " : "\n              ", s->t.x[s->i][s->left + j]);
}

static block_scale scale_in(const scene *s)
{
    return s->t.scales[s->i][s->j / span_of(&s->z->b)];
}

static void say_input(const scene *s)
{
    const float x = s->t.x[s->i][s->j], multiplier = scale_in(s).multiplier;
    say(s->mismatch, "\n  input     ");
    say_place(s, s->i, s->j, 1, 1);
    say(s->mismatch, " = %.9g, times %.9g = %.9g", x, multiplier, x * multiplier);
    if (s->z->rbits)
        say(s->mismatch, ", rbits %.0f",
            ug_tensor_get(s->z->rbits, (s->t.at.i + s->i) * s->z->b.cols + s->t.at.j + s->j));
}

/* The code and the scale are -1 if they were not saved. */
static void say_codes(const scene *s, const char *whose, int code, int64_t scale)
{
    const blocking *b = &s->z->b;
    const ug_dtype format = scale_format(b);
    say(s->mismatch, "\n  %-10s", whose);
    if (code >= 0)
        say(s->mismatch, "code %0*X = %g%s", is_packed(b) ? 1 : 2, code, s->z->values.of[code], scale >= 0 ? ", " : "");
    if (scale < 0)
        return;
    const double value = ug_decode((uint64_t)scale, format);
    say(s->mismatch, "scale %0*llX = %.9g", 2 * (int)ug_dtype_bytes(format), (long long)scale, value);
    if (code >= 0)
        say(s->mismatch, ", product %.9g", s->z->values.of[code] * value);
}

static int stored_code(const scene *s, int j)
{
    return s->q ? code_at(&s->z->b, s->q, s->t.at.i + s->i, s->t.at.j + j) : -1;
}

static int64_t stored_scale(const scene *s)
{
    const blocking *b = &s->z->b;
    if (!s->scale)
        return -1;
    const double stored = ug_tensor_get(s->scale, b->width ? scale_index(b, s->t.at.i + s->i, s->t.at.j + s->j) : 0);
    return b->scheme == FP8 ? (int64_t)float_bits((float)stored) : (int64_t)stored & 0xFF;
}

static bool low_nibble_passes(const scene *s)
{
    const bool either = s->z->either_zero && float_bits(s->t.x[s->i][s->j]) == 0x80000000;
    return ((stored_code(s, s->j) ^ s->t.codes[s->i][s->j]) & (either ? 0x7 : 0xF)) == 0;
}

/* Of a wrong byte, the nibble that is wrong; of a wrong scale, the largest element of its row. */
static void choose_element(scene *s)
{
    if (s->mismatch->tensor == s->z->q) {
        s->j += is_packed(&s->z->b) && low_nibble_passes(s);
        return;
    }
    for (int j = s->left; j < s->left + s->num_cols; j++)
        if (fabsf(s->t.x[s->i][j]) > fabsf(s->t.x[s->i][s->j]))
            s->j = j;
}

static const ug_tensor *if_saved(const ug_mismatch *mismatch, int tensor)
{
    return mismatch->outputs[tensor].data ? &mismatch->outputs[tensor] : NULL;
}

void describe_mismatch(const void *quantizer_context, const ug_mismatch *mismatch)
{
    const quantizer *z = quantizer_context;
    const blocking *b = &z->b;
    const place at = (mismatch->tensor == z->q ? place_of_code : place_of_scale)(b, mismatch->index);
    if (at.i >= b->rows || at.j >= b->cols) {
        say(mismatch, "  that is the swizzle's padding, which every launch must fill with zeros");
        return;
    }
    const int scale = b->width ? z->scale : tensor_named(z->c, "tensor_scale", b->by_col);
    scene s = {z,
               mismatch,
               if_saved(mismatch, z->q),
               if_saved(mismatch, scale),
               .i = (int)(at.i % TILE),
               .j = (int)(at.j % TILE)};
    place_tile(b, at.i / TILE * divide_up(b->cols, TILE) + at.j / TILE, &s.t);
    z->load(z, &s.t);
    quantize_tile(z, &s.t, &(quantizer_sums){0});
    s.left = s.j / span_of(b) * span_of(b);
    s.num_cols = (int)least(span_of(b), s.t.cols - s.left);

    choose_element(&s);
    say_block(&s);
    say_input(&s);
    say_codes(&s, z->drawn ? "nearest" : "expected", s.t.codes[s.i][s.j], scale_in(&s).bits);
    say_codes(&s, "stored", stored_code(&s, s.j), stored_scale(&s));
}
