#include "run/paired_training.h"

#include "run/starts.h"
#include "worker/stopping.h"

#include <math.h>
#include <string.h>

enum { TURN_STEPS = 4 }; /* the first only warms up */

/* A model also uses kernels that have no old build, so each side loads all of the run's plugins. */
typedef struct training_contest {
    ug_contest contest;
    const ug_catalog *run_catalog;
    const ug_case_settings *settings;
    ug_schedule_options options;
    struct {
        ug_catalog catalog;
        ug_memory_file files[UG_NUM_FILES];
    } sides[UG_NUM_SIDES];
} training_contest;

static bool open_catalog(training_contest *t, int side)
{
    const ug_catalog *paired = t->settings->pairing->sides;
    const ug_names *all = &t->run_catalog->paths;
    ug_names paths = {0};
    for (int64_t i = 0; i < all->count; i++)
        if (ug_names_find(&paired[UG_NEW].paths, all->items[i]) < 0)
            ug_names_add(&paths, all->items[i]);
    for (int64_t i = 0; i < paired[side].paths.count; i++)
        ug_names_add(&paths, paired[side].paths.items[i]);
    const bool ok = ug_catalog_open_beside(&t->sides[side].catalog, t->run_catalog, &paths, paired[side].client.python,
                                           t->contest.error);
    ug_names_free(&paths);
    return ok;
}

static bool lay_out(training_contest *t, int side)
{
    ug_schedule s;
    bool ok = ug_schedule_make(&s, &t->sides[side].catalog, &t->options, t->contest.error);
    s.program.num_steps = UG_MIN(s.program.num_steps, TURN_STEPS);
    memset(s.program.audits, 0, sizeof s.program.audits);
    ok = ok && ug_make_program_files(t->sides[side].files, &s, &t->options.training->model, t->settings->run, 0,
                                     t->contest.error);
    ug_schedule_free(&s);
    return ok;
}

static void begin_set(ug_contest *c, int set)
{
    training_contest *t = (training_contest *)c;
    (void)set;
    for (int side = 0; side < UG_NUM_SIDES && !c->stopped; side++) {
        c->clients[side] = &t->sides[side].catalog.client;
        if (!open_catalog(t, side))
            c->stopped = c->broken = true;
        else if (!lay_out(t, side))
            ug_contest_give_up(c, side, c->error->message);
    }
}

static double take_turn(ug_contest *c, int side)
{
    const ug_memory_file *files = ((training_contest *)c)->sides[side].files;
    const int descriptors[UG_NUM_FILES] = {files[0].descriptor, files[1].descriptor, files[2].descriptor};
    if (!ug_contest_ask(c, side, &(ug_request){UG_ASK_TRAINING}, descriptors))
        return NAN;
    const ug_logbook *log = (const ug_logbook *)files[UG_OUTPUT_FILE].data;
    double ns[TURN_STEPS];
    for (int64_t step = 1; step < log->steps_done; step++)
        ns[step - 1] = ug_steps_of(log)[step].time_ns;
    return ug_quantile(ns, (int)log->steps_done - 1, 0.5);
}

static void end_set(ug_contest *c)
{
    training_contest *t = (training_contest *)c;
    for (int side = 0; side < UG_NUM_SIDES; side++) {
        ug_catalog_close(&t->sides[side].catalog);
        for (int i = 0; i < UG_NUM_FILES; i++)
            ug_memory_file_close(&t->sides[side].files[i]);
    }
}

bool ug_pair_training(const ug_catalog *catalog, const ug_case_settings *settings, const ug_schedule *trained,
                      ug_schedule_options options, ug_result *result, ug_error *error)
{
    const ug_entry *builds[UG_NUM_SIDES];
    bool has_old_build = false;
    for (int64_t i = 0; settings->pairing && i < trained->program.num_sites; i++)
        has_old_build |= ug_pairing_find(settings->pairing, trained->posts[i].entry, builds);
    if (!has_old_build || !result->method || result->num_steps < trained->program.num_steps)
        return true;
    options.judged = false;
    training_contest t = {{begin_set, take_turn, end_set, result, error}, catalog, settings, options};
    return ug_contest_play(&t.contest, settings->pairing->rounds, catalog->client.device.gpu);
}
