/* What moved from one run to another, and whether it passes the gate. docs/compare.md has the rules. */
#ifndef UG_ANALYSIS_COMPARE_H
#define UG_ANALYSIS_COMPARE_H

#include "store/records.h"

#include <stdio.h>

/* In the order of their weight. */
typedef enum ug_aspect {
    UG_OF_VERDICT,
    UG_OF_PRESENCE,
    UG_OF_CONTRACT,
    UG_OF_ERROR,
    UG_OF_TIME,
    UG_OF_MEMORY,
    UG_OF_BITS,
    UG_NUM_ASPECTS
} ug_aspect;

typedef enum ug_effect { UG_BLOCKS, UG_WORSE, UG_BETTER, UG_NEUTRAL, UG_NUM_EFFECTS } ug_effect;

const char *ug_aspect_name(ug_aspect aspect);
const char *ug_effect_name(ug_effect effect);

typedef struct ug_gate {
    bool on[UG_NUM_ASPECTS];
} ug_gate;

/* The default gate and the aspects that the lists name, each as "error,bits". */
bool ug_gate_parse(const ug_names *lists, ug_gate *gate, ug_error *error);

typedef struct ug_change {
    ug_aspect aspect;
    ug_effect effect;
    double size;          /* ranks the changes of one aspect */
    double before, after; /* NaN where it is no figure */
    char *words;
    const ug_result *result; /* the new one, unless it has gone */
} ug_change;

/* Why a part of a pair was left out or only advises. */
typedef enum ug_caveat {
    UG_OTHER_INPUTS,
    UG_OTHER_DEVICE,
    UG_OTHER_TIMER,
    UG_UNPAIRED,
    UG_OTHER_OLD_BUILD,
    UG_NUM_CAVEATS
} ug_caveat;

/* One result in both runs. Either may be NULL. */
typedef struct ug_pair {
    const ug_result *base, *next;
    const ug_run *base_run, *next_run;
    bool compared[UG_NUM_ASPECTS]; /* so that it could have failed the gate */
    bool caveats[UG_NUM_CAVEATS];
    bool blocks;
    ug_change *changes;
    int64_t num_changes;
} ug_pair;

static inline const ug_result *ug_pair_result(const ug_pair *pair)
{
    return pair->next ? pair->next : pair->base;
}

typedef struct ug_difference {
    char *what, *base, *next;
} ug_difference;

/* It points into both records. */
typedef struct ug_comparison {
    ug_gate gate;
    ug_pair *pairs;
    int64_t num_pairs, num_blocking;
    int64_t num_compared[UG_NUM_ASPECTS];
    const ug_change **ranked; /* every pair's, the weightiest first */
    int64_t num_changes;
    ug_difference *differences; /* between the two environments */
    int64_t num_differences;
    ug_names notes;
} ug_comparison;

/* `filters` are globs on ids; none keeps all. */
ug_comparison ug_compare(const ug_records *base, const ug_records *next, ug_gate gate, const ug_names *filters);
void ug_comparison_free(ug_comparison *comparison);

/* Fails if the gate lets it through only because something that was asked for could not be compared at all. */
bool ug_comparison_is_telling(const ug_comparison *comparison, ug_error *error);

bool ug_comparison_print(FILE *out, const ug_comparison *comparison, const char *format, ug_error *error);

/* The parts of ug_compare. */
void ug_weigh_pair(ug_pair *pair, ug_gate gate);
void ug_compare_environments(ug_comparison *comparison, const ug_records *base, const ug_records *next);

#endif
