#include "explain/survey.h"

#include "oracle/strip.h"

#include <pthread.h>
#include <stdlib.h>

/* Noise is up to this many spacings of the case's dtype; for f32, of a tensor core's 10-bit operands. */
#define NOISE_ULPS 4

typedef struct surveyor {
    ug_survey *survey;
    ug_evidence *evidence; /* by tensor */
    pthread_mutex_t locks[UG_MAX_TENSORS];
} surveyor;

static bool is_worse(const ug_suspect *a, const ug_suspect *b)
{
    return a->badness > b->badness || (a->badness == b->badness && a->index < b->index);
}

static void rank(ug_finding *f, ug_suspect suspect)
{
    if (f->num_worst == UG_WORST_KEPT && !is_worse(&suspect, &f->worst[UG_WORST_KEPT - 1]))
        return;
    f->num_worst = UG_MIN(f->num_worst + 1, UG_WORST_KEPT);
    int at = f->num_worst - 1;
    for (; at > 0 && is_worse(&suspect, &f->worst[at - 1]); at--)
        f->worst[at] = f->worst[at - 1];
    f->worst[at] = suspect;
}

static bool is_marked(ug_trouble trouble, const ug_sighting *s, int64_t i)
{
    if (trouble == UG_TOO_WIDE)
        return s->deviations[i] > UG_FAR_DEVIATIONS;
    return trouble == UG_VOID_ELEMENTS ? isnan(s->used[i]) : s->used[i] > 1;
}

static void see(void *context, const ug_sighting *s)
{
    surveyor *v = context;
    ug_finding *f = &v->survey->findings[s->tensor];
    bool marked[UG_STRIP];
    pthread_mutex_lock(&v->locks[s->tensor]);
    for (int64_t i = 0; i < s->count; i++) {
        const double badness = f->trouble == UG_TOO_WIDE ? s->deviations[i] : isnan(s->used[i]) ? 0 : s->used[i];
        marked[i] = is_marked(f->trouble, s, i);
        if (marked[i])
            ug_mark(&f->marks, s->first + i);
        if (marked[i] || (f->trouble == UG_NO_TROUBLE && badness > 0))
            rank(f, (ug_suspect){s->first + i, s->stored[i], s->exact[i], s->budget[i], badness});
    }
    for (int64_t at = s->first; f->sample.cols.words && at < s->first + s->count; at++) {
        ug_mark(&f->sample.rows, at / f->sample.cols.extent);
        ug_mark(&f->sample.cols, at % f->sample.cols.extent);
    }
    if (f->trouble >= UG_TOO_WIDE)
        ug_evidence_add(&v->evidence[s->tensor], s, marked);
    pthread_mutex_unlock(&v->locks[s->tensor]);
}

static ug_trouble trouble_of(const ug_score *score)
{
    if (score->failed > 0)
        return UG_OUTSIDE_BUDGET;
    if (score->spread_used > 1)
        return UG_TOO_WIDE;
    return score->judged + score->unsampled < score->elements ? UG_VOID_ELEMENTS : UG_NO_TROUBLE;
}

static ug_failed_test test_of(const ug_finding *f)
{
    if (f->score.by_bits)
        return f->trouble == UG_TOO_WIDE ? UG_BY_BIAS : UG_BY_BITS;
    return f->score.norm_allowed > 0 ? UG_BY_NORM : f->trouble == UG_TOO_WIDE ? UG_BY_SPREAD : UG_BY_BUDGET;
}

static int weight_of(const ug_finding *f)
{
    return 2 * (int)f->trouble + (f->kind.name && strcmp(f->kind.name, UG_UNCLEAR) != 0);
}

static void begin(surveyor *v, const ug_trial *trial, const ug_candidate *candidate, ug_history history, int t)
{
    ug_finding *f = &v->survey->findings[t];
    const bool in_place = history.home && ug_is_input(&trial->c->op->tensors[history.home[t]]);
    *f = (ug_finding){ug_case_tensor(trial->c, t), candidate->scores[t], trouble_of(&candidate->scores[t])};
    f->marks = ug_marks_open(f->score.elements);
    if (f->score.unsampled > 0)
        f->sample = (ug_sampled){ug_marks_open(ug_tensor_rows(&f->shape)), ug_marks_open(ug_tensor_cols(&f->shape))};
    v->evidence[t] = (ug_evidence){candidate->outputs[t], f->score.dtype, history.poisoned && !in_place,
                                   in_place ? trial->inputs[history.home[t]] : (ug_tensor){0},
                                   NOISE_ULPS * ug_ulp(1, trial->c->dtype == UG_F32 ? UG_F16 : trial->c->dtype)};
    ug_evidence_begin(&v->evidence[t]);
}

bool ug_survey_take(ug_survey *survey, const ug_trial *trial, const ug_candidate *candidate, ug_history history,
                    ug_error *error)
{
    surveyor v = {survey, ug_alloc(UG_MAX_TENSORS, sizeof(ug_evidence))};
    *survey = (ug_survey){0};
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        pthread_mutex_init(&v.locks[t], NULL);
        if (candidate->outputs[t].data)
            begin(&v, trial, candidate, history, t);
    }
    const bool ok = ug_watch(trial, candidate, (ug_watcher){&v, see}, error);
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        ug_finding *f = &survey->findings[t];
        if (ok && f->trouble >= UG_TOO_WIDE)
            f->kind = ug_kind_of(&v.evidence[t], test_of(f));
        if (weight_of(f) > weight_of(&survey->findings[survey->chief]))
            survey->chief = t;
        pthread_mutex_destroy(&v.locks[t]);
    }
    free(v.evidence);
    return ok;
}

void ug_survey_free(ug_survey *survey)
{
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        ug_marks_close(&survey->findings[t].marks);
        ug_marks_close(&survey->findings[t].sample.rows);
        ug_marks_close(&survey->findings[t].sample.cols);
        free(survey->findings[t].kind.words);
    }
    *survey = (ug_survey){0};
}
