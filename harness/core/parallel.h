/* A parallel loop whose results are merged in order, so that the number of threads never changes them. */
#ifndef UG_CORE_PARALLEL_H
#define UG_CORE_PARALLEL_H

#include <stdbool.h>
#include <stdint.h>

typedef struct ug_loop {
    int64_t count;
    void *context;
    void (*work)(void *context, int thread, int64_t index);
    bool (*merge)(void *context, int thread); /* optional: follows each `work`, in index order; false ends the loop */
} ug_loop;

/* `thread` is below `threads`, and no two calls with the same one overlap. */
void ug_parallel(int threads, ug_loop loop);

/* The cores that this process may use. */
int ug_num_cores(void);

#endif
