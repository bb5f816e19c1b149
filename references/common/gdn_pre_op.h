/* What the mathematics of gdn_pre and its input patterns share: the signature's indices, and where the channels lie. */
#ifndef REFERENCES_GDN_PRE_OP_H
#define REFERENCES_GDN_PRE_OP_H

#include "common/sequences.h"

enum { SEQ, BATCH, KEY_HEADS, VALUE_HEADS, KEY_DIM, VALUE_DIM, WIDTH, SEQUENCES, LENGTHS, DECAY_DTYPE, COPY_GATE };

enum {
    X,
    CONV_WEIGHT,
    A_LOG,
    DT_BIAS,
    CU_SEQLENS,
    D_QUERY,
    D_KEY,
    D_VALUE,
    D_GATE,
    D_BETA,
    D_G,
    QUERY,
    KEY,
    VALUE,
    GATE,
    BETA,
    G,
    D_X,
    D_CONV_WEIGHT,
    D_A_LOG,
    D_DT_BIAS
};

/* The first channel of each part of x after q, and the count of all. Those before z are convolved. */
typedef struct gdn_channels {
    int64_t k, v, z, b, a, count;
} gdn_channels;

static inline gdn_channels gdn_channels_of(const ug_case *c)
{
    const int64_t keys = ug_int(c, KEY_HEADS) * ug_int(c, KEY_DIM), heads = ug_int(c, VALUE_HEADS);
    const int64_t values = heads * ug_int(c, VALUE_DIM), b = 2 * keys + 2 * values;
    return (gdn_channels){keys, 2 * keys, 2 * keys + values, b, b + heads, b + 2 * heads};
}

extern const ug_pattern gdn_pre_patterns[];

#endif
