#include "analysis/sheet.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

void ug_sheet_add_column(ug_sheet *sheet, const char *title, ug_align align)
{
    *UG_PUSH(sheet->columns, sheet->num_columns) = (ug_sheet_column){ug_copy(title), align};
}

ug_sheet_cell *ug_column_add(ug_sheet_column *column, const char *text)
{
    ug_sheet_cell *cell = UG_PUSH(column->cells, column->num_cells);
    *cell = (ug_sheet_cell){ug_copy(text ? text : ""), NAN};
    return cell;
}

ug_sheet_cell *ug_sheet_add(ug_sheet *sheet, const char *title, ug_align align, const char *text)
{
    int64_t c = 0;
    while (c < sheet->num_columns && strcmp(sheet->columns[c].title, title) != 0)
        c++;
    if (c == sheet->num_columns)
        ug_sheet_add_column(sheet, title, align);
    return ug_column_add(&sheet->columns[c], text);
}

ug_sheet_cell *ug_sheet_figure(ug_sheet *sheet, const char *title, double value, ug_label (*show)(double))
{
    ug_sheet_cell *cell = ug_sheet_add(sheet, title, UG_RIGHT, isnan(value) ? "" : show(value).text);
    cell->value = value;
    return cell;
}

int64_t ug_sheet_rows(const ug_sheet *sheet)
{
    for (int64_t c = 1; c < sheet->num_columns; c++)
        assert(sheet->columns[c].num_cells == sheet->columns[0].num_cells);
    return sheet->num_columns > 0 ? sheet->columns[0].num_cells : 0;
}

static void free_column(ug_sheet_column *column)
{
    for (int64_t i = 0; i < column->num_cells; i++)
        free(column->cells[i].text);
    free(column->cells);
    free(column->title);
}

static bool is_empty(const ug_sheet_column *column)
{
    for (int64_t i = 0; i < column->num_cells; i++)
        if (*column->cells[i].text)
            return false;
    return true;
}

void ug_sheet_drop_empty_columns(ug_sheet *sheet)
{
    int64_t kept = 0;
    for (int64_t c = 0; c < sheet->num_columns; c++) {
        if (is_empty(&sheet->columns[c]))
            free_column(&sheet->columns[c]);
        else
            sheet->columns[kept++] = sheet->columns[c];
    }
    sheet->num_columns = kept;
}

void ug_sheet_free(ug_sheet *sheet)
{
    for (int64_t c = 0; c < sheet->num_columns; c++)
        free_column(&sheet->columns[c]);
    free(sheet->columns);
    ug_names_free(&sheet->details);
    *sheet = (ug_sheet){0};
}
