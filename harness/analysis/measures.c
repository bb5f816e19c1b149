/* A row is an output of a case. Kernels that share a contract have the same figures, and so share a row. */
#include "analysis/measures.h"

#include "analysis/figures.h"
#include "analysis/html.h"

#include <stdlib.h>

enum { MOST_GENERATED_ROWS = 40 }; /* in Markdown */

static bool counts_tokens(const ug_result *result)
{
    return result->num_measures > 0 && ug_same_text(result->measures->unit, "tokens");
}

static bool has_other_measures(const ug_result *result)
{
    return result->num_measures > 0 && !counts_tokens(result);
}

/* Each has a table of its own. */
static const struct topic {
    bool (*covers)(const ug_result *result);
    const char *title, *fold, *rows, *note;
} topics[] = {
    {has_other_measures, "Quantization error", "Quantization error on generated inputs", "rows of quantization error",
     "The decoded output against the input. Saturated is over half a step beyond the largest code; flushed is not "
     "zero, and decodes to zero."},
    {counts_tokens, "Near-ties", "Near-ties on generated inputs", "rows of near-ties",
     "At a near-tie more than one choice is legal. Other choices are those where the kernel's is not that of the exact "
     "keys."},
};

/* A share of one in a billion still matters, so it keeps its digits. */
static ug_label show_measure(const ug_measure_record *m)
{
    ug_label label;
    if (ug_same_text(m->unit, "share") && m->value > 0.99)
        return ug_show_share(m->value);
    if (ug_same_text(m->unit, "share"))
        snprintf(label.text, sizeof label.text, "%.3g%%", 100 * m->value);
    else if (ug_same_text(m->unit, "dB"))
        snprintf(label.text, sizeof label.text, m->value == INFINITY ? "exact" : "%.2f dB", m->value);
    else if (ug_same_text(m->unit, "tokens"))
        snprintf(label.text, sizeof label.text, "%.0f", m->value);
    else
        snprintf(label.text, sizeof label.text, "%.3g %s", m->value, ug_or_empty(m->unit));
    return label;
}

char *ug_describe_measures(const ug_result *result, const char *tensor)
{
    char *text = NULL;
    for (const ug_measure_record *m = result->measures; m < result->measures + result->num_measures; m++)
        if (ug_same_text(m->tensor, tensor))
            ug_append(&text, ", ", "%s %s", ug_or_empty(m->name), show_measure(m).text);
    return text;
}

static bool is_of_file(const ug_result *result)
{
    return strncmp(ug_or_empty(result->inputs), "file:", strlen("file:")) == 0;
}

static bool is_of_saved_inputs(const ug_result *result)
{
    return result->num_measures > 0 && is_of_file(result);
}

static bool is_of_generated_inputs(const ug_result *result)
{
    return result->num_measures > 0 && !is_of_file(result);
}

static char *inputs_key(const ug_result *result)
{
    return ug_copy(ug_or_empty(result->inputs));
}

typedef struct table {
    ug_sheet sheet; /* the labels, then a column for each measure */
    ug_groups rows;
    ug_varying varies;
    bool contracts_vary;
} table;

static const char *const labels[] = {"inputs", "op", "shape", "contract", "output"};

static void add_columns(table *t, const ug_group *results)
{
    ug_names names = {0};
    for (int i = 0; i < UG_COUNT(labels); i++)
        ug_sheet_add_column(&t->sheet, labels[i], UG_LEFT);
    for (int64_t i = 0; i < results->count; i++) {
        const ug_result *result = results->results[i];
        t->contracts_vary |= !ug_same_text(result->contract, results->results[0]->contract);
        for (const ug_measure_record *m = result->measures; m < result->measures + result->num_measures; m++) {
            if (ug_names_find(&names, ug_or_empty(m->name)) < 0) {
                ug_names_add(&names, ug_or_empty(m->name));
                ug_sheet_add_column(&t->sheet, ug_or_empty(m->name), UG_RIGHT);
            }
        }
    }
    ug_names_free(&names);
}

static void add_figure(ug_sheet_column *column, const ug_result *result, const char *tensor)
{
    const ug_measure_record *m = result->measures, *end = m + result->num_measures;
    while (m < end && !(ug_same_text(m->tensor, tensor) && ug_same_text(m->name, column->title)))
        m++;
    ug_column_add(column, m < end ? show_measure(m).text : "")->value = m < end ? m->value : NAN;
}

static void add_row(table *t, const ug_result *result, const char *tensor)
{
    char *shape = ug_name_shape(result, (ug_varying){.dtype = t->varies.dtype, .seed = t->varies.seed});
    const char *texts[] = {result->inputs, result->op, shape, t->contracts_vary ? result->contract : "", tensor};
    for (int64_t c = 0; c < t->sheet.num_columns; c++) {
        if (c < UG_COUNT(labels))
            ug_column_add(&t->sheet.columns[c], texts[c]);
        else
            add_figure(&t->sheet.columns[c], result, tensor);
    }
    free(shape);
}

static void add_new_rows(table *t, const ug_result *result, int64_t most_rows)
{
    for (const ug_output *output = result->outputs; output < result->outputs + result->num_outputs; output++) {
        char *figures = ug_describe_measures(result, output->tensor), *key = ug_row_key(result);
        ug_append(&key, "\n", "%s\n%s\n%s", ug_or_empty(result->contract), ug_or_empty(output->tensor),
                  ug_or_empty(figures));
        if (figures && !ug_groups_find(&t->rows, key)) {
            ug_groups_add(&t->rows, key, result);
            if (t->rows.count <= most_rows)
                add_row(t, result, output->tensor);
        }
        free(figures);
        free(key);
    }
}

/* Recipes for the same inputs stand together. The caller frees the sheet and the rows. */
static table table_of(const ug_group *all, bool (*is_wanted)(const ug_result *), int64_t most_rows)
{
    ug_group results = ug_group_select(all, is_wanted);
    ug_groups by_inputs = ug_group_split(&results, inputs_key);
    table t = {.varies = ug_what_varies(&results)};
    add_columns(&t, &results);
    for (const ug_group *same = by_inputs.items; same < by_inputs.items + by_inputs.count; same++)
        for (int64_t i = 0; i < same->count; i++)
            add_new_rows(&t, same->results[i], most_rows);
    ug_groups_free(&by_inputs);
    ug_group_free(&results);
    return t;
}

static void add_topic(ug_comment *comment, const struct topic *topic, const ug_group *results)
{
    table saved = table_of(results, is_of_saved_inputs, INT64_MAX);
    ug_part *part = ug_comment_part(comment, UG_RANK_TIMES, topic->rows, "\n### %s\n\n", topic->title);
    ug_part_table(part, &saved.sheet);
    ug_append(&part->foot, "", "\n%s\n", topic->note);
    ug_groups_free(&saved.rows);

    table generated = table_of(results, is_of_generated_inputs, MOST_GENERATED_ROWS);
    part = ug_comment_part(comment, UG_RANK_DETAIL, topic->rows, "\n");
    ug_part_table(part, &generated.sheet);
    part->omitted = UG_MAX(generated.rows.count - MOST_GENERATED_ROWS, 0);
    ug_part_fold(part, topic->fold);
    ug_groups_free(&generated.rows);
}

void ug_md_measures(ug_comment *comment, const ug_report_data *data)
{
    for (const struct topic *topic = topics; topic < topics + UG_COUNT(topics); topic++) {
        ug_group results = ug_group_select(&data->latest, topic->covers);
        add_topic(comment, topic, &results);
        ug_group_free(&results);
    }
}

void ug_html_measures(FILE *out, const ug_report_data *data)
{
    for (const struct topic *topic = topics; topic < topics + UG_COUNT(topics); topic++) {
        table t = table_of(&data->latest, topic->covers, INT64_MAX);
        if (t.rows.count > 0) {
            ug_html_heading(out, topic->title);
            ug_html_paragraph(out, topic->note);
            ug_html_table(out, &t.sheet);
        }
        ug_sheet_free(&t.sheet);
        ug_groups_free(&t.rows);
    }
}
