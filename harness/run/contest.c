#include "run/contest.h"

#include "core/digest.h"
#include "core/random.h"
#include "run/rounds.h"
#include "run/verdict.h"

#include <stdlib.h>

void ug_contest_give_up(ug_contest *c, int side, const char *why)
{
    ug_append(&c->result->warnings, "\n", "not paired: the %s build: %s", side == UG_OLD ? "old" : "new", why);
    c->stopped = true;
}

const ug_outcome *ug_contest_ask(ug_contest *c, int side, const ug_request *request, const int *files)
{
    static ug_outcome outcome;
    if (!ug_client_ask(c->clients[side], request, files, &outcome, c->error) || outcome.ending == UG_INTERRUPTED) {
        c->stopped = c->broken = true;
        return NULL;
    }
    const char *why = outcome.faults[0] ? outcome.faults : outcome.warnings;
    if (outcome.ending == UG_RAN && !why[0])
        return &outcome;
    if (side == UG_NEW && outcome.faults[0] && outcome.ending != UG_NOT_RUN)
        ug_result_blame(c->result, ug_verdict_of(outcome.ending), "in the paired rounds: %s", why);
    else
        ug_contest_give_up(c, side, why);
    c->stopped = true;
    return NULL;
}

/* Each two rounds have both orders, so that a drift favours neither side. */
static void play_round(ug_contest *c, int64_t set)
{
    ug_result *result = c->result;
    const uint64_t number = (uint64_t)result->num_rounds;
    const int first = (int)((ug_random(ug_digest_text(result->id, (uint64_t)result->seed), number / 2) ^ number) & 1);
    double ns[UG_NUM_SIDES] = {0};
    for (int turn = 0; turn < UG_NUM_SIDES && !c->stopped; turn++)
        ns[first ^ turn] = c->take_turn(c, first ^ turn);
    *UG_PUSH(result->rounds, result->num_rounds) = (ug_round_record){set, ns[UG_OLD], ns[UG_NEW]};
}

bool ug_contest_play(ug_contest *c, int rounds, bool gpu)
{
    ug_result *result = c->result;
    for (int set = 0; set < UG_NUM_SETS && !c->stopped && (set == 0 || ug_time_moved(result)); set++) {
        c->begin_set(c, set);
        for (int round = 0; round < rounds && !c->stopped; round++)
            play_round(c, set);
        c->end_set(c);
        if (c->stopped)
            result->num_rounds = (int64_t)set * rounds;
        else
            ug_weigh_rounds(result, rounds, gpu);
    }
    if (c->stopped && ug_time_moved(result)) { /* it was not confirmed */
        free(result->time_change);
        result->time_change = ug_copy("undecided");
    }
    return !c->broken;
}
