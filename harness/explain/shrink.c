/* Inputs depend on the shape, so a fault need not stay in every case between two that have it. Each dim therefore
 * climbs a ladder from below, where tries are cheap, and only then is the gap to the rung beneath bisected. */
#include "explain/shrink.h"

#include <stdlib.h>
#include <string.h>

enum { NEARBY = 1024 };

typedef struct shrinker {
    ug_replay *replay;
    const ug_attempt *first;
    double deadline;
    ug_shrinking so_far;
    ug_case c;                    /* the smallest */
    int64_t sound[UG_MAX_PARAMS]; /* for each dim, the largest size below its own that lacked the fault */
} shrinker;

static bool same_but_for_numbers(const char *a, const char *b)
{
    static const char digits[] = "0123456789";
    for (;; a++, b++) {
        a += strspn(a, digits);
        b += strspn(b, digits);
        if (!*a || *a != *b)
            return *a == *b;
    }
}

/* Noise that only spread too wide may leave its budget in a smaller case. That is kept, since `check` rejects it. */
static bool has_same_fault(const shrinker *s, const ug_attempt *other)
{
    const ug_attempt *first = s->first, *smallest = s->so_far.smallest ? s->so_far.smallest : first;
    const ug_finding *culprit = ug_attempt_culprit(first), *now = &other->survey.findings[first->survey.chief];
    if (first->result.verdict != other->result.verdict)
        return false;
    if (!culprit)
        return same_but_for_numbers(first->result.reason, other->result.reason);
    if (!culprit->kind.name)
        return now->trouble == culprit->trouble;
    return now->trouble >= smallest->survey.findings[first->survey.chief].trouble &&
           strcmp(now->kind.name, culprit->kind.name) == 0;
}

static bool is_possible(const shrinker *s, int dim, int64_t size, ug_case *c)
{
    ug_error ignored;
    *c = s->c;
    c->params[dim] = (double)size;
    return ug_case_check(c, &ignored) && !ug_case_unfit(c);
}

static bool try_size(shrinker *s, int dim, int64_t size)
{
    ug_case c;
    ug_error ignored; /* it is the first case that is being explained, so trouble with another only rules that out */
    if (!is_possible(s, dim, size, &c))
        return false;
    s->so_far.cut_short = s->so_far.tries == s->replay->options->tries || ug_seconds() > s->deadline;
    if (s->so_far.cut_short)
        return false;
    s->so_far.tries++;
    ug_attempt *attempt = ug_attempt_make(s->replay, &c, false, &ignored);
    if (!attempt || !has_same_fault(s, attempt)) {
        ug_attempt_free(attempt);
        s->sound[dim] = size;
        return false;
    }
    ug_attempt_free(s->so_far.smallest);
    s->so_far.smallest = attempt;
    s->c = c;
    return true;
}

/* The rungs keep the size's low bits, and with them its alignment and its last tile: 1000 gives 1, 2, 4, 8, 24, 40,
 * 104, 232 and 488. Where the op refuses one, the next size nearby that it takes stands in. */
static void climb(shrinker *s, int dim)
{
    const int64_t size = ug_int(&s->c, dim);
    for (int64_t power = 1; 2 * power <= size; power *= 2) {
        int64_t rung = UG_MAX(power + size % power, s->sound[dim] + 1);
        const int64_t end = UG_MIN(2 * power, rung + NEARBY);
        for (ug_case c; rung < end && !is_possible(s, dim, rung, &c);)
            rung++;
        if (rung < size && try_size(s, dim, rung))
            return;
    }
}

static void bisect(shrinker *s, int dim)
{
    for (int64_t low = s->sound[dim]; ug_int(&s->c, dim) - low > 1;) {
        const int64_t middle = (low + ug_int(&s->c, dim)) / 2;
        low = try_size(s, dim, middle) ? low : middle;
    }
}

ug_shrinking ug_shrink(ug_replay *replay, const ug_attempt *first)
{
    static void (*const steps[])(shrinker *, int) = {climb, bisect};
    shrinker s = {replay, first, ug_seconds() + UG_SHRINK_SECONDS, .c = first->c};
    const ug_param *params = s.c.op->params;
    for (int step = 0; step < UG_COUNT(steps); step++)
        for (int dim = 0; params[dim].name && !s.so_far.cut_short; dim++)
            if (params[dim].kind == UG_DIM)
                steps[step](&s, dim);
    return s.so_far;
}
