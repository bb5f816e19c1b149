/* The files in which shards and parts keep their results until they are merged. */
#ifndef UG_CLUSTER_PIECES_H
#define UG_CLUSTER_PIECES_H

#include "cluster/merge.h"

/* What the run that writes `path` has finished, from its journal or else its file; nothing if it has neither. */
bool ug_piece_read(const char *path, ug_records *records, ug_error *error);
bool ug_piece_is_complete(const ug_records *records);
bool ug_piece_exists(const char *path);
void ug_piece_remove(const char *path);

/* Reads and merges them. On failure `records` is empty. */
bool ug_pieces_merge(const ug_names *paths, ug_records *records, ug_merge_notes *notes, ug_error *error);

#endif
