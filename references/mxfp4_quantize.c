/* e2m1 codes, two to a byte, of which each 32 share a power of two. */
#include "common/mx.h"
#include "common/quantizer_inputs.h"

static const ug_param params[] = {
    {"rows", UG_DIM}, {"cols", UG_DIM}, DIRECTION_PARAM, SWIZZLE_PARAM, SCALE_RULE_PARAM, NOOP_PARAM, {0},
};

static const ug_pattern patterns[] = {QUANTIZER_PATTERNS, {0}};

const ug_op ug_op_mxfp4_quantize = {
    MX_OP,
    .name = "mxfp4_quantize",
    .doc = "FP4 codes with an e8m0 scale for each 32",
    .shapes = DIRECTION_NOTE
    "q is [rows, cols/2] and scale [rows, cols/32]; in the _col tensors, rows and cols swap.\n" SWIZZLE_NOTE,
    .params = params,
    .patterns = patterns,
};
