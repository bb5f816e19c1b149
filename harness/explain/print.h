/* The explanation as plain text: headings, and under them fields with a label. */
#ifndef UG_EXPLAIN_PRINT_H
#define UG_EXPLAIN_PRINT_H

#include "explain/survey.h"

#include <stdio.h>

void ug_print_heading(FILE *out, const char *format, ...) UG_PRINTF(2);

/* Prose is wrapped; a block keeps its lines. Empty text prints nothing. */
void ug_print_prose(FILE *out, const char *label, const char *format, ...) UG_PRINTF(3);
void ug_print_block(FILE *out, const char *label, char *text); /* frees it */

void ug_print_finding(FILE *out, const ug_case *c, int tensor, const ug_finding *finding);
void ug_print_finding_briefly(FILE *out, const ug_case *c, int tensor, const ug_finding *finding);

#endif
