/* The timed results of each op, with shapes as rows and kernels side by side. A kernel's figures do not fit in one
 * cell, so there is a table for speed and another for the rest; a lone kernel gets a column for each figure. */
#include "analysis/figures.h"
#include "analysis/formats.h"

#include <stdlib.h>
#include <string.h>

enum { TIME, SPEEDUP, FLOOR, MEMORY, LAUNCHES, USED, BITS, NUM_FIGURES };
enum { TABLE_CHARACTERS = 140, LONGEST_NAME = 200 };

static const char *const figure_names[] = {"time",     "speed-up",    "share of the floor", "peak memory",
                                           "launches", "budget used", "same bits as"};

typedef struct op_tables {
    ug_comment *comment;
    const ug_report_data *data;
    ug_varying varies;
    ug_groups cases, kernels;
    bool compares_bits;      /* the suite asked for same_bits */
    int widths[NUM_FIGURES]; /* 0 for a figure that no result has */
    int shape_width, title_width;
} op_tables;

static bool have_same_bits(const ug_result *a, const ug_result *b)
{
    bool same = a->num_outputs > 0 && a->num_outputs == b->num_outputs;
    for (int64_t i = 0; same && i < a->num_outputs; i++)
        same = ug_same_text(a->outputs[i].digest, b->outputs[i].digest);
    return same;
}

/* The first other kernel on this case and device whose every output is the same. */
static ug_label show_identical(const op_tables *t, const ug_result *result)
{
    char *key = ug_result_case_key(result);
    const ug_group *rivals = ug_groups_find(&t->cases, key);
    free(key);
    ug_label label = {"none"};
    for (int64_t i = rivals->count - 1; i >= 0; i--)
        if (rivals->results[i] != result && have_same_bits(result, rivals->results[i]))
            snprintf(label.text, sizeof label.text, "%s", ug_or_empty(rivals->results[i]->kernel));
    return label;
}

static ug_label show_figure(const op_tables *t, const ug_result *result, int figure)
{
    switch (figure) {
    case TIME:
        return ug_show_result_time(result);
    case SPEEDUP:
        return ug_show_ratio(ug_speedup_of(t->data, result));
    case FLOOR:
        return ug_show_floor_share(1 / ug_time_over_floor(result));
    case MEMORY:
        return result->peak_bytes < 0 ? (ug_label){""} : ug_show_bytes((double)result->peak_bytes);
    case LAUNCHES:
        return ug_show_count(ug_measured(result->launches));
    case BITS:
        return t->compares_bits ? show_identical(t, result) : (ug_label){""};
    default:
        return ug_show_used(result->budget_used);
    }
}

static char *name_figure(const op_tables *t, int figure)
{
    return figure == SPEEDUP ? ug_format("speed-up over %s", ug_or_empty(t->data->baseline))
                             : ug_copy(figure_names[figure]);
}

static void add_shape(const op_tables *t, ug_sheet *sheet, const ug_result *result)
{
    char *shape = ug_name_shape(result, t->varies);
    ug_sheet_add(sheet, "shape", UG_LEFT, shape);
    free(shape);
}

/* Of several that pass on one case and device. */
static bool is_fastest(const op_tables *t, const ug_result *result)
{
    char *key = ug_result_case_key(result);
    const ug_group *rivals = ug_groups_find(&t->cases, key);
    free(key);
    int64_t beaten = 0;
    for (int64_t i = 0; i < rivals->count; i++) {
        const ug_result *rival = rivals->results[i];
        if (rival->verdict == UG_PASS && rival->time_ns < result->time_ns)
            return false;
        beaten += rival->verdict == UG_PASS && rival->time_ns > result->time_ns;
    }
    return beaten > 0 && result->verdict == UG_PASS && !ug_result_is_emulated(result);
}

static void add_cell(const op_tables *t, ug_sheet_column *column, const ug_result *result, int first, int end)
{
    char *figures = NULL;
    for (int f = first; result && ug_result_is_timed(result) && f < end; f++) {
        const ug_label label = show_figure(t, result, f);
        if (t->widths[f])
            ug_append(&figures, " \u00b7 ", "%*s", figures ? t->widths[f] : 0, *label.text ? label.text : "-");
    }
    char *text = result && result->verdict != UG_PASS ? ug_copy(ug_verdict_name(result->verdict)) : NULL;
    if (figures)
        ug_append(&text, ": ", "%s", figures);
    ug_column_add(column, text)->tone = result && first == TIME && is_fastest(t, result) ? UG_STRONG : UG_PLAIN;
    free(figures);
    free(text);
}

static const ug_result *find_kernel(const ug_group *row, const ug_result *like)
{
    for (int64_t i = 0; i < row->count; i++)
        if (ug_same_text(row->results[i]->kernel, like->kernel) && ug_same_text(row->results[i]->device, like->device))
            return row->results[i];
    return NULL;
}

static ug_sheet side_by_side(const op_tables *t, const ug_group *kernels, int64_t count, int first, int end)
{
    ug_sheet sheet = {0};
    ug_group all = {0};
    ug_sheet_add_column(&sheet, "shape", UG_LEFT);
    for (int64_t k = 0; k < count; k++) {
        char *title = ug_name_kernel(kernels[k].results[0], t->varies);
        ug_sheet_add_column(&sheet, title, UG_RIGHT);
        free(title);
        for (int64_t i = 0; i < kernels[k].count; i++)
            ug_group_add(&all, kernels[k].results[i]);
    }
    ug_group_in_stored_order(&all);
    ug_groups rows = ug_group_split(&all, ug_row_key);
    for (const ug_group *row = rows.items; row < rows.items + rows.count; row++) {
        add_shape(t, &sheet, row->results[0]);
        for (int64_t k = 0; k < count; k++)
            add_cell(t, &sheet.columns[1 + k], find_kernel(row, kernels[k].results[0]), first, end);
    }
    ug_groups_free(&rows);
    ug_group_free(&all);
    return sheet;
}

/* How many kernels, from `first` on, the next table takes: a like share for each of the fewest tables that fit in a
 * pull request, without parting the devices of one kernel. */
static int64_t kernels_across(const op_tables *t, int64_t first, int cell_width)
{
    const int64_t most = UG_MAX((TABLE_CHARACTERS - t->shape_width) / UG_MAX(cell_width, t->title_width + 3), 2);
    const int64_t left = t->kernels.count - first, tables = (left + most - 1) / most;
    const int64_t share = (left + tables - 1) / tables;
    const ug_group *kernels = &t->kernels.items[first];
    for (int64_t n = share; n > 0; n--)
        if (n == left || !ug_same_text(kernels[n - 1].results[0]->kernel, kernels[n].results[0]->kernel))
            return n;
    return share;
}

/* Of the figures from `first` to before `end`. */
static void add_tables(const op_tables *t, const char *heading, int first, int end)
{
    char *caption = NULL;
    int cell_width = first == TIME ? 4 : 0; /* for bold */
    for (int f = first; f < end; f++) {
        char *name = name_figure(t, f);
        if (t->widths[f])
            ug_append(&caption, " \u00b7 ", "%s", name);
        cell_width += t->widths[f] ? t->widths[f] + 3 : 0;
        free(name);
    }
    char *escaped = ug_markdown_escape(caption);
    for (int64_t k = 0, across = 0; caption && k < t->kernels.count; k += across) {
        across = kernels_across(t, k, cell_width);
        ug_sheet sheet = side_by_side(t, &t->kernels.items[k], across, first, end);
        ug_part *part = first == TIME ? ug_comment_part(t->comment, UG_RANK_TIMES, "rows of times", "\n")
                                      : ug_comment_part(t->comment, UG_RANK_MEMORY, "rows of memory", "\n");
        if (k == 0)
            ug_append(&part->head, "", "%sEach cell: %s\n\n", first == TIME ? heading : "", escaped);
        part->follows = k > 0 || first != TIME;
        ug_part_table(part, &sheet);
    }
    free(escaped);
    free(caption);
}

static void add_lone_kernel(const op_tables *t, const char *heading)
{
    const ug_group *results = &t->kernels.items[0];
    ug_sheet sheet = {0};
    bool all_pass = true;
    for (int64_t i = 0; i < results->count; i++)
        all_pass &= results->results[i]->verdict == UG_PASS;
    for (int64_t i = 0; i < results->count; i++) {
        const ug_result *result = results->results[i];
        add_shape(t, &sheet, result);
        ug_sheet_add(&sheet, "verdict", UG_LEFT, all_pass ? "" : ug_verdict_name(result->verdict));
        for (int f = 0; f < NUM_FIGURES; f++) {
            char *name = name_figure(t, f);
            ug_sheet_add(&sheet, name, UG_RIGHT, show_figure(t, result, f).text);
            free(name);
        }
    }
    ug_part_table(ug_comment_part(t->comment, UG_RANK_TIMES, "rows of times", "\n%s", heading), &sheet);
}

static ug_label show_spread(double share)
{
    ug_label label;
    snprintf(label.text, sizeof label.text, "%.1f%%", 100 * share);
    return label;
}

static void add_detail(const op_tables *t, const ug_group *op)
{
    ug_sheet sheet = {0};
    for (int64_t i = 0; i < op->count; i++) {
        const ug_result *result = op->results[i];
        if (!ug_result_is_timed(result) || ug_result_is_emulated(result))
            continue;
        char *kernel = ug_name_kernel(result, t->varies);
        add_shape(t, &sheet, result);
        ug_sheet_add(&sheet, "kernel", UG_LEFT, kernel);
        ug_sheet_figure(&sheet, "forward", result->forward_ns, ug_show_time);
        ug_sheet_figure(&sheet, "backward", result->backward_ns, ug_show_time);
        ug_sheet_figure(&sheet, "IQR", (result->time_q3_ns - result->time_q1_ns) / result->time_ns, show_spread);
        ug_sheet_add(&sheet, "contract", UG_LEFT, result->contract);
        ug_sheet_figure(&sheet, "correctly rounded", ug_share_rounded(result), ug_show_share);
        free(kernel);
    }
    ug_part *part = ug_comment_part(t->comment, UG_RANK_DETAIL, "rows of detail", "\n");
    part->follows = true;
    ug_part_table(part, &sheet);
    ug_part_fold(part, "Passes, spread and accuracy");
}

/* It names what all the rows share. */
static char *heading_of(const op_tables *t, const ug_result *first)
{
    char *text = ug_copy(ug_or_empty(first->op));
    if (t->kernels.count == 1) {
        char *kernel = ug_name_kernel(first, t->varies);
        ug_append(&text, ": ", "%s", kernel);
        free(kernel);
    }
    if (!t->varies.dtype && first->dtype)
        ug_append(&text, ", ", "%s", first->dtype);
    if (!t->varies.inputs && first->inputs)
        ug_append(&text, ", ", "%s inputs", first->inputs);
    char *clipped = ug_clip(text, LONGEST_NAME), *escaped = ug_markdown_escape(clipped);
    char *heading = ug_format("### %s\n\n", escaped);
    free(escaped);
    free(clipped);
    free(text);
    return heading;
}

static void measure(op_tables *t, const ug_group *op)
{
    for (int64_t i = 0; i < op->count; i++) {
        char *shape = ug_name_shape(op->results[i], t->varies), *title = ug_name_kernel(op->results[i], t->varies);
        t->title_width = UG_MAX(t->title_width, (int)ug_count_characters(title));
        t->shape_width = UG_MAX(t->shape_width, (int)ug_count_characters(shape));
        free(shape);
        free(title);
        for (int f = 0; ug_result_is_timed(op->results[i]) && f < NUM_FIGURES; f++)
            t->widths[f] = UG_MAX(t->widths[f], (int)strlen(show_figure(t, op->results[i], f).text));
    }
}

/* The timed results, and those whose absence would leave a hole in their table, such as a crash. */
static ug_group select_shown(const ug_group *op)
{
    ug_group timed = ug_group_select(op, ug_result_is_timed), shown = {0};
    ug_groups rows = ug_group_split(&timed, ug_row_key), kernels = ug_group_split(&timed, ug_kernel_key);
    for (int64_t i = 0; timed.count > 0 && i < op->count; i++) {
        const ug_result *result = op->results[i];
        char *row = ug_row_key(result), *kernel = ug_kernel_key(result);
        const bool in_hole =
            result->verdict != UG_PASS && ug_groups_find(&rows, row) && ug_groups_find(&kernels, kernel);
        if (ug_result_is_timed(result) || in_hole)
            ug_group_add(&shown, result);
        free(row);
        free(kernel);
    }
    ug_groups_free(&rows);
    ug_groups_free(&kernels);
    ug_group_free(&timed);
    return shown;
}

static void add_op(op_tables *t, const ug_group *op)
{
    t->cases = ug_group_split(op, ug_result_case_key);
    t->kernels = ug_split_by_kernel(op);
    for (int64_t i = 0; t->kernels.count > 1 && i < op->count; i++)
        t->compares_bits |= strstr(ug_or_empty(op->results[i]->checks), "same_bits") != NULL;
    measure(t, op);
    char *heading = heading_of(t, op->results[0]);
    if (t->kernels.count == 1) {
        add_lone_kernel(t, heading);
    } else {
        add_tables(t, heading, TIME, MEMORY);
        add_tables(t, heading, MEMORY, NUM_FIGURES);
    }
    add_detail(t, op);
    free(heading);
    ug_groups_free(&t->cases);
    ug_groups_free(&t->kernels);
}

void ug_md_timed(ug_comment *comment, const ug_report_data *data)
{
    const bool several_devices = ug_what_varies(&data->latest).device;
    ug_groups ops = ug_group_split(&data->latest, ug_op_key);
    for (int64_t i = 0; i < ops.count; i++) {
        ug_group shown = select_shown(&ops.items[i]);
        op_tables tables = {comment, data, ug_what_varies(&shown)};
        tables.varies.device = several_devices;
        if (shown.count > 0)
            add_op(&tables, &shown);
        ug_group_free(&shown);
    }
    ug_groups_free(&ops);
}
