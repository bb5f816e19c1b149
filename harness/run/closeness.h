/* What torch.testing.assert_close would say of a kernel's outputs, were it given the exact answer. */
#ifndef UG_RUN_CLOSENESS_H
#define UG_RUN_CLOSENESS_H

#include "oracle/oracle.h"
#include "store/records.h"
#include "suite/suite.h"

/* Adds to the result a record for each name among the suite's tolerances that cover it. The candidate has been judged.
 * `widened` says that an f32 output may have been of the case's dtype when the kernel gave it. */
bool ug_try_tolerances(const ug_suite *suite, const ug_trial *trial, const ug_candidate *candidate, bool widened,
                       ug_result *result, ug_error *error);

#endif
