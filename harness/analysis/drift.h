/* Whether an output's error has grown from one run to another on the same inputs. Any other order of additions moves
 * the errors about, so only growth that chance does not explain counts. */
#ifndef UG_ANALYSIS_DRIFT_H
#define UG_ANALYSIS_DRIFT_H

#include "store/records.h"

typedef struct ug_drift {
    const char *figure; /* which one grew: "bias_ulps", "share_beyond" or "max_ulps"; NULL if none did */
    double before, after;
    double beyond_ulps; /* share_beyond is the share of the elements that are further off than this */
    double size;        /* to rank by; at least 1 */
} ug_drift;

/* With the arguments swapped, it finds an error that shrank. */
ug_drift ug_error_growth(const ug_output *before, const ug_output *after);

/* In words, as a new string: "the bias went from 0.001 to -0.5 ulp". `shrank` undoes a swap of the arguments. */
char *ug_describe_drift(ug_drift drift, bool shrank);

#endif
