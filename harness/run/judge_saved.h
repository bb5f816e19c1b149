/* Judges tensors that a user gave: from a file for `check`, or from memory for the Python package. */
#ifndef UG_RUN_JUDGE_SAVED_H
#define UG_RUN_JUDGE_SAVED_H

#include "op/saved.h"
#include "oracle/oracle.h"
#include "run/verdict.h"
#include "store/records.h"

typedef struct ug_saved_judging {
    const char *contract; /* NULL: the op's default */
    ug_engine_choice engine;
    int threads;
    ug_inspector inspector; /* optional */
} ug_saved_judging;

/* Gives the result of the kernel "saved", which the caller frees whatever is returned. */
bool ug_judge_saved(const ug_saved *saved, ug_saved_judging judging, const ug_run *run, ug_result *result,
                    ug_error *error);

#endif
