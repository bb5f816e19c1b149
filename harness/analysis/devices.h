/* Devices side by side, and the outputs whose bits differ between them. Of one device there is nothing to show. */
#ifndef UG_ANALYSIS_DEVICES_H
#define UG_ANALYSIS_DEVICES_H

#include "analysis/formats.h"

void ug_md_devices(ug_comment *comment, const ug_group *results);
void ug_html_devices(FILE *out, const ug_group *results);

const ug_output *ug_find_output(const ug_result *result, const char *tensor); /* NULL if it has none */

#endif
