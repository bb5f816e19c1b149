#include "analysis/csv.h"

#include "store/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void ug_csv_text(FILE *out, const char *raw)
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
void ug_csv_real(FILE *out, double x)
{
    if (isnan(x))
        return;
    char text[32];
    snprintf(text, sizeof text, "%.15g", x);
    if (strtod(text, NULL) != x)
        snprintf(text, sizeof text, "%.17g", x);
    fputs(text, out);
}

static void write_cell(FILE *out, const ug_column *column, const void *record)
{
    const void *cell = ug_cell(column, record);
    if (ug_column_is_text(column))
        ug_csv_text(out, ug_cell_text(column, record));
    else if (column->type == UG_COLUMN_REAL)
        ug_csv_real(out, *(const double *)cell);
    else if (column->type == UG_COLUMN_INTEGER || *(const int64_t *)cell != -1)
        fprintf(out, "%lld", (long long)*(const int64_t *)cell);
}

void ug_csv_head(FILE *out, const ug_table *table)
{
    for (int c = 0; c < table->num_columns; c++)
        fprintf(out, "%s%s", c ? "," : "", table->columns[c].name);
}

void ug_csv_row(FILE *out, const ug_table *table, const void *record)
{
    for (int c = 0; c < table->num_columns; c++) {
        if (c > 0)
            fputc(',', out);
        write_cell(out, &table->columns[c], record);
    }
}
