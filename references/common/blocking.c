#include "common/blocking.h"

const char *const direction_names[] = {"row", "col", "both", NULL};
const char *const scaling_names[] = {"current", "delayed", "1x128", "128x128", NULL};
const char *const ocp_format_names[] = {"e4m3", "e5m2", NULL};
const char *const fp8_format_names[] = {"e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", NULL};

/* A swizzled tile holds the scales of 128 rows and 4 blocks. */
enum { TILE_ROWS = 128, TILE_BLOCKS = 4, TILE_BYTES = TILE_ROWS * TILE_BLOCKS };

/* An H100's. An x that is larger must be read again once its amax is known. */
#define CACHE_BYTES (50 * 0x1p20)

static int param_named(const ug_case *c, const char *name)
{
    for (int i = 0; c->op->params[i].name; i++)
        if (strcmp(c->op->params[i].name, name) == 0)
            return i;
    return -1;
}

int64_t setting(const ug_case *c, const char *param)
{
    const int i = param_named(c, param);
    return i < 0 || isnan(c->params[i]) ? 0 : ug_int(c, i);
}

static bool is_named(const char *name, const char *stem, bool by_col)
{
    const size_t length = strlen(stem);
    return strncmp(name, stem, length) == 0 && strcmp(name + length, by_col ? "_col" : "") == 0;
}

int tensor_named(const ug_case *c, const char *name, bool by_col)
{
    for (int t = 0; c->op->tensors[t].name; t++)
        if (is_named(c->op->tensors[t].name, name, by_col))
            return t;
    return -1;
}

bool has_direction(const ug_case *c, bool by_col)
{
    return setting(c, "direction") != (by_col ? BY_ROW : BY_COL);
}

/* A quantizer's name starts with its scheme's. */
static scheme scheme_of(const ug_case *c)
{
    static const char *const prefixes[] = {[MXFP8] = "mxfp8_", [MXFP4] = "mxfp4_", [NVFP4] = "nvfp4_", [FP8] = "fp8_"};
    for (scheme s = MXFP8; s <= FP8; s++)
        if (strncmp(c->op->name, prefixes[s], strlen(prefixes[s])) == 0)
            return s;
    return (scheme)setting(c, "scheme");
}

blocking blocking_of(const ug_case *c, bool by_col)
{
    static const int widths[] = {[MXFP8] = 32, [MXFP4] = 32, [NVFP4] = 16, [FP8] = 128};
    const scheme s = scheme_of(c);
    const int64_t scaling = setting(c, "scaling");
    const int width = s == FP8 && scaling < BLOCKS_1X128 ? 0 : widths[s];
    const bool square = s == FP8 ? scaling != BLOCKS_1X128 : setting(c, "block_2d");
    return (blocking){
        .scheme = s,
        .format = narrow_format_of(s == MXFP4 || s == NVFP4 ? UG_E2M1 : (ug_dtype)(UG_E4M3 + setting(c, "format"))),
        .by_col = by_col,
        .rows = setting(c, by_col ? "cols" : "rows"),
        .cols = setting(c, by_col ? "rows" : "cols"),
        .width = width,
        .height = square ? width : 1,
        .swizzle = setting(c, "swizzle"),
        .row_scaled = setting(c, "row_scaled"),
    };
}

ug_dtype scale_format(const blocking *b)
{
    return b->scheme == FP8 ? UG_F32 : b->scheme == NVFP4 ? UG_E4M3 : UG_E8M0;
}

static int64_t blocks_across(const blocking *b)
{
    return b->width ? divide_up(b->cols, b->width) : 1;
}

/* Rows of the view that share one stored scale: a square block of bytes repeats its scale on each row. */
static int64_t rows_per_scale(const blocking *b)
{
    return b->scheme == FP8 && b->height ? b->height : 1;
}

static int64_t first_scale(const blocking *b)
{
    return b->start / b->width * b->rows;
}

int64_t scale_index(const blocking *b, int64_t i, int64_t j)
{
    const int64_t block = j / b->width, across = blocks_across(b);
    if (!b->swizzle)
        return is_upright(b) ? block * b->rows + i : i / rows_per_scale(b) * across + block;
    const int64_t tile = i / TILE_ROWS * divide_up(across, TILE_BLOCKS) + block / TILE_BLOCKS;
    return first_scale(b) + TILE_BYTES * tile + 16 * (i % 32) + 4 * (i % TILE_ROWS / 32) + block % TILE_BLOCKS;
}

place place_of_code(const blocking *b, int64_t index)
{
    const int64_t element = index << is_packed(b);
    return is_upright(b) ? (place){index % b->rows, index / b->rows - b->start}
                         : (place){element / b->cols, element % b->cols};
}

place place_of_scale(const blocking *b, int64_t index)
{
    const int64_t across = blocks_across(b), tiles_across = divide_up(across, TILE_BLOCKS);
    if (!b->swizzle)
        return is_upright(b) ? (place){index % b->rows, index / b->rows * b->width}
                             : (place){index / across * rows_per_scale(b), index % across * b->width};
    const int64_t tile = (index - first_scale(b)) / TILE_BYTES, byte = index % TILE_BYTES;
    return (place){tile / tiles_across * TILE_ROWS + byte % 16 / 4 * 32 + byte / 16,
                   (tile % tiles_across * TILE_BLOCKS + byte % TILE_BLOCKS) * b->width};
}

/* An axis is named for its tensor, and ends in _rows or _cols. */
int64_t blocked_extent(const ug_case *c, const char *axis)
{
    const blocking b = blocking_of(c, strstr(axis, "_col_") != NULL);
    const bool of_rows = strstr(axis, "_rows") != NULL, down_the_view = of_rows != is_upright(&b);
    if (axis[0] == 'q')
        return down_the_view ? b.rows : b.cols >> is_packed(&b);
    if (axis[0] == 't')
        return b.row_scaled ? b.rows : UG_NO_AXIS;
    if (!b.swizzle)
        return down_the_view ? divide_up(b.rows, rows_per_scale(&b)) : blocks_across(&b);
    return of_rows ? UG_NO_AXIS : divide_up(b.rows, TILE_ROWS) * divide_up(blocks_across(&b), TILE_BLOCKS) * TILE_BYTES;
}

ug_dtype blocked_dtype(const ug_case *c, int tensor)
{
    const ug_tensor_spec *spec = &c->op->tensors[tensor];
    const bool by_col = strstr(spec->name, "_col") != NULL;
    const blocking b = blocking_of(c, by_col);
    bool present = has_direction(c, by_col);
    if (is_named(spec->name, "scale", by_col))
        return !present || !b.width ? UG_NO_DTYPE : b.scheme == FP8 ? UG_F32 : UG_U8;
    if (is_named(spec->name, "tensor_scale", by_col) || is_named(spec->name, "amax", by_col))
        present &= b.scheme == NVFP4 || !b.width;
    else if (is_named(spec->name, "rbits", by_col))
        present &= setting(c, "stochastic") && setting(c, "rbits");
    else if (is_named(spec->name, "rng_state", false))
        present = setting(c, "stochastic");
    else if (strstr(spec->name, "encode_scale") || strstr(spec->name, "amax_history"))
        present = setting(c, "scaling") == DELAYED;
    else if (!is_named(spec->name, "q", by_col))
        present = true;
    return present ? spec->dtype : UG_NO_DTYPE;
}

static bool check_multiple(const ug_case *c, const char *dim, int block, ug_error *error)
{
    return setting(c, dim) % block == 0 ||
           ug_fail(error, "%s must be a multiple of the block of %d, not %lld", dim, block, (long long)setting(c, dim));
}

bool blocked_check_params(const ug_case *c, ug_error *error)
{
    const blocking b = blocking_of(c, false);
    if (b.scheme == FP8)
        return true;
    if (b.row_scaled && b.height > 1)
        return ug_fail(error, "row_scaled cannot go with block_2d");
    return check_multiple(c, "cols", has_direction(c, false) ? b.width : b.height, error) &&
           check_multiple(c, "rows", has_direction(c, true) ? b.width : b.height, error);
}

typedef struct inference {
    ug_case *c;
    const ug_tensor *saved;
    const bool *stated;
} inference;

static const ug_tensor *given(const inference *from, const char *name, bool by_col)
{
    const int t = tensor_named(from->c, name, by_col);
    return t >= 0 && ug_present(&from->saved[t]) ? &from->saved[t] : NULL;
}

static void conclude(const inference *from, const char *param, int64_t value)
{
    const int i = param_named(from->c, param);
    if (i < 0 || from->stated[i])
        return;
    const char *const *choices = from->c->op->params[i].choices;
    for (int choice = 0; choices && choice <= value; choice++)
        if (!choices[choice])
            return;
    from->c->params[i] = (double)value;
}

static bool has_set(const inference *from, bool by_col)
{
    return given(from, "q", by_col) || given(from, "scale", by_col) || given(from, "tensor_scale", by_col) ||
           given(from, "amax", by_col) || given(from, "rbits", by_col);
}

void blocked_infer(ug_case *c, const ug_tensor *saved, const bool *stated)
{
    const inference from = {c, saved, stated};
    if (has_set(&from, true))
        conclude(&from, "direction", has_set(&from, false) ? BOTH_WAYS : BY_COL);

    const ug_tensor *q = given(&from, "q", !has_direction(c, false)), *history = given(&from, "amax_history", false);
    if (q && q->dtype >= UG_E4M3 && q->dtype <= UG_E5M2FNUZ)
        conclude(&from, "format", q->dtype - UG_E4M3);
    if (history) {
        conclude(&from, "scaling", DELAYED);
        conclude(&from, "history", ug_tensor_count(history));
    }
    if (given(&from, "rbits", false) || given(&from, "rbits", true))
        conclude(&from, "stochastic", true);
    else if (setting(c, "stochastic"))
        conclude(&from, "rbits", false);
}

bool is_noop(const ug_case *c, const ug_tensor *tensors)
{
    const int t = tensor_named(c, "noop", false);
    return t >= 0 && ug_present(&tensors[t]) && ug_tensor_get(&tensors[t], 0) == 1;
}

int64_t written_unless_noop(const ug_case *c, const ug_tensor *tensors, int tensor)
{
    return is_noop(c, tensors) ? 0 : ug_tensor_count(&tensors[tensor]);
}

static bool waits_for_amax(const ug_case *c)
{
    const blocking b = blocking_of(c, false);
    if (b.scheme == NVFP4)
        return !b.row_scaled || setting(c, "direction") == BOTH_WAYS;
    return b.scheme == FP8 && setting(c, "scaling") == CURRENT;
}

ug_work blocked_floor(const ug_case *c, const ug_tensor *tensors)
{
    if (is_noop(c, tensors))
        return (ug_work){sizeof(float), 0};
    double bytes = 0;
    for (int t = 0; c->op->tensors[t].name; t++)
        bytes += (double)ug_tensor_bytes(&tensors[t]);
    const int x = tensor_named(c, "x", false);
    if (x >= 0 && waits_for_amax(c) && (double)ug_tensor_bytes(&tensors[x]) > CACHE_BYTES)
        bytes += (double)ug_tensor_bytes(&tensors[x]);
    return (ug_work){bytes, 0};
}
