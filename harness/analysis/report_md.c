/* The report for people: what `run` prints and what goes into a pull request. What needs attention comes first. */
#include "analysis/figures.h"
#include "analysis/formats.h"
#include "analysis/groups.h"
#include "analysis/markdown.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_IN_FULL = 20, MOST_IN_BRIEF = 50, MOST_NOTES = 20, BRIEF_REASON_BYTES = 160 };

static void print_counts(FILE *out, const ug_records *records)
{
    long long counts[UG_NUM_VERDICTS] = {0};
    for (int64_t i = 0; i < records->num_results; i++)
        counts[records->results[i].verdict]++;
    char *list = NULL;
    for (ug_verdict verdict = UG_PASS; verdict < UG_NUM_VERDICTS; verdict++)
        if (counts[verdict])
            ug_append(&list, ", ", "%lld %s", counts[verdict], ug_verdict_name(verdict));
    fprintf(out, "**%lld result%s%s%s**\n", (long long)records->num_results, records->num_results == 1 ? "" : "s",
            list ? ": " : "", ug_or_empty(list));
    free(list);
}

static void print_in_full(FILE *out, const ug_result *result)
{
    char *text = ug_describe_result(result);
    fputc('\n', out);
    ug_markdown_block(out, text);
    free(text);
}

static void print_in_brief(FILE *out, const ug_result *result)
{
    const char *reason = ug_or_empty(result->reason);
    size_t length = UG_MIN(strcspn(reason, "\n"), BRIEF_REASON_BYTES);
    while (length > 0 && ((unsigned char)reason[length] & 0xC0) == 0x80) /* not in the middle of a character */
        length--;
    char *line = ug_format("%s%s%.*s%s", ug_or_empty(result->id), *reason ? ": " : "", (int)length, reason,
                           reason[length] ? " ..." : "");
    fprintf(out, "- %s: ", ug_verdict_name(result->verdict));
    ug_markdown_text(out, line);
    fputc('\n', out);
    free(line);
}

static void print_problems(FILE *out, const ug_records *records)
{
    ug_group problems = {0};
    for (int64_t i = 0; i < records->num_results; i++)
        if (ug_verdict_is_bad(records->results[i].verdict))
            ug_group_add(&problems, &records->results[i]);
    const int64_t num_bad = problems.count;
    for (int64_t i = 0; i < records->num_results; i++)
        if (records->results[i].verdict == UG_KNOWN)
            ug_group_add(&problems, &records->results[i]);

    const int64_t shown = UG_MIN(problems.count, MOST_IN_FULL + MOST_IN_BRIEF);
    for (int64_t i = 0; i < shown; i++) {
        if (i == 0 || i == num_bad)
            fprintf(out, "\n### %s\n", i == num_bad ? "Known defects" : "Failures");
        if (i == MOST_IN_FULL || (i > MOST_IN_FULL && i == num_bad))
            fputc('\n', out);
        (i < MOST_IN_FULL ? print_in_full : print_in_brief)(out, problems.results[i]);
    }
    if (problems.count > shown)
        fprintf(out, "\nLeft out: %lld more that failed or are known. The csv and json formats have them all.\n",
                (long long)(problems.count - shown));
    ug_group_free(&problems);
}

/* The largest first; equal ones by their text. */
static int by_count(const void *a, const void *b)
{
    const ug_group *x = a, *y = b;
    return x->count != y->count ? (x->count < y->count) - (x->count > y->count) : strcmp(x->key, y->key);
}

/* Each text with the number of results that have it, and the first of them. Frees `notes`. */
static void print_notes(FILE *out, const char *title, ug_groups *notes)
{
    if (notes->count > 0) {
        fprintf(out, "\n### %s\n\n", title);
        qsort(notes->items, (size_t)notes->count, sizeof *notes->items, by_count);
    }
    for (int64_t i = 0; i < UG_MIN(notes->count, MOST_NOTES); i++) {
        const ug_group *note = &notes->items[i];
        fprintf(out, "- %lld result%s: ", (long long)note->count, note->count == 1 ? "" : "s");
        ug_markdown_text(out, note->key);
        fputs(note->count == 1 ? " (" : " (such as ", out);
        ug_markdown_text(out, note->results[0]->id);
        fputs(")\n", out);
    }
    if (notes->count > MOST_NOTES)
        fprintf(out, "- and %lld more, which the csv and json formats have\n", (long long)(notes->count - MOST_NOTES));
    ug_groups_free(notes);
}

static void add_warnings(ug_groups *warnings, const ug_result *result)
{
    char *lines = ug_copy(ug_or_empty(result->warnings)), *rest = NULL;
    for (const char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        ug_groups_add(warnings, line, result);
    free(lines);
}

static void print_skips_and_warnings(FILE *out, const ug_records *records)
{
    ug_groups skips = {0}, warnings = {0};
    for (int64_t i = 0; i < records->num_results; i++) {
        const ug_result *result = &records->results[i];
        if (result->verdict == UG_SKIPPED)
            ug_groups_add(&skips, result->reason ? result->reason : "no reason given", result);
        add_warnings(&warnings, result);
    }
    print_notes(out, "Skipped", &skips);
    print_notes(out, "Warnings", &warnings);
}

void ug_report_md(FILE *out, const ug_report_data *data)
{
    print_counts(out, data->records);
    print_problems(out, data->records);
    ug_md_timed(out, data);
    ug_md_untimed(out, data->records);
    print_skips_and_warnings(out, data->records);
    ug_md_setup(out, data->records);
}
