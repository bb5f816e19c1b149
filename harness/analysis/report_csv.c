/* A row for each result, with every column of the results table. */
#include "analysis/formats.h"
#include "store/columns.h"
#include "store/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void write_text(FILE *out, const char *raw)
{
    char *text = ug_text_valid(raw);
    const bool quoted = strpbrk(text, ",\"\r\n") != NULL;
    if (quoted)
        fputc('"', out);
    if (*text && strchr("=+-@\t\r", *text)) /* a spreadsheet would run it as a formula */
        fputc('\'', out);
    for (const char *c = text; *c; c++) {
        if (*c == '"')
            fputc('"', out);
        fputc(*c, out);
    }
    if (quoted)
        fputc('"', out);
    free(text);
}

/* Reads back exactly. Searching for the shortest such decimal would take most of a large report's time. */
static void write_real(FILE *out, double x)
{
    if (isnan(x))
        return;
    char text[32];
    snprintf(text, sizeof text, "%.15g", x);
    if (strtod(text, NULL) != x)
        snprintf(text, sizeof text, "%.17g", x);
    fputs(text, out);
}

static void write_cell(FILE *out, const ug_column *column, const ug_result *result)
{
    const void *cell = ug_cell(column, result);
    if (ug_column_is_text(column))
        write_text(out, ug_cell_text(column, result));
    else if (column->type == UG_COLUMN_REAL)
        write_real(out, *(const double *)cell);
    else if (column->type == UG_COLUMN_INTEGER || *(const int64_t *)cell != -1)
        fprintf(out, "%lld", (long long)*(const int64_t *)cell);
}

void ug_report_csv(FILE *out, const ug_report_data *data)
{
    const ug_table *table = &ug_results_table;
    for (int c = 0; c < table->num_columns; c++)
        fprintf(out, "%s%s", c ? "," : "", table->columns[c].name);
    fputs(data->speedups ? ",speedup\n" : "\n", out);

    for (int64_t i = 0; i < data->records->num_results; i++) {
        for (int c = 0; c < table->num_columns; c++) {
            if (c > 0)
                fputc(',', out);
            write_cell(out, &table->columns[c], &data->records->results[i]);
        }
        if (data->speedups) {
            fputc(',', out);
            write_real(out, data->speedups[i]);
        }
        fputc('\n', out);
    }
}
