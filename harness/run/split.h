/* Divides work into shards of equal cost. */
#ifndef UG_RUN_SPLIT_H
#define UG_RUN_SPLIT_H

#include "core/base.h"

typedef struct ug_burden {
    double cost;           /* a whole number above 0 */
    uint64_t name;         /* a digest, which orders equal costs */
    uint64_t family, kind; /* a family has several kinds */
} ug_burden;

/* A new array with the shard of each. The costs of two shards differ by no more than the largest one; and so do their
 * shares of any family, or of any kind in it, by no more than the largest there. */
int64_t *ug_split(const ug_burden *burdens, int64_t count, int64_t num_shards);

#endif
