/* Which kernel a variant gives to each of a model's ops. */
#ifndef UG_RUN_LINEUP_H
#define UG_RUN_LINEUP_H

#include "run/catalog.h"

/* The first on the variant's list that has this op and can run here; or NULL. */
const ug_entry *ug_variant_kernel(const ug_catalog *catalog, const ug_variant *variant, const ug_op *op);

/* Fails unless every op has a kernel that can serve it. Fails too if a name on the list serves no op: a variant must
 * never pass in the name of kernels that it did not run. */
bool ug_check_lineup(const ug_catalog *catalog, const ug_variant *variant, const ug_model *model, ug_error *why_not);

#endif
