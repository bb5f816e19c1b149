#include "run/pairing.h"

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

typedef struct case_contest {
    ug_contest contest;
    ug_pairing *pairing;
    const ug_job *jobs;
    const int *files;
} case_contest;

static void hold_case(ug_contest *c, int set)
{
    const case_contest *of = (case_contest *)c;
    for (int side = 0; side < UG_NUM_SIDES; side++)
        c->clients[side] = set == 0 ? &of->pairing->sides[side].client : &of->pairing->again[side];
    for (int side = 0; side < UG_NUM_SIDES && !c->stopped; side++)
        ug_contest_ask(c, side, &(ug_request){UG_ASK_HOLD, of->jobs[side]}, of->files);
}

static double time_launches(ug_contest *c, int side)
{
    const int samples = (int)fmin(fmax(ROUND_NS / c->result->time_ns, LEAST_SAMPLES), MOST_SAMPLES);
    const ug_outcome *outcome = ug_contest_ask(c, side, &(ug_request){UG_ASK_ROUND, .samples = samples}, NULL);
    return outcome ? UG_QUANTILE(&outcome->timings, time_ns, 0.5) : NAN;
}

static void release_case(ug_contest *c)
{
    for (int side = 0; side < UG_NUM_SIDES && !c->broken; side++)
        if (c->clients[side]->process)
            ug_contest_ask(c, side, &(ug_request){UG_ASK_RELEASE}, NULL);
}

bool ug_pairing_time(ug_pairing *pairing, const ug_job jobs[UG_NUM_SIDES], const int files[UG_NUM_FILES],
                     ug_result *result, ug_error *error)
{
    case_contest c = {{hold_case, time_launches, release_case, result, error}, pairing, jobs, files};
    return ug_contest_play(&c.contest, pairing->rounds, pairing->sides[UG_NEW].client.device.gpu);
}
