/* One run of the replayed kernel on one case, and what the oracle found in it. */
#ifndef UG_EXPLAIN_ATTEMPT_H
#define UG_EXPLAIN_ATTEMPT_H

#include "explain/replay.h"
#include "explain/survey.h"

#define UG_LARGEST_REPRODUCER 0x1p28 /* in bytes */

typedef struct ug_attempt {
    ug_case c;
    ug_result result;
    ug_survey survey;
    char *contracts; /* those that it meets, in words; only if they were asked for, and it was judged */

    /* Copies of the inputs and outputs, if an output is in trouble and they are small enough. A race may never
     * give these bits again. */
    ug_tensor tensors[UG_MAX_TENSORS];
    bool kept;
    int64_t bytes;
} ug_attempt;

/* NULL for a fault of the harness, or saved tensors that cannot be read. */
ug_attempt *ug_attempt_make(ug_replay *replay, const ug_case *c, bool with_contracts, ug_error *error);
void ug_attempt_free(ug_attempt *attempt); /* safe on NULL */

/* The finding that decides the verdict; NULL if that is not for the outputs' values to say. */
const ug_finding *ug_attempt_culprit(const ug_attempt *attempt);

#endif
