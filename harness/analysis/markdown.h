/* Markdown that also reads well raw: text that stays text, and tables whose columns line up. */
#ifndef UG_ANALYSIS_MARKDOWN_H
#define UG_ANALYSIS_MARKDOWN_H

#include "core/base.h"

#include <stdio.h>

/* Prints on one line, with nothing in `text` taken as markup. It must not be the start of the line. */
void ug_markdown_text(FILE *out, const char *text);

/* Prints whole lines as a code block that nothing in them can end. */
void ug_markdown_block(FILE *out, const char *lines);

typedef enum ug_align { UG_LEFT, UG_RIGHT } ug_align;

typedef struct ug_sheet_column {
    char *title;
    ug_align align;
    ug_names cells;
} ug_sheet_column;

/* All zeros is an empty table. */
typedef struct ug_sheet {
    ug_sheet_column *columns;
    int64_t num_columns;
} ug_sheet;

/* Adds a cell at the foot of the column `title`, which its first cell creates. Each row must give every column one. */
void ug_sheet_add(ug_sheet *sheet, const char *title, ug_align align, const char *text);

/* Prints the table, less the columns that are wholly empty, and frees it. */
void ug_sheet_finish(ug_sheet *sheet, FILE *out);

#endif
