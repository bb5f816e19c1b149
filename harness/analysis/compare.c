/* Pairs the results of two runs, and ranks what moved. */
#include "analysis/compare.h"

#include "analysis/figures.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

const char *ug_aspect_name(ug_aspect aspect)
{
    static const char *const names[] = {"verdict", "presence", "contract", "error", "time", "memory", "bits"};
    return names[aspect];
}

const char *ug_effect_name(ug_effect effect)
{
    static const char *const names[] = {"fails", "worse", "better", "changed"};
    return names[effect];
}

bool ug_gate_parse(const ug_names *lists, ug_gate *gate, ug_error *error)
{
    *gate =
        (ug_gate){{[UG_OF_VERDICT] = true, [UG_OF_PRESENCE] = true, [UG_OF_CONTRACT] = true, [UG_OF_MEMORY] = true}};
    ug_names names = {0};
    for (ug_aspect aspect = 0; aspect < UG_NUM_ASPECTS; aspect++)
        ug_names_add(&names, ug_aspect_name(aspect));
    bool ok = true;
    for (int64_t i = 0; ok && i < lists->count; i++) {
        char *list = ug_copy(lists->items[i]), *rest = NULL;
        const char *word = strtok_r(list, ", ", &rest);
        ok = word || ug_fail(error, "--gate takes error, bits or time, with commas between");
        for (; ok && word; word = strtok_r(NULL, ", ", &rest)) {
            const int64_t aspect = ug_names_find(&names, word);
            ok = aspect >= 0 || ug_fail_unknown(error, "gate", word, &names);
            if (aspect >= 0)
                gate->on[aspect] = true;
        }
        free(list);
    }
    ug_names_free(&names);
    return ok;
}

static bool is_kept(const ug_names *filters, const ug_result *result)
{
    for (int64_t i = 0; i < filters->count; i++)
        if (ug_glob(filters->items[i], ug_or_empty(result->id)))
            return true;
    return filters->count == 0;
}

/* A result is paired with its like on the same device and seed if there is one, and failing that as closely as it can.
 */
enum { BY_DEVICE = 2, BY_SEED = 1, CLOSEST = BY_DEVICE | BY_SEED };

static char *key_of(const ug_result *result, int closeness)
{
    return ug_format("%s\n%s\n%lld", ug_or_empty(result->id), closeness & BY_DEVICE ? ug_or_empty(result->device) : "",
                     closeness & BY_SEED ? (long long)result->seed : 0);
}

static void pair_off(ug_comparison *c, const ug_records *base, bool *taken, int closeness)
{
    json_t *waiting = json_object();
    for (int64_t i = base->num_results - 1; i >= 0; i--) {
        if (taken[i])
            continue;
        char *key = key_of(&base->results[i], closeness);
        if (!json_object_get(waiting, key))
            json_object_set_new_nocheck(waiting, key, json_array());
        json_array_append_new(json_object_get(waiting, key), json_integer(i));
        free(key);
    }
    for (ug_pair *pair = c->pairs; pair < c->pairs + c->num_pairs; pair++) {
        char *key = pair->base ? NULL : key_of(pair->next, closeness);
        json_t *places = key ? json_object_get(waiting, key) : NULL;
        if (json_array_size(places) > 0) {
            const json_int_t place = json_integer_value(json_array_get(places, json_array_size(places) - 1));
            json_array_remove(places, json_array_size(places) - 1);
            taken[place] = true;
            pair->base = &base->results[place];
            pair->base_run = &base->runs[pair->base->run];
        }
        free(key);
    }
    json_decref(waiting);
}

static void make_pairs(ug_comparison *c, const ug_records *base, const ug_records *next, const ug_names *filters)
{
    bool *taken = ug_alloc((size_t)base->num_results, sizeof *taken);
    for (int64_t i = 0; i < base->num_results; i++)
        taken[i] = !is_kept(filters, &base->results[i]);
    for (const ug_result *result = next->results; result < next->results + next->num_results; result++)
        if (is_kept(filters, result))
            *UG_PUSH(c->pairs, c->num_pairs) = (ug_pair){.next = result, .next_run = &next->runs[result->run]};
    for (int closeness = CLOSEST; closeness >= 0; closeness--)
        pair_off(c, base, taken, closeness);
    for (const ug_result *result = base->results; result < base->results + base->num_results; result++)
        if (!taken[result - base->results])
            *UG_PUSH(c->pairs, c->num_pairs) = (ug_pair){.base = result, .base_run = &base->runs[result->run]};
    free(taken);
}

static int by_weight(const void *a, const void *b)
{
    const ug_change *x = *(const ug_change *const *)a, *y = *(const ug_change *const *)b;
    if (x->effect != y->effect || x->aspect != y->aspect)
        return x->effect != y->effect ? (int)x->effect - (int)y->effect : (int)x->aspect - (int)y->aspect;
    if (x->size != y->size)
        return x->size > y->size ? -1 : 1;
    const int by_words = strcmp(x->words, y->words);
    return by_words ? by_words : strcmp(ug_or_empty(x->result->id), ug_or_empty(y->result->id));
}

static void add_notes(ug_comparison *c)
{
    static const char *const consequences[] = {
        [UG_OTHER_INPUTS] = "had other inputs, as from another seed, so errors and bits were not compared",
        [UG_OTHER_DEVICE] =
            "ran on another device, so bits and unpaired times were not compared, and memory only advises",
        [UG_OTHER_TIMER] = "had another timing method, driver or processor, so times were not compared",
        [UG_UNPAIRED] = "had unpaired times, which show only large changes; `run --old-plugin` pairs them",
        [UG_OTHER_OLD_BUILD] = "had paired rounds against a plugin file that the base run did not load",
    };
    for (ug_caveat caveat = 0; caveat < UG_NUM_CAVEATS; caveat++) {
        long long count = 0;
        for (int64_t i = 0; i < c->num_pairs; i++)
            count += c->pairs[i].caveats[caveat];
        if (count > 0)
            *UG_PUSH(c->notes.items, c->notes.count) =
                ug_format("%lld result%s %s.", count, ug_plural(count), consequences[caveat]);
    }
}

ug_comparison ug_compare(const ug_records *base, const ug_records *next, ug_gate gate, const ug_names *filters)
{
    ug_comparison c = {gate};
    make_pairs(&c, base, next, filters);
    for (ug_pair *pair = c.pairs; pair < c.pairs + c.num_pairs; pair++) {
        ug_weigh_pair(pair, gate);
        c.num_blocking += pair->blocks;
        for (ug_aspect aspect = 0; aspect < UG_NUM_ASPECTS; aspect++)
            c.num_compared[aspect] += pair->compared[aspect];
        for (int64_t i = 0; i < pair->num_changes; i++)
            *UG_PUSH(c.ranked, c.num_changes) = &pair->changes[i];
    }
    if (c.ranked)
        qsort(c.ranked, (size_t)c.num_changes, sizeof(const ug_change *), by_weight);
    ug_compare_environments(&c, base, next);
    add_notes(&c);
    return c;
}

bool ug_comparison_is_telling(const ug_comparison *c, ug_error *error)
{
    static const struct {
        ug_aspect aspect;
        const char *need;
    } asked[] = {{UG_OF_ERROR, "was judged on the same inputs in both runs"},
                 {UG_OF_BITS, "has repeatable outputs from the same inputs and device in both runs"},
                 {UG_OF_TIME, "was timed in paired rounds, or by one method on the same device in both runs"}};
    if (c->num_blocking > 0)
        return true;
    if (c->num_compared[UG_OF_VERDICT] == 0)
        return ug_fail(error, "nothing was compared: no result was judged in both runs");
    for (int i = 0; i < UG_COUNT(asked); i++)
        if (c->gate.on[asked[i].aspect] && c->num_compared[asked[i].aspect] == 0)
            return ug_fail(error, "--gate %s has nothing to compare: no result %s", ug_aspect_name(asked[i].aspect),
                           asked[i].need);
    return true;
}

void ug_comparison_free(ug_comparison *c)
{
    for (ug_pair *pair = c->pairs; pair < c->pairs + c->num_pairs; pair++) {
        for (int64_t i = 0; i < pair->num_changes; i++)
            free(pair->changes[i].words);
        free(pair->changes);
    }
    for (ug_difference *d = c->differences; d < c->differences + c->num_differences; d++) {
        free(d->what);
        free(d->base);
        free(d->next);
    }
    free(c->pairs);
    free(c->ranked);
    free(c->differences);
    ug_names_free(&c->notes);
    *c = (ug_comparison){0};
}
