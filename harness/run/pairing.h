/* Times an old and a new build of a kernel in turns, so that both meet the same clocks and neighbours.
 *
 * Each build has a worker that does nothing else, so neither bears the traces of the judged launches. A change that
 * they find is measured again by a second pair of workers. */
#ifndef UG_RUN_PAIRING_H
#define UG_RUN_PAIRING_H

#include "run/catalog.h"
#include "run/contest.h"

typedef struct ug_pairing_options {
    const ug_names *plugins; /* the old builds; NULL or empty for no pairing */
    const char *python;      /* for those; NULL: as for the new */
    int rounds;
} ug_pairing_options;

/* All zeros pairs nothing. It must not be moved once it is open. */
typedef struct ug_pairing {
    int rounds;
    ug_catalog sides[UG_NUM_SIDES]; /* their workers take the first set */
    ug_client again[UG_NUM_SIDES];  /* and these the second; they start when first needed */
} ug_pairing;

bool ug_pairing_open(ug_pairing *pairing, const ug_catalog *catalog, const ug_pairing_options *options,
                     ug_error *error);
void ug_pairing_close(ug_pairing *pairing); /* also after a failed open */

/* Both builds of one of the run's kernels. False if the old plugins lack it. */
bool ug_pairing_find(const ug_pairing *pairing, const ug_entry *entry, const ug_entry *builds[UG_NUM_SIDES]);

/* Adds the rounds, and what they show, to a result that has been timed; or a warning that says why it cannot. False
 * only for a fault of the harness, or an interruption. */
bool ug_pairing_time(ug_pairing *pairing, const ug_job jobs[UG_NUM_SIDES], const int files[UG_NUM_FILES],
                     ug_result *result, ug_error *error);

#endif
