#include "analysis/groups.h"

#include <jansson.h>
#include <stdlib.h>

void ug_group_add(ug_group *group, const ug_result *result)
{
    group->results = ug_grow(group->results, group->count, sizeof(const ug_result *));
    group->results[group->count++] = result;
}

void ug_group_free(ug_group *group)
{
    free(group->key);
    free(group->results);
    *group = (ug_group){0};
}

const ug_group *ug_groups_find(const ug_groups *groups, const char *key)
{
    const json_t *place = json_object_get(groups->places, key);
    return place ? &groups->items[json_integer_value(place)] : NULL;
}

void ug_groups_add(ug_groups *groups, const char *key, const ug_result *result)
{
    if (!groups->places)
        groups->places = json_object();
    const ug_group *found = ug_groups_find(groups, key);
    const int64_t place = found ? found - groups->items : groups->count;
    if (!found) {
        json_object_set_new_nocheck(groups->places, key, json_integer(place));
        UG_PUSH(groups->items, groups->count)->key = ug_copy(key);
    }
    ug_group_add(&groups->items[place], result);
}

void ug_groups_free(ug_groups *groups)
{
    for (int64_t i = 0; i < groups->count; i++)
        ug_group_free(&groups->items[i]);
    free(groups->items);
    json_decref(groups->places);
    *groups = (ug_groups){0};
}

ug_groups ug_group_split(const ug_group *group, char *(*key_of)(const ug_result *))
{
    ug_groups groups = {0};
    for (int64_t i = 0; i < group->count; i++) {
        char *key = key_of(group->results[i]);
        ug_groups_add(&groups, key, group->results[i]);
        free(key);
    }
    return groups;
}
