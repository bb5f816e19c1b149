/* The folder in which a submission's shards work: OUTPUT.shards, with job.sh and a folder for each job array. */
#ifndef UG_CLUSTER_CAMPAIGN_H
#define UG_CLUSTER_CAMPAIGN_H

#include "cluster/submit.h"

typedef struct ug_job_array {
    ug_names words; /* the partition, then its own options for sbatch */
    char *folder;   /* holds I.h5 and I.log for each shard */
    char *name;     /* of its jobs, which no other folder's have */
} ug_job_array;

typedef struct ug_campaign {
    char *folder, *script;
    ug_job_array *arrays;
    int64_t num_arrays;
    char *names;    /* of all the jobs, with commas between */
    ug_names paths; /* of the shards' files, array by array */
} ug_campaign;

/* Refuses to replace an unfinished submission, or to resume one that had other options. The caller closes it even on
 * failure. */
bool ug_campaign_open(ug_campaign *campaign, const ug_submission *submission, ug_error *error);
void ug_campaign_close(ug_campaign *campaign);

/* Says that the output has all of it, so a later submission may replace the shards' files. */
bool ug_campaign_mark_merged(const ug_campaign *campaign, ug_error *error);

/* A new string with the last lines that a shard printed. */
char *ug_campaign_last_words(const ug_job_array *array, int64_t shard);

#endif
