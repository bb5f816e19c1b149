/* Markdown that fits in a GitHub comment. It is a list of parts, each a head, items and a foot. If not all fit, parts
 * take room in the order of their ranks, and a last line counts the items that were left out. */
#ifndef UG_ANALYSIS_COMMENT_H
#define UG_ANALYSIS_COMMENT_H

#include "analysis/markdown.h"

/* GitHub takes 65536 characters. This counts bytes, and leaves room for a few words of the user's own. */
enum { UG_COMMENT_BYTES = 64000 };

typedef struct ug_part {
    int rank;          /* the lowest is kept first */
    const char *noun;  /* of its items, in the plural: "failures". Not copied. */
    char *head, *foot; /* shown if an item is */
    ug_names items;
    size_t most_bytes; /* 0 for no limit of its own */
    bool follows;      /* it is under the heading of the part before it, and goes if that has gone */
    int64_t omitted;   /* items that the caller left out itself, to be counted with the others */
} ug_part;

/* All zeros is an empty one. */
typedef struct ug_comment {
    ug_part *parts;
    int64_t num_parts;
} ug_comment;

/* The part is good until the next is added. Heads and items are Markdown, and end in a newline. */
ug_part *ug_comment_part(ug_comment *comment, int rank, const char *noun, const char *head_format, ...) UG_PRINTF(4);
void ug_part_add(ug_part *part, const char *format, ...) UG_PRINTF(2);

/* Takes a table, whose rows become the items. */
void ug_part_table(ug_part *part, ug_sheet *sheet);

/* Folds a finished part away under a summary, which is raw text. */
void ug_part_fold(ug_part *part, const char *summary);

/* Prints it and frees it. `elsewhere` is a sentence that says where to find what was left out. */
void ug_comment_finish(ug_comment *comment, const char *elsewhere, FILE *out);

#endif
