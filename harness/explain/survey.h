/* A pass of the oracle that finds, for each output, which elements are in trouble, the worst of them, and the kind. */
#ifndef UG_EXPLAIN_SURVEY_H
#define UG_EXPLAIN_SURVEY_H

#include "explain/kind.h"
#include "explain/marks.h"

/* In rising order. Only the elements with an output's worst trouble are marked. */
typedef enum ug_trouble { UG_NO_TROUBLE, UG_VOID_ELEMENTS, UG_TOO_WIDE, UG_OUTSIDE_BUDGET } ug_trouble;

enum { UG_WORST_KEPT = 5, UG_FAR_DEVIATIONS = 2 /* from which an error is marked, where the spread is too wide */ };

typedef struct ug_suspect {
    int64_t index;
    double stored, exact, budget;
    double badness; /* the budget used; for UG_TOO_WIDE, deviations */
} ug_suspect;

typedef struct ug_finding {
    ug_tensor shape; /* with no data */
    ug_score score;  /* it has no elements if this is no output that was judged */
    ug_trouble trouble;
    ug_marks marks;
    ug_sampled sample;
    ug_suspect worst[UG_WORST_KEPT];
    int num_worst;
    ug_kind kind; /* for UG_TOO_WIDE and UG_OUTSIDE_BUDGET */
} ug_finding;

/* All zeros is an empty one. */
typedef struct ug_survey {
    ug_finding findings[UG_MAX_TENSORS];
    int chief; /* the first output with the worst trouble; if there is a choice, one whose kind is clear */
} ug_survey;

/* What the outputs' buffers held before the launch. */
typedef struct ug_history {
    bool poisoned;
    const int *home; /* as in ug_entry; NULL if nothing is in place */
} ug_history;

/* The candidate has been judged. The caller frees the survey, whatever is returned. */
bool ug_survey_take(ug_survey *survey, const ug_trial *trial, const ug_candidate *candidate, ug_history history,
                    ug_error *error);
void ug_survey_free(ug_survey *survey);

#endif
