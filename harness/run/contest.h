/* The paired rounds of one result, whatever it is that they time. */
#ifndef UG_RUN_CONTEST_H
#define UG_RUN_CONTEST_H

#include "store/records.h"
#include "worker/client.h"

enum { UG_OLD, UG_NEW, UG_NUM_SIDES, UG_NUM_SETS = 2 };

/* It is the first member of what its functions work on. */
typedef struct ug_contest ug_contest;
struct ug_contest {
    void (*begin_set)(ug_contest *c, int set);    /* each set has workers of its own */
    double (*take_turn)(ug_contest *c, int side); /* gives that build's time */
    void (*end_set)(ug_contest *c);
    ug_result *result;
    ug_error *error;

    ug_client *clients[UG_NUM_SIDES];
    bool stopped; /* by a build, or with ... */
    bool broken;  /* ... the error set */
};

/* Plays a set, and another if that shows a change. False if it is broken. */
bool ug_contest_play(ug_contest *c, int rounds, bool gpu);

/* NULL if the contest has stopped. A new build that fails here has failed. */
const ug_outcome *ug_contest_ask(ug_contest *c, int side, const ug_request *request, const int *files);

void ug_contest_give_up(ug_contest *c, int side, const char *why); /* stops it with a warning */

#endif
