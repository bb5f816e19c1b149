/* From the evidence to the likely kind of fault. A kind is named only if every wrong element fits it, and enough
 * distinct ones do that chance is no explanation. */
#ifndef UG_EXPLAIN_KIND_H
#define UG_EXPLAIN_KIND_H

#include "explain/evidence.h"

#define UG_UNCLEAR "unclear"

typedef struct ug_kind {
    const char *name; /* "truncated" */
    char *words;      /* what was seen, and what commonly causes it; for the caller to free */
} ug_kind;

/* Under the last three no element is wrong by itself, and the evidence is of those that are furthest out. */
typedef enum ug_failed_test { UG_BY_BUDGET, UG_BY_BITS, UG_BY_SPREAD, UG_BY_NORM, UG_BY_BIAS } ug_failed_test;

ug_kind ug_kind_of(const ug_evidence *evidence, ug_failed_test test);

#endif
