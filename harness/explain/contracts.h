#ifndef UG_EXPLAIN_CONTRACTS_H
#define UG_EXPLAIN_CONTRACTS_H

#include "oracle/oracle.h"

/* Judges the candidate under each of the op's contracts, and names the strictest that it meets, in a new string. */
char *ug_contracts_met(const ug_trial *trial, const ug_candidate *candidate, ug_error *error);

#endif
