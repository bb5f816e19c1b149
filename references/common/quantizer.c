#include "common/quantizer.h"

#include <stdlib.h>

quantizer quantizer_of(ug_ref *r, bool by_col)
{
    const ug_case *c = ug_case_in(r);
    const blocking b = blocking_of(c, by_col);
    return (quantizer){
        .c = c,
        .b = b,
        .q = tensor_named(c, "q", by_col),
        .scale = tensor_named(c, "scale", by_col),
        .values = narrow_values_of(b.format->dtype),
        .x = ug_input(r, 0),
        .input_name = "x",
        .load = load_x,
    };
}

int64_t count_tiles(const blocking *b)
{
    return divide_up(b->rows, TILE) * divide_up(b->cols, TILE);
}

void place_tile(const blocking *b, int64_t index, tile *t)
{
    const int64_t across = divide_up(b->cols, TILE);
    t->at = (place){index / across * TILE, index % across * TILE};
    t->rows = (int)least(TILE, b->rows - t->at.i);
    t->cols = (int)least(TILE, b->cols - t->at.j);
}

const char *load_x(const quantizer *z, tile *t)
{
    double line[TILE];
    for (int i = 0; !z->b.by_col && i < t->rows; i++) {
        ug_tensor_read(z->x, (t->at.i + i) * z->b.cols + t->at.j, t->cols, line);
        for (int j = 0; j < t->cols; j++)
            t->x[i][j] = (float)line[j];
    }
    for (int j = 0; z->b.by_col && j < t->cols; j++) {
        ug_tensor_read(z->x, (t->at.j + j) * z->b.rows + t->at.i, t->rows, line);
        for (int i = 0; i < t->rows; i++)
            t->x[i][j] = (float)line[i];
    }
    return NULL;
}

static bool load_tile(ug_ref *r, const quantizer *z, int64_t index, tile *t)
{
    place_tile(&z->b, index, t);
    const char *refusal = z->load(z, t);
    if (refusal)
        ug_refuse(r, "%s", refusal);
    return !refusal;
}

/* Magnitudes order as their bits do, with NaN above infinity. */
static block_peak peak_of(const float *x, int count)
{
    const int32_t infinity = 0x7F800000;
    int32_t most = 0, nans = 0;
    for (int j = 0; j < count; j++) {
        const int32_t size = (int32_t)(float_bits(x[j]) & 0x7FFFFFFF), number = size > infinity ? 0 : size;
        nans |= size > infinity;
        most = number > most ? number : most;
    }
    return (block_peak){float_with((uint32_t)most), nans};
}

static block_peak higher(block_peak a, block_peak b)
{
    return (block_peak){a.amax > b.amax ? a.amax : b.amax, a.has_nan || b.has_nan};
}

typedef struct amax_search {
    const quantizer *z;
    float *amaxes;
} amax_search;

static void search_band(ug_ref *r, int64_t band)
{
    const amax_search *search = ug_context(r);
    const int64_t across = divide_up(search->z->b.cols, TILE);
    tile t;
    for (int64_t index = band * across; index < (band + 1) * across && load_tile(r, search->z, index, &t); index++) {
        for (int i = 0; i < t.rows; i++) {
            const block_peak peak = peak_of(t.x[i], t.cols);
            search->amaxes[t.at.i + i] = fmaxf(search->amaxes[t.at.i + i], peak.amax);
            ug_sums(r)[0] += peak.has_nan;
        }
    }
}

float *find_amaxes(ug_ref *r, const quantizer *z, bool *has_nan)
{
    const amax_search search = {z, calloc((size_t)z->b.rows, sizeof(float))};
    double nans = 0;
    if (!search.amaxes)
        ug_refuse(r, "there is no memory for the amax of each row");
    if (!search.amaxes ||
        !ug_plain_stage(r, (ug_plain_work){divide_up(z->b.rows, TILE), search_band, &search, &nans, 1})) {
        free(search.amaxes);
        return NULL;
    }
    for (int64_t i = 1; !z->b.row_scaled && i < z->b.rows; i++)
        search.amaxes[0] = fmaxf(search.amaxes[0], search.amaxes[i]);
    *has_nan = nans > 0;
    return search.amaxes;
}

static void scale_blocks(const quantizer *z, tile *t)
{
    const int width = span_of(&z->b), height = z->b.height ? z->b.height : TILE;
    for (int top = 0; top < t->rows; top += height) {
        const int bottom = (int)least(top + height, t->rows);
        for (int j = 0; j < t->cols; j += width) {
            block_peak peak = {0};
            for (int i = top; i < bottom; i++)
                peak = higher(peak, peak_of(&t->x[i][j], (int)least(width, t->cols - j)));
            const block_scale scale = z->scale_of(z, t->at.i + top, peak);
            for (int i = top; i < bottom; i++) {
                t->peaks[i][j / width] = peak;
                t->scales[i][j / width] = scale;
            }
        }
    }
}

/* One row of a tile, with its blocks' scales spread over the elements. */
typedef struct scaled_row {
    float v[TILE], factor[TILE];
} scaled_row;

static void scale_row(const quantizer *z, const tile *t, int i, scaled_row *row)
{
    const int width = span_of(&z->b);
    for (int first = 0; first < t->cols; first += width) {
        const block_scale scale = t->scales[i][first / width];
        for (int j = first; j < least(first + width, t->cols); j++) {
            row->v[j] = t->x[i][j] * scale.multiplier;
            row->factor[j] = scale.factor;
        }
    }
}

static void cast_row(const quantizer *z, tile *t, int i, const float *restrict v, quantizer_sums *sums)
{
    const narrow_format format = *z->b.format;
    const int cols = t->cols;
    uint8_t *restrict codes = t->codes[i];
    if (z->drawn) {
        for (int j = 0; j < cols; j++)
            codes[j] = follow_draw(v[j], code_at(&z->b, z->drawn, t->at.i + i, t->at.j + j), sums);
    } else if (z->rbits) {
        const uint8_t *rbits = (const uint8_t *)z->rbits->data + (t->at.i + i) * z->b.cols + t->at.j;
        for (int j = 0; j < cols; j++)
            codes[j] = narrow_cast_stochastic(v[j], rbits[j]);
    } else {
        for (int j = 0; j < cols; j++)
            codes[j] = narrow_cast(v[j], &format);
    }
}

/* An element is saturated if it lies over half a step beyond the largest code: less is an ordinary rounding. */
static void measure_row(const quantizer *z, const tile *t, int i, const scaled_row *row, quantizer_sums *sums)
{
    const narrow_format *f = z->b.format;
    const float limit = f->largest + (float)ug_ulp(f->largest, f->dtype) / 2;
    double signal = 0, noise = 0;
    int elements = 0, saturated = 0, flushed = 0;
    for (int j = 0; j < t->cols; j++) {
        const double x = t->x[i][j], decoded = (double)z->values.of[t->codes[i][j]] * row->factor[j];
        if (!isfinite(x - decoded))
            continue;
        elements++;
        signal += x * x;
        noise += (x - decoded) * (x - decoded);
        saturated += fabsf(row->v[j]) > limit;
        flushed += (x != 0) & (decoded == 0);
    }
    sums->elements += elements;
    sums->signal += signal;
    sums->noise += noise;
    sums->saturated += saturated;
    sums->flushed += flushed;
}

void quantize_tile(const quantizer *z, tile *t, quantizer_sums *sums)
{
    scale_blocks(z, t);
    for (int i = 0; i < t->rows; i++) {
        scaled_row row;
        scale_row(z, t, i, &row);
        cast_row(z, t, i, row.v, sums);
        measure_row(z, t, i, &row, sums);
    }
}

/* What a contract leaves open: the codes of a block that is not judged, the sign of a zero, and in fnuz an infinity. */
static void open_codes(const quantizer *z, const tile *t, uint8_t loose[][PITCH], uint8_t other[][PITCH])
{
    const narrow_format f = *z->b.format;
    const uint8_t all = (uint8_t)(2 * f.sign - 1), of_minus_zero = z->either_zero ? f.sign : 0;
    const int cols = t->cols;
    for (int i = 0; i < t->rows; i++) {
        scaled_row row;
        scale_row(z, t, i, &row);
        for (int j = 0; j < cols; j++)
            loose[i][j] = isnan(row.factor[j]) ? all : float_bits(t->x[i][j]) == 0x80000000 ? of_minus_zero : 0;
        for (int j = 0; narrow_is_fnuz(&f) && j < cols; j++)
            other[i][j] = isinf(row.v[j]) ? f.nan : t->codes[i][j];
    }
}

/* Turns a tile's bytes, in place, from one for each element of the view into what q holds. */
static void lay_out(const blocking *b, const tile *t, uint8_t bytes[][PITCH])
{
    uint8_t copy[TILE][PITCH];
    if (!is_packed(b) && !is_upright(b))
        return;
    memcpy(copy, bytes, (size_t)t->rows * PITCH);
    for (int i = 0; i < t->rows; i++) {
        for (int64_t k = 0; is_packed(b) && k < t->cols / 2; k++)
            bytes[i][k] = (uint8_t)(copy[i][2 * k] | copy[i][2 * k + 1] << 4);
        for (int j = 0; is_upright(b) && j < t->cols; j++)
            bytes[j][i] = copy[i][j];
    }
}

static void expect_codes(ug_ref *r, const quantizer *z, tile *t)
{
    const blocking *b = &z->b;
    uint8_t loose[TILE][PITCH], other[TILE][PITCH];
    open_codes(z, t, loose, other);
    lay_out(b, t, t->codes);
    lay_out(b, t, loose);
    ug_bits patch = {t->at.i, t->at.j >> is_packed(b), t->rows, t->cols >> is_packed(b)};
    if (is_upright(b))
        patch = (ug_bits){b->start + t->at.j, t->at.i, t->cols, t->rows};
    patch.pitch = PITCH;
    patch.bits = t->codes;
    patch.loose = loose;
    patch.other = narrow_is_fnuz(b->format) ? other : NULL;
    patch.codes = is_packed(b) ? UG_NO_DTYPE : b->format->dtype;
    ug_expect_bits(r, z->q, &patch);
}

void expect_swizzled(ug_ref *r, int tensor, const blocking *b, const tile *t)
{
    uint8_t bytes[TILE * MOST_BLOCKS] = {0};
    const int blocks = t->cols / b->width;
    const int64_t first = scale_index(b, t->at.i, t->at.j);
    for (int i = 0; i < t->rows; i++)
        for (int k = 0; k < blocks; k++)
            bytes[scale_index(b, t->at.i + i, t->at.j + (int64_t)k * b->width) - first] = (uint8_t)t->scales[i][k].bits;
    ug_expect_bits(r, tensor, &(ug_bits){0, first, 1, divide_up(blocks, 4) * 4 * TILE, .bits = bytes});
}

static void expect_byte_scales(ug_ref *r, const quantizer *z, const tile *t)
{
    const bool upright = is_upright(&z->b);
    const int blocks = t->cols / z->b.width;
    const int64_t first = t->at.j / z->b.width;
    uint8_t bytes[TILE * MOST_BLOCKS];
    for (int i = 0; i < t->rows; i++)
        for (int k = 0; k < blocks; k++)
            bytes[upright ? k * TILE + i : i * MOST_BLOCKS + k] = (uint8_t)t->scales[i][k].bits;
    ug_expect_bits(r, z->scale,
                   upright ? &(ug_bits){first, t->at.i, blocks, t->rows, TILE, bytes}
                           : &(ug_bits){t->at.i, first, t->rows, blocks, MOST_BLOCKS, bytes});
}

static void expect_float_scales(ug_ref *r, const quantizer *z, const tile *t)
{
    const int64_t rows = divide_up(t->rows, z->b.height);
    uint32_t bits[TILE];
    for (int i = 0; i < rows; i++)
        bits[i] = t->scales[i][0].bits;
    ug_expect_bits(r, z->scale, &(ug_bits){t->at.i / z->b.height, t->at.j / TILE, rows, 1, 1, bits});
}

static void judge_tile(ug_ref *r, int64_t index)
{
    const quantizer *z = ug_context(r);
    tile t;
    if (!load_tile(r, z, index, &t))
        return;
    quantize_tile(z, &t, (quantizer_sums *)ug_sums(r));
    expect_codes(r, z, &t);
    if (z->b.swizzle)
        expect_swizzled(r, z->scale, &z->b, &t);
    else if (z->b.scheme != FP8)
        expect_byte_scales(r, z, &t);
    else if (z->b.width)
        expect_float_scales(r, z, &t);
}

bool quantize(ug_ref *r, const quantizer *z, quantizer_sums *sums)
{
    const int num_sums = sizeof *sums / sizeof(double);
    if (!ug_plain_stage(r, (ug_plain_work){count_tiles(&z->b), judge_tile, z, (double *)sums, num_sums}))
        return false;
    ug_describe_mismatches(r, z->q, describe_mismatch, z);
    ug_describe_mismatches(r, z->scale, describe_mismatch, z);
    return true;
}

void report_error(ug_ref *r, int q, const quantizer_sums *sums)
{
    if (sums->elements == 0)
        return;
    ug_measure(r, q, "snr", "dB", sums->noise > 0 ? 10 * log10(sums->signal / sums->noise) : INFINITY);
    ug_measure(r, q, "saturated", "share", sums->saturated / sums->elements);
    ug_measure(r, q, "flushed", "share", sums->flushed / sums->elements);
}

void quantize_and_report(ug_ref *r, const quantizer *z)
{
    quantizer_sums sums = {0};
    if (!quantize(r, z, &sums))
        return;
    report_error(r, z->q, &sums);
    if (z->drawn)
        test_bias(r, z->q, &sums);
}

void expect_floats(ug_ref *r, const char *name, bool by_col, const float *values)
{
    const int tensor = tensor_named(ug_case_in(r), name, by_col);
    if (ug_present(ug_input(r, tensor)))
        ug_expect_bits(r, tensor, &(ug_bits){0, 0, 1, ug_tensor_count(ug_input(r, tensor)), .bits = values});
}

void expect_rounded(ug_ref *r, int tensor, const tile *t)
{
    double values[TILE];
    uint32_t bits[TILE];
    const ug_tensor line = {bits, ug_input(r, tensor)->dtype, 1, {TILE}};
    for (int i = 0; i < t->rows; i++) {
        for (int j = 0; j < t->cols; j++)
            values[j] = t->x[i][j];
        ug_tensor_write(&line, 0, t->cols, values);
        ug_expect_bits(r, tensor, &(ug_bits){t->at.i + i, t->at.j, 1, t->cols, .bits = bits});
    }
}
