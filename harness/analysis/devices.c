#include "analysis/devices.h"

#include "analysis/figures.h"
#include "analysis/html.h"

#include <stdlib.h>

enum { MOST_MD_ROWS = 60, MOST_HTML_ROWS = 5000, MOST_TENSORS_NAMED = 8, MOST_DEVICES = 64 };

static const char note[] = "A cell has the verdicts, the worst budget used, and a letter: in a row, devices with the "
                           "same letter gave the same "
                           "bits wherever both ran. Outputs that are declared unrepeatable are not compared.";

/* What is known of two devices' bits. Of two findings the greater holds. */
typedef enum likeness { UNCOMPARED, SAME, DIFFERENT } likeness;

typedef struct pairs {
    unsigned char of[MOST_DEVICES][MOST_DEVICES];
} pairs;

typedef struct tally {
    char *tensor;
    long long compared, differing;
} tally;

typedef struct tables {
    ug_groups devices;
    int count; /* of the devices that are shown */
    ug_varying varies;
    ug_sheet kernels, outputs; /* two columns of labels, then one for each device */
    int64_t most_outputs;
    long long compared, differing; /* outputs */
} tables;

/* One op's kernel on all its cases. */
typedef struct row {
    pairs pairs;
    tally *tallies;
    int64_t num_tallies;
} row;

const ug_output *ug_find_output(const ug_result *result, const char *tensor)
{
    for (int64_t i = 0; i < result->num_outputs; i++)
        if (ug_same_text(result->outputs[i].tensor, tensor))
            return &result->outputs[i];
    return NULL;
}

static int device_of(const tables *t, const ug_result *result)
{
    return (int)UG_MIN(ug_groups_find(&t->devices, ug_or_empty(result->device)) - t->devices.items, MOST_DEVICES);
}

static likeness compare_bits(const ug_result *a, const ug_result *b, const char *tensor)
{
    const ug_output *x = a ? ug_find_output(a, tensor) : NULL, *y = b ? ug_find_output(b, tensor) : NULL;
    if (!x || !y || !x->digest || !y->digest || x->unrepeatable > 0 || y->unrepeatable > 0 ||
        !ug_same_text(a->inputs_digest, b->inputs_digest))
        return UNCOMPARED;
    return ug_same_text(x->digest, y->digest) ? SAME : DIFFERENT;
}

/* A device joins the first class that has a member like it and none unlike. One that met no other gets -1. */
static void classify(const pairs *p, int count, int *classes)
{
    for (int d = 0, num_classes = 0; d < count; d++) {
        unsigned char with_class[MOST_DEVICES] = {UNCOMPARED};
        bool met = false;
        for (int e = 0; e < count; e++) {
            met |= p->of[d][e] != UNCOMPARED;
            if (e < d && classes[e] >= 0)
                with_class[classes[e]] = UG_MAX(with_class[classes[e]], p->of[d][e]);
        }
        int c = 0;
        while (c < num_classes && with_class[c] != SAME)
            c++;
        classes[d] = met ? c : -1;
        num_classes += met && c == num_classes;
    }
}

static ug_label show_class(int number)
{
    ug_label label = {""};
    if (number >= 0)
        snprintf(label.text, sizeof label.text, "%c%.0d", 'A' + number % 26, number / 26);
    return label;
}

static void add_output_row(tables *t, const ug_result *result, const char *tensor, const pairs *p)
{
    int classes[MOST_DEVICES];
    char *name = ug_name_result(result, (ug_varying){.seed = t->varies.seed});
    classify(p, t->count, classes);
    ug_column_add(&t->outputs.columns[0], name);
    ug_column_add(&t->outputs.columns[1], tensor);
    for (int d = 0; d < t->count; d++)
        ug_column_add(&t->outputs.columns[2 + d], show_class(classes[d]).text);
    free(name);
}

/* A train's outputs are named for their steps, as y@12, and count as one. */
static tally *tally_of(row *r, const char *tensor)
{
    char *name = ug_format("%.*s", (int)strcspn(tensor, "@"), tensor);
    for (int64_t i = 0; i < r->num_tallies; i++) {
        if (strcmp(r->tallies[i].tensor, name) == 0) {
            free(name);
            return &r->tallies[i];
        }
    }
    tally *fresh = UG_PUSH(r->tallies, r->num_tallies);
    fresh->tensor = name;
    return fresh;
}

static void compare_output(tables *t, row *r, const ug_result *const *on, const ug_result *any, const char *tensor)
{
    pairs p;
    likeness overall = UNCOMPARED;
    for (int d = 0; d < t->count; d++) {
        for (int e = 0; e < t->count; e++) {
            const likeness found = d == e ? UNCOMPARED : compare_bits(on[d], on[e], tensor);
            p.of[d][e] = (unsigned char)found;
            r->pairs.of[d][e] = UG_MAX(r->pairs.of[d][e], p.of[d][e]);
            overall = UG_MAX(overall, found);
        }
    }
    tally *counts = tally_of(r, tensor);
    counts->compared += overall != UNCOMPARED;
    counts->differing += overall == DIFFERENT;
    t->compared += overall != UNCOMPARED;
    if (overall == DIFFERENT && t->differing++ < t->most_outputs)
        add_output_row(t, any, tensor, &p);
}

/* `same` is one id and seed on each device. An output is taken up at the first result that has it. */
static void compare_case(tables *t, row *r, const ug_group *same)
{
    const ug_result *on[MOST_DEVICES + 1] = {0};
    for (int64_t i = 0; i < same->count; i++)
        on[device_of(t, same->results[i])] = same->results[i];
    for (int64_t i = 0; i < same->count; i++) {
        const ug_result *result = same->results[i];
        for (const ug_output *output = result->outputs; output < result->outputs + result->num_outputs; output++) {
            int64_t first = 0;
            while (!ug_find_output(same->results[first], output->tensor))
                first++;
            if (first == i)
                compare_output(t, r, on, result, ug_or_empty(output->tensor));
        }
    }
}

static void add_device_cell(ug_sheet_column *column, const ug_group *results, int class_number)
{
    long long counts[UG_NUM_VERDICTS] = {0};
    double worst = NAN;
    bool bad = false;
    char *text = NULL;
    for (int64_t i = 0; results && i < results->count; i++) {
        counts[results->results[i]->verdict]++;
        worst = fmax(worst, results->results[i]->budget_used);
        bad |= ug_verdict_is_bad(results->results[i]->verdict);
    }
    for (ug_verdict verdict = UG_PASS; verdict < UG_NUM_VERDICTS; verdict++)
        if (counts[verdict] > 0)
            ug_append(&text, ", ", "%lld %s", counts[verdict], ug_verdict_name(verdict));
    if (!isnan(worst))
        ug_append(&text, " \u00b7 ", "%s", ug_show_used(worst).text);
    if (class_number >= 0)
        ug_append(&text, " \u00b7 ", "%s", show_class(class_number).text);
    ug_column_add(column, text)->tone = bad ? UG_BAD : UG_PLAIN;
    free(text);
}

static void add_tallies(ug_sheet_column *column, const row *r)
{
    char *text = NULL;
    long long named = 0, compared = 0;
    for (const tally *counts = r->tallies; counts < r->tallies + r->num_tallies; counts++) {
        compared += counts->compared;
        if (counts->differing > 0 && named++ < MOST_TENSORS_NAMED)
            ug_append(&text, ", ", "%s %lld/%lld", counts->tensor, counts->differing, counts->compared);
    }
    if (named > MOST_TENSORS_NAMED)
        ug_append(&text, ", ", "and %lld more", named - MOST_TENSORS_NAMED);
    ug_column_add(column, text ? text : compared > 0 ? "none" : "not compared");
    free(text);
}

static void add_kernel_row(tables *t, const ug_group *results)
{
    ug_groups cases = ug_group_split(results, ug_row_key), devices = ug_group_split(results, ug_device_key);
    int classes[MOST_DEVICES];
    row r = {0};
    for (int64_t i = 0; i < cases.count; i++)
        compare_case(t, &r, &cases.items[i]);
    classify(&r.pairs, t->count, classes);
    ug_column_add(&t->kernels.columns[0], results->results[0]->op);
    ug_column_add(&t->kernels.columns[1], results->results[0]->kernel);
    for (int d = 0; d < t->count; d++)
        add_device_cell(&t->kernels.columns[2 + d], ug_groups_find(&devices, t->devices.items[d].key), classes[d]);
    add_tallies(&t->kernels.columns[2 + t->count], &r);
    for (int64_t i = 0; i < r.num_tallies; i++)
        free(r.tallies[i].tensor);
    free(r.tallies);
    ug_groups_free(&cases);
    ug_groups_free(&devices);
}

static void add_columns(const tables *t, ug_sheet *sheet, const char *first, const char *second)
{
    ug_sheet_add_column(sheet, first, UG_LEFT);
    ug_sheet_add_column(sheet, second, UG_LEFT);
    for (int d = 0; d < t->count; d++) {
        const ug_result *result = t->devices.items[d].results[0];
        char *title = ug_copy(result->device ? ug_short_device(result) : "saved tensors");
        if (!strstr(title, ug_or_empty(result->arch)))
            ug_append(&title, " ", "(%s)", result->arch);
        ug_sheet_add_column(sheet, title, UG_LEFT);
        free(title);
    }
}

static char *kernel_name(const ug_result *result)
{
    return ug_copy(ug_or_empty(result->kernel));
}

/* The caller prints both sheets, which frees them. */
static tables tables_of(const ug_group *results, int64_t most_outputs)
{
    tables t = {ug_group_split(results, ug_device_key), .varies = ug_what_varies(results),
                .most_outputs = most_outputs};
    t.count = (int)UG_MIN(t.devices.count, MOST_DEVICES);
    add_columns(&t, &t.kernels, "op", "kernel");
    ug_sheet_add_column(&t.kernels, "cases whose bits differ", UG_LEFT);
    add_columns(&t, &t.outputs, "result", "output");
    ug_groups ops = ug_group_split(results, ug_op_key);
    for (int64_t i = 0; i < ops.count; i++) {
        ug_groups kernels = ug_group_split(&ops.items[i], kernel_name);
        for (int64_t k = 0; k < kernels.count; k++)
            add_kernel_row(&t, &kernels.items[k]);
        ug_groups_free(&kernels);
    }
    ug_groups_free(&ops);
    return t;
}

static char *summary_of(const tables *t)
{
    char *text = ug_format("Bits differ between devices in %lld of the %lld outputs that were compared.", t->differing,
                           t->compared);
    if (t->devices.count > t->count)
        ug_append(&text, " ", "Only the first %d of %lld devices are shown.", t->count, (long long)t->devices.count);
    return text;
}

void ug_md_devices(ug_comment *comment, const ug_group *results)
{
    if (!ug_what_varies(results).device)
        return;
    tables t = tables_of(results, MOST_MD_ROWS);
    char *summary = summary_of(&t);
    ug_part *part = ug_comment_part(comment, UG_RANK_VERDICTS, "rows of architectures", "\n### Architectures\n\n");
    part->most_bytes = UG_COMMENT_BYTES / 4;
    ug_part_table(part, &t.kernels);
    ug_append(&part->foot, "", "\n%s %s\n", summary, note);
    part = ug_comment_part(comment, UG_RANK_NOTES, "outputs whose bits differ", "\n");
    ug_part_table(part, &t.outputs);
    part->omitted = UG_MAX(t.differing - MOST_MD_ROWS, 0);
    ug_part_fold(part, "Outputs whose bits differ");
    ug_groups_free(&t.devices);
    free(summary);
}

void ug_html_devices(FILE *out, const ug_group *results)
{
    if (!ug_what_varies(results).device)
        return;
    tables t = tables_of(results, MOST_HTML_ROWS);
    char *summary = summary_of(&t);
    ug_html_heading(out, "Architectures");
    ug_html_paragraph(out, note);
    ug_html_table(out, &t.kernels);
    if (t.differing > MOST_HTML_ROWS)
        ug_append(&summary, " ", "These are the first %d.", MOST_HTML_ROWS);
    ug_html_paragraph(out, summary);
    if (t.differing > 0)
        ug_html_table(out, &t.outputs);
    ug_sheet_free(&t.outputs);
    ug_groups_free(&t.devices);
    free(summary);
}
