/* Markdown that also reads well raw: text that stays text, and tables whose columns line up. */
#ifndef UG_ANALYSIS_MARKDOWN_H
#define UG_ANALYSIS_MARKDOWN_H

#include "analysis/sheet.h"

#include <stdio.h>

/* One line, with nothing in `text` taken as markup, a link or a mention. It must not be the start of a line. */
char *ug_markdown_escape(const char *text);
void ug_markdown_text(FILE *out, const char *text);

/* Whole lines as a code block that nothing in them can end. */
char *ug_markdown_fence(const char *lines);
void ug_markdown_block(FILE *out, const char *lines);

/* These free the table. Its lines end in newlines: two for the head and one for each row, or none if it has no row. */
ug_names ug_sheet_lines(ug_sheet *sheet);
void ug_sheet_finish(ug_sheet *sheet, FILE *out);

#endif
