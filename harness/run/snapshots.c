#include "run/snapshots.h"

#include "core/digest.h"
#include "store/columns.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Multiply-adds of a stage, past which it is sampled. A train has far more to judge than a case does. */
#define MOST_WORK 0x1p33

typedef struct snapshot {
    const ug_site *site;
    const ug_post *post;
    char *data;
    ug_case c;
} snapshot;

void ug_judgements_free(ug_judgements *known)
{
    for (int64_t i = 0; i < known->count; i++)
        ug_result_free(&known->items[i].result);
    free(known->items);
}

char *ug_show_post(const ug_post *post, int64_t step)
{
    return ug_format("step %lld, %s (%s/%s)", (long long)step, post->name, post->c.op->name, post->entry->info->name);
}

static ug_tensor tensor_in(const snapshot *s, int t)
{
    const ug_job_tensor *spec = &s->site->job.tensors[t];
    ug_tensor tensor = spec->shape;
    const bool taken = !spec->absent && !(s->site->forward_only && spec->role == UG_GRADIENT);
    tensor.data = taken ? s->data + spec->offset : NULL;
    return tensor;
}

static bool same_forward(const snapshot *a, const snapshot *b)
{
    for (int t = 0; t < a->site->job.num_tensors; t++) {
        const ug_tensor first = tensor_in(a, t), second = tensor_in(b, t);
        if (first.data && second.data && a->site->job.tensors[t].role != UG_UPSTREAM &&
            memcmp(first.data, second.data, (size_t)ug_tensor_bytes(&first)) != 0)
            return false;
    }
    return true;
}

static bool judge(const snapshot *s, const ug_case_settings *settings, ug_result *result, ug_error *error)
{
    ug_tensor inputs[UG_MAX_TENSORS];
    ug_candidate candidate = {0};
    ug_case_tensors(&s->c, inputs);
    for (int t = 0; t < s->site->job.num_tensors; t++)
        (s->site->job.tensors[t].input ? inputs : candidate.outputs)[t] = tensor_in(s, t);
    *result = ug_result_blank();
    result->verdict = UG_PASS;
    if (s->c.op->check_inputs && !s->c.op->check_inputs(&s->c, inputs, error)) {
        ug_result_blame(result, UG_UNDECIDED, "its inputs cannot be judged: %s", error->message);
        return true;
    }
    const ug_trial trial = {&s->c,
                            s->post->entry->terms,
                            inputs,
                            settings->engine,
                            (int)settings->run->threads,
                            (uint64_t)settings->run->seed,
                            MOST_WORK};
    return ug_judge_results(&trial, &candidate, &result, 1, error);
}

static const ug_result *judgement_of(const snapshot *s, const ug_case_settings *settings, ug_judgements *known,
                                     ug_error *error)
{
    char *terms = ug_case_id(&s->c);
    ug_append(&terms, " ", "%s", ug_show_terms(s->post->entry->terms).text);
    const uint64_t key =
        ug_digest_text(terms, ug_digest(s->data, s->post->snapshot_bytes, (int)settings->run->threads));
    free(terms);
    for (int64_t i = 0; i < known->count; i++)
        if (known->items[i].key == key)
            return &known->items[i].result;
    struct ug_judgement *fresh = UG_PUSH(known->items, known->count);
    fresh->key = key;
    return judge(s, settings, &fresh->result, error) ? &fresh->result : NULL;
}

/* A kernel that is wrong is so in many places. Only the first is named, for each verdict. */
static void take_causes(ug_result *result, const ug_result *part, const ug_post *post, int64_t step, ug_names *blamed)
{
    char *kernel = ug_format("%d %d", post->entry->index, (int)part->verdict);
    const bool is_news = ug_names_find(blamed, kernel) < 0;
    *UG_PUSH(blamed->items, blamed->count) = kernel;
    if (!is_news)
        return;
    char *place = ug_show_post(post, step);
    char *lines = ug_copy(part->reason), *rest = NULL;
    for (const char *line = lines ? strtok_r(lines, "\n", &rest) : NULL; line; line = strtok_r(NULL, "\n", &rest))
        ug_result_blame(result, part->verdict, "%s: %s", place, line);
    if (part->admitted_by && strcmp(part->admitted_by, "none") != 0)
        ug_result_blame(result, part->verdict, "%s: it would pass under %s", place, part->admitted_by);
    free(lines);
    free(place);
}

/* Tokens repeat, so roundings are not independent, and the spread test says nothing here. */
static void take_judgement(ug_result *result, const ug_result *part, const ug_post *post, int64_t step)
{
    for (const ug_output *judged = part->outputs; judged < part->outputs + part->num_outputs; judged++) {
        ug_output *output = UG_PUSH(result->outputs, result->num_outputs);
        ug_record_copy(&ug_outputs_table, output, judged);
        free(output->tensor);
        output->tensor = ug_format("%s.%s@%lld", post->name, judged->tensor, (long long)step);
        output->spread_used = NAN;
    }
    if (part->checks && strstr(part->checks, "sampled") && !strstr(result->checks, "sampled"))
        ug_append(&result->checks, " ", "sampled");
    result->budget_used = fmax(result->budget_used, part->budget_used);
    if (part->engine && (!result->engine || strcmp(part->engine, "fast") == 0)) {
        free(result->engine);
        result->engine = ug_copy(part->engine);
    }
    if (part->engine)
        result->judge_ns = fmax(result->judge_ns, 0) + part->judge_ns;
}

static snapshot snapshot_of(const ug_schedule *schedule, const ug_model *model, const ug_logbook *log, int64_t site,
                            int audit)
{
    snapshot s = {&schedule->sites[site], &schedule->posts[site], NULL, schedule->posts[site].c};
    s.data = s.site->snapshots[audit] == UG_NOWHERE ? NULL : (char *)log + s.site->snapshots[audit];
    if (s.post->kind == UG_UPDATE_POST)
        s.c = ug_case_at_step(model, s.c, schedule->program.audits[audit]);
    s.c.pattern = NULL;
    s.c.file = "a training step";
    return s;
}

static double coverage_of(const ug_result *result)
{
    double judged = 0, elements = 0;
    for (int64_t i = 0; i < result->num_outputs; i++) {
        judged += (double)result->outputs[i].judged;
        elements += (double)result->outputs[i].elements;
    }
    return judged / elements;
}

bool ug_judge_snapshots(const ug_schedule *schedule, const ug_model *model, const ug_logbook *log,
                        const ug_case_settings *settings, ug_judgements *known, ug_result *result, ug_error *error)
{
    const volatile sig_atomic_t *stop = settings->client->stop;
    ug_names blamed = {0};
    bool ok = true;
    for (int audit = 0; audit < UG_NUM_AUDITS && schedule->program.audits[audit] <= log->steps_done; audit++) {
        for (int64_t site = 0; ok && site < schedule->program.num_sites; site++) {
            const snapshot s = snapshot_of(schedule, model, log, site, audit);
            const snapshot again =
                s.post->redone_by == UG_NOWHERE ? s : snapshot_of(schedule, model, log, s.post->redone_by, audit);
            if (!s.data || (again.data != s.data && same_forward(&s, &again)))
                continue;
            const ug_result *part = judgement_of(&s, settings, known, error);
            ok = (part || ug_fail(error, "judging %s: %s", s.post->name, error->message)) &&
                 (!(stop && *stop) || ug_fail(error, "interrupted"));
            if (ok)
                take_judgement(result, part, s.post, schedule->program.audits[audit]);
            if (ok && part->reason)
                take_causes(result, part, s.post, schedule->program.audits[audit], &blamed);
        }
    }
    result->coverage = coverage_of(result);
    ug_names_free(&blamed);
    return ok;
}
