#include "analysis/sweeps.h"

#include "analysis/figures.h"
#include "core/digest.h"

#include <assert.h>
#include <jansson.h>
#include <stdlib.h>

enum { LONGEST_LIST = 300 }; /* characters */

typedef struct fraction {
    int64_t index, count;
} fraction;

/* "2/4"; no text is the whole. The count is 0 if the text is neither. */
static fraction fraction_of(const char *text)
{
    if (!text)
        return (fraction){0, 1};
    char *slash = NULL, *end = NULL;
    const int64_t index = strtoll(text, &slash, 10);
    const int64_t count = slash != text && *slash == '/' ? strtoll(slash + 1, &end, 10) : 0;
    return end && !*end && index >= 0 && index < count ? (fraction){index, count} : (fraction){0, 0};
}

static bool is_clean(const char *commit)
{
    return commit && !strstr(commit, "-dirty");
}

/* Shards may be built apart, so a clean commit is enough. Without one, the plugin's file must be the same. */
static bool check_build(const ug_run *a, const ug_run *b, ug_error *error)
{
    if (!ug_same_text(a->commit, b->commit) || !ug_same_text(a->version, b->version))
        return ug_fail(error, "they ran ulpgate %s %s and %s %s", ug_or_empty(a->version), ug_or_empty(a->commit),
                       ug_or_empty(b->version), ug_or_empty(b->commit));
    if (!ug_same_text(a->split, b->split))
        return ug_fail(error, "they divided the suite in different ways");
    if (a->num_plugins != b->num_plugins)
        return ug_fail(error, "they loaded different plugins");
    for (int64_t i = 0; i < a->num_plugins; i++) {
        const ug_plugin_record *x = &a->plugins[i], *y = &b->plugins[i];
        const bool same_source = is_clean(x->commit) && ug_same_text(x->commit, y->commit);
        if (!ug_same_text(x->digest, y->digest) && !(same_source && ug_same_text(x->name, y->name)))
            return ug_fail(error, "the plugin %s differs", ug_or_empty(x->path));
    }
    return true;
}

static char *sweep_key(const ug_run *run, const char *suite)
{
    return ug_format("%s\n%s\n%lld\n%lld\n%d", suite, ug_or_empty(run->device), (long long)run->seed,
                     (long long)fraction_of(run->shard).count, run->shard || run->part);
}

/* The place that `key` has, which is `next` if it is new. Frees the key. */
static int64_t place_of(json_t *places, char *key, int64_t next)
{
    const json_t *seen = json_object_get(places, key);
    const int64_t place = seen ? json_integer_value(seen) : next;
    json_object_set_new_nocheck(places, key, json_integer(place));
    free(key);
    return place;
}

static void add_run(ug_sweeps *sweeps, json_t *places, const ug_run *run, int64_t row)
{
    const uint64_t text =
        ug_digest_text(ug_or_empty(run->suite_text), ug_digest_text(ug_or_empty(run->files_digest), 0));
    const int64_t place = place_of(places, sweep_key(run, ug_show_digest(text).text), sweeps->count);
    if (place == sweeps->count) {
        UG_PUSH(sweeps->items, sweeps->count)->has_namesake = false;
        const int64_t namesake = place_of(places, sweep_key(run, ug_or_empty(run->suite)), place);
        sweeps->items[place].has_namesake = sweeps->items[namesake].has_namesake = namesake != place;
    }
    assert(sweeps->items);
    ug_sweep *sweep = &sweeps->items[place];
    sweeps->of_run[row] = place;
    *UG_PUSH(sweep->runs, sweep->count) = row;
}

ug_sweeps ug_sweeps_of(const ug_records *records)
{
    ug_sweeps sweeps = {.of_run = ug_alloc((size_t)records->num_runs, sizeof(int64_t))};
    json_t *places = json_object();
    for (int64_t row = 0; row < records->num_runs; row++)
        add_run(&sweeps, places, &records->runs[row], row);
    json_decref(places);
    return sweeps;
}

bool ug_sweeps_check(const ug_sweeps *sweeps, const ug_records *records, const ug_names *sources, ug_error *error)
{
    for (int64_t row = 0; row < records->num_runs; row++) {
        const ug_run *run = &records->runs[row];
        const int64_t first = sweeps->items[sweeps->of_run[row]].runs[0];
        if (fraction_of(run->shard).count == 0 || fraction_of(run->part).count == 0)
            return ug_fail(error, "'%s' is damaged: a shard or a part is not of the form I/N", sources->items[row]);
        if ((run->shard || run->part) && !check_build(&records->runs[first], run, error))
            return ug_fail(error, "'%s' and '%s' cannot be shards of one run: %s", sources->items[first],
                           sources->items[row], error->message);
    }
    return true;
}

void ug_sweeps_free(ug_sweeps *sweeps)
{
    for (int64_t i = 0; i < sweeps->count; i++)
        free(sweeps->items[i].runs);
    free(sweeps->items);
    free(sweeps->of_run);
    *sweeps = (ug_sweeps){0};
}

void ug_append_range(char **list, int64_t first, int64_t last)
{
    if (first <= last)
        ug_append(list, ",", first == last ? "%lld" : "%lld-%lld", (long long)first, (long long)last);
}

/* What one run did of the sweep. */
typedef struct piece {
    int64_t shard;
    fraction part;
    bool complete;
} piece;

static int by_shard_and_part(const void *left, const void *right)
{
    const piece *a = left, *b = right;
    if (a->shard != b->shard)
        return a->shard < b->shard ? -1 : 1;
    if (a->part.count != b->part.count)
        return a->part.count < b->part.count ? -1 : 1;
    return (a->part.index > b->part.index) - (a->part.index < b->part.index);
}

/* Whether the sorted pieces of a shard hold every part of some division of it. */
static bool make_a_whole(const piece *pieces, int64_t count)
{
    for (int64_t i = 0, next = 0; i < count; i++) {
        if (i > 0 && pieces[i].part.count != pieces[i - 1].part.count)
            next = 0;
        next += pieces[i].complete && pieces[i].part.index == next;
        if (next == pieces[i].part.count)
            return true;
    }
    return false;
}

static void add_shards(char **text, const char *list, int64_t num_shards, const char *state)
{
    if (!list)
        return;
    const bool several = strpbrk(list, ",-") != NULL;
    char *clipped = ug_clip(list, LONGEST_LIST);
    if (num_shards == 1)
        ug_append(text, "; ", "the run is %s", state);
    else
        ug_append(text, "; ", "shard%s %s of %lld %s %s", several ? "s" : "", clipped, (long long)num_shards,
                  several ? "are" : "is", state);
    free(clipped);
}

/* A run with no filter does for any. A file from before the column `complete` is taken to be so. */
static char *gaps_under(const ug_records *records, const ug_sweep *sweep, const char *filters, bool whole)
{
    piece *pieces = ug_alloc((size_t)sweep->count, sizeof *pieces);
    const int64_t num_shards = fraction_of(records->runs[sweep->runs[0]].shard).count;
    int64_t count = 0, next = 0;
    for (int64_t i = 0; i < sweep->count; i++) {
        const ug_run *run = &records->runs[sweep->runs[i]];
        if (!run->filters || ug_same_text(run->filters, filters))
            pieces[count++] = (piece){fraction_of(run->shard).index, fraction_of(run->part), run->complete != 0};
    }
    qsort(pieces, (size_t)count, sizeof *pieces, by_shard_and_part);
    char *missing = NULL, *unfinished = NULL, *text = NULL;
    for (int64_t first = 0, end = 0; first < count; first = end) {
        const int64_t shard = pieces[first].shard;
        while (end < count && pieces[end].shard == shard)
            end++;
        ug_append_range(&missing, next, shard - 1);
        if (!make_a_whole(pieces + first, end - first))
            ug_append_range(&unfinished, shard, shard);
        next = shard + 1;
    }
    ug_append_range(&missing, next, num_shards - 1);
    if (whole)
        add_shards(&text, missing, num_shards, "missing");
    add_shards(&text, unfinished, num_shards, "unfinished");
    free(missing);
    free(unfinished);
    free(pieces);
    return text;
}

static void add_line(char **lines, const ug_run *run, const ug_sweep *sweep, const char *gaps)
{
    ug_append(lines, "\n", "%s on %s", ug_or_empty(run->suite), ug_or_empty(run->device));
    if (run->seed != 0)
        ug_append(lines, " ", "with seed %lld", (long long)run->seed);
    for (const char *glob = ug_or_empty(run->filters); *(glob += strspn(glob, "\n")); glob += strcspn(glob, "\n"))
        ug_append(lines, " ", "--filter '%.*s'", (int)strcspn(glob, "\n"), glob);
    ug_append(lines, ": ", "%s%s", gaps,
              sweep->has_namesake ? " (others ran another text of the suite, or other files of inputs)" : "");
}

/* Unless the `whole` suite is wanted, absent shards are no gap. */
static char *gaps_of(const ug_records *records, const ug_sweep *sweep, bool whole)
{
    ug_names seen = {0};
    char *lines = NULL;
    for (int64_t i = 0; i < sweep->count; i++) {
        const ug_run *run = &records->runs[sweep->runs[i]];
        if (ug_names_find(&seen, ug_or_empty(run->filters)) >= 0)
            continue;
        ug_names_add(&seen, ug_or_empty(run->filters));
        char *gaps = gaps_under(records, sweep, run->filters, whole);
        if (gaps)
            add_line(&lines, run, sweep, gaps);
        free(gaps);
    }
    ug_names_free(&seen);
    return lines;
}

char *ug_sweep_gaps(const ug_records *records, const ug_sweep *sweep)
{
    return gaps_of(records, sweep, true);
}

static bool has_several_shards(const ug_records *records, const ug_sweep *sweep)
{
    for (int64_t i = 1; i < sweep->count; i++)
        if (!ug_same_text(records->runs[sweep->runs[i]].shard, records->runs[sweep->runs[0]].shard))
            return true;
    return false;
}

char *ug_gaps_behind(const ug_records *records, const ug_group *shown)
{
    ug_sweeps sweeps = ug_sweeps_of(records);
    bool *is_shown = ug_alloc((size_t)sweeps.count, sizeof *is_shown);
    for (int64_t i = 0; i < shown->count; i++)
        is_shown[sweeps.of_run[shown->results[i]->run]] = true;
    char *lines = NULL;
    for (int64_t s = 0; s < sweeps.count; s++) {
        const ug_sweep *sweep = &sweeps.items[s];
        char *gaps = is_shown[s] ? gaps_of(records, sweep, has_several_shards(records, sweep)) : NULL;
        if (gaps)
            ug_append(&lines, "\n", "%s", gaps);
        free(gaps);
    }
    free(is_shown);
    ug_sweeps_free(&sweeps);
    return lines;
}
