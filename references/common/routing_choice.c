/* Which choices of experts are legal. Every key and every group's score is an interval. A choice is legal if some set
 * of groups holds it, such that no chosen group lies wholly below another, and within that set no chosen expert does.
 */
#include "common/routing.h"

#include "common/softmax.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum offence { LEGAL, WRONG_COUNT, PASSED_OVER, TIE_BROKEN_UPWARD, WRONG_GROUPS } offence;

typedef struct ruling {
    offence offence;
    int32_t chosen, other; /* experts; for WRONG_COUNT, `chosen` is the count */
} ruling;

typedef struct settling {
    const routing *how;
    int map;
    logit_source logits;
    const ug_tensor *stored;
    uint8_t *choices;
    ruling *rulings;
} settling;

enum { NEAR_TIES, OTHER_CHOICES, NUM_COUNTS };

typedef struct ballot {
    const routing *how;
    int64_t group_size;
    const ug_interval *logits, *keys, *scores;
    const ug_tensor *bias; /* or NULL */
} ballot;

static ug_val keys_of(ug_ref *r, const routing *how, ug_val logits)
{
    if (how->score == SCORE_SOFTMAX)
        return logits;
    if (how->score == SCORE_SOFTMAX_PRE)
        return softmax_of(r, logits, how->experts, 0, UG_NO_POINT).p;
    ug_val s = ug_sigmoid(r, logits);
    return how->bias < 0 ? s : ug_add(r, s, ug_load(r, how->bias, UG_ALL));
}

static int descending(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a < b) - (a > b);
}

/* The sum of the largest, moved `outward` (1, 0 or -1) as far as f32 additions and the contract's rounding may. */
static double best_sum(const routing *how, double *values, int64_t count, double outward)
{
    const int64_t terms = how->top_k / how->top_groups;
    double sum = 0, sizes = 0;
    qsort(values, (size_t)count, sizeof *values, descending);
    for (int64_t i = 0; i < terms; i++) {
        sum += values[i];
        sizes += fabs(values[i]);
    }
    if (outward == 0 || !isfinite(sum))
        return sum;
    const double additions = (double)terms - 1, error = additions * 0x1p-24;
    sum += outward * (error / (1 - error) * sizes + additions * 0x1p-125);
    const double rounded = ug_round_to(sum, how->group_scores ? how->group_scores : UG_F32);
    return outward > 0 ? fmax(sum, rounded) : fmin(sum, rounded);
}

/* Where every group is taken, the scores stay 0. */
static const ug_interval *score_groups(ug_ref *r, const ballot *b)
{
    const int64_t size = b->group_size;
    ug_interval *scores = ug_room(r, b->how->groups, sizeof *scores);
    double *values = ug_room(r, 3 * size, sizeof *values), *lows = values + size, *highs = lows + size;
    for (int64_t g = 0; b->how->top_groups < b->how->groups && g < b->how->groups; g++) {
        for (int64_t i = 0; i < size; i++) {
            values[i] = b->keys[g * size + i].value;
            lows[i] = b->keys[g * size + i].low;
            highs[i] = b->keys[g * size + i].high;
        }
        scores[g] = (ug_interval){best_sum(b->how, values, size, 0), best_sum(b->how, lows, size, -1),
                                  best_sum(b->how, highs, size, 1)};
    }
    return scores;
}

/* Marks the `wanted` largest among those whose part, of `part_size`, is open; NULL opens all. They are compared in f32
 * and ties go to the lowest, so that both engines choose alike. Returns whether another choice is as legal. */
static bool take_largest(const ug_interval *all, int64_t count, int64_t wanted, const uint8_t *open, int64_t part_size,
                         uint8_t *taken)
{
    double least_taken = INFINITY;
    for (int64_t round = 0; round < wanted; round++) {
        int64_t best = -1;
        for (int64_t i = 0; i < count; i++)
            if (!taken[i] && (best < 0 || (float)all[i].value > (float)all[best].value) &&
                (!open || open[i / part_size]))
                best = i;
        taken[best] = 1;
        least_taken = fmin(least_taken, all[best].low);
    }
    for (int64_t i = 0; i < count; i++)
        if (!taken[i] && all[i].high >= least_taken && (!open || open[i / part_size]))
            return true;
    return false;
}

static bool same_inputs(const ballot *b, int64_t e, int64_t f)
{
    return b->logits[e].low == b->logits[f].high && b->logits[e].high == b->logits[f].low &&
           (!b->bias || ug_tensor_get(b->bias, e) == ug_tensor_get(b->bias, f));
}

static bool same_groups(const ballot *b, int64_t g, int64_t h)
{
    for (int64_t i = 0; i < b->group_size; i++)
        if (!same_inputs(b, g * b->group_size + i, h * b->group_size + i))
            return false;
    return true;
}

/* The choice, as a list. */
typedef struct picks {
    int32_t *experts, count;
    int32_t weakest; /* the one whose interval ends lowest */
} picks;

/* What would be wrong with the choice, were this group open. */
static ruling objection_of(const ballot *b, const uint8_t *chosen, const picks *p, int64_t group)
{
    for (int32_t e = (int32_t)(group * b->group_size); e < (group + 1) * b->group_size; e++) {
        if (chosen[e])
            continue;
        if (b->keys[e].low > b->keys[p->weakest].high)
            return (ruling){PASSED_OVER, p->weakest, e};
        for (int32_t i = 0; b->how->lowest_index && i < p->count; i++)
            if (p->experts[i] > e && same_inputs(b, e, p->experts[i]))
                return (ruling){TIE_BROKEN_UPWARD, p->experts[i], e};
    }
    return (ruling){LEGAL};
}

/* Groups wholly above the bar must be open, and those wholly below it cannot be. */
static bool fits_bar(const ballot *b, const uint8_t *needed, const uint8_t *barred, double bar)
{
    int64_t must_count = 0, may_count = 0;
    for (int64_t g = 0; g < b->how->groups; g++) {
        const bool must = needed[g] || b->scores[g].low > bar, may = !barred[g] && b->scores[g].high >= bar;
        if (must && !may)
            return false;
        must_count += must;
        may_count += may;
    }
    return must_count <= b->how->top_groups && b->how->top_groups <= may_count;
}

static ruling rule_on(ug_ref *r, const ballot *b, const uint8_t *chosen)
{
    const routing *how = b->how;
    picks p = {ug_room(r, how->experts, sizeof *p.experts)};
    uint8_t *needed = ug_room(r, 2 * how->groups, 1), *barred = needed + how->groups;
    for (int32_t e = 0; e < how->experts; e++) {
        if (!chosen[e])
            continue;
        if (p.count == 0 || b->keys[e].high < b->keys[p.weakest].high)
            p.weakest = e;
        p.experts[p.count++] = e;
        needed[e / b->group_size] = 1;
    }
    if (p.count != how->top_k)
        return (ruling){WRONG_COUNT, p.count};
    for (int64_t g = 0; g < how->groups; g++) {
        const ruling objection = objection_of(b, chosen, &p, g);
        if (objection.offence && (needed[g] || how->top_groups == how->groups))
            return objection;
        barred[g] = objection.offence != LEGAL;
        for (int64_t lower = 0; how->lowest_index && lower < g; lower++) {
            if (same_groups(b, lower, g)) {
                needed[lower] |= needed[g];
                barred[g] |= barred[lower];
            }
        }
    }
    for (int64_t g = 0; g < how->groups; g++)
        if (fits_bar(b, needed, barred, b->scores[g].high))
            return (ruling){LEGAL};
    return (ruling){WRONG_GROUPS};
}

static void settle_token(ug_ref *r, int64_t token)
{
    const settling *s = ug_context(r);
    const routing *how = s->how;
    const int64_t experts = how->experts;
    ug_val logits = s->logits.of_token(r, token, s->logits.context);
    ballot b = {how, experts / how->groups, ug_intervals(r, logits), ug_intervals(r, keys_of(r, how, logits))};
    b.bias = how->bias < 0 ? NULL : ug_input(r, how->bias);
    b.scores = score_groups(r, &b);

    uint8_t *choice = s->choices + token * experts, *open = ug_room(r, how->groups, 1);
    const bool groups_tie = take_largest(b.scores, how->groups, how->top_groups, NULL, 1, open);
    const bool experts_tie = take_largest(b.keys, experts, how->top_k, open, b.group_size, choice);
    ug_sums(r)[NEAR_TIES] += groups_tie || experts_tie;

    uint8_t *theirs = ug_room(r, experts, 1);
    for (int64_t e = 0; s->stored && e < experts; e++)
        theirs[e] = ug_tensor_get(s->stored, token * experts + e) != 0;
    if (s->stored && memcmp(theirs, choice, (size_t)experts) != 0) {
        s->rulings[token] = rule_on(r, &b, theirs);
        if (s->rulings[token].offence == LEGAL) {
            memcpy(choice, theirs, (size_t)experts);
            ug_sums(r)[OTHER_CHOICES]++;
        }
    }
    ug_expect_bits(r, s->map, &(ug_bits){token, 0, 1, experts, experts, choice});
}

static void describe(const void *context, const ug_mismatch *mismatch)
{
    const settling *s = context;
    const long long token = mismatch->index / s->how->experts;
    const ruling why = s->rulings[token];
    char *text = mismatch->text;
    if (why.offence == WRONG_COUNT)
        snprintf(text, mismatch->room, "token %lld has %d experts, and top_k is %lld", token, why.chosen,
                 (long long)s->how->top_k);
    else if (why.offence == PASSED_OVER)
        snprintf(text, mismatch->room, "token %lld has expert %d, whose key is below that of %d beyond any error",
                 token, why.chosen, why.other);
    else if (why.offence == TIE_BROKEN_UPWARD)
        snprintf(text, mismatch->room, "token %lld has expert %d and not %d, whose inputs are the same", token,
                 why.chosen, why.other);
    else if (why.offence == WRONG_GROUPS)
        snprintf(text, mismatch->room, "token %lld has experts that no legal choice of %lld groups would give", token,
                 (long long)s->how->top_groups);
}

static bool has_any_output(ug_ref *r)
{
    const ug_tensor_spec *specs = ug_case_in(r)->op->tensors;
    for (int t = 0; specs[t].name; t++)
        if (!ug_is_input(&specs[t]) && ug_stored(r, t))
            return true;
    return false;
}

const uint8_t *settle_routing(ug_ref *r, const routing *how, int map, logit_source logits)
{
    const int64_t tokens = ug_tensor_rows(ug_input(r, map));
    const settling s = {
        how, map, logits, ug_stored(r, map), ug_room(r, tokens * how->experts, 1), ug_room(r, tokens, sizeof(ruling))};
    double counts[NUM_COUNTS] = {0};
    if (!ug_plain_stage(r, (ug_plain_work){tokens, settle_token, &s, counts, NUM_COUNTS}))
        return NULL;
    if (!s.stored && counts[NEAR_TIES] > 0 && has_any_output(r)) {
        ug_refuse(r, "%.0f tokens have more than one legal choice of experts, so routing_map must be given too",
                  counts[NEAR_TIES]);
        return NULL;
    }
    ug_describe_mismatches(r, map, describe, &s);
    ug_measure(r, map, "near_ties", "tokens", counts[NEAR_TIES]);
    ug_measure(r, map, "other_choices", "tokens", counts[OTHER_CHOICES]);
    return s.choices;
}
