#include "analysis/figures.h"
#include "analysis/markdown.h"
#include "bisect/git.h"
#include "bisect/search.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 10, MOST_SUSPECTS = 20 };

/* `format` is for a commit. */
static void print_name(const ug_search *search, const char *name, const char *format, FILE *out)
{
    const char *checkout = search->steps.scratch.checkout;
    char *text = checkout ? ug_git_show(checkout, name, format) : ug_format("value %s", name);
    ug_markdown_text(out, text);
    free(text);
}

static void print_suspect(const ug_search *search, const char *name, bool measured, FILE *out)
{
    const char *checkout = search->steps.scratch.checkout;
    const ug_step *step = ug_steps_find(&search->steps, name);
    ug_names parents = checkout ? ug_git_parents(checkout, name) : (ug_names){0};
    fputs("- ", out);
    print_name(search, name, "%h %s", out);
    if (!measured) {
        fputs(" (", out);
        ug_markdown_text(out, !step ? "not tried" : step->failure ? step->failure : "its figures do not decide");
        fputs(")", out);
    }
    fputs(parents.count > 1 ? ", or a commit that it merges\n" : "\n", out);
    ug_names_free(&parents);
}

static void print_suspects(const ug_search *search, const ug_move *move, FILE *out)
{
    const ug_names *between = &move->between;
    fprintf(out, "## The %s moved at one of these\n\n", search->watch.metric->name);
    for (int64_t i = 0; i < UG_MIN(between->count, MOST_SUSPECTS); i++)
        print_suspect(search, between->items[i], false, out);
    if (between->count > MOST_SUSPECTS)
        fprintf(out, "- and %lld more, up to\n", (long long)(between->count - MOST_SUSPECTS));
    print_suspect(search, move->after->name, true, out);
}

static void print_culprit(const ug_search *search, const ug_move *move, FILE *out)
{
    fprintf(out, "## The %s moved at ", search->watch.metric->name);
    print_name(search, move->after->name, "%h: %s", out);
    if (search->steps.scratch.checkout) {
        fputs("\n\nCommit ", out);
        print_name(search, move->after->name, "%H, by %an on %as.", out);
    }
    fputs("\n", out);
}

typedef struct row {
    const ug_item *item;
    ug_figure before, after;
    double distance;
} row;

static int furthest_first(const void *a, const void *b)
{
    const row *x = a, *y = b;
    return x->distance != y->distance ? (x->distance < y->distance) - (x->distance > y->distance)
                                      : (x->item > y->item) - (x->item < y->item);
}

static void add_row(ug_sheet *sheet, const ug_metric *metric, const ug_move *move, const row *r)
{
    char *before = ug_format("before (%s)", move->before->brief), *after = ug_format("after (%s)", move->after->brief);
    const bool of_verdict = r->after.result && strcmp(metric->name, "verdict") == 0;
    const char *reason = of_verdict ? ug_or_empty(r->after.result->reason) : "";
    char *first_cause = ug_format("%.*s", (int)strcspn(reason, "\n"), reason);
    ug_sheet_add(sheet, "result", UG_LEFT, r->item->id);
    ug_sheet_add(sheet, "output", UG_LEFT, ug_or_empty(r->item->tensor));
    ug_sheet_add(sheet, before, UG_LEFT, metric->show(r->before).text);
    ug_sheet_add(sheet, after, UG_LEFT, metric->show(r->after).text);
    ug_sheet_add(sheet, "reason", UG_LEFT, first_cause);
    free(first_cause);
    free(before);
    free(after);
}

/* A slow drift crosses the half-way mark at a step too small to count as a difference. Its figures are still shown. */
static void print_figures(const ug_search *search, const ug_move *move, FILE *out)
{
    const ug_metric *metric = search->watch.metric;
    const ug_watch moved = ug_watch_moved(&search->watch, &move->before->reading, &move->after->reading, 0);
    const ug_watch *shown = moved.count > 0 ? &moved : &search->watch;
    row *rows = ug_alloc((size_t)shown->count, sizeof *rows);
    int64_t count = 0;
    for (const ug_item *item = shown->items; item < shown->items + shown->count; item++) {
        const ug_figure a = ug_figure_at(&move->before->reading, item), b = ug_figure_at(&move->after->reading, item);
        if (metric->exists(a) && metric->exists(b))
            rows[count++] = (row){item, a, b, metric->distance(a, b)};
    }
    qsort(rows, (size_t)count, sizeof *rows, furthest_first);
    ug_sheet sheet = {0};
    for (int64_t i = 0; i < UG_MIN(count, MOST_ROWS); i++)
        add_row(&sheet, metric, move, &rows[i]);
    if (moved.count == 0)
        fputs("\nThis step is too small to count by itself: it is where a gradual drift passes half way.\n", out);
    fputs("\n", out);
    ug_sheet_finish(&sheet, out);
    if (count > MOST_ROWS)
        fprintf(out, "\nAnd %lld more figures.\n", (long long)(count - MOST_ROWS));
    free(rows);
    free(moved.items);
}

void ug_search_print(const ug_search *search, FILE *out)
{
    if (search->num_moves > 1)
        fprintf(out, "The %s moved more than once. The oldest change comes first.\n\n", search->watch.metric->name);
    for (const ug_move *move = search->moves; move < search->moves + search->num_moves; move++) {
        fputs(move > search->moves ? "\n" : "", out);
        (ug_move_is_exact(move) ? print_culprit : print_suspects)(search, move, out);
        if (move->merge) {
            fputs("\nIt came in with the merge ", out);
            print_name(search, move->merge->name, "%h: %s", out);
            fputs("\n", out);
        }
        if (move->branch_unsearched)
            fputs("\nThe branch cannot be searched: the commit that it forked from was skipped, or has the change.\n",
                  out);
        print_figures(search, move, out);
    }
}
