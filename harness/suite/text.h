/* The text files that a suite is made of, as people's editors save them. */
#ifndef UG_SUITE_TEXT_H
#define UG_SUITE_TEXT_H

#include "core/base.h"

#include <jansson.h>

/* A new string, without the byte order mark. Errors start with the path. */
char *ug_read_text(const char *path, ug_error *error);

/* JSON that may have comments, trailing commas, and Python's NaN and Infinity, which read as null. Numbers are reals.
 */
json_t *ug_read_loose_json(const char *path, ug_error *error);

const char *ug_base_name(const char *path);

/* A new string: `path` as seen from the folder that holds `file`. */
char *ug_path_beside(const char *file, const char *path);

#endif
