/* Looks for the smallest dims at which a fault stays the same: the same kind in the same output, or else the same
 * complaint but for its numbers. */
#ifndef UG_EXPLAIN_SHRINK_H
#define UG_EXPLAIN_SHRINK_H

#include "explain/attempt.h"

enum { UG_SHRINK_SECONDS = 60 };

typedef struct ug_shrinking {
    ug_attempt *smallest; /* the caller's to free; NULL if none was smaller than the first */
    int tries;
    bool cut_short;
} ug_shrinking;

/* No try starts after the options' number of them, or after UG_SHRINK_SECONDS. */
ug_shrinking ug_shrink(ug_replay *replay, const ug_attempt *first);

#endif
