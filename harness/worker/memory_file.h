/* Memory that a parent shares with its worker. It has no name, so it cannot outlive them. */
#ifndef UG_WORKER_MEMORY_FILE_H
#define UG_WORKER_MEMORY_FILE_H

#include "core/base.h"
#include "core/memory.h"

/* All zeros is a closed one. */
typedef struct ug_memory_file {
    char *data;
    int64_t bytes;
    int descriptor;
} ug_memory_file;

/* Zeroed. The threads touch every page, which is slow to leave to one. */
bool ug_memory_file_create(ug_memory_file *file, int64_t bytes, int threads, ug_error *error);

/* Takes over the descriptor, even on failure. */
bool ug_memory_file_map(ug_memory_file *file, int descriptor, bool writable, ug_error *error);
void ug_memory_file_close(ug_memory_file *file);

#endif
