/* The search. It only ever halves a line: the values, or commits of which each is a parent of the next. So a finding
 * rests on two neighbours that were both measured, and assumes nothing of commits that were not. */
#ifndef UG_BISECT_SEARCH_H
#define UG_BISECT_SEARCH_H

#include "bisect/steps.h"

typedef struct ug_move {
    const ug_step *before, *after;
    ug_names between;       /* those that could not be placed, or were not tried */
    const ug_step *merge;   /* that brought it into the main line, or NULL */
    bool branch_unsearched; /* `after` is a merge whose branch has no start that builds and lacks the change */
} ug_move;

static inline bool ug_move_is_exact(const ug_move *move)
{
    return move->between.count == 0 && !move->branch_unsearched;
}

typedef struct ug_search {
    ug_steps steps;
    ug_watch watch; /* the figures in which the ends differ */
    ug_move *moves; /* the oldest first */
    int64_t num_moves;
    int searches;
} ug_search;

/* A figure counts as having moved again only if it goes this share of the way between the ends. */
#define UG_MATERIAL_SHARE 0.25

/* Measures a step unless that has been done. NULL if the bisect cannot go on. */
const ug_step *ug_search_visit(ug_search *search, const char *name, ug_error *error);

/* Adds the moves along a line whose ends have been measured. */
bool ug_search_line(ug_search *search, const ug_names *line, ug_error *error);

void ug_search_announce(const ug_search *search, const char *name);
void ug_search_say(const ug_search *search, const char *format, ...) UG_PRINTF(2);

/* In summary.c. */
void ug_search_print(const ug_search *search, FILE *out);

#endif
