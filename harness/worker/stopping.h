/* When to stop sampling, and the statistics of samples. It sees only numbers. */
#ifndef UG_WORKER_STOPPING_H
#define UG_WORKER_STOPPING_H

typedef struct ug_patience {
    int least_samples;
    int enough_samples;  /* a short kernel may stop here, although it has not run for ... */
    double enough_ns;    /* ... this long in all */
    double most_seconds; /* of wall time, restoring and evicting included */
    int most_samples;
    int enough_if_brief; /* in place of enough_samples, for a calm kernel that takes less than ... */
    double brief_ns;
} ug_patience;

/* The rule that ends the sampling, or NULL to go on: "steady" if the relative deviation is under 0.5%, "settled" if it
 * has stopped changing, "samples" or "time" at those limits. */
const char *ug_stop_rule(const double *ns, int count, double seconds, ug_patience patience);

/* Interpolates between neighbours. NaN if there are no values, or if any is NaN. */
double ug_quantile(const double *values, int count, double share);

#endif
