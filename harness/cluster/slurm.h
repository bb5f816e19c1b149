/* Slurm, by way of its commands sbatch, squeue and scancel. Jobs are known by their name, not their number, so that a
 * later process finds them too. */
#ifndef UG_CLUSTER_SLURM_H
#define UG_CLUSTER_SLURM_H

#include "core/base.h"

/* `arguments` are sbatch's. Gives the job's number as a new string, or NULL. */
char *ug_slurm_submit(const ug_names *arguments, ug_error *error);

/* A task of a job array. */
typedef struct ug_slurm_task {
    char name[64];
    int64_t index;
    char state[32]; /* "PENDING" */
    char reason[96];
    bool over; /* it will do no more, unless someone requeues it */
} ug_slurm_task;

/* The user's tasks that have one of the `names`, which have commas between them. The caller frees `tasks`. */
bool ug_slurm_list(const char *names, ug_slurm_task **tasks, int64_t *count, ug_error *error);

bool ug_slurm_cancel(const char *name, ug_error *error);

#endif
