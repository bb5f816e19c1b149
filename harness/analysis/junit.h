/* JUnit XML, as CI services read it. */
#ifndef UG_ANALYSIS_JUNIT_H
#define UG_ANALYSIS_JUNIT_H

#include "core/base.h"

#include <stdio.h>

typedef enum ug_junit_outcome {
    UG_JUNIT_PASSED,
    UG_JUNIT_FAILURE,
    UG_JUNIT_ERROR,
    UG_JUNIT_SKIPPED,
    UG_NUM_JUNIT_OUTCOMES
} ug_junit_outcome;

/* Text is raw, and may be NULL. */
typedef struct ug_junit_case {
    const char *suite; /* also its class name */
    const char *name;
    ug_junit_outcome outcome;
    const char *type, *message; /* unless it passed: a word, and a line */
    const char *detail;         /* the body of a failure or an error; otherwise its system-out */
    double seconds;             /* NaN counts as 0 */
} ug_junit_case;

/* All zeros is an empty report. */
typedef struct ug_junit {
    struct ug_junit_suite *suites;
    int64_t num_suites;
} ug_junit;

void ug_junit_add(ug_junit *junit, ug_junit_case c); /* copies the text */

/* Prints it and frees it. */
void ug_junit_finish(ug_junit *junit, const char *name, FILE *out);

#endif
