/* A record as a JSON object: a key for each column, and an array for each list.
 * JSON has no NaN or infinity, so a figure that was not measured is null, and the infinities are "inf" and "-inf". */
#ifndef UG_STORE_JSON_H
#define UG_STORE_JSON_H

#include "store/columns.h"

#include <jansson.h>

json_t *ug_real_to_json(double x);

/* Leaves out the list of the table `without`, which may be NULL. */
json_t *ug_record_to_json(const ug_table *table, const void *record, const ug_table *without);

/* Fills a blank record, which the caller frees even on failure. Keys that are absent or unknown are passed over. */
bool ug_record_from_json(const ug_table *table, void *record, const json_t *object, ug_error *error);

#endif
