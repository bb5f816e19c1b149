/* The gate's rules, for one result in two runs. */
#include "analysis/compare.h"
#include "analysis/drift.h"
#include "analysis/figures.h"
#include "analysis/measures.h"
#include "analysis/paired.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Times from two runs differ by more than paired ones do, from clocks, heat and neighbours. A change of half this
 * advises. */
#define UNPAIRED_GPU_THRESHOLD 0.10
#define UNPAIRED_HOST_THRESHOLD 1.00
#define UNPAIRED_LEAST_NS 2000.0

/* UG_BLOCKS stands for a change that blocks if its aspect is in the gate. It takes over the words. */
static ug_change *note(ug_pair *pair, ug_aspect aspect, ug_effect effect, double size, char *words)
{
    ug_change *change = UG_PUSH(pair->changes, pair->num_changes);
    *change = (ug_change){aspect, effect, size, NAN, NAN, NULL, ug_pair_result(pair)};
    change->words = words;
    return change;
}

static void set_figures(ug_change *change, double before, double after)
{
    change->before = before;
    change->after = after;
}

static char *with_reason(const char *words, const ug_result *result)
{
    const char *reason = ug_or_empty(result->reason);
    return ug_format("%s%s%.*s", words, *reason ? ": " : "", (int)strcspn(reason, "\n"), reason);
}

static int badness(ug_verdict verdict)
{
    return verdict == UG_PASS ? 0 : verdict == UG_KNOWN ? 1 : verdict == UG_UNDECIDED ? 2 : 3;
}

static void weigh_arrival(ug_pair *pair)
{
    const ug_result *next = pair->next;
    const bool bad = ug_verdict_is_bad(next->verdict);
    char *words =
        ug_format("%s, with the verdict %s", pair->base ? "was skipped" : "is new", ug_verdict_name(next->verdict));
    note(pair, bad ? UG_OF_VERDICT : UG_OF_PRESENCE, bad ? UG_BLOCKS : UG_NEUTRAL, 0, with_reason(words, next));
    free(words);
}

/* True if it is worse. */
static bool weigh_verdict(ug_pair *pair)
{
    const ug_verdict from = pair->base->verdict, to = pair->next->verdict;
    const int step = badness(to) - badness(from);
    pair->compared[UG_OF_VERDICT] = true;
    if (from == to && !ug_verdict_is_bad(to))
        return false;
    char *words = from == to ? ug_format("is still %s", ug_verdict_name(to))
                             : ug_format("went from %s to %s", ug_verdict_name(from), ug_verdict_name(to));
    const ug_effect effect = step > 0 ? UG_BLOCKS : step < 0 ? UG_BETTER : UG_WORSE;
    note(pair, UG_OF_VERDICT, effect, abs(step), with_reason(words, pair->next));
    free(words);
    return step > 0;
}

/* A point that may round to f32 asks more than one that may round to a narrower format. */
static bool is_allowed(const char *rounding, const ug_names *allowed)
{
    const char *colon = strchr(rounding, ':');
    const bool to_f32 = colon && strcmp(colon, ":f32") == 0;
    for (int64_t i = 0; i < allowed->count; i++)
        if (to_f32 ? strncmp(allowed->items[i], rounding, (size_t)(colon + 1 - rounding)) == 0
                   : strcmp(allowed->items[i], rounding) == 0)
            return true;
    return strcmp(rounding, "none") == 0;
}

/* What the first allows and the second does not, or NULL. */
static char *roundings_beyond(const ug_result *first, const ug_result *second)
{
    ug_names ours = ug_names_split(first->roundings), theirs = ug_names_split(second->roundings);
    char *beyond = NULL;
    for (int64_t i = 0; i < ours.count; i++)
        if (!is_allowed(ours.items[i], &theirs))
            ug_append(&beyond, ", ", "%s", ours.items[i]);
    ug_names_free(&ours);
    ug_names_free(&theirs);
    return beyond;
}

/* Contracts that define bits are in no order, so any other is a change for whoever reads those bits. */
static void weigh_definition(ug_pair *pair)
{
    const ug_result *base = pair->base, *next = pair->next;
    pair->compared[UG_OF_CONTRACT] = true;
    if (ug_same_text(base->contract, next->contract))
        return;
    char *words = ug_format("the contract went from %s to %s, which admits other bits", ug_or_empty(base->contract),
                            ug_or_empty(next->contract));
    const char *tensor = base->num_measures > 0 ? base->measures->tensor : NULL;
    char *before = ug_describe_measures(base, tensor), *after = ug_describe_measures(next, tensor);
    if (before && after && !ug_same_text(before, after))
        ug_append(&words, "; ", "%s had %s, and has %s", ug_or_empty(tensor), before, after);
    note(pair, UG_OF_CONTRACT, UG_BLOCKS, 1, words);
    free(before);
    free(after);
}

static void weigh_contract(ug_pair *pair)
{
    const ug_result *base = pair->base, *next = pair->next;
    const bool renamed = !ug_same_text(base->contract, next->contract), listed = base->roundings && next->roundings;
    char *more = listed ? roundings_beyond(next, base) : NULL, *fewer = listed ? roundings_beyond(base, next) : NULL;
    char *subject = renamed ? ug_format("the contract went from %s to %s, which", ug_or_empty(base->contract),
                                        ug_or_empty(next->contract))
                            : ug_format("the contract %s was redefined, and", ug_or_empty(next->contract));
    pair->compared[UG_OF_CONTRACT] = true;
    if (more)
        note(pair, UG_OF_CONTRACT, UG_BLOCKS, 1, ug_format("%s also allows %s", subject, more));
    else if (fewer)
        note(pair, UG_OF_CONTRACT, UG_BETTER, 1, ug_format("%s no longer allows %s", subject, fewer));
    else if (renamed)
        note(pair, UG_OF_CONTRACT, listed ? UG_NEUTRAL : UG_BLOCKS, 0,
             ug_format("%s %s", subject,
                       listed ? "allows the same" : "may be looser: a file does not list its roundings"));
    free(more);
    free(fewer);
    free(subject);
}

static void weigh_memory(ug_pair *pair, bool same_device)
{
    const double from = (double)pair->base->peak_bytes, to = (double)pair->next->peak_bytes;
    if (from < 0 || to < 0)
        return;
    pair->compared[UG_OF_MEMORY] = same_device;
    if (from == to)
        return;
    char *words = ug_format("peak memory went from %s to %s, %s %s", ug_show_bytes(from).text, ug_show_bytes(to).text,
                            to > from ? "up" : "down", ug_show_bytes(fabs(to - from)).text);
    const ug_effect effect = to < from ? UG_BETTER : same_device ? UG_BLOCKS : UG_WORSE;
    set_figures(note(pair, UG_OF_MEMORY, effect, fabs(to - from), words), from, to);
}

static const ug_output *find_output(const ug_result *result, const char *tensor)
{
    for (const ug_output *output = result->outputs; output < result->outputs + result->num_outputs; output++)
        if (ug_same_text(output->tensor, tensor))
            return output;
    return NULL;
}

static void weigh_error(ug_pair *pair, const ug_output *from, const ug_output *to)
{
    const ug_drift growth = ug_error_growth(from, to), drift = growth.figure ? growth : ug_error_growth(to, from);
    const bool shrank = !growth.figure;
    pair->compared[UG_OF_ERROR] = true;
    if (!drift.figure)
        return;
    char *words = ug_describe_drift(drift, shrank);
    ug_change *change = note(pair, UG_OF_ERROR, shrank ? UG_BETTER : UG_BLOCKS, drift.size,
                             ug_format("%s: %s", ug_or_empty(to->tensor), words));
    set_figures(change, shrank ? drift.after : drift.before, shrank ? drift.before : drift.after);
    free(words);
}

/* Of a result that is known to fail, say. */
static void weigh_mismatches(ug_pair *pair, const ug_output *from, const ug_output *to)
{
    const double before = (double)from->failed, after = (double)to->failed;
    pair->compared[UG_OF_ERROR] = true;
    if (before == after)
        return;
    char *words =
        ug_format("%s: elements with the wrong bits went from %.0f to %.0f", ug_or_empty(to->tensor), before, after);
    set_figures(note(pair, UG_OF_ERROR, after > before ? UG_BLOCKS : UG_BETTER,
                     fabs(after - before) / (double)to->elements, words),
                before, after);
}

static bool had_same_inputs(const ug_pair *pair)
{
    const ug_result *base = pair->base, *next = pair->next;
    if (base->inputs_digest && next->inputs_digest)
        return ug_same_text(base->inputs_digest, next->inputs_digest);
    return base->seed == next->seed && ug_same_text(pair->base_run->files_digest, pair->next_run->files_digest);
}

static void weigh_outputs(ug_pair *pair, bool same_device)
{
    const bool same_inputs = had_same_inputs(pair);
    char *changed = NULL;
    for (const ug_output *from = pair->base->outputs; from < pair->base->outputs + pair->base->num_outputs; from++) {
        const ug_output *to = find_output(pair->next, from->tensor);
        const char *tensor = ug_or_empty(from->tensor);
        if (!to && !ug_verdict_is_bad(pair->next->verdict))
            note(pair, UG_OF_PRESENCE, UG_BLOCKS, 0, ug_format("%s is no longer judged", tensor));
        pair->caveats[UG_OTHER_INPUTS] |= to && !same_inputs;
        if (!to || !same_inputs)
            continue;
        if (ug_result_is_by_bits(pair->next))
            weigh_mismatches(pair, from, to);
        else if (ug_same_text(from->dtype, to->dtype))
            weigh_error(pair, from, to);
        if (from->unrepeatable || !same_device)
            continue;
        pair->compared[UG_OF_BITS] = true;
        if (to->unrepeatable || !ug_same_text(from->digest, to->digest))
            ug_append(&changed, ", ", "%s%s", tensor, to->unrepeatable ? " (now declared unrepeatable)" : "");
    }
    if (changed)
        note(pair, UG_OF_BITS, UG_BLOCKS, 0, ug_format("bits changed in %s", changed));
    free(changed);
}

static bool base_ran_old_build(const ug_pair *pair)
{
    const ug_run *base = pair->base_run, *next = pair->next_run;
    int64_t found = 0;
    for (int64_t i = 0; i < next->num_old_plugins; i++) {
        int64_t at = 0;
        while (at < base->num_plugins && !ug_same_text(base->plugins[at].digest, next->old_plugins[i].digest))
            at++;
        found += at < base->num_plugins;
    }
    return found == next->num_old_plugins;
}

static void weigh_paired_time(ug_pair *pair)
{
    const ug_result *next = pair->next;
    pair->compared[UG_OF_TIME] = true;
    pair->caveats[UG_OTHER_OLD_BUILD] = pair->base && !base_ran_old_build(pair);
    if (ug_same_text(next->time_change, "same"))
        return;
    const ug_effect effect = ug_same_text(next->time_change, "slower")   ? UG_BLOCKS
                             : ug_same_text(next->time_change, "faster") ? UG_BETTER
                                                                         : UG_NEUTRAL;
    const double from = next->old_time_ns, to = from * next->time_ratio;
    char *words = ug_format("%s in paired rounds: %s to %s, %s (%s)", next->time_change, ug_show_time(from).text,
                            ug_show_time(to).text, ug_show_change(next->time_ratio).text, ug_show_interval(next).text);
    set_figures(note(pair, UG_OF_TIME, effect, fabs(log(next->time_ratio)), words), from, to);
}

static void weigh_unpaired_time(ug_pair *pair)
{
    const ug_result *base = pair->base, *next = pair->next;
    const bool host = ug_same_text(next->arch, "host");
    if (!ug_same_text(base->method, next->method) || !ug_same_text(base->cache, next->cache) ||
        !ug_same_text(pair->base_run->driver, pair->next_run->driver) ||
        (host && !ug_same_text(pair->base_run->cpu, pair->next_run->cpu))) {
        pair->caveats[UG_OTHER_TIMER] = true;
        return;
    }
    pair->compared[UG_OF_TIME] = pair->caveats[UG_UNPAIRED] = true;
    const double threshold = host ? UNPAIRED_HOST_THRESHOLD : UNPAIRED_GPU_THRESHOLD;
    const double from = base->time_ns, to = next->time_ns, change = fmax(from, to) / fmin(from, to) - 1;
    const bool apart = next->time_q1_ns > base->time_q3_ns || base->time_q1_ns > next->time_q3_ns;
    if (!apart || fabs(to - from) < UNPAIRED_LEAST_NS || !(change > threshold / 2))
        return;
    char *words = ug_format("%s, unpaired: %s to %s, %s", to > from ? "slower" : "faster", ug_show_time(from).text,
                            ug_show_time(to).text, ug_show_change(to / from).text);
    if (to > from)
        ug_append(&words, "; ", "the limit for unpaired times is %s", ug_show_change(1 + threshold).text);
    const ug_effect effect = to < from ? UG_BETTER : change > threshold ? UG_BLOCKS : UG_WORSE;
    set_figures(note(pair, UG_OF_TIME, effect, log1p(change), words), from, to);
}

/* The figures of a result that has begun to fail would only bury that. */
static void weigh_both(ug_pair *pair)
{
    const bool same_device = ug_same_text(pair->base->device, pair->next->device), worse = weigh_verdict(pair);
    pair->caveats[UG_OTHER_DEVICE] = !same_device;
    if (ug_result_is_by_bits(pair->base) || ug_result_is_by_bits(pair->next))
        weigh_definition(pair);
    else
        weigh_contract(pair);
    if (worse)
        return;
    weigh_memory(pair, same_device);
    weigh_outputs(pair, same_device);
    if (!pair->next->time_change && same_device && ug_result_is_timed(pair->base) && ug_result_is_timed(pair->next))
        weigh_unpaired_time(pair);
}

void ug_weigh_pair(ug_pair *pair, ug_gate gate)
{
    const bool was = pair->base && pair->base->verdict != UG_SKIPPED,
               is = pair->next && pair->next->verdict != UG_SKIPPED;
    pair->compared[UG_OF_PRESENCE] = was;
    if (was && is)
        weigh_both(pair);
    else if (is)
        weigh_arrival(pair);
    else if (was)
        note(pair, UG_OF_PRESENCE, UG_BLOCKS, 1,
             pair->next ? with_reason("is now skipped", pair->next) : ug_copy("has gone"));
    if (is && pair->next->time_change)
        weigh_paired_time(pair);

    for (ug_change *change = pair->changes; change < pair->changes + pair->num_changes; change++) {
        if (change->effect == UG_BLOCKS && !gate.on[change->aspect])
            change->effect = change->aspect == UG_OF_BITS ? UG_NEUTRAL : UG_WORSE;
        pair->blocks |= change->effect == UG_BLOCKS;
    }
}
