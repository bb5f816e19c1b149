#include "oracle/noise.h"

#include "core/random.h"

void ug_seed_noise(ug_ref *r, int64_t stage, int64_t call)
{
    if (r->rerun)
        r->noise_key = ug_random(ug_random(r->rerun->key, (uint64_t)stage), (uint64_t)call);
}

/* Uniform, over the drift and a range with the predicted variance: for a rounding, half an ulp each way. */
UG_VECTORISED static void add_noise(double *values, ug_strip x, uint64_t key, int64_t first, int64_t n)
{
    UG_EACH (i, n) {
        const double reach = x.drift[i] + sqrt(3 * x.variance[i]);
        values[i] += reach * (2 * ug_random_uniform(key, (uint64_t)(first + i)) - 1);
    }
}

static void draw(ug_ref *r, ug_val node, ug_place at)
{
    const ug_strip x = ug_pull(r, node->a, at);
    ug_strip_copy_values(&node->strip, &x, at.count);
    if (r->rerun->noisy)
        add_noise(node->strip.value, x, (uint64_t)node->index, at.row * node->cols + at.col, at.count);
}

ug_val ug_drawn(ug_ref *r, ug_val x)
{
    if (!r->rerun || !x->strip.inexact)
        return x;
    r->noise_key = ug_random(r->noise_key, 0);
    return ug_node_new(r, (ug_node){draw, x->rows, x->cols, .a = x, .index = (int64_t)(r->noise_key >> 1)}, false,
                       false);
}

ug_val ug_undrawn(ug_val x)
{
    return x->compute == draw ? x->a : x;
}
