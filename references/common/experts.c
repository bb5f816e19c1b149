#include "common/experts.h"

#include <ulpgate/gather.h>

#include <math.h>

/* Reading an element of a weight costs about this many multiply-adds, and a call shares that among this many rows. */
enum { READING_WORK = 32, CALL_ROWS = 64 };

static int64_t param(const ug_ref *r, int which)
{
    return ug_int(ug_case_in(r), which);
}

dispatch dispatch_of(ug_ref *r, const uint8_t *chosen)
{
    const int64_t tokens = param(r, TOKENS), experts = param(r, EXPERTS), top_k = param(r, TOP_K);
    const dispatch d = {ug_indices(r, experts + 1), ug_indices(r, tokens * top_k), ug_indices(r, tokens * top_k),
                        ug_indices(r, tokens * top_k)};
    int64_t *filled = ug_indices(r, tokens), pair = 0;
    for (int64_t e = 0; e < experts; e++) {
        for (int64_t t = 0; t < tokens; t++) {
            if (chosen[t * experts + e]) {
                d.token[pair] = t;
                d.expert[pair] = e;
                d.pairs[t * top_k + filled[t]++] = pair++;
            }
        }
        d.starts[e + 1] = pair;
    }
    return d;
}

static bool weights_outputs(const ug_ref *r)
{
    return ug_allows(r, AT_D_OUTPUTS);
}

static ug_val whole(ug_ref *r, int tensor)
{
    return ug_load(r, tensor, UG_ALL);
}

/* The index-th run of that many rows of a weight. */
static ug_val slab(ug_ref *r, int weight, int64_t index, int64_t rows)
{
    return ug_rows(r, whole(r, weight), (ug_span){index * rows, (index + 1) * rows});
}

/* Some of one expert's tokens, a row for each. */
typedef struct batch {
    int64_t expert;
    ug_val x, d_y, p;
    ug_val d_out; /* the gradient of the expert's output */
} batch;

static batch batch_of(ug_ref *r, int64_t expert, const int64_t *tokens, int64_t count)
{
    const dispatch *d = ug_context(r);
    batch b = {expert, ug_gather(r, whole(r, X), tokens, count), ug_gather(r, whole(r, D_Y), tokens, count),
               ug_column(r, ug_gather(r, d->probs, tokens, count), expert)};
    b.d_out = weights_outputs(r) ? ug_may_round(r, AT_D_OUTPUTS, ug_mul(r, b.p, b.d_y)) : b.d_y;
    return b;
}

/* All but z and u are as the next products get them. */
typedef struct units {
    ug_val z, u;
    ug_val gated, d_gate, d_up;
} units;

static units activate(ug_ref *r, ug_val gate, ug_val up, ug_val u, ug_val p)
{
    const bool inside = !weights_outputs(r);
    u = ug_may_round(r, AT_GATED, u);
    ug_val d_z = inside ? ug_may_round(r, AT_UNWEIGHTED, ug_mul(r, p, u)) : u;
    const swished s = plain_swish(r, ug_may_round(r, AT_PROJECTED, gate), ug_may_round(r, AT_PROJECTED, up), d_z);
    ug_val z = ug_may_round(r, AT_UNWEIGHTED, s.y);
    return (units){z, u, ug_may_round(r, AT_GATED, inside ? ug_mul(r, p, z) : z),
                   ug_may_round(r, AT_PROJECTED, s.d_gate), ug_may_round(r, AT_PROJECTED, s.d_up)};
}

static units units_of(ug_ref *r, batch b)
{
    const int64_t ffn = param(r, FFN);
    return activate(r, ug_matmul(r, b.x, ug_transpose(r, slab(r, WEIGHT1, 2 * b.expert, ffn))),
                    ug_matmul(r, b.x, ug_transpose(r, slab(r, WEIGHT1, 2 * b.expert + 1, ffn))),
                    ug_matmul(r, b.d_out, slab(r, WEIGHT2, b.expert, param(r, HIDDEN))), b.p);
}

static ug_val output_of(ug_ref *r, batch b, units at)
{
    ug_val weight = slab(r, WEIGHT2, b.expert, param(r, HIDDEN));
    return ug_may_round(r, AT_OUTPUTS, ug_matmul(r, at.gated, ug_transpose(r, weight)));
}

static void by_pairs(ug_ref *r, ug_span pairs)
{
    const dispatch *d = ug_context(r);
    ug_feeds_products(r);
    for (ug_span run = {pairs.begin}; run.begin < pairs.end; run.begin = run.end) {
        const int64_t expert = d->expert[run.begin];
        run.end = d->starts[expert + 1] < pairs.end ? d->starts[expert + 1] : pairs.end;
        const batch b = batch_of(r, expert, d->token + run.begin, run.end - run.begin);
        const units at = units_of(r, b);
        ug_val terms = weights_outputs(r) ? ug_mul(r, output_of(r, b, at), b.d_y) : ug_mul(r, at.z, at.u);
        ug_keep(r, d->d_probs, run, ug_may_round(r, AT_PROBS, ug_row_sum(r, ug_may_round(r, AT_TERMS, terms))));
    }
}

/* The router's gradient needs every pair, so this stage is never sampled. */
void keep_d_probs(ug_ref *r, const dispatch *d)
{
    const int64_t hidden = param(r, HIDDEN), ffn = param(r, FFN);
    const double work = (weights_outputs(r) ? 4 : 3) * (double)hidden * (double)ffn;
    const ug_workload load = {d->starts[param(r, EXPERTS)], hidden > ffn ? hidden : ffn, work, UG_MAY_ESTIMATE};
    ug_product_stage(r, load, by_pairs, d);
}

static ug_val *new_values(ug_ref *r, int64_t count)
{
    return (ug_val *)ug_room(r, count, sizeof(ug_val));
}

/* Where the pairs of a span's tokens are, once each expert's have been put together. */
typedef struct regrouping {
    int64_t count;
    int64_t *starts; /* by expert, as in a dispatch */
    int64_t *token;  /* at each place */
    int64_t *places; /* [top_k, count] */
} regrouping;

static regrouping regroup(ug_ref *r, ug_span tokens)
{
    const dispatch *d = ug_context(r);
    const int64_t count = tokens.end - tokens.begin, experts = param(r, EXPERTS), top_k = param(r, TOP_K);
    const regrouping g = {count, ug_indices(r, experts + 1), ug_indices(r, count * top_k),
                          ug_indices(r, count * top_k)};
    int64_t *slots = ug_indices(r, count), place = 0;
    for (int64_t e = 0; e < experts; e++) {
        for (int64_t i = 0; i < count; i++) {
            const int64_t token = ug_stage_row(r, tokens.begin + i);
            if (slots[i] < top_k && d->expert[d->pairs[token * top_k + slots[i]]] == e) {
                g.token[place] = token;
                g.places[slots[i]++ * count + i] = place++;
            }
        }
        g.starts[e + 1] = place;
    }
    return g;
}

/* Each token's rows among the experts' parts, and one more term if that is given. */
static ug_val combine(ug_ref *r, const regrouping *g, const ug_val *parts, int64_t num_parts, ug_val other)
{
    const int64_t top_k = param(r, TOP_K);
    ug_val rows = ug_stack(r, parts, num_parts), *terms = new_values(r, top_k + 1);
    for (int64_t slot = 0; slot < top_k; slot++)
        terms[slot] = ug_gather(r, rows, g->places + slot * g->count, g->count);
    terms[top_k] = other;
    return ug_sum_of(r, terms, top_k + (other != NULL), AT_PARTIAL_SUMS);
}

/* Where partial sums may be rounded, the router's part may come anywhere among the experts'. */
static ug_val d_x_of(ug_ref *r, const regrouping *g, const ug_val *parts, int64_t num_parts, ug_val from_router)
{
    if (ug_allows(r, AT_PARTIAL_SUMS) || param(r, TOP_K) == 1)
        return combine(r, g, parts, num_parts, from_router);
    ug_val from_experts = ug_may_round(r, AT_D_X_PARTS, combine(r, g, parts, num_parts, NULL));
    return ug_either(r, ug_add(r, from_experts, from_router), combine(r, g, parts, num_parts, from_router));
}

static void by_tokens(ug_ref *r, ug_span tokens)
{
    const dispatch *d = ug_context(r);
    const regrouping g = regroup(r, tokens);
    ug_val *y_parts = new_values(r, param(r, EXPERTS)), *d_x_parts = new_values(r, param(r, EXPERTS));
    int64_t used = 0;
    for (int64_t e = 0; e < param(r, EXPERTS); e++) {
        if (g.starts[e] == g.starts[e + 1])
            continue;
        const batch b = batch_of(r, e, g.token + g.starts[e], g.starts[e + 1] - g.starts[e]);
        const units at = units_of(r, b);
        ug_val out = output_of(r, b, at);
        ug_val d_x = ug_matmul(r, ug_join(r, at.d_gate, at.d_up), slab(r, WEIGHT1, e, 2 * param(r, FFN)));
        y_parts[used] = weights_outputs(r) ? ug_may_round(r, AT_TERMS, ug_mul(r, b.p, out)) : out;
        d_x_parts[used++] = ug_may_round(r, AT_D_X_PARTS, d_x);
    }
    ug_val from_router = ug_matmul(r, ug_take(r, d->d_logits, tokens), whole(r, ROUTER_WEIGHT));
    ug_expect(r, Y, tokens, combine(r, &g, y_parts, used, NULL));
    ug_expect(r, D_X, tokens, d_x_of(r, &g, d_x_parts, used, ug_may_round(r, AT_D_X_PARTS, from_router)));
}

/* The same values transposed, for a run of one expert's units, so that each sum over its tokens is one product. */
static void expect_units(ug_ref *r, int64_t e, ug_span run)
{
    const dispatch *d = ug_context(r);
    const int64_t hidden = param(r, HIDDEN), ffn = param(r, FFN), count = run.end - run.begin;
    ug_val d_w_gate = ug_constant(r, 0), d_w_up = d_w_gate, d_w_down = d_w_gate;
    if (d->starts[e] < d->starts[e + 1]) {
        int64_t *which = ug_indices(r, count);
        for (int64_t i = 0; i < count; i++)
            which[i] = ug_stage_row(r, run.begin + i) % ffn;
        const batch b = batch_of(r, e, d->token + d->starts[e], d->starts[e + 1] - d->starts[e]);
        ug_val x = ug_transpose(r, b.x), d_out = weights_outputs(r) ? ug_hold(r, b.d_out) : b.d_out;
        ug_val down = ug_gather(r, ug_transpose(r, slab(r, WEIGHT2, e, hidden)), which, count);
        const units at = activate(r, ug_matmul(r, ug_gather(r, slab(r, WEIGHT1, 2 * e, ffn), which, count), x),
                                  ug_matmul(r, ug_gather(r, slab(r, WEIGHT1, 2 * e + 1, ffn), which, count), x),
                                  ug_matmul(r, down, ug_transpose(r, d_out)), ug_transpose(r, b.p));
        d_w_gate = ug_matmul(r, at.d_gate, b.x);
        d_w_up = ug_matmul(r, at.d_up, b.x);
        d_w_down = ug_matmul(r, at.gated, d_out);
    }
    ug_expect_lattice(r, D_WEIGHT1, run, (ug_lattice){e * ffn * hidden, hidden, 1, hidden}, d_w_gate);
    ug_expect_lattice(r, D_WEIGHT1, run, (ug_lattice){(e + 1) * ffn * hidden, hidden, 1, hidden}, d_w_up);
    ug_expect_lattice(r, D_WEIGHT2, run, (ug_lattice){e * ffn * (hidden - 1), 1, ffn, hidden}, d_w_down);
}

static void by_units(ug_ref *r, ug_span all)
{
    for (ug_span run = {all.begin, all.begin}; run.begin < all.end; run.begin = run.end) {
        const int64_t expert = ug_stage_row(r, run.begin) / param(r, FFN);
        while (run.end < all.end && ug_stage_row(r, run.end) / param(r, FFN) == expert)
            run.end++;
        expect_units(r, expert, run);
    }
}

void expect_from_experts(ug_ref *r, const dispatch *d)
{
    const int64_t hidden = param(r, HIDDEN), ffn = param(r, FFN), experts = param(r, EXPERTS), top_k = param(r, TOP_K);
    int64_t widest = hidden, in_use = 0;
    for (int64_t e = 0; e < experts; e++) {
        const int64_t size = d->starts[e + 1] - d->starts[e];
        widest = size > widest ? size : widest;
        in_use += size > 0;
    }
    const double reading = fmin((double)in_use, (double)(CALL_ROWS * top_k)) * READING_WORK / CALL_ROWS;
    const double token_work = 6 * (double)(hidden * ffn) * ((double)top_k + reading);
    const double unit_work = 6 * (double)hidden * (double)d->starts[experts] / (double)experts;
    const int64_t token_width = top_k * (hidden > 2 * ffn ? hidden : 2 * ffn);
    ug_product_stage(r, (ug_workload){param(r, TOKENS), token_width, token_work, UG_MAY_SAMPLE}, by_tokens, d);
    ug_product_stage(r, (ug_workload){experts * ffn, widest, unit_work, UG_MAY_SAMPLE}, by_units, d);
}
