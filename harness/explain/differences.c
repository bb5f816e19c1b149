/* Whether a replay is the result that was stored. */
#include "explain/replay.h"

#include "analysis/figures.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool differ(const char *a, const char *b)
{
    return strcmp(ug_or_empty(a), ug_or_empty(b)) != 0;
}

static const ug_output *output_named(const ug_result *result, const char *tensor)
{
    for (int64_t i = 0; i < result->num_outputs; i++)
        if (!differ(result->outputs[i].tensor, tensor))
            return &result->outputs[i];
    return NULL;
}

static void compare_outputs(char **text, const ug_result *stored, const ug_result *fresh)
{
    char *changed = NULL;
    bool rejudged = false;
    for (const ug_output *now = fresh->outputs; now < fresh->outputs + fresh->num_outputs; now++) {
        const ug_output *then = output_named(stored, now->tensor);
        if (!then || differ(then->digest, now->digest))
            ug_append(&changed, ", ", "%s%s", now->tensor, now->unrepeatable > 0 ? " (declared unrepeatable)" : "");
        else
            rejudged |= then->failed != now->failed || then->judged != now->judged;
    }
    if (stored->num_outputs > 0 && changed)
        ug_append(text, ": ", "NOT the stored bits, in %s", changed);
    else if (stored->num_outputs > 0 && fresh->num_outputs > 0)
        ug_append(text, ": ", "the same bits as were stored");
    if (stored->inputs_digest && fresh->inputs_digest && differ(stored->inputs_digest, fresh->inputs_digest))
        ug_append(text, "\n", "The inputs are not those of the run.");
    else if (rejudged)
        ug_append(text, "\n", "The same bits are judged otherwise now, so the reference has changed.");
    free(changed);
}

static void compare_verdicts(char **text, const ug_result *stored, const ug_result *fresh)
{
    const char *reason = ug_or_empty(stored->reason);
    if (stored->verdict == UG_KNOWN && ug_verdict_is_bad(fresh->verdict))
        ug_append(text, "\n", "The suite marks it as known: %.*s", (int)strcspn(reason, "\n"), reason);
    else if (stored->verdict != fresh->verdict)
        ug_append(text, "\n", "The stored verdict was %s%s%s", ug_verdict_name(stored->verdict), *reason ? ": " : ".",
                  reason);
    if (differ(stored->contract, fresh->contract))
        ug_append(text, "\n", "The kernel declared the contract %s then.", ug_or_empty(stored->contract));
}

static void compare_plugin(char **text, const ug_run *then, const ug_plugin_record *now)
{
    const ug_plugin_record *namesake = NULL;
    for (const ug_plugin_record *p = then->plugins; p < then->plugins + then->num_plugins; p++) {
        if (!differ(p->digest, now->digest))
            return;
        namesake = !differ(p->path, now->path) || (!namesake && !differ(p->name, now->name)) ? p : namesake;
    }
    ug_append(text, "\n", "The plugin %s %s", now->path, namesake ? "has changed since the run" : "was not in the run");
    if (namesake && namesake->commit && now->commit && differ(namesake->commit, now->commit))
        ug_append(text, ", ", "from commit %s to %s", namesake->commit, now->commit);
    ug_append(text, "", ".");
}

/* Only the kernel's plugin and those with ops bear on the result. */
static void compare_plugins(char **text, const ug_replay *r)
{
    ug_suite_case asked = {r->c};
    ug_plan plan = ug_replay_plan(r, &asked);
    const int own = r->has_kernel && plan.num_tasks > 0 ? plan.cases[0].tasks[0].entry->info->plugin : -1;
    for (int i = 0; i < r->run.num_plugins; i++)
        if (i == own || r->catalog.client.plugins[i].has_ops)
            compare_plugin(text, r->stored_run, &r->run.plugins[i]);
    ug_plan_free(&plan);
}

char *ug_replay_differences(const ug_replay *r, const ug_result *fresh)
{
    char *text = r->has_kernel ? ug_format("on %s, ", r->run.device) : ug_copy("no kernel ran; ");
    if (r->file)
        ug_append(&text, "", "from the tensors in %s", r->file);
    else
        ug_append(&text, "", "with seed %lld", (long long)r->run.seed);
    compare_outputs(&text, r->stored, fresh);
    compare_verdicts(&text, r->stored, fresh);
    if (differ(r->stored->device, r->run.device))
        ug_append(&text, "\n", "The stored result is from another device, %s.", ug_or_empty(r->stored->device));
    else if (differ(r->stored_run->driver, r->run.driver))
        ug_append(&text, "\n", "The driver was %s then.", ug_or_empty(r->stored_run->driver));
    compare_plugins(&text, r);
    if (r->timing)
        ug_append(&text, "\n", "It goes wrong only in the many launches of timing.");
    return text;
}
