/* gnuplot can run commands, and gives meaning to backquotes, @, ^, _ and more. So it never sees a user's text: a script
 * has a token of the same width in its place, and the text is put into the SVG afterwards. */
#ifndef UG_ANALYSIS_GNUPLOT_H
#define UG_ANALYSIS_GNUPLOT_H

#include "analysis/plot.h"

#include <stdio.h>

typedef struct ug_script {
    FILE *out;
    char *commands;
    size_t size;
    ug_names texts; /* by the numbers in their tokens */
} ug_script;

void ug_script_open(ug_script *script);

/* A token for the text, in quotes. A text of more than `most_characters` is cut short. */
ug_label ug_script_text(ug_script *script, const char *text, int most_characters);

void ug_script_plot(ug_script *script, const ug_plot *plot, int64_t number);

/* Adds the SVG of each of its `count` plots, and frees the script. */
bool ug_script_run(ug_script *script, int64_t count, ug_names *drawn, ug_error *error);

/* A new string: "gnuplot 5.4 patchlevel 4". The program is $ULPGATE_GNUPLOT, or gnuplot on the PATH. */
char *ug_gnuplot_version(ug_error *error);

#endif
