#include "bisect/search.h"

#include "bisect/git.h"
#include "store/text.h"

#include <stdlib.h>
#include <string.h>

/* Bits may change at every other commit, and each search costs its builds. */
enum { MOST_SEARCHES = 4 };

typedef struct stretch {
    int64_t low, high;
} stretch;

/* One search: for the step that made the results as `after` has them. */
typedef struct quest {
    ug_search *search;
    const ug_step *before, *after;
    ug_watch moved;
} quest;

void ug_search_say(const ug_search *search, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *raw = ug_vformat(format, arguments), *text = ug_text_printable(raw);
    va_end(arguments);
    fprintf(search->steps.options->progress, "%s\n", text);
    free(text);
    free(raw);
}

void ug_search_announce(const ug_search *search, const char *name)
{
    const char *checkout = search->steps.scratch.checkout;
    char *title = checkout ? ug_git_show(checkout, name, "%h %s") : ug_copy(name);
    ug_search_say(search, "[%lld] %s", (long long)search->steps.count + 1, title);
    free(title);
}

/* With the first line of its log that speaks of an error, or else the last. */
static void say_skipped(const ug_search *search, const ug_step *step)
{
    const char *log = step->log_tail ? step->log_tail : "", *line = strcasestr(log, "error:");
    line = line ? line : log + strlen(log);
    while (line > log && line[-1] != '\n')
        line--;
    ug_search_say(search, "    skipped: %s%s%.*s", step->failure, *line ? ": " : "", (int)strcspn(line, "\n"), line);
}

static bool is_noisy(const ug_search *search, const ug_step *step)
{
    ug_step *const *ends = search->steps.items;
    return search->watch.metric->undecided && !step->failure &&
           ug_side_of(&search->watch, &step->reading, &ends[0]->reading, &ends[1]->reading) == UG_UNCLEAR;
}

const ug_step *ug_search_visit(ug_search *search, const char *name, ug_error *error)
{
    ug_step *step = ug_steps_find(&search->steps, name);
    if (step)
        return step;
    ug_search_announce(search, name);
    step = ug_step_build(&search->steps, name, error);
    if (!step || !ug_step_measure(&search->steps, step, &step->reading, error) ||
        (is_noisy(search, step) && !ug_step_measure(&search->steps, step, &step->reading, error)))
        return NULL;
    ug_step_finish(&search->steps, step);
    if (step->failure)
        say_skipped(search, step);
    return step;
}

static ug_side side_of(const quest *q, const ug_step *step)
{
    return step->failure ? UG_UNCLEAR : ug_side_of(&q->moved, &step->reading, &q->before->reading, &q->after->reading);
}

/* A step that has been measured costs nothing. Otherwise the middle of the longest stretch that is still open, which
 * gets clear of a run of broken builds quickly. -1 if none is open. */
static int64_t pick(const quest *q, const ug_names *line, const bool *unclear, stretch s)
{
    int64_t best = -1, longest = 0;
    for (int64_t i = s.low + 1, length = 0; i < s.high; i++) {
        if (!unclear[i] && ug_steps_find(&q->search->steps, line->items[i]))
            return i;
        length = unclear[i] ? 0 : length + 1;
        if (length > longest) {
            longest = length;
            best = i - length / 2;
        }
    }
    return best;
}

static bool narrow(const quest *q, const ug_names *line, stretch *s, ug_error *error)
{
    bool *unclear = ug_alloc((size_t)line->count, sizeof *unclear), ok = true;
    for (int64_t i; ok && (i = pick(q, line, unclear, *s)) >= 0;) {
        const bool is_new = !ug_steps_find(&q->search->steps, line->items[i]);
        const ug_step *step = ug_search_visit(q->search, line->items[i], error);
        const ug_side side = step ? side_of(q, step) : UG_UNCLEAR;
        ok = step != NULL;
        unclear[i] = side == UG_UNCLEAR;
        *s = (stretch){side == UG_BEFORE ? i : s->low, side == UG_AFTER ? i : s->high};
        if (ok && is_new && side != UG_UNCLEAR)
            ug_search_say(q->search, "    %slike %s; %lld left", side == UG_AFTER ? "" : "not yet ", q->after->brief,
                          (long long)(s->high - s->low - 1));
        else if (ok && is_new && !step->failure)
            ug_search_say(q->search, "    skipped: its figures are missing or too noisy");
    }
    free(unclear);
    return ok;
}

static void take_stretch(ug_move *move, const ug_search *search, const ug_names *line, stretch s)
{
    move->before = ug_steps_find(&search->steps, line->items[s.low]);
    move->after = ug_steps_find(&search->steps, line->items[s.high]);
    for (int64_t i = s.low + 1; i < s.high; i++)
        ug_names_add(&move->between, line->items[i]);
}

/* The line from the fork along the branch to the merge. If the change was not made on it, `move` stays. */
static bool search_branch(const quest *q, ug_move *move, const char *tip_name, ug_error *error)
{
    const char *checkout = q->search->steps.scratch.checkout;
    const ug_step *tip = ug_search_visit(q->search, tip_name, error), *merge = move->after;
    if (!tip || side_of(q, tip) == UG_BEFORE)
        return tip != NULL;
    char *fork_name = ug_git_merge_base(checkout, move->before->name, tip_name);
    const ug_step *fork = fork_name ? ug_search_visit(q->search, fork_name, error) : NULL;
    ug_names line = {0};
    bool ok = fork || !fork_name;
    if (!fork || side_of(q, fork) != UG_BEFORE) {
        move->branch_unsearched = true;
    } else if ((ok = ug_git_line(checkout, fork_name, tip_name, &line, error))) {
        ug_names_add(&line, merge->name);
        stretch s = {0, line.count - 1};
        ok = narrow(q, &line, &s, error);
        *move = (ug_move){.merge = move->merge || s.high == line.count - 1 ? move->merge : merge};
        take_stretch(move, q->search, &line, s);
    }
    ug_names_free(&line);
    free(fork_name);
    return ok;
}

static bool enter_merges(const quest *q, ug_move *move, ug_error *error)
{
    const char *checkout = q->search->steps.scratch.checkout;
    bool ok = true;
    for (const ug_step *commit = NULL; checkout && ok && move->between.count == 0 && commit != move->after;) {
        commit = move->after;
        ug_names parents = ug_git_parents(checkout, commit->name);
        for (int64_t i = 0; ok && i < parents.count && move->after == commit && move->between.count == 0; i++)
            ok = strcmp(parents.items[i], move->before->name) == 0 || search_branch(q, move, parents.items[i], error);
        ug_names_free(&parents);
    }
    return ok;
}

/* What the one move that it finds leaves unexplained, on either side, is searched in turn. */
static bool search_stretch(ug_search *search, const ug_names *line, stretch whole, ug_error *error)
{
    quest q = {search, ug_steps_find(&search->steps, line->items[whole.low]),
               ug_steps_find(&search->steps, line->items[whole.high])};
    q.moved = ug_watch_moved(&search->watch, &q.before->reading, &q.after->reading, UG_MATERIAL_SHARE);
    if (q.moved.count == 0)
        return true;
    stretch s = whole;
    ug_move move = {0};
    bool ok = search->searches++ >= MOST_SEARCHES || narrow(&q, line, &s, error);
    take_stretch(&move, search, line, s);
    ok = ok && enter_merges(&q, &move, error) && search_stretch(search, line, (stretch){whole.low, s.low}, error);
    *UG_PUSH(search->moves, search->num_moves) = move;
    free(q.moved.items);
    return ok && search_stretch(search, line, (stretch){s.high, whole.high}, error);
}

bool ug_search_line(ug_search *search, const ug_names *line, ug_error *error)
{
    return search_stretch(search, line, (stretch){0, line->count - 1}, error);
}
