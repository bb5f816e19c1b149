/* What is loaded: a worker with its device, the plugins' kernels, and the ops. */
#ifndef UG_RUN_CATALOG_H
#define UG_RUN_CATALOG_H

#include "op/case.h"
#include "suite/suite.h"
#include "worker/client.h"

typedef struct ug_catalog_options {
    const char *backend;     /* "auto" takes a GPU if there is one */
    int warp_size;           /* that the host emulates */
    const ug_names *plugins; /* files or shipped names, besides the built-in ones */
    double timeout_seconds;
    const volatile sig_atomic_t *stop;
    const char *python; /* NULL: $ULPGATE_PYTHON, or else python3 */
    const char *suite;  /* optional: the one that will be loaded, since a shipped one may need a plugin */
} ug_catalog_options;

/* A kernel whose declarations have been checked against its op. */
typedef struct ug_entry {
    const ug_kernel_info *info;
    int index; /* for a job */
    const ug_op *op;
    ug_terms terms;
    int home[UG_MAX_TENSORS]; /* as in ug_job_tensor, like the next two */
    bool overwritten[UG_MAX_TENSORS];
    bool unrepeatable[UG_MAX_TENSORS];
} ug_entry;

/* Untimed, with no seed and no offsets. */
ug_job ug_job_for(const ug_case *c, const ug_entry *entry);

/* It must not be moved once it is open. */
typedef struct ug_catalog {
    ug_client client;
    ug_names paths; /* of the plugins */
    ug_ops ops;
    ug_entry *entries;
    int64_t num_entries;
    char *why_no_gpu; /* if "auto" fell back to the host */
} ug_catalog;

bool ug_catalog_open(ug_catalog *catalog, const ug_catalog_options *options, ug_error *error);

/* Another worker on the same device, with these plugins alone. It has no ops of its own: its entries are those kernels
 * whose ops `first` knows. `python` may be NULL for that of `first`. */
bool ug_catalog_open_beside(ug_catalog *catalog, const ug_catalog *first, const ug_names *plugins, const char *python,
                            ug_error *error);
void ug_catalog_close(ug_catalog *catalog); /* also after a failed open */

/* `name` is a file or a shipped suite. */
bool ug_catalog_load_suite(const ug_catalog *catalog, const char *name, ug_suite *suite, ug_error *error);
ug_names ug_shipped_suites(void);

#endif
