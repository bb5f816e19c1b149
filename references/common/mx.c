#include "common/mx.h"

const char *const mx_rule_names[] = {"up", "floor", NULL};

const ug_tensor_spec mx_tensors[] = {
    {"x", UG_INPUT, UG_T, "rows cols"},
    {"noop", UG_INPUT, UG_F32, ""},
    CODES_AND_SCALES(UG_OUTPUT, UG_U8, ""),
    CODES_AND_SCALES(UG_OUTPUT, UG_U8, "_col"),
    {0},
};

const ug_contract mx_contracts[] = {
    {"default", "a block with a NaN or an infinity has the scale FF, and its codes are not judged"},
    {"te", "TransformerEngine's: an amax skips NaN, infinity gives the scale FE, and -0 may give either zero"},
    {0},
};

const ug_link mx_links[] = {{"noop", "noop"}, {0}};

enum { NAN_BYTE = 0xFF, LARGEST_BYTE = 0xFE };

static int exponent_field(float x)
{
    return (int)(float_bits(x) >> 23);
}

static int scale_byte(const mx_rule *rule, float largest, block_peak peak)
{
    if (!rule->te && (peak.has_nan || isinf(peak.amax)))
        return NAN_BYTE;
    if (isinf(peak.amax))
        return LARGEST_BYTE;
    if (rule->rule == MX_FLOOR) {
        const int byte = exponent_field(peak.amax) - (exponent_field(largest) - 127);
        return byte > 0 ? byte : 0;
    }
    const float ratio = peak.amax * (1 / largest);
    return ratio <= 0x1p-127F ? 0 : exponent_field(ratio) + ((float_bits(ratio) & 0x7FFFFF) != 0);
}

static block_scale scale_of(const quantizer *z, int64_t row, block_peak peak)
{
    (void)row;
    const int byte = scale_byte(z->context, z->b.format->largest, peak);
    const float scale = byte == NAN_BYTE ? NAN : byte ? float_with((uint32_t)byte << 23) : 0x1p-127F;
    return (block_scale){(uint32_t)byte, 1 / scale, scale};
}

void mx_follow(quantizer *z, const mx_rule *rule)
{
    z->scale_of = scale_of;
    z->context = rule;
    z->either_zero = rule->te;
}

void mx_reference(ug_ref *r, const ug_case *c)
{
    const mx_rule rule = {(int)setting(c, "scale_rule"), ug_contract_in(r) != c->op->contracts};
    for (int by_col = 0; by_col < 2 && !is_noop(c, ug_input(r, 0)); by_col++) {
        if (has_direction(c, by_col)) {
            quantizer z = quantizer_of(r, by_col);
            mx_follow(&z, &rule);
            quantize_and_report(r, &z);
        }
    }
}
