/* Asks a sweep's `where` about one case. */
#ifndef UG_SUITE_WHERE_H
#define UG_SUITE_WHERE_H

#include "op/case.h"
#include "suite/declaration.h"

typedef enum ug_answer { UG_KEEP, UG_PRUNE, UG_WHERE_FAILED } ug_answer;

/* The case need not be checked, and dims may be unset. The error of a `where` that fails names its own line. */
ug_answer ug_ask_where(const ug_declaration *d, const ug_case *c, const char *strides, ug_error *error);

#endif
