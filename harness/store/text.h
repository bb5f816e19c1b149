/* A kernel's message may hold any bytes, but files hold UTF-8 and terminals obey control characters. These give new
 * strings with each offending byte spelt as \xNN. NULL counts as empty. */
#ifndef UG_STORE_TEXT_H
#define UG_STORE_TEXT_H

char *ug_text_valid(const char *text);
char *ug_text_printable(const char *text); /* valid, and no control character but newline and tab */

#endif
