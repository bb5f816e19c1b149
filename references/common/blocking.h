/* What the quantizers' signatures share: which tensors a case has, their shapes, and where a code and its scale lie.
 * The ops have different params and tensors, so those are found here by name. */
#ifndef REFERENCES_BLOCKING_H
#define REFERENCES_BLOCKING_H

#include "common/narrow.h"

#include <ulpgate/op.h>

typedef enum scheme { MXFP8, MXFP4, NVFP4, FP8 } scheme;
enum { BY_ROW, BY_COL, BOTH_WAYS };
enum { CURRENT, DELAYED, BLOCKS_1X128, BLOCKS_128X128 };

extern const char *const direction_names[], *const scaling_names[];
extern const char *const ocp_format_names[], *const fp8_format_names[];

// clang-format off
#define DIRECTION_PARAM \
    {"direction", UG_CHOICE, BY_ROW, "the axis that blocks run along; col gives the _col outputs", direction_names}
#define SWIZZLE_PARAM {"swizzle", UG_BOOL, false, "scales are flat, in zero-padded tiles of 128 x 4"}
#define SCALING_PARAM {"scaling", UG_CHOICE, CURRENT, "what shares an FP8 scale, and when it is found", scaling_names}
#define NOOP_PARAM {"noop", UG_BOOL, false, "there is an input noop; if it holds 1, no output changes"}

/* The tensors of one direction, whose names end in "" or "_col". */
#define CODES_AND_SCALES(role, scale_dtype, end) \
    {"q" end, role, UG_U8, "q" end "_rows q" end "_cols"}, \
    {"scale" end, role, scale_dtype, "scale" end "_rows scale" end "_cols"}
#define TENSOR_SCALES(role, end) \
    {"tensor_scale" end, role, UG_F32, "tensor_scale" end "_rows"}, \
    {"amax" end, role, UG_F32, "tensor_scale" end "_rows"}

#define DIRECTION_NOTE "The _col tensors exist for the directions col and both, and the others for row and both.\n"
#define SWIZZLE_NOTE "With swizzle, a scale is flat, and padded to whole tiles of 128 rows by 4 blocks.\n"

#define QUANTIZER_OP \
    .size = sizeof(ug_op), .extent = blocked_extent, .floor = blocked_floor, .dtype_of = blocked_dtype, \
    .infer = blocked_infer, .written = written_unless_noop
// clang-format on

/* One direction of a case. Its view of x is x itself, or the transpose, so that blocks run along the view's rows. */
typedef struct blocking {
    scheme scheme;
    const narrow_format *format;
    bool by_col;
    int64_t rows, cols; /* of the view */
    int64_t start;      /* of a group, by columns: the row of x that is the view's column 0 */
    int width, height;  /* of a block; 0 if the whole tensor has one scale */
    bool swizzle, row_scaled;
} blocking;

blocking blocking_of(const ug_case *c, bool by_col);
bool has_direction(const ug_case *c, bool by_col);

/* A param's value, or 0 if the op lacks it; a tensor's index, or -1. */
int64_t setting(const ug_case *c, const char *param);
int tensor_named(const ug_case *c, const char *name, bool by_col); /* with "_col" added, if by_col */

static inline int64_t divide_up(int64_t count, int64_t size)
{
    return (count + size - 1) / size;
}

static inline int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline bool is_packed(const blocking *b)
{
    return b->format->dtype == UG_E2M1;
}

/* MXFP8's column outputs lie as x does; all others lie as the view does. */
static inline bool is_upright(const blocking *b)
{
    return b->by_col && b->scheme == MXFP8;
}

ug_dtype scale_format(const blocking *b);

/* Flat indices for the view's element (i, j): of the byte that holds its code, and of its block's scale. */
static inline int64_t code_index(const blocking *b, int64_t i, int64_t j)
{
    return is_upright(b) ? (b->start + j) * b->rows + i : (i * b->cols + j) >> is_packed(b);
}

int64_t scale_index(const blocking *b, int64_t i, int64_t j);

/* Saved codes may be in a wider integer type. */
static inline uint8_t code_at(const blocking *b, const ug_tensor *q, int64_t i, int64_t j)
{
    const int64_t index = code_index(b, i, j);
    const uint8_t byte =
        q->dtype == UG_U8 ? ((const uint8_t *)q->data)[index] : (uint8_t)(int64_t)ug_tensor_get(q, index);
    return is_packed(b) ? (byte >> 4 * (j % 2)) & 0xF : byte;
}

/* The other way: the first element of the view that a byte, or a scale, serves. Padding lies outside the view. */
typedef struct place {
    int64_t i, j;
} place;

place place_of_code(const blocking *b, int64_t index);
place place_of_scale(const blocking *b, int64_t index);

/* The callbacks of a ug_op. */
int64_t blocked_extent(const ug_case *c, const char *axis);
ug_dtype blocked_dtype(const ug_case *c, int tensor);
bool blocked_check_params(const ug_case *c, ug_error *error);
void blocked_infer(ug_case *c, const ug_tensor *saved, const bool *stated);
int64_t written_unless_noop(const ug_case *c, const ug_tensor *tensors, int tensor);
ug_work blocked_floor(const ug_case *c, const ug_tensor *tensors);

bool is_noop(const ug_case *c, const ug_tensor *tensors);

#endif
