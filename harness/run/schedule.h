/* A model and a choice of kernels, laid out as a worker's program. */
#ifndef UG_RUN_SCHEDULE_H
#define UG_RUN_SCHEDULE_H

#include "run/catalog.h"
#include "worker/program.h"

/* What the parent knows of a site. */
typedef struct ug_post {
    char *name;
    ug_case c;
    const ug_entry *entry;
    enum { UG_LAYER_POST, UG_SUM_POST, UG_UPDATE_POST } kind;
    int64_t turn;      /* among the posts of its kind and op, in the model's order */
    int64_t redone_by; /* of a forward that is recomputed: that site; else UG_NOWHERE */
    int64_t snapshot_bytes;
} ug_post;

/* A lease whose contents the input file must give. */
typedef struct ug_start {
    int64_t lease;
    int64_t tensor; /* of the model; UG_NOWHERE for the loss's gradient, which is 1 */
    bool master;    /* the optimizer's copy of a weight */
} ug_start;

typedef struct ug_schedule {
    ug_program program; /* counts the next three lists, and the posts */
    ug_lease *leases;
    ug_site *sites;
    ug_action *actions;
    ug_post *posts;
    ug_start *starts;
    int64_t num_starts;
    ug_names gradients;    /* the weights whose gradients are logged */
    int64_t lasting_bytes; /* on the device: weights, the optimizer's state and a batch */
    int64_t input_bytes, output_bytes;
} ug_schedule;

typedef struct ug_schedule_options {
    const ug_training *training;
    const ug_variant *variant;
    ug_dtype dtype;
    bool judged; /* otherwise it takes no snapshots, and logs no gradients */
    ug_method method;
    uint64_t seed;
    bool briefly; /* judged at the middle step alone */
} ug_schedule_options;

/* False if the variant cannot train the model on this device. Either way it must be freed. */
bool ug_schedule_make(ug_schedule *schedule, const ug_catalog *catalog, const ug_schedule_options *options,
                      ug_error *why_not);
void ug_schedule_free(ug_schedule *schedule);

#endif
