/* Makes one file's records of those of many shards and devices. */
#ifndef UG_CLUSTER_MERGE_H
#define UG_CLUSTER_MERGE_H

#include "store/records.h"

typedef struct ug_merge_notes {
    char *gaps;      /* a new string with a line for each sweep that lacks shards; NULL if none does */
    int64_t repeats; /* results that were dropped, since another with their key agrees */
    int64_t stale;   /* results that now fail, since the shards together show a `known` to be stale */
} ug_merge_notes;

/* Leaves one result for each id, device and seed, in the suite's order. It fails, and leaves the records as they were,
 * if two results conflict, or two shards are of different builds. `sources` names the file of each run. */
bool ug_merge(ug_records *records, const ug_names *sources, ug_merge_notes *notes, ug_error *error);

#endif
