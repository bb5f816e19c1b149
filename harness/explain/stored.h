/* From what a file says of a result, back to what made it. */
#ifndef UG_EXPLAIN_STORED_H
#define UG_EXPLAIN_STORED_H

#include "explain/explain.h"

const ug_result *ug_stored_find(const ug_records *records, const ug_explain_options *options, ug_error *error);

/* Checked. If its inputs are saved tensors, `file` is their base name, and points into the result. */
bool ug_stored_case(const ug_result *result, const ug_ops *ops, ug_case *c, ug_error *error);

/* Undoes ug_append_argument. */
ug_names ug_stored_words(const char *command);

/* The value of the last such option among the words, or NULL. */
const char *ug_stored_option(const ug_names *words, const char *name);

/* Every value of such an option, given as `--name value` or as `--name=value`. */
ug_names ug_stored_values(const ug_names *words, const char *name);

/* The first word that is the path of a file with the base name of `path`, or NULL. */
const char *ug_stored_namesake(const ug_names *words, const char *path);

#endif
