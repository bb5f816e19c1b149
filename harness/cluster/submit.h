/* Runs a suite on each of some Slurm partitions as a job array of shards, and sees each shard to its end. */
#ifndef UG_CLUSTER_SUBMIT_H
#define UG_CLUSTER_SUBMIT_H

#include "store/records.h"

#include <signal.h>
#include <stdio.h>

typedef struct ug_submission {
    const char *output;         /* the shards work in the folder OUTPUT.shards, which the nodes must share */
    const char *command;        /* `ulpgate run` for a shell, less --shard, --resume and -o */
    const ug_names *partitions; /* each a name, which options for sbatch may follow */
    const ug_names *sbatch;     /* options for all partitions */
    int64_t num_shards;
    int64_t retries; /* of a shard that ends with no new result */
    int cpus;        /* for each shard; 0 leaves it to Slurm */
    bool needs_gpu;
    bool resume;
    const volatile sig_atomic_t *stop;
    FILE *news;
} ug_submission;

/* `records` holds what was finished, and is the caller's to free, whatever is returned; so does the output file. False
 * means that the submission was refused or interrupted, or that a shard was given up. */
bool ug_submit(const ug_submission *submission, ug_records *records, ug_error *error);

#endif
