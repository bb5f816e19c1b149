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

/* `by_spread`: no element is outside its budget, and the evidence is of those that the spread test finds far out. */
ug_kind ug_kind_of(const ug_evidence *evidence, bool by_spread);

#endif
