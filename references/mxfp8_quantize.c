/* FP8 codes, of which each 32 share a power of two. The column outputs are not transposed. */
#include "common/mx.h"
#include "common/quantizer_inputs.h"

static const ug_param params[] = {
    {"rows", UG_DIM},
    {"cols", UG_DIM},
    {"format", UG_CHOICE, 0, "of the codes", ocp_format_names},
    DIRECTION_PARAM,
    SWIZZLE_PARAM,
    SCALE_RULE_PARAM,
    {"block_2d", UG_BOOL, false, "an amax covers 32 x 32 elements, and its byte is repeated"},
    NOOP_PARAM,
    {0},
};

static const ug_pattern patterns[] = {QUANTIZER_PATTERNS, {0}};

const ug_op ug_op_mxfp8_quantize = {
    MX_OP,
    .name = "mxfp8_quantize",
    .doc = "FP8 codes with an e8m0 scale for each 32",
    .shapes = DIRECTION_NOTE
    "q and q_col are [rows, cols], scale [rows, cols/32], and scale_col [rows/32, cols].\n" SWIZZLE_NOTE,
    .params = params,
    .patterns = patterns,
};
