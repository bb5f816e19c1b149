#include "bisect/bisect.h"

#include "bisect/git.h"
#include "bisect/process.h"
#include "bisect/search.h"
#include "store/text.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* Each end is measured twice, to learn whether it agrees with itself. */
typedef struct end {
    const char *role;
    char *name;
    ug_step *step;
    ug_reading again;
} end;

/* If the good commit is no ancestor of the bad one, as when a branch is behind, the line starts where they forked. */
static bool line_of_commits(const ug_bisect_options *options, const char *checkout, end *good, end *bad, ug_names *line,
                            ug_error *error)
{
    good->name = ug_git_resolve(checkout, options->good, error);
    bad->name = good->name ? ug_git_resolve(checkout, options->bad, error) : NULL;
    if (!bad->name)
        return false;
    char *fork = ug_git_merge_base(checkout, good->name, bad->name);
    bool ok = false;
    if (strcmp(good->name, bad->name) == 0)
        ug_fail(error, "%s and %s are the same commit", options->good, options->bad);
    else if (!fork)
        ug_fail(error, "%s and %s share no history; a shallow clone needs `git fetch --unshallow`", options->good,
                options->bad);
    else if (strcmp(fork, bad->name) == 0)
        ug_fail(error, "--bad %s is older than --good %s. Swap them: a change for the better is found as well",
                options->bad, options->good);
    else
        ok = ug_git_line(checkout, fork, bad->name, line, error);
    free(fork);
    return ok;
}

static bool line_of_values(const ug_names *values, end *good, end *bad, ug_names *line, ug_error *error)
{
    if (values->count < 2)
        return ug_fail(error, "--values needs two or more, with commas between, from the good one to the bad one");
    for (int64_t i = 0; i < values->count; i++) {
        if (!*values->items[i] || ug_names_find(line, values->items[i]) >= 0)
            return ug_fail(error, "--values has '%s', which is empty or comes twice", values->items[i]);
        ug_names_add(line, values->items[i]);
    }
    good->name = ug_copy(values->items[0]);
    bad->name = ug_copy(values->items[values->count - 1]);
    return true;
}

static bool check_measured(const ug_step *step, const char *role, ug_error *error)
{
    char *tail = ug_text_printable(step->log_tail);
    if (step->failure)
        ug_fail(error, "%s, %s, cannot be measured: %s%s%s", role, step->brief, step->failure, *tail ? "\n" : "", tail);
    free(tail);
    return !step->failure;
}

/* The second run compiles and autotunes anew, as any other step's would. */
static bool measure_end(ug_search *search, end *e, ug_error *error)
{
    ug_search_announce(search, e->name);
    e->step = ug_step_build(&search->steps, e->name, error);
    if (!e->step || !ug_step_measure(&search->steps, e->step, &e->step->reading, error))
        return false;
    ug_step_empty_caches(e->step->folder);
    if (!ug_step_measure(&search->steps, e->step, &e->again, error) || !check_measured(e->step, e->role, error))
        return false;
    ug_step_finish(&search->steps, e->step);
    ug_search_say(search, "    %s, measured twice", e->role);
    return true;
}

static bool agrees_with_itself(const ug_watch *all, const end *e, ug_error *error)
{
    const ug_watch moved = ug_watch_moved(all, &e->step->reading, &e->again, UG_MATERIAL_SHARE);
    const ug_item *item = moved.items;
    if (item)
        ug_fail(error,
                "%s, %s, does not agree with itself: %s%s%s gave %s, then %s. Leave such results out with --filter, or "
                "follow another --metric",
                e->role, e->step->brief, item->id, item->tensor ? " " : "", item->tensor ? item->tensor : "",
                all->metric->show(ug_figure_at(&e->step->reading, item)).text,
                all->metric->show(ug_figure_at(&e->again, item)).text);
    free(moved.items);
    return moved.count == 0;
}

static bool check_ends(ug_search *search, const end *good, const end *bad, ug_error *error)
{
    const ug_metric *metric = search->steps.options->metric;
    const ug_watch all = ug_watch_ends(metric, &good->step->reading, &bad->step->reading);
    const ug_watch once = ug_watch_moved(&all, &good->step->reading, &bad->step->reading, 0);
    search->watch = ug_watch_moved(&once, &good->again, &bad->again, 0);
    bool ok = all.count > 0 || ug_fail(error, "no result has a figure for --metric %s at both ends", metric->name);
    ok = ok && agrees_with_itself(&all, good, error) && agrees_with_itself(&all, bad, error);
    if (ok && search->watch.count == 0)
        ok = ug_fail(error,
                     "the ends do not differ in %s. If they should, check that --setup, --plugin and --python use each "
                     "step's own code",
                     metric->name);
    if (ok)
        ug_search_say(search, "Figures in which the ends differ: %lld of %lld.", (long long)search->watch.count,
                      (long long)all.count);
    free(all.items);
    free(once.items);
    return ok;
}

static bool check_fork(ug_search *search, const ug_names *line, const end *good, const end *bad, ug_error *error)
{
    assert(line->items);
    const ug_step *fork = ug_search_visit(search, line->items[0], error);
    if (fork == good->step)
        return true;
    if (!fork)
        return false;
    if (!check_measured(fork, "their fork", error))
        return ug_fail(error, "--good is no ancestor of --bad, and %s", error->message);
    return ug_side_of(&search->watch, &fork->reading, &good->step->reading, &bad->step->reading) == UG_BEFORE ||
           ug_fail(error,
                   "the ends forked at %s, which is not like the good end, so the change is on the good end's own "
                   "branch: try --good %s --bad %s",
                   fork->brief, fork->brief, good->step->brief);
}

static ug_finding close_search(ug_search *search)
{
    ug_finding finding = UG_FOUND_EXACTLY;
    for (int64_t i = 0; i < search->num_moves; i++) {
        finding = ug_move_is_exact(&search->moves[i]) ? finding : UG_FOUND_RANGE;
        ug_names_free(&search->moves[i].between);
    }
    free(search->moves);
    free(search->watch.items);
    ug_steps_close(&search->steps);
    return finding;
}

ug_finding ug_bisect(const ug_bisect_options *options, FILE *out, ug_error *error)
{
    ug_search search = {0};
    end good = {"the good end"}, bad = {"the bad end"};
    ug_names line = {0};
    char *checkout = options->good ? ug_git_checkout(error) : NULL;
    bool ok = options->good ? checkout && line_of_commits(options, checkout, &good, &bad, &line, error)
                            : line_of_values(&options->values, &good, &bad, &line, error);
    ok = ok && ug_steps_open(&search.steps, options, checkout, error);
    if (ok && checkout && ug_git_is_dirty(checkout))
        ug_search_say(&search, "The checkout has changes that are not committed. Only the suite and --keep take them.");
    ok = ok && measure_end(&search, &good, error) && measure_end(&search, &bad, error) &&
         check_ends(&search, &good, &bad, error) && check_fork(&search, &line, &good, &bad, error) &&
         ug_search_line(&search, &line, error);
    if (ok && search.num_moves == 0)
        ok = ug_fail(error, "nothing moved between the commit at which the ends forked and the bad end");
    if (ok && !ug_interrupted())
        ug_search_print(&search, out);
    if (ug_interrupted())
        ok = ug_fail(error, "interrupted");
    const ug_finding finding = close_search(&search);
    ug_reading_free(&good.again);
    ug_reading_free(&bad.again);
    ug_names_free(&line);
    free(good.name);
    free(bad.name);
    free(checkout);
    return ok ? finding : UG_NO_FINDING;
}
