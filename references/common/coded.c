#include "common/coded.h"

#include <ulpgate/bits.h>
#include <ulpgate/gather.h>

#include <float.h>
#include <stdlib.h>

enum { RUN = 256 };

#define NVFP4_RANGE 2688.0F /* the largest e2m1 value times the largest e4m3 one */

static void *zeroed(int64_t count, size_t size)
{
    void *memory = calloc((size_t)count, size);
    if (!memory)
        abort();
    return memory;
}

static int64_t blocks_across(const coded *x)
{
    return ug_tensor_cols(x->tensor) / x->how.block_cols;
}

/* The multipliers hold the blocks' amaxes until the scales are known. A NaN counts as infinite. */
static void find_amaxes(ug_ref *r, int64_t band)
{
    const coded *x = ug_context(r);
    const int64_t cols = ug_tensor_cols(x->tensor);
    float *amaxes = x->multipliers + band * blocks_across(x);
    double run[RUN];
    for (int64_t row = band * x->how.block_rows; row < (band + 1) * x->how.block_rows; row++) {
        for (int64_t col = 0; col < cols; col += RUN) {
            const int count = (int)(cols - col < RUN ? cols - col : RUN);
            float *amax = amaxes + col / x->how.block_cols;
            ug_tensor_read(x->tensor, row * cols + col, count, run);
            for (int first = 0; first < count; first += x->how.block_cols, amax++) {
                for (int i = first; i < first + x->how.block_cols; i++) {
                    const float size = isnan(run[i]) ? INFINITY : (float)fabs(run[i]);
                    *amax = size > *amax ? size : *amax;
                }
            }
        }
    }
}

typedef struct scaling {
    float multiplier;
    double scale;
} scaling;

/* No f16 is small enough for the ratio to overflow. */
static scaling fp8_scaling(const coded *x, float amax)
{
    const float ratio = fminf(amax == 0 ? 1 : 448 / amax, FLT_MAX);
    const float most = ratio == FLT_MAX && x->tensor->dtype == UG_BF16 ? 0x1.fep127F : ratio;
    const float multiplier = x->how.rule == FP8_POW2 ? float_with(float_bits(most) & 0xFF800000) : most;
    return (scaling){multiplier, 1 / multiplier};
}

static scaling mxfp8_scaling(float amax)
{
    const float ratio = amax * (1 / 448.0F);
    const float scale = ratio <= 0x1p-127F ? 0x1p-127F : float_with((float_bits(ratio) + 0x7FFFFF) & 0xFF800000);
    return (scaling){1 / scale, scale};
}

static scaling nvfp4_scaling(float amax, float outer_amax)
{
    const narrow_format *e4m3 = narrow_format_of(UG_E4M3);
    const float encode = outer_amax == 0 ? 1 : fminf(NVFP4_RANGE / outer_amax, FLT_MAX);
    const float own = narrow_value(narrow_cast(amax * (encode * (1 / 6.0F)), e4m3), e4m3);
    return (scaling){fminf(1 / (own * (1 / encode)), FLT_MAX), (double)own * (outer_amax / NVFP4_RANGE)};
}

typedef struct scale_search {
    const coded *x;
    ug_groups groups;
    const char *name;
} scale_search;

static int64_t outer_index(const coded *x, int64_t block)
{
    const amax_scope scope = x->how.scope;
    return scope == OF_GROUP ? 0 : scope == OF_ROW ? block / blocks_across(x) : block % blocks_across(x);
}

static void find_scales(ug_ref *r, int64_t group)
{
    const scale_search *search = ug_context(r);
    const coded *x = search->x;
    const int64_t *starts = search->groups.starts + group, across = blocks_across(x);
    const int64_t first = starts[0] / x->how.block_rows * across, bands = (starts[1] - starts[0]) / x->how.block_rows;
    float *amaxes = x->multipliers + first, *outer = zeroed(bands + across, sizeof *outer);
    for (int64_t i = 0; i < bands * across; i++)
        outer[outer_index(x, i)] = fmaxf(outer[outer_index(x, i)], amaxes[i]);
    for (int64_t i = 0; i < bands * across; i++) {
        if (isinf(amaxes[i]))
            ug_refuse(r, "%s must be finite, and is not in group %lld", search->name, (long long)group);
        const scaling found = x->how.rule == NVFP4   ? nvfp4_scaling(amaxes[i], outer[outer_index(x, i)])
                              : x->how.rule == MXFP8 ? mxfp8_scaling(amaxes[i])
                                                     : fp8_scaling(x, amaxes[i]);
        amaxes[i] = found.multiplier;
        x->scales[first + i] = found.scale;
    }
    free(outer);
}

bool quantize_operand(ug_ref *r, int tensor, coding how, ug_groups groups, coded *out)
{
    *out = (coded){ug_input(r, tensor), how};
    if (how.rule == UNSCALED)
        return true;
    out->format = narrow_format_of(how.rule == NVFP4 ? UG_E2M1 : UG_E4M3);
    out->values = narrow_values_of(out->format->dtype);
    const int64_t bands = ug_tensor_rows(out->tensor) / how.block_rows;
    out->multipliers = zeroed(bands * blocks_across(out), sizeof *out->multipliers);
    out->scales = zeroed(bands * blocks_across(out), sizeof *out->scales);
    const scale_search search = {out, groups, ug_case_in(r)->op->tensors[tensor].name};
    return ug_plain_stage(r, (ug_plain_work){bands, find_amaxes, out}) &&
           ug_plain_stage(r, (ug_plain_work){groups.count, find_scales, &search});
}

void coded_free(coded *x)
{
    free(x->multipliers);
    free(x->scales);
    *x = (coded){0};
}

coded given_codes(const ug_tensor *codes, const ug_tensor *scales, int block_rows, int block_cols)
{
    return (coded){codes,
                   {FP8_F32, block_rows, block_cols},
                   narrow_format_of(UG_E4M3),
                   narrow_values_of(UG_E4M3),
                   .given_scales = scales};
}

/* A run of one row, as values or as the sizes of a ug_factor. A code times its scales is exact in f64. */
static void decode(const coded *x, bool sizes, int64_t row, int64_t col, int64_t count, double *out)
{
    const int64_t first = row * ug_tensor_cols(x->tensor) + col;
    if (!x->given_scales)
        ug_tensor_read(x->tensor, first, count, out);
    if (x->how.rule == UNSCALED)
        return;
    const narrow_format format = *x->format;
    const float least_normal = float_with((uint32_t)(127 + format.least_exponent) << 23);
    const uint8_t *codes = (const uint8_t *)x->tensor->data + first;
    int64_t block = row / x->how.block_rows * blocks_across(x) + col / x->how.block_cols;
    for (int64_t i = 0, end = x->how.block_cols - col % x->how.block_cols; i < count; end += x->how.block_cols) {
        const double scale = x->given_scales ? ug_tensor_get(x->given_scales, block) : x->scales[block];
        for (; i < end && i < count; i++) {
            const uint8_t code =
                x->given_scales ? codes[i] : narrow_cast((float)out[i] * x->multipliers[block], &format);
            const float value = x->values.of[code], size = fabsf(value);
            out[i] = sizes ? (size < least_normal && size > 0 ? least_normal : size) * fabs(scale) : value * scale;
        }
        block++;
    }
}

typedef struct window {
    const coded *x;
    const ug_ref *stage; /* if its span chooses the lines */
    int64_t first_line;
    int64_t first_row, offset; /* where the lines are columns */
    bool sizes;
} window;

static int64_t line_at(const window *w, int64_t line)
{
    return w->stage ? ug_stage_row(w->stage, w->first_line + line) : w->first_line + line;
}

static void read_row(const void *context, int64_t line, int64_t term, int64_t count, double *out)
{
    const window *w = context;
    decode(w->x, w->sizes, line_at(w, line), term, count, out);
}

static void read_column(const void *context, int64_t line, int64_t term, int64_t count, double *out)
{
    const window *w = context;
    for (int64_t i = 0; i < count; i++)
        decode(w->x, w->sizes, w->first_row + term + i, line_at(w, line) - w->offset, 1, out + i);
}

static ug_factor factor_of(ug_ref *r, ug_source source, window w)
{
    source.context = &w;
    source.context_bytes = sizeof w;
    ug_val values = ug_computed(r, source);
    w.sizes = true;
    return (ug_factor){values, w.x->how.rule == UNSCALED ? NULL : ug_computed(r, source)};
}

ug_factor coded_rows(ug_ref *r, const coded *x, ug_span rows)
{
    if (x->how.rule == UNSCALED) /* the oracle reads ahead in a tensor that it knows */
        return (ug_factor){ug_rows(r, ug_load(r, (int)(x->tensor - ug_input(r, 0)), UG_ALL), rows)};
    return factor_of(r, (ug_source){rows.end - rows.begin, ug_tensor_cols(x->tensor), read_row},
                     (window){x, NULL, rows.begin});
}

ug_factor coded_span(ug_ref *r, const coded *x, ug_span span)
{
    return factor_of(r, (ug_source){span.end - span.begin, ug_tensor_cols(x->tensor), read_row},
                     (window){x, r, span.begin});
}

ug_factor coded_columns(ug_ref *r, const coded *x, ug_span rows, ug_span span, int64_t offset)
{
    return factor_of(r, (ug_source){span.end - span.begin, rows.end - rows.begin, read_column},
                     (window){x, r, span.begin, rows.begin, offset});
}

ug_factor factor_transposed(ug_ref *r, ug_factor x)
{
    return (ug_factor){ug_transpose(r, x.values), x.sizes ? ug_transpose(r, x.sizes) : NULL};
}
