/* From the words in a declaration to the ops, kernels, archs and files that they name. */
#ifndef UG_SUITE_LOOKUP_H
#define UG_SUITE_LOOKUP_H

#include "suite/loader.h"

const ug_op *ug_lookup_op(const ug_loader *loader, ug_declaration *d, const ug_value *name);

/* Fails unless a kernel of that name is loaded. */
bool ug_check_kernel(const ug_loader *loader, ug_declaration *d, const ug_op *op, const char *key,
                     const ug_value *name);

/* These add each name once, and none if the key is absent. An optional kernel is kept even if it is not loaded, so that
 * a suite has the same cases, and splits into the same shards, whatever a machine has loaded. */
bool ug_lookup_kernels(const ug_loader *loader, ug_declaration *d, const ug_op *op, bool globs, ug_names *kernels);
bool ug_lookup_archs(ug_declaration *d, ug_names *archs);

/* A path that the suite owns. Refuses a file that would share its cases' ids with another. */
const char *ug_lookup_file(ug_loader *loader, ug_declaration *d, const ug_op *op, const ug_value *file);

#endif
