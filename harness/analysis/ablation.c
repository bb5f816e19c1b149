#include "analysis/ablation.h"

#include "analysis/figures.h"
#include "analysis/html.h"
#include "analysis/paired.h"
#include "suite/training.h"

#include <stdlib.h>

bool ug_is_variant(const ug_result *result)
{
    return ug_same_text(result->op, UG_TRAIN);
}

static bool took_steps(const ug_result *result)
{
    return result->num_steps > 0;
}

static bool is_among(const ug_result *result, const ug_groups *trains)
{
    char *key = ug_result_case_key(result);
    const bool among = ug_groups_find(trains, key) != NULL;
    free(key);
    return among;
}

ug_groups ug_split_by_train(const ug_group *results)
{
    ug_group stepped = ug_group_select(results, took_steps), all = {0};
    ug_groups begun = ug_group_split(&stepped, ug_result_case_key);
    for (int64_t i = 0; i < results->count; i++)
        if (ug_is_variant(results->results[i]) && is_among(results->results[i], &begun))
            ug_group_add(&all, results->results[i]);
    const ug_groups trains = ug_group_split(&all, ug_result_case_key);
    ug_groups_free(&begun);
    ug_group_free(&stepped);
    ug_group_free(&all);
    return trains;
}

/* The one that the user names, or else the first. */
static const ug_result *baseline_of(const ug_group *train, const char *name)
{
    const ug_result *baseline = NULL;
    for (int64_t i = 0; i < train->count; i++)
        if (took_steps(train->results[i]) && (!baseline || ug_same_text(train->results[i]->kernel, name)))
            baseline = train->results[i];
    return baseline;
}

static ug_label show_loss(double loss)
{
    ug_label label;
    snprintf(label.text, sizeof label.text, "%#.5g", loss);
    return label;
}

/* These two say how, or give NULL. */
static char *losses_differ(const ug_result *result, const ug_result *baseline)
{
    double widest = 0;
    for (int64_t i = 0; i < UG_MIN(result->num_steps, baseline->num_steps); i++) {
        const double gap = fabs(result->steps[i].loss - baseline->steps[i].loss);
        if (isnan(gap))
            return ug_format("not finite at step %lld", (long long)result->steps[i].number);
        widest = fmax(widest, gap);
    }
    return widest > 0 ? ug_format("differ by up to %.2g", widest) : NULL;
}

static char *gradients_differ(const ug_result *result, const ug_result *baseline)
{
    for (int64_t i = 0; i < UG_MIN(result->num_steps, baseline->num_steps); i++)
        if (!ug_same_text(result->steps[i].digest, baseline->steps[i].digest))
            return ug_format("differ from step %lld", (long long)result->steps[i].number);
    return NULL;
}

/* One that differs from the baseline may yet repeat an earlier row, as recomputing should. */
static char *comparison_of(const ug_group *train, const ug_result *result, const ug_result *baseline,
                           char *(*differ)(const ug_result *, const ug_result *))
{
    char *text = differ(result, baseline);
    for (const ug_result **earlier = train->results; text && *earlier != result; earlier++) {
        char *other = differ(result, *earlier);
        if (!other && (*earlier)->num_steps == result->num_steps) {
            free(text);
            return ug_format("identical to %s", ug_or_empty((*earlier)->kernel));
        }
        free(other);
    }
    text = text ? text : ug_copy("identical");
    if (result->num_steps != baseline->num_steps)
        ug_append(&text, " ", "(steps 1 to %lld)", (long long)UG_MIN(result->num_steps, baseline->num_steps));
    return text;
}

static void add_comparisons(ug_sheet *sheet, const ug_group *train, const ug_result *result, const ug_result *baseline)
{
    static const struct {
        const char *title;
        char *(*differ)(const ug_result *, const ug_result *);
    } columns[] = {{"losses", losses_differ}, {"gradients", gradients_differ}};
    for (int i = 0; i < UG_COUNT(columns); i++) {
        char *text = took_steps(result) ? comparison_of(train, result, baseline, columns[i].differ) : NULL;
        ug_sheet_add(sheet, columns[i].title, UG_LEFT, result == baseline ? "baseline" : text);
        free(text);
    }
}

static void add_figures(ug_sheet *sheet, const ug_result *result, const ug_result *baseline)
{
    const bool comparable =
        result != baseline && ug_same_text(result->method, baseline->method) && !ug_result_is_emulated(result);
    const double rise = ug_measured(result->peak_bytes);
    ug_sheet_add(sheet, "variant", UG_LEFT, result->kernel);
    ug_sheet_add(sheet, "verdict", UG_LEFT, ug_verdict_name(result->verdict))->tone = ug_verdict_tone(result->verdict);
    ug_sheet_add(sheet, "step time", UG_RIGHT, ug_show_result_time(result).text)->value = result->time_ns;
    ug_sheet_figure(sheet, "throughput", comparable ? baseline->time_ns / result->time_ns : NAN, ug_show_change);
    ug_sheet_figure(sheet, "peak memory", rise + (double)result->input_bytes, ug_show_bytes);
    ug_sheet_figure(sheet, "above weights and state", rise, ug_show_bytes);
    ug_sheet_figure(sheet, "last loss", took_steps(result) ? result->steps[result->num_steps - 1].loss : NAN,
                    show_loss);
    ug_sheet_figure(sheet, "gap used", result->gap_used, ug_show_used)->tone = result->gap_used > 1 ? UG_BAD : UG_PLAIN;
    ug_names_add(&sheet->details, ug_or_empty(result->lineup));
}

static ug_sheet sheet_of(const ug_group *train, const ug_result *baseline)
{
    ug_sheet sheet = {0};
    for (int64_t i = 0; i < train->count; i++) {
        add_figures(&sheet, train->results[i], baseline);
        add_comparisons(&sheet, train, train->results[i], baseline);
    }
    return sheet;
}

static char *title_of(const ug_result *baseline, ug_varying varies)
{
    char *shape = ug_name_shape(baseline, (ug_varying){.dtype = true, .seed = varies.seed});
    char *title = ug_format("Training %s: %s", ug_or_empty(baseline->inputs), shape);
    if (varies.device)
        ug_append(&title, ", ", "on %s", ug_short_device(baseline));
    free(shape);
    return title;
}

static char *note_on(const ug_result *baseline)
{
    char *note = ug_copy("");
    if (ug_same_text(baseline->method, "cupti") || ug_same_text(baseline->method, "roctracer"))
        ug_append(&note, " ", "Step time is the median time for which the device was busy.");
    if (!isnan(baseline->gap_limit))
        ug_append(&note, " ", "Gap used is the loss's widest gap to a run in f32, over the limit of %.2g.",
                  baseline->gap_limit);
    return note;
}

static void add_lineups(ug_comment *comment, const ug_group *train)
{
    ug_part *part = ug_comment_part(comment, UG_RANK_NOTES, "lists of kernels", "\n");
    part->follows = true;
    for (int64_t i = 0; i < train->count; i++) {
        const ug_result *result = train->results[i];
        char *line = ug_format("%s: %s", ug_or_empty(result->kernel), ug_or_empty(result->lineup));
        char *escaped = ug_markdown_escape(line);
        if (result->lineup)
            ug_part_add(part, "- Variant %s\n", escaped);
        free(escaped);
        free(line);
    }
    ug_part_fold(part, "Each variant's kernels");
}

ug_group ug_md_ablations(ug_comment *comment, const ug_report_data *data)
{
    ug_groups trains = ug_split_by_train(&data->latest);
    ug_group rest = {0};
    for (const ug_group *train = trains.items; train < trains.items + trains.count; train++) {
        const ug_result *baseline = baseline_of(train, data->baseline);
        char *title = title_of(baseline, ug_what_varies(&data->latest)), *escaped = ug_markdown_escape(title);
        char *note = note_on(baseline);
        ug_sheet sheet = sheet_of(train, baseline);
        ug_part *part = ug_comment_part(comment, UG_RANK_VERDICTS, "variants", "\n### %s\n\n", escaped);
        ug_part_table(part, &sheet);
        if (*note)
            ug_append(&part->foot, "", "\n%s\n", note);
        add_lineups(comment, train);
        free(note);
        free(escaped);
        free(title);
    }
    for (int64_t i = 0; i < data->latest.count; i++)
        if (!ug_is_variant(data->latest.results[i]) || !is_among(data->latest.results[i], &trains))
            ug_group_add(&rest, data->latest.results[i]);
    ug_groups_free(&trains);
    return rest;
}

void ug_html_ablations(FILE *out, const ug_report_data *data)
{
    ug_groups trains = ug_split_by_train(&data->latest);
    for (const ug_group *train = trains.items; train < trains.items + trains.count; train++) {
        const ug_result *baseline = baseline_of(train, data->baseline);
        char *title = title_of(baseline, ug_what_varies(&data->latest)), *note = note_on(baseline);
        ug_sheet sheet = sheet_of(train, baseline);
        ug_html_heading(out, title);
        ug_html_paragraph(out, note);
        ug_html_table(out, &sheet);
        free(note);
        free(title);
    }
    ug_groups_free(&trains);
}
