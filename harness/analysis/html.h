/* One page that needs no other file, in light and dark. All text is raw; for tags of your own, there is xml.h. */
#ifndef UG_ANALYSIS_HTML_H
#define UG_ANALYSIS_HTML_H

#include "analysis/plot.h"
#include "analysis/sheet.h"

#include <stdio.h>

void ug_html_begin(FILE *out, const char *title);
void ug_html_end(FILE *out);

void ug_html_heading(FILE *out, const char *text); /* it gets a link at the top of the page */
void ug_html_paragraph(FILE *out, const char *text);

const char *ug_tone_class(ug_tone tone);

/* A table that sorts, filters and comes a page at a time. Frees the sheet. */
void ug_html_table(FILE *out, ug_sheet *sheet);

/* Plots side by side, or a paragraph that says why there are none, and then false. */
bool ug_html_plots(FILE *out, const ug_plot *plots, int64_t count);

#endif
