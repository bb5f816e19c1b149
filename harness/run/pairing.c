#include "run/pairing.h"

#include "core/digest.h"
#include "core/random.h"
#include "run/rounds.h"
#include "run/verdict.h"
#include "worker/timer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A side's time in a round is the median of as many launches as fill this, within these limits. */
#define ROUND_NS 2e6
enum { LEAST_SAMPLES = 3, MOST_SAMPLES = 7 };

static const ug_entry *find_like(const ug_catalog *catalog, const ug_entry *entry)
{
    const ug_kernel_info *info = entry->info;
    for (const ug_entry *other = catalog->entries; other < catalog->entries + catalog->num_entries; other++)
        if (other->op == entry->op && strcmp(other->info->name, info->name) == 0 &&
            strcmp(other->info->backend, info->backend) == 0 && strcmp(info->backend, catalog->client.backend) == 0)
            return other;
    return NULL;
}

bool ug_pairing_open(ug_pairing *pairing, const ug_catalog *catalog, const ug_pairing_options *options, ug_error *error)
{
    *pairing = (ug_pairing){options->rounds};
    if (!options->plugins || options->plugins->count == 0)
        return true;
    ug_catalog *old = &pairing->sides[UG_OLD];
    if (!ug_catalog_open_beside(old, catalog, options->plugins, options->python, error))
        return ug_fail(error, "--old-plugin: %s", error->message);

    ug_names paths = {0};
    for (const ug_entry *entry = catalog->entries; entry < catalog->entries + catalog->num_entries; entry++)
        if (find_like(old, entry))
            ug_names_add(&paths, catalog->paths.items[entry->info->plugin]);
    const bool ok = paths.count > 0
                        ? ug_catalog_open_beside(&pairing->sides[UG_NEW], catalog, &paths, NULL, error)
                        : ug_fail(error,
                                  "--old-plugin has no %s kernel with the op and name of one of this run's; "
                                  "give the new build with --plugin",
                                  catalog->client.backend);
    ug_names_free(&paths);
    for (int side = 0; side < UG_NUM_SIDES; side++) {
        const ug_client *first = &pairing->sides[side].client;
        pairing->again[side] = (ug_client){first->backend,         first->warp_size, first->plugin_paths,
                                           first->timeout_seconds, first->stop,      first->python};
    }
    return ok;
}

void ug_pairing_close(ug_pairing *pairing)
{
    for (int side = 0; side < UG_NUM_SIDES; side++) {
        ug_client_close(&pairing->again[side]);
        ug_catalog_close(&pairing->sides[side]);
    }
}

bool ug_pairing_find(const ug_pairing *pairing, const ug_entry *entry, const ug_entry *builds[UG_NUM_SIDES])
{
    for (int side = 0; side < UG_NUM_SIDES; side++)
        builds[side] = find_like(&pairing->sides[side], entry);
    return builds[UG_OLD] && builds[UG_NEW];
}

typedef struct contest {
    ug_client *clients[UG_NUM_SIDES];
    ug_result *result;
    ug_error *error;
    bool stopped; /* by a build, or with ... */
    bool broken;  /* ... the error set */
} contest;

/* Gives the median of the samples, if any were asked for. A new build that fails here has failed. */
static double ask(contest *c, int side, const ug_request *request, const int *files)
{
    static ug_outcome outcome;
    if (!ug_client_ask(c->clients[side], request, files, &outcome, c->error) || outcome.ending == UG_INTERRUPTED) {
        c->stopped = c->broken = true;
        return NAN;
    }
    const char *why = outcome.faults[0] ? outcome.faults : outcome.warnings;
    if (outcome.ending == UG_RAN && !why[0])
        return UG_QUANTILE(&outcome.timings, time_ns, 0.5);
    if (side == UG_NEW && outcome.faults[0] && outcome.ending != UG_NOT_RUN)
        ug_result_blame(c->result, ug_verdict_of(outcome.ending), "in the paired rounds: %s", why);
    else
        ug_append(&c->result->warnings, "\n", "not paired: the %s build: %s", side == UG_OLD ? "old" : "new", why);
    c->stopped = true;
    return NAN;
}

/* Each two rounds have both orders, so that a drift favours neither side. */
static void play_round(contest *c, int64_t set, int samples)
{
    ug_result *result = c->result;
    const uint64_t number = (uint64_t)result->num_rounds;
    const int first = (int)((ug_random(ug_digest_text(result->id, (uint64_t)result->seed), number / 2) ^ number) & 1);
    const ug_request request = {UG_ASK_ROUND, .samples = samples};
    double ns[UG_NUM_SIDES] = {0};
    for (int turn = 0; turn < UG_NUM_SIDES && !c->stopped; turn++)
        ns[first ^ turn] = ask(c, first ^ turn, &request, NULL);
    *UG_PUSH(result->rounds, result->num_rounds) = (ug_round_record){set, ns[UG_OLD], ns[UG_NEW]};
}

static void play_set(contest *c, int set, int rounds, const ug_job *jobs, const int *files)
{
    const int samples = (int)fmin(fmax(ROUND_NS / c->result->time_ns, LEAST_SAMPLES), MOST_SAMPLES);
    for (int side = 0; side < UG_NUM_SIDES && !c->stopped; side++)
        ask(c, side, &(ug_request){UG_ASK_HOLD, jobs[side]}, files);
    for (int round = 0; round < rounds && !c->stopped; round++)
        play_round(c, set, samples);
    for (int side = 0; side < UG_NUM_SIDES && !c->broken; side++)
        if (c->clients[side]->process)
            ask(c, side, &(ug_request){UG_ASK_RELEASE}, NULL);
}

bool ug_pairing_time(ug_pairing *pairing, const ug_job jobs[UG_NUM_SIDES], const int files[UG_NUM_FILES],
                     ug_result *result, ug_error *error)
{
    contest c = {.result = result, .error = error};
    for (int set = 0; set < UG_NUM_SETS && !c.stopped && (set == 0 || ug_time_moved(result)); set++) {
        for (int side = 0; side < UG_NUM_SIDES; side++)
            c.clients[side] = set == 0 ? &pairing->sides[side].client : &pairing->again[side];
        play_set(&c, set, pairing->rounds, jobs, files);
        if (c.stopped)
            result->num_rounds = (int64_t)set * pairing->rounds;
        else
            ug_weigh_rounds(result, pairing->rounds, pairing->sides[UG_NEW].client.device.gpu);
    }
    if (c.stopped && ug_time_moved(result)) { /* it was not confirmed */
        free(result->time_change);
        result->time_change = ug_copy("undecided");
    }
    return !c.broken;
}
