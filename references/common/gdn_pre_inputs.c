/* The input patterns of gdn_pre. */
#include "common/gdn_pre_op.h"

#include <math.h>

static int64_t num_tokens(const ug_case *c)
{
    return ug_int(c, SEQ) * ug_int(c, BATCH);
}

static void fill_upstream(ug_inputs *in)
{
    for (int tensor = D_QUERY; tensor <= D_G; tensor++)
        ug_fill_normal(in, tensor, 0, 1);
}

static void fill_forward(ug_inputs *in, const ug_case *c)
{
    fill_boundaries(in, c, SEQUENCES, CU_SEQLENS, ug_int(c, SEQ));
    ug_fill_normal(in, X, 0, 1);
    ug_fill_normal(in, CONV_WEIGHT, 0, 0.5);
    ug_fill_uniform(in, A_LOG, -2, 1);
    ug_fill_normal(in, DT_BIAS, 0, 1);
}

static void normal(ug_inputs *in, const ug_case *c)
{
    fill_forward(in, c);
    fill_upstream(in);
}

static void ones(ug_inputs *in, const ug_case *c)
{
    fill_boundaries(in, c, SEQUENCES, CU_SEQLENS, ug_int(c, SEQ));
    ug_fill_constant(in, X, 1);
    ug_fill_constant(in, CONV_WEIGHT, 1);
    for (int tensor = D_QUERY; tensor <= D_G; tensor++)
        ug_fill_constant(in, tensor, 1);
}

static const char *needs_few_tokens(const ug_case *c)
{
    return c->dtype == UG_F16 && num_tokens(c) > 1 << 14 ? "its sums would overflow f16" : NULL;
}

/* Then c = x. */
static void pass_through(ug_inputs *in, const ug_case *c)
{
    ug_fill_constant(in, CONV_WEIGHT, 0);
    for (int64_t channel = 0; channel < gdn_channels_of(c).z; channel++)
        ug_put(in, CONV_WEIGHT, channel, ug_int(c, WIDTH) - 1, 1);
}

static void tiny_heads(ug_inputs *in, const ug_case *c)
{
    static const double sizes[] = {0x1p-9, 0, 0x1p-12, -0x1p-7, 0x1p-5};
    const int64_t dim = ug_int(c, KEY_DIM);
    normal(in, c);
    pass_through(in, c);
    for (int64_t row = 0; row < num_tokens(c); row++) {
        for (int64_t channel = 0; channel < gdn_channels_of(c).v; channel++) {
            const double size = sizes[(row + channel / dim) % UG_COUNT(sizes)];
            ug_put(in, X, row, channel, channel % dim == row % dim ? size : 0);
        }
    }
}

static void extremes(ug_inputs *in, const ug_case *c)
{
    static const double as[] = {100, -30, 20, 20.125, 19.875, -10, -17, 0, 89, -100, -88};
    static const double bs[] = {30, -30, 0, 17, -100, 100, -0.0};
    static const double cs[] = {-100, 100, -1.2785, -20, 20, -88.5, -0.0, 89};
    const gdn_channels at = gdn_channels_of(c);
    const int64_t heads = ug_int(c, VALUE_HEADS);
    normal(in, c);
    pass_through(in, c);
    ug_fill_constant(in, A_LOG, 0);
    ug_fill_constant(in, DT_BIAS, 0);
    for (int64_t row = 0; row < num_tokens(c); row++) {
        for (int64_t head = 0, turn = row * heads; head < heads; head++, turn++) {
            ug_put(in, X, row, at.a + head, as[turn % UG_COUNT(as)]);
            ug_put(in, X, row, at.b + head, bs[turn % UG_COUNT(bs)]);
        }
        for (int64_t channel = row % 3; channel < at.b; channel += 3)
            ug_put(in, X, row, channel, cs[(row + channel / 3) % UG_COUNT(cs)]);
    }
}

static void sparse(ug_inputs *in, const ug_case *c)
{
    const int64_t heads = ug_int(c, VALUE_HEADS), seq = ug_int(c, SEQ);
    int64_t turn = 0;
    fill_forward(in, c);
    for (int tensor = D_QUERY; tensor <= D_G; tensor++) {
        const int64_t cols = ug_tensor_cols(ug_filling(in, tensor));
        const bool by_head = tensor >= D_BETA;
        for (int64_t i = 0; i < (by_head ? 1 : cols) * heads * 2; i++, turn++) {
            const int64_t token = ug_draw(in, ug_int(c, BATCH)) * seq + ug_edge(in, seq, turn), head = i / 2 % heads;
            ug_put(in, tensor, by_head ? token : token * heads + head, by_head ? head : i / 2 / heads, i % 2 ? 1 : -2);
        }
    }
}

/* Only in sequences of W tokens or more. In a shorter one some taps have no term, and a kernel that pads with zeros
 * would give those a NaN as well. */
static void nan_at_ends(ug_inputs *in, const ug_case *c)
{
    const gdn_channels at = gdn_channels_of(c);
    const int64_t seq = ug_int(c, SEQ), batch = ug_int(c, BATCH), count = ug_int(c, SEQUENCES);
    normal(in, c);
    for (int64_t i = 0, found = 0; i < (count ? count : 1); i++) {
        const ug_span tokens = sequence_number(ug_filling(in, CU_SEQLENS), seq, i);
        if (tokens.end - tokens.begin < ug_int(c, WIDTH) || found++ % 2)
            continue;
        ug_put(in, X, (tokens.end - 1) * batch, 0, NAN);
        ug_put(in, X, (tokens.end - 1) * batch, at.z - 1, NAN);
        ug_put(in, X, tokens.begin * batch, at.v, NAN);
        ug_put(in, X, tokens.begin * batch, at.z, NAN);
        ug_put(in, X, tokens.begin * batch, at.a, NAN);
    }
}

const ug_pattern gdn_pre_patterns[] = {
    {"normal", "x and the upstream gradients of deviation 1, taps of 1/2, and a_log from -2 to 1", normal, true},
    {"ones", "x, the taps and the upstream gradients are 1, so c counts the tokens that it reads", ones, false,
     needs_few_tokens},
    {"tiny_heads", "q and k heads of zeros, or with one element from 2^-12 to 2^-5, where the epsilon tells",
     tiny_heads},
    {"extremes", "a, b and c from -100 to 100: where exp overflows or flushes, and around the softplus's 20", extremes},
    {"sparse", "two upstream elements for each channel, at tile edges, so a parameter's gradient has few terms",
     sparse},
    {"nan", "NaN at both ends of every other sequence, which must stay out of its neighbours", nan_at_ends},
    {0},
};
