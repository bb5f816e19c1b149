/* The cells of a CSV file, in which text stays text. None of these ends the line. */
#ifndef UG_ANALYSIS_CSV_H
#define UG_ANALYSIS_CSV_H

#include "store/columns.h"

#include <stdio.h>

void ug_csv_text(FILE *out, const char *raw);
void ug_csv_real(FILE *out, double x); /* NaN is empty */

void ug_csv_head(FILE *out, const ug_table *table);
void ug_csv_row(FILE *out, const ug_table *table, const void *record);

#endif
