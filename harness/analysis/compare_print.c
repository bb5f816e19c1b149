/* A comparison in each format. */
#include "analysis/comment.h"
#include "analysis/compare.h"
#include "analysis/csv.h"
#include "analysis/figures.h"
#include "analysis/html.h"
#include "analysis/junit.h"
#include "store/json.h"
#include "store/text.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_WORDS = 240, MOST_UNFOLDED = 10, MOST_ALIKE = 5 };

static const char *const titles[] = {[UG_BLOCKS] = "What fails the gate",
                                     [UG_WORSE] = "Worse or still failing, outside the gate",
                                     [UG_BETTER] = "Better",
                                     [UG_NEUTRAL] = "Other changes"};

static bool passes(const ug_comparison *c)
{
    ug_error unused;
    return c->num_blocking == 0 && ug_comparison_is_telling(c, &unused);
}

static char *headline(const ug_comparison *c)
{
    ug_error why;
    if (!ug_comparison_is_telling(c, &why))
        return ug_format("The gate cannot decide: %s", why.message);
    if (c->num_blocking > 0)
        return ug_format("The gate fails on %lld of %lld result%s", (long long)c->num_blocking, (long long)c->num_pairs,
                         ug_plural(c->num_pairs));
    return ug_format("The gate passes, on %lld result%s%s", (long long)c->num_pairs, ug_plural(c->num_pairs),
                     c->num_changes == 0 ? ", and nothing moved" : "");
}

static char *scope(const ug_comparison *c)
{
    char *gated = NULL;
    for (ug_aspect aspect = 0; aspect < UG_NUM_ASPECTS; aspect++)
        if (c->gate.on[aspect])
            ug_append(&gated, ", ", "%s (%lld)", ug_aspect_name(aspect), (long long)c->num_compared[aspect]);
    char *text = ug_format("Gated on, with the number of results compared: %s.", gated);
    free(gated);
    return text;
}

static bool has_several_devices(const ug_comparison *c)
{
    for (int64_t i = 1; i < c->num_pairs; i++)
        if (!ug_same_text(ug_pair_result(&c->pairs[i])->device, ug_pair_result(c->pairs)->device))
            return true;
    return false;
}

static int64_t count_alike(const ug_comparison *c, int64_t first)
{
    int64_t end = first + 1;
    while (end < c->num_changes && c->ranked[end]->effect == c->ranked[first]->effect &&
           strcmp(c->ranked[end]->words, c->ranked[first]->words) == 0)
        end++;
    return end - first;
}

/* In brief, many changes with the same words share a row. */
static ug_sheet changes_sheet(const ug_comparison *c, ug_effect effect, bool brief)
{
    const bool devices = has_several_devices(c);
    ug_sheet sheet = {0};
    for (int64_t i = 0; i < c->num_changes; i++) {
        const ug_change *change = c->ranked[i];
        if (change->effect != effect)
            continue;
        char *words = ug_clip(change->words, MOST_WORDS);
        char *name = ug_copy(change->result->id);
        const long long others = brief ? count_alike(c, i) - 1 : 0;
        if (others >= MOST_ALIKE) {
            ug_append(&name, " ", "and %lld more", others);
            i += others;
        }
        ug_sheet_add(&sheet, "result", UG_LEFT, name);
        ug_sheet_add(&sheet, "device", UG_LEFT, devices ? change->result->device : "");
        ug_sheet_add(&sheet, "of", UG_LEFT, ug_aspect_name(change->aspect))->tone =
            effect == UG_BLOCKS ? UG_BAD : UG_PLAIN;
        ug_sheet_add(&sheet, "what moved", UG_LEFT, words);
        free(name);
        free(words);
    }
    return sheet;
}

static ug_sheet differences_sheet(const ug_comparison *c)
{
    ug_sheet sheet = {0};
    for (const ug_difference *d = c->differences; d < c->differences + c->num_differences; d++) {
        ug_sheet_add(&sheet, "differs", UG_LEFT, d->what);
        ug_sheet_add(&sheet, "base", UG_LEFT, d->base);
        ug_sheet_add(&sheet, "new", UG_LEFT, d->next);
    }
    return sheet;
}

static void print_md(FILE *out, const ug_comparison *c)
{
    ug_comment comment = {0};
    char *head = headline(c), *foot = scope(c);
    ug_part_add(ug_comment_part(&comment, 0, "lines", "%s", ""), "**%s**\n", head);
    for (ug_effect effect = 0; effect < UG_NUM_EFFECTS; effect++) {
        ug_sheet sheet = changes_sheet(c, effect, true);
        const long long rows = ug_sheet_rows(&sheet);
        const bool folded = effect != UG_BLOCKS && rows > MOST_UNFOLDED;
        char *summary = ug_format("%lld rows", rows);
        ug_part *part = ug_comment_part(&comment, 2 + (int)effect, "changes", "%s", "\n");
        ug_part_table(part, &sheet);
        if (folded)
            ug_part_fold(part, summary);
        char *titled = ug_format("\n### %s\n%s", titles[effect], ug_or_empty(part->head));
        free(part->head);
        part->head = titled;
        free(summary);
    }
    ug_sheet differences = differences_sheet(c);
    ug_part_table(ug_comment_part(&comment, 1, "differences", "\n### Environments\n\n"), &differences);
    ug_part *notes = ug_comment_part(&comment, 0, "notes", "\n");
    for (int64_t i = 0; i < c->notes.count; i++)
        ug_part_add(notes, "- %s\n", c->notes.items[i]);
    ug_part_add(ug_comment_part(&comment, 0, "lines", "\n"), "%s%s\n", foot,
                c->num_differences ? "" : " The environments are the same.");
    ug_comment_finish(&comment, "The html, csv and json formats have them all.", out);
    free(head);
    free(foot);
}

static void print_html(FILE *out, const ug_comparison *c)
{
    char *head = headline(c), *foot = scope(c);
    ug_html_begin(out, head);
    ug_html_paragraph(out, foot);
    for (int64_t i = 0; i < c->notes.count; i++)
        ug_html_paragraph(out, c->notes.items[i]);
    for (ug_effect effect = 0; effect <= UG_NUM_EFFECTS; effect++) {
        ug_sheet sheet = effect < UG_NUM_EFFECTS ? changes_sheet(c, effect, false) : differences_sheet(c);
        if (ug_sheet_rows(&sheet) > 0) {
            ug_html_heading(out, effect < UG_NUM_EFFECTS ? titles[effect] : "Environments");
            ug_html_table(out, &sheet);
        }
    }
    ug_html_end(out);
    free(head);
    free(foot);
}

/* A line each, or NULL. */
static char *list_changes(const ug_pair *pair, bool blocking_only)
{
    char *lines = NULL;
    for (const ug_change *change = pair->changes; change < pair->changes + pair->num_changes; change++)
        if (!blocking_only || change->effect == UG_BLOCKS)
            ug_append(&lines, blocking_only ? "; " : "\n", "%s", change->words);
    return lines;
}

static void print_junit(FILE *out, const ug_comparison *c)
{
    const bool devices = has_several_devices(c);
    ug_junit junit = {0};
    ug_error why;
    for (const ug_pair *pair = c->pairs; pair < c->pairs + c->num_pairs; pair++) {
        const ug_result *result = ug_pair_result(pair);
        char *message = list_changes(pair, true), *detail = list_changes(pair, false);
        char *name = ug_format("%s%s%s", ug_or_empty(result->id), devices ? " on " : "",
                               devices ? ug_or_empty(result->device) : "");
        const ug_junit_outcome outcome = pair->blocks                    ? UG_JUNIT_FAILURE
                                         : result->verdict == UG_SKIPPED ? UG_JUNIT_SKIPPED
                                                                         : UG_JUNIT_PASSED;
        ug_junit_add(&junit, (ug_junit_case){result->op, name, outcome, "regression",
                                             message ? message : result->reason, detail});
        free(message);
        free(detail);
        free(name);
    }
    if (!ug_comparison_is_telling(c, &why))
        ug_junit_add(&junit, (ug_junit_case){"compare", "gate", UG_JUNIT_ERROR, "undecided", why.message});
    ug_junit_finish(&junit, "ulpgate compare", out);
}

/* What has gone shows as skipped, with no figures. */
static ug_result stand_in_for(const ug_result *gone)
{
    ug_result result = ug_result_blank();
    result.id = gone->id;
    result.op = gone->op;
    result.dtype = gone->dtype;
    result.params = gone->params;
    result.inputs = gone->inputs;
    result.kernel = gone->kernel;
    result.arch = gone->arch;
    result.device = gone->device;
    result.seed = gone->seed;
    return result;
}

static void print_csv(FILE *out, const ug_comparison *c)
{
    ug_csv_head(out, &ug_results_table);
    fputs(",gate,changes,base_verdict,base_contract,base_time_ns,base_peak_bytes\n", out);
    for (const ug_pair *pair = c->pairs; pair < c->pairs + c->num_pairs; pair++) {
        const ug_result next = pair->next ? *pair->next : stand_in_for(pair->base);
        const ug_result base = pair->base ? *pair->base : ug_result_blank();
        char *changes = list_changes(pair, false);
        ug_csv_row(out, &ug_results_table, &next);
        fprintf(out, ",%s,", pair->blocks ? "fail" : "pass");
        ug_csv_text(out, changes);
        fprintf(out, ",%s,", pair->base ? ug_verdict_name(base.verdict) : "");
        ug_csv_text(out, base.contract);
        fputc(',', out);
        ug_csv_real(out, base.time_ns);
        fputc(',', out);
        ug_csv_real(out, base.peak_bytes < 0 ? NAN : (double)base.peak_bytes);
        fputc('\n', out);
        free(changes);
    }
}

static json_t *text_to_json(const char *raw)
{
    char *text = ug_text_valid(raw);
    json_t *string = json_string(text);
    free(text);
    return string;
}

static void print_json(FILE *out, const ug_comparison *c)
{
    json_t *compared = json_object(), *gate = json_array(), *changes = json_array();
    json_t *environment = json_array(), *notes = json_array();
    for (ug_aspect aspect = 0; aspect < UG_NUM_ASPECTS; aspect++) {
        json_object_set_new(compared, ug_aspect_name(aspect), json_integer(c->num_compared[aspect]));
        if (c->gate.on[aspect])
            json_array_append_new(gate, json_string(ug_aspect_name(aspect)));
    }
    for (int64_t i = 0; i < c->num_changes; i++) {
        const ug_change *change = c->ranked[i];
        json_array_append_new(
            changes, json_pack("{so so ss ss so so so}", "id", text_to_json(change->result->id), "device",
                               text_to_json(change->result->device), "of", ug_aspect_name(change->aspect), "effect",
                               ug_effect_name(change->effect), "before", ug_real_to_json(change->before), "after",
                               ug_real_to_json(change->after), "what", text_to_json(change->words)));
    }
    for (const ug_difference *d = c->differences; d < c->differences + c->num_differences; d++)
        json_array_append_new(environment, json_pack("{so so so}", "what", text_to_json(d->what), "base",
                                                     text_to_json(d->base), "new", text_to_json(d->next)));
    for (int64_t i = 0; i < c->notes.count; i++)
        json_array_append_new(notes, json_string(c->notes.items[i]));
    json_t *all = json_pack("{sb so so so so so}", "passed", passes(c), "gate", gate, "compared", compared, "changes",
                            changes, "environment", environment, "notes", notes);
    json_dumpf(all, out, JSON_INDENT(2));
    fputc('\n', out);
    json_decref(all);
}

bool ug_comparison_print(FILE *out, const ug_comparison *comparison, const char *format, ug_error *error)
{
    static void (*const printers[])(FILE *, const ug_comparison *) = {print_md, print_json, print_csv, print_junit,
                                                                      print_html};
    const int chosen = ug_choose("format", format, "md json csv junit html", error);
    if (chosen < 0)
        return false;
    printers[chosen](out, comparison);
    return (fflush(out) == 0 && !ferror(out)) || ug_fail(error, "cannot write the comparison: %s", strerror(errno));
}
