#include "run/plan.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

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

static void add_tasks(ug_planned_case *planned, const char *case_id, const ug_catalog *catalog,
                      const ug_suite_case *asked)
{
    const ug_device_info *device = &catalog->client.device;
    for (int own_backend = 1; own_backend >= 0; own_backend--) {
        for (int64_t i = 0; i < catalog->num_entries; i++) {
            const ug_entry *entry = &catalog->entries[i];
            if (entry->op != asked->c.op || (strcmp(entry->info->backend, device->backend) == 0) != own_backend)
                continue;
            if (asked->kernels.count > 0 ? ug_names_find(&asked->kernels, entry->info->name) >= 0 : own_backend)
                add_task(planned, case_id, entry, why_skipped(entry, asked, device));
        }
    }
    planned->timed |= asked->timed;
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

static void select_tasks(ug_plan *plan, const ug_suite *suite, ug_selection selection)
{
    int64_t kept_cases = 0;
    for (int64_t i = 0; i < plan->num_cases; i++) {
        ug_planned_case planned = plan->cases[i];
        int64_t kept = 0;
        for (int64_t t = 0; t < planned.num_tasks; t++) {
            ug_task *task = &planned.tasks[t];
            if (i % selection.num_shards == selection.shard && passes(selection.filters, task->id)) {
                planned.tasks[kept++] = *task;
                continue;
            }
            for (int64_t k = 0; k < suite->num_known; k++)
                plan->known_in_part[k] |= ug_glob(suite->known[k].glob, task->id);
            free_task(task);
        }
        planned.num_tasks = kept;
        plan->num_tasks += kept;
        if (kept > 0)
            plan->cases[kept_cases++] = planned;
        else
            free(planned.tasks);
    }
    plan->num_cases = kept_cases;
}

ug_plan ug_plan_make(const ug_catalog *catalog, const ug_suite *suite, ug_selection selection)
{
    ug_plan plan = {.cases = ug_alloc((size_t)(suite->num_cases + suite->num_trainings), sizeof *plan.cases),
                    .known_in_part = ug_alloc((size_t)suite->num_known, sizeof(bool))};
    json_t *places = json_object();
    for (int64_t i = 0; i < suite->num_cases; i++) {
        char *id = ug_case_id(&suite->cases[i].c);
        const json_t *seen = json_object_get(places, id);
        const int64_t place = seen ? json_integer_value(seen) : plan.num_cases++;
        json_object_set_new_nocheck(places, id, json_integer(place));
        plan.cases[place].c = &suite->cases[i].c;
        add_tasks(&plan.cases[place], id, catalog, &suite->cases[i]);
        free(id);
    }
    json_decref(places);
    for (int64_t i = 0; i < suite->num_trainings; i++)
        plan.cases[plan.num_cases++] = plan_training(&suite->trainings[i], &catalog->client.device);
    select_tasks(&plan, suite, selection);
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
    free(plan->known_in_part);
    *plan = (ug_plan){0};
}
