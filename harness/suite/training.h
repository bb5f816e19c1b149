/* What train { ... } declares. */
#ifndef UG_SUITE_TRAINING_H
#define UG_SUITE_TRAINING_H

#include "op/model.h"

#define UG_TRAIN "train" /* stands in the op's place in its results' ids */

typedef struct ug_variant {
    char *name;
    ug_names kernels; /* "KERNEL" or "OP/KERNEL", in order of preference */
    bool recompute;
} ug_variant;

typedef struct ug_training {
    char *name;
    ug_model model;
    ug_variant *variants;
    int64_t num_variants;
    ug_variant envelope;
    ug_names archs; /* empty: any */
    bool timed;
    bool every_layer; /* is judged; otherwise one of each op, in turn */
} ug_training;

char *ug_training_id(const ug_training *training); /* a new string, in the form of a case's */
void ug_training_free(ug_training *training);

#endif
