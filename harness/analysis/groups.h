/* Results sorted into groups by a key, in the order in which the keys first appear. */
#ifndef UG_ANALYSIS_GROUPS_H
#define UG_ANALYSIS_GROUPS_H

#include "store/records.h"

typedef struct ug_group {
    char *key;
    const ug_result **results;
    int64_t count;
} ug_group;

/* All zeros is the empty set. */
typedef struct ug_groups {
    ug_group *items;
    int64_t count;
    struct json_t *places; /* key to index: jansson's object serves as the hash table */
} ug_groups;

void ug_group_add(ug_group *group, const ug_result *result);
void ug_group_free(ug_group *group);

void ug_groups_add(ug_groups *groups, const char *key, const ug_result *result);
const ug_group *ug_groups_find(const ug_groups *groups, const char *key); /* NULL if absent */
void ug_groups_free(ug_groups *groups);

/* `key_of` gives a new string. */
ug_groups ug_group_split(const ug_group *group, char *(*key_of)(const ug_result *));

#endif
