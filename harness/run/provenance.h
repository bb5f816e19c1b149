/* What a run records of itself and its surroundings. */
#ifndef UG_RUN_PROVENANCE_H
#define UG_RUN_PROVENANCE_H

#include "run/catalog.h"
#include "store/records.h"

/* The time, the host, the harness and the plugins. `with_device` adds the catalog's device. */
bool ug_run_describe(ug_run *run, const ug_catalog *catalog, bool with_device, ug_error *error);

/* The suite's text, and a digest of the saved inputs that it names. */
bool ug_describe_plugins(const ug_catalog *catalog, ug_plugin_record **records, int64_t *count, ug_error *error);
bool ug_run_describe_suite(ug_run *run, const ug_suite *suite, ug_error *error);

/* Refuses to go on with results that came from another suite, file of inputs, seed, shard, device or plugin. */
bool ug_run_continues(const ug_run *run, const ug_run *earlier, ug_error *error);

const char *ug_version(void); /* "0.1.0 (COMMIT)" */

/* Adds a word to a command line, quoted if a shell would need that. */
void ug_append_argument(char **command, const char *word);

#endif
