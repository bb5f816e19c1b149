/* Text that stays text in XML, HTML and SVG: between tags, or in a quoted attribute. NULL counts as empty. */
#ifndef UG_ANALYSIS_XML_H
#define UG_ANALYSIS_XML_H

#include <stdbool.h>
#include <stdio.h>

char *ug_xml_escape(const char *text, bool one_line);

/* As fprintf, but it knows only %s, which escapes its string, and %a, which does so for an attribute. */
void ug_xml_print(FILE *out, const char *format, ...);

#endif
