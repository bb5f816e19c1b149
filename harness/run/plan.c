#include "run/plan.h"

#include "core/digest.h"
#include "run/split.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* What a result costs however small it is, and its timing. */
#define RESULT_COST 2e4
#define TIMING_COST 1e6

double ug_result_cost(const ug_planned_case *planned, bool timed)
{
    if (planned->training)
        return (double)(planned->training->model.steps * planned->training->model.num_layers) * RESULT_COST;
    return RESULT_COST + (double)ug_case_elements(planned->c) + (timed ? TIMING_COST : 0);
}

static bool is_among(const char *name, const char *list)
{
    ug_names names = ug_names_split(list);
    const bool among = names.count == 0 || ug_names_find(&names, name) >= 0;
    ug_names_free(&names);
    return among;
}

static char *not_asked(const ug_device_info *device)
{
    return ug_format("the suite does not ask for it on %s", device->arch);
}

static char *why_skipped(const ug_entry *entry, const ug_suite_case *asked, const ug_device_info *device)
{
    const ug_kernel_info *info = entry->info;
    if (strcmp(info->backend, device->backend) != 0)
        return ug_format("it needs the %s backend", info->backend);
    if (asked->archs.count > 0 && ug_names_find(&asked->archs, device->arch) < 0)
        return not_asked(device);
    if (!is_among(device->arch, info->archs))
        return ug_format("it is for %s, not %s", info->archs, device->arch);
    return ug_copy(ug_terms_unfit(entry->terms, &asked->c));
}

/* Several sweeps may ask for one result, and a name may serve several backends. What can run wins. */
static void add_task(ug_planned_case *planned, const char *case_id, const ug_entry *entry, char *skip_reason)
{
    for (int64_t i = 0; i < planned->num_tasks; i++) {
        ug_task *task = &planned->tasks[i];
        if (strcmp(task->entry->info->name, entry->info->name) == 0) {
            if (!skip_reason) {
                free(task->skip_reason);
                *task = (ug_task){entry, task->id, NULL, -1};
            }
            free(skip_reason);
            return;
        }
    }
    *UG_PUSH(planned->tasks, planned->num_tasks) =
        (ug_task){entry, ug_format("%s/%s", case_id, entry->info->name), skip_reason, -1};
}

/* One that is named is listed even if it is for another backend, and is then skipped. */
static bool asks_for(const ug_names *kernels, const char *name, bool own_backend)
{
    for (int64_t i = 0; own_backend && i < kernels->count; i++)
        if (strchr(kernels->items[i], '*') && ug_glob(kernels->items[i], name))
            return true;
    return kernels->count > 0 ? ug_names_find(kernels, name) >= 0 : own_backend;
}

static void add_tasks(ug_planned_case *planned, const char *case_id, const ug_catalog *catalog,
                      const ug_suite_case *asked)
{
    const ug_device_info *device = &catalog->client.device;
    for (int own_backend = 1; own_backend >= 0; own_backend--) {
        for (int64_t i = 0; i < catalog->num_entries; i++) {
            const ug_entry *entry = &catalog->entries[i];
            if (entry->op != asked->c.op || (strcmp(entry->info->backend, device->backend) == 0) != own_backend)
                continue;
            if (asks_for(&asked->kernels, entry->info->name, own_backend)) {
                add_task(planned, case_id, entry, why_skipped(entry, asked, device));
                planned->timed |= asked->timed;
            }
        }
    }
}

static ug_planned_case plan_training(const ug_training *training, const ug_device_info *device)
{
    ug_planned_case planned = {.training = training};
    const bool asked = training->archs.count == 0 || ug_names_find(&training->archs, device->arch) >= 0;
    char *id = ug_training_id(training);
    for (const ug_variant *v = training->variants; v < training->variants + training->num_variants; v++)
        *UG_PUSH(planned.tasks, planned.num_tasks) =
            (ug_task){NULL, ug_format("%s/%s", id, v->name), asked ? NULL : not_asked(device), -1, v};
    free(id);
    return planned;
}

static bool passes(const ug_names *filters, const char *id)
{
    for (int64_t i = 0; i < filters->count; i++)
        if (ug_glob(filters->items[i], id))
            return true;
    return filters->count == 0;
}

static void free_task(ug_task *task)
{
    free(task->id);
    free(task->skip_reason);
}

/* Each shard gets an even share of each op, and of the cases for each set of architectures. So the split stays even
 * on a machine that skips some of those sets, and under a filter that names ops. */
static void add_burden(ug_burden *burden, const char *id, const ug_names *archs, double cost)
{
    burden->cost += cost;
    burden->name = ug_digest_text(id, 0);
    for (int64_t i = 0; i < archs->count; i++)
        burden->family = ug_digest_text(archs->items[i], burden->family);
    char *op = ug_format("%.*s", (int)strcspn(id, "/"), id);
    burden->kind = ug_digest_text(op, 0);
    free(op);
}

/* Gives a new array that says of each case whether it is in the shard, and in the part of that. */
static bool *choose_cases(ug_plan *plan, ug_burden *burdens, ug_selection selection)
{
    bool *chosen = ug_alloc((size_t)plan->num_cases, sizeof *chosen);
    int64_t *shards = ug_split(burdens, plan->num_cases, selection.num_shards), count = 0;
    for (int64_t i = 0; i < plan->num_cases; i++) {
        plan->split = ug_digest_text(ug_show_digest(burdens[i].name + (uint64_t)shards[i]).text, plan->split);
        if (shards[i] == selection.shard)
            burdens[count++] = burdens[i];
    }
    int64_t *parts = ug_split(burdens, count, UG_MAX(selection.num_parts, 1));
    for (int64_t i = 0, at = 0; i < plan->num_cases; i++)
        chosen[i] = shards[i] == selection.shard && parts[at++] == selection.part;
    free(shards);
    free(parts);
    return chosen;
}

static void select_tasks(ug_plan *plan, const ug_suite *suite, const ug_names *filters, const bool *chosen)
{
    int64_t kept_cases = 0;
    for (int64_t i = 0; i < plan->num_cases; i++) {
        ug_planned_case planned = plan->cases[i];
        int64_t kept = 0;
        for (int64_t t = 0; t < planned.num_tasks; t++) {
            ug_task *task = &planned.tasks[t];
            const bool wanted = passes(filters, task->id);
            plan->num_unsharded += wanted;
            if (chosen[i] && wanted) {
                planned.tasks[kept++] = *task;
                continue;
            }
            bool *left_out = wanted ? plan->known_elsewhere : plan->known_filtered;
            for (int64_t k = 0; k < suite->num_known; k++)
                left_out[k] = left_out[k] || ug_glob(suite->known[k].glob, task->id);
            free_task(task);
        }
        planned.place = i;
        planned.num_tasks = kept;
        plan->num_tasks += kept;
        if (kept > 0)
            plan->cases[kept_cases++] = planned;
        else
            free(planned.tasks);
    }
    plan->num_cases = kept_cases;
}

/* A case's burden counts the kernels that the suite names, since those that are loaded differ between machines. */
static void add_cases(ug_plan *plan, ug_burden *burdens, const ug_catalog *catalog, const ug_suite *suite)
{
    json_t *places = json_object();
    for (const ug_suite_case *asked = suite->cases; asked < suite->cases + suite->num_cases; asked++) {
        char *id = ug_case_id(&asked->c);
        const json_t *seen = json_object_get(places, id);
        const int64_t place = seen ? json_integer_value(seen) : plan->num_cases++;
        ug_planned_case *planned = &plan->cases[place];
        json_object_set_new_nocheck(places, id, json_integer(place));
        planned->c = &asked->c;
        add_tasks(planned, id, catalog, asked);
        add_burden(&burdens[place], id, &asked->archs,
                   (double)UG_MAX(asked->kernels.count, 1) * ug_result_cost(planned, asked->timed));
        free(id);
    }
    json_decref(places);
}

ug_plan ug_plan_make(const ug_catalog *catalog, const ug_suite *suite, ug_selection selection)
{
    const size_t most_cases = (size_t)(suite->num_cases + suite->num_trainings);
    ug_plan plan = {.cases = ug_alloc(most_cases, sizeof *plan.cases),
                    .known_filtered = ug_alloc((size_t)suite->num_known, sizeof(bool)),
                    .known_elsewhere = ug_alloc((size_t)suite->num_known, sizeof(bool))};
    ug_burden *burdens = ug_alloc(most_cases, sizeof *burdens);
    add_cases(&plan, burdens, catalog, suite);
    for (const ug_training *t = suite->trainings; t < suite->trainings + suite->num_trainings; t++) {
        char *id = ug_training_id(t);
        ug_planned_case *planned = &plan.cases[plan.num_cases];
        *planned = plan_training(t, &catalog->client.device);
        add_burden(&burdens[plan.num_cases++], id, &t->archs,
                   (double)t->num_variants * ug_result_cost(planned, t->timed));
        free(id);
    }
    bool *chosen = choose_cases(&plan, burdens, selection);
    select_tasks(&plan, suite, selection.filters, chosen);
    free(chosen);
    free(burdens);
    return plan;
}

void ug_plan_free(ug_plan *plan)
{
    for (int64_t i = 0; i < plan->num_cases; i++) {
        for (int64_t t = 0; t < plan->cases[i].num_tasks; t++)
            free_task(&plan->cases[i].tasks[t]);
        free(plan->cases[i].tasks);
    }
    free(plan->cases);
    free(plan->known_filtered);
    free(plan->known_elsewhere);
    *plan = (ug_plan){0};
}
