/* A table of cells, which markdown.h and html.h print. Its text is raw: they escape it. */
#ifndef UG_ANALYSIS_SHEET_H
#define UG_ANALYSIS_SHEET_H

#include "core/base.h"

typedef enum ug_align { UG_LEFT, UG_RIGHT } ug_align;

/* A colour in HTML. Markdown has UG_STRONG and UG_BAD in bold. */
typedef enum ug_tone { UG_PLAIN, UG_STRONG, UG_GOOD, UG_BAD, UG_DOUBTFUL, UG_FAINT } ug_tone;

typedef struct ug_sheet_cell {
    char *text;
    double value; /* what HTML sorts it by; NaN to sort by the text */
    ug_tone tone;
} ug_sheet_cell;

typedef struct ug_sheet_column {
    char *title;
    ug_align align;
    ug_sheet_cell *cells;
    int64_t num_cells;
} ug_sheet_column;

/* All zeros is an empty table. Each row must give every column a cell. Columns that are wholly empty are not shown. */
typedef struct ug_sheet {
    ug_sheet_column *columns;
    int64_t num_columns;
    ug_names details; /* none, or a text for each row, which HTML shows on a click */
} ug_sheet;

/* These add a cell at the foot of the column `title`, which its first cell creates. The cell is good until the next. */
ug_sheet_cell *ug_sheet_add(ug_sheet *sheet, const char *title, ug_align align, const char *text);
ug_sheet_cell *ug_sheet_figure(ug_sheet *sheet, const char *title, double value, ug_label (*show)(double));

/* For titles that a user chose, which may be equal. */
void ug_sheet_add_column(ug_sheet *sheet, const char *title, ug_align align);
ug_sheet_cell *ug_column_add(ug_sheet_column *column, const char *text);

int64_t ug_sheet_rows(const ug_sheet *sheet);
void ug_sheet_drop_empty_columns(ug_sheet *sheet);
void ug_sheet_free(ug_sheet *sheet);

#endif
