#include "bisect/watch.h"

#include "analysis/figures.h"
#include "store/store.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool ug_reading_load(ug_reading *reading, const char *path, ug_error *error)
{
    if (!ug_store_read(path, &reading->records, error))
        return false;
    for (int64_t i = 0; i < reading->records.num_results; i++)
        ug_groups_add(&reading->by_id, ug_or_empty(reading->records.results[i].id), &reading->records.results[i]);
    return true;
}

void ug_reading_free(ug_reading *reading)
{
    ug_groups_free(&reading->by_id);
    ug_records_free(&reading->records);
    *reading = (ug_reading){0};
}

ug_figure ug_figure_at(const ug_reading *reading, const ug_item *item)
{
    const ug_group *group = ug_groups_find(&reading->by_id, item->id);
    const ug_result *result = group ? group->results[0] : NULL;
    for (int64_t i = 0; result && item->tensor && i < result->num_outputs; i++)
        if (strcmp(ug_or_empty(result->outputs[i].tensor), item->tensor) == 0)
            return (ug_figure){result, &result->outputs[i]};
    return (ug_figure){result, NULL};
}

static void add_item(ug_watch *watch, ug_item item, const ug_reading *good, const ug_reading *bad)
{
    const ug_figure a = ug_figure_at(good, &item), b = ug_figure_at(bad, &item);
    if (watch->metric->exists(a) && watch->metric->exists(b)) {
        item.gap = watch->metric->distance(a, b);
        *UG_PUSH(watch->items, watch->count) = item;
    }
}

ug_watch ug_watch_ends(const ug_metric *metric, const ug_reading *good, const ug_reading *bad)
{
    ug_watch watch = {metric};
    for (const ug_group *group = good->by_id.items; group < good->by_id.items + good->by_id.count; group++) {
        const ug_result *result = group->results[0];
        if (!metric->of_outputs)
            add_item(&watch, (ug_item){group->key}, good, bad);
        for (int64_t i = 0; metric->of_outputs && i < result->num_outputs; i++)
            add_item(&watch, (ug_item){group->key, ug_or_empty(result->outputs[i].tensor)}, good, bad);
    }
    for (const ug_group *group = bad->by_id.items; group < bad->by_id.items + bad->by_id.count; group++)
        if (!metric->of_outputs && !ug_groups_find(&good->by_id, group->key))
            add_item(&watch, (ug_item){group->key}, good, bad);
    return watch;
}

ug_watch ug_watch_moved(const ug_watch *watch, const ug_reading *a, const ug_reading *b, double least_share)
{
    const ug_metric *metric = watch->metric;
    ug_watch moved = {metric};
    for (int64_t i = 0; i < watch->count; i++) {
        const ug_item *item = &watch->items[i];
        const ug_figure x = ug_figure_at(a, item), y = ug_figure_at(b, item);
        if (metric->exists(x) && metric->exists(y) && metric->differ(x, y) &&
            metric->distance(x, y) >= least_share * item->gap)
            *UG_PUSH(moved.items, moved.count) = *item;
    }
    return moved;
}

static ug_side vote(const ug_metric *metric, ug_figure figure, ug_figure before, ug_figure after)
{
    if (!metric->exists(figure) || (metric->undecided && metric->undecided(figure, before, after)))
        return UG_UNCLEAR;
    if (metric->differ(figure, before) != metric->differ(figure, after))
        return metric->differ(figure, before) ? UG_AFTER : UG_BEFORE;
    return metric->distance(figure, after) < metric->distance(before, after) / 2 ? UG_AFTER : UG_BEFORE;
}

ug_side ug_side_of(const ug_watch *watch, const ug_reading *reading, const ug_reading *before, const ug_reading *after)
{
    int64_t votes[UG_AFTER + 1] = {0};
    for (int64_t i = 0; i < watch->count; i++) {
        const ug_item *item = &watch->items[i];
        votes[vote(watch->metric, ug_figure_at(reading, item), ug_figure_at(before, item),
                   ug_figure_at(after, item))]++;
    }
    return 2 * votes[UG_AFTER] >= watch->count   ? UG_AFTER
           : 2 * votes[UG_BEFORE] > watch->count ? UG_BEFORE
                                                 : UG_UNCLEAR;
}
