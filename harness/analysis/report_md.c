/* The report for people: what `run` prints and what goes into a pull request. What needs attention comes first. */
#include "analysis/ablation.h"
#include "analysis/devices.h"
#include "analysis/evidence.h"
#include "analysis/figures.h"
#include "analysis/formats.h"
#include "analysis/measures.h"
#include "analysis/paired.h"
#include "analysis/runs.h"
#include "analysis/sweeps.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_IN_FULL = 10, MOST_IN_VIEW = 30, MOST_NOTES = 20, MOST_SETUPS = 8 };
enum { LONGEST_LINE = 500, LONGEST_REASON = 160, LONGEST_IN_FULL = 4000 }; /* characters */

static char *escape_clipped(const char *text, int64_t most_characters)
{
    char *clipped = ug_clip(ug_or_empty(text), most_characters), *escaped = ug_markdown_escape(clipped);
    free(clipped);
    return escaped;
}

static void add_counts(ug_comment *comment, const ug_report_data *data)
{
    const long long total = data->latest.count, earlier = data->records->num_results - total;
    long long counts[UG_NUM_VERDICTS];
    ug_count_verdicts(&data->latest, counts);
    char *list = NULL;
    for (ug_verdict verdict = UG_PASS; verdict < UG_NUM_VERDICTS; verdict++)
        if (counts[verdict])
            ug_append(&list, ", ", "%lld %s", counts[verdict], ug_verdict_name(verdict));
    ug_part *part = ug_comment_part(comment, UG_RANK_ALWAYS, "counts", "**%lld result%s", total, ug_plural(total));
    ug_part_add(part, "%s%s**\n", list ? ": " : "", ug_or_empty(list));
    if (earlier > 0)
        ug_part_add(part, "\nEach is from the latest run that has it; %lld of earlier runs are not shown.\n", earlier);
    free(list);
}

static void add_gaps(ug_comment *comment, const ug_report_data *data)
{
    char *gaps = ug_gaps_behind(data->records, &data->latest), *rest = NULL;
    ug_part *part = ug_comment_part(comment, UG_RANK_ALWAYS, "unfinished runs", "%s", "");
    for (char *line = gaps ? strtok_r(gaps, "\n", &rest) : NULL; line; line = strtok_r(NULL, "\n", &rest)) {
        char *escaped = escape_clipped(line, LONGEST_LINE);
        if (part->items.count < MOST_SETUPS)
            ug_part_add(part, "\n**Results are missing.** %s\n", escaped);
        else
            part->omitted++;
        free(escaped);
    }
    free(gaps);
}

static void add_in_full(ug_part *part, const ug_result *result)
{
    char *text = ug_describe_result(result), *clipped = ug_clip(text, LONGEST_IN_FULL);
    if (strcmp(text, clipped) != 0)
        ug_append(&clipped, "", "\n");
    char *block = ug_markdown_fence(clipped);
    ug_part_add(part, "\n%s", block);
    free(block);
    free(clipped);
    free(text);
}

static void add_in_brief(ug_part *part, const ug_result *result, ug_varying varies)
{
    char *name = ug_name_result(result, varies), *escaped = escape_clipped(name, LONGEST_LINE);
    char *reason = escape_clipped(result->reason, LONGEST_REASON);
    ug_part_add(part, "- %s: %s%s%s\n", ug_verdict_name(result->verdict), escaped, *reason ? ": " : "", reason);
    free(reason);
    free(escaped);
    free(name);
}

static bool is_bad(const ug_result *result)
{
    return ug_verdict_is_bad(result->verdict);
}

/* The first of each kernel lead, so that one kernel's many do not hide another's. */
static ug_group failures_of(const ug_group *results)
{
    ug_group bad = ug_group_select(results, is_bad), ordered = {0};
    ug_groups kernels = ug_group_split(&bad, ug_op_kernel_key);
    for (int64_t k = 0; k < kernels.count; k++)
        ug_group_add(&ordered, kernels.items[k].results[0]);
    for (int64_t k = 0; k < kernels.count; k++)
        for (int64_t i = 1; i < kernels.items[k].count; i++)
            ug_group_add(&ordered, kernels.items[k].results[i]);
    ug_groups_free(&kernels);
    ug_group_free(&bad);
    return ordered;
}

static void add_failures(ug_comment *comment, const ug_group *results, ug_varying varies)
{
    ug_group failures = failures_of(results);
    int64_t i = 0;
    ug_part *part = ug_comment_part(comment, UG_RANK_FAILURES, "failures", "\n### Failures\n");
    for (; i < UG_MIN(failures.count, MOST_IN_FULL); i++)
        add_in_full(part, failures.results[i]);
    part = ug_comment_part(comment, UG_RANK_FAILURES, "failures", "\n");
    for (; i < UG_MIN(failures.count, MOST_IN_VIEW); i++)
        add_in_brief(part, failures.results[i], varies);
    part = ug_comment_part(comment, UG_RANK_MORE_FAILURES, "failures", "\n");
    for (; i < failures.count; i++)
        add_in_brief(part, failures.results[i], varies);
    ug_part_fold(part, "More failures");
    ug_group_free(&failures);
}

static void add_known(ug_comment *comment, const ug_group *results, ug_varying varies)
{
    ug_part *part = ug_comment_part(comment, UG_RANK_NOTES, "known defects", "\n");
    for (int64_t i = 0; i < results->count; i++)
        if (results->results[i]->verdict == UG_KNOWN && !results->results[i]->twin)
            add_in_brief(part, results->results[i], varies);
    ug_part_fold(part, "Known defects");
}

static bool is_untimed(const ug_result *result)
{
    return !ug_result_is_timed(result) && !result->twin;
}

static void add_untimed(ug_comment *comment, const ug_group *results)
{
    ug_group untimed = ug_group_select(results, is_untimed);
    ug_sheet sheet = ug_verdict_sheet(&untimed);
    ug_group timed = ug_group_select(results, ug_result_is_timed);
    const char *title = timed.count > 0 ? "Not timed" : "Verdicts";
    ug_group_free(&timed);
    ug_part *part = ug_comment_part(comment, UG_RANK_VERDICTS, "rows of verdicts", "\n### %s\n\n", title);
    part->most_bytes = UG_COMMENT_BYTES / 4;
    ug_part_table(part, &sheet);
    ug_group_free(&untimed);
}

/* The largest first; equal ones by their text. */
static int by_count(const void *a, const void *b)
{
    const ug_group *x = a, *y = b;
    return x->count != y->count ? (x->count < y->count) - (x->count > y->count) : strcmp(x->key, y->key);
}

/* Each text with the number of results that have it, and the first of them. Frees `notes`. */
static void add_notes(ug_part *part, ug_groups *notes)
{
    if (notes->count > 0)
        qsort(notes->items, (size_t)notes->count, sizeof *notes->items, by_count);
    for (int64_t i = 0; i < UG_MIN(notes->count, MOST_NOTES); i++) {
        const ug_group *note = &notes->items[i];
        char *text = escape_clipped(note->key, LONGEST_LINE), *id = escape_clipped(note->results[0]->id, LONGEST_LINE);
        ug_part_add(part, "- %lld result%s: %s (%s%s)\n", (long long)note->count, ug_plural(note->count), text,
                    note->count == 1 ? "" : "such as ", id);
        free(text);
        free(id);
    }
    part->omitted = notes->count - part->items.count;
    ug_groups_free(notes);
}

static void add_warnings_and_skips(ug_comment *comment, const ug_group *results)
{
    ug_groups skips = {0}, warnings = {0};
    for (int64_t i = 0; i < results->count; i++) {
        const ug_result *result = results->results[i];
        if (result->verdict == UG_SKIPPED)
            ug_groups_add(&skips, result->reason ? result->reason : "no reason given", result);
        char *lines = ug_copy(ug_or_empty(result->warnings)), *rest = NULL;
        for (const char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
            ug_groups_add(&warnings, line, result);
        free(lines);
    }
    add_notes(ug_comment_part(comment, UG_RANK_WARNINGS, "warnings", "\n### Warnings\n\n"), &warnings);
    ug_part *part = ug_comment_part(comment, UG_RANK_NOTES, "reasons for skipping", "\n");
    add_notes(part, &skips);
    ug_part_fold(part, "Why results were skipped");
}

static void add_emulation_note(ug_comment *comment, const ug_group *results)
{
    ug_group emulated = ug_group_select(results, ug_result_is_emulated);
    if (emulated.count > 0)
        ug_part_add(ug_comment_part(comment, UG_RANK_ALWAYS, "notes", "\n"),
                    "Emulated times are of GPU code run on the host, and say nothing of its speed on a GPU.\n");
    ug_group_free(&emulated);
}

static bool is_by_radii(const ug_result *result)
{
    return strstr(ug_or_empty(result->checks), "radii") != NULL;
}

static bool is_by_reruns(const ug_result *result)
{
    return strstr(ug_or_empty(result->checks), "radii statistical") != NULL;
}

static bool is_statistical(const ug_result *result)
{
    return strstr(ug_or_empty(result->checks), "statistical") != NULL && !is_by_radii(result);
}

static void add_recurrence_note(ug_comment *comment, const ug_group *results)
{
    ug_group all = ug_group_select(results, is_by_radii), by_reruns = ug_group_select(results, is_by_reruns);
    if (all.count > 0)
        ug_part_add(ug_comment_part(comment, UG_RANK_ALWAYS, "notes", "\n"),
                    "Recurrences judged by worst-case radii alone: %lld. Also by a statistical budget: %lld.\n",
                    (long long)(all.count - by_reruns.count), (long long)by_reruns.count);
    ug_group_free(&all);
    ug_group_free(&by_reruns);
}

static void add_statistical_note(ug_comment *comment, const ug_group *results)
{
    ug_group by_norm = ug_group_select(results, is_statistical);
    if (by_norm.count > 0)
        ug_part_add(ug_comment_part(comment, UG_RANK_ALWAYS, "notes", "\n"),
                    "Judged statistically, by norm, which finds wrong formulas and not wrong roundings: %lld of %lld "
                    "results.\n",
                    (long long)by_norm.count, (long long)results->count);
    ug_group_free(&by_norm);
}

void ug_md_setup(ug_comment *comment, const ug_records *records, const ug_group *shown)
{
    ug_group *of_run = ug_alloc((size_t)records->num_runs, sizeof *of_run);
    for (int64_t i = 0; i < shown->count; i++)
        ug_group_add(&of_run[shown->results[i]->run], shown->results[i]);
    ug_part *part = ug_comment_part(comment, UG_RANK_ALWAYS, "lines of set-up", "%s", "");
    for (int64_t i = 0; i < records->num_runs; i++) {
        if (of_run[i].count > 0 && part->items.count < MOST_SETUPS) {
            char *line = ug_describe_run(&records->runs[i], &of_run[i]), *escaped = escape_clipped(line, LONGEST_LINE);
            ug_part_add(part, "\nSet-up: %s\n", escaped);
            free(escaped);
            free(line);
        } else {
            part->omitted += of_run[i].count > 0;
        }
        ug_group_free(&of_run[i]);
    }
    free(of_run);
}

void ug_report_md(FILE *out, const ug_report_data *data)
{
    const ug_varying varies = ug_what_varies(&data->latest);
    ug_comment comment = {0};
    add_counts(&comment, data);
    add_gaps(&comment, data);
    add_failures(&comment, &data->latest, varies);
    ug_md_evidence(&comment, &data->latest);
    ug_md_paired(&comment, &data->latest);
    ug_report_data rest = *data;
    rest.latest = ug_md_ablations(&comment, data);
    ug_md_timed(&comment, &rest);
    ug_md_devices(&comment, &data->latest);
    add_emulation_note(&comment, &data->latest);
    add_statistical_note(&comment, &data->latest);
    add_recurrence_note(&comment, &data->latest);
    add_untimed(&comment, &rest.latest);
    ug_group_free(&rest.latest);
    ug_md_measures(&comment, data);
    add_warnings_and_skips(&comment, &data->latest);
    add_known(&comment, &data->latest, varies);
    ug_md_setup(&comment, data->records, &data->latest);
    ug_comment_finish(&comment, "The html, csv and json formats have every result.", out);
}
