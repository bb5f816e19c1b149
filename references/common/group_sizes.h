/* The `group_sizes` of a grouped product: the check, the starts, and the ways in which patterns share out the rows. */
#ifndef REFERENCES_GROUP_SIZES_H
#define REFERENCES_GROUP_SIZES_H

#include <ulpgate/products.h>

bool check_group_sizes(const ug_tensor *sizes, int64_t rows, ug_error *error);

/* Of sizes that have passed that check. The caller frees the starts. */
int64_t *group_starts(const ug_tensor *sizes);
int64_t count_nonempty(const ug_tensor *sizes);

typedef enum sharing {
    NEAR_MEAN, /* as if each row chose a group at random, so that two seeds give different sizes */
    BALANCED,
    SKEWED,       /* in a seeded order, the i-th group has a share of 1 / i */
    MOSTLY_EMPTY, /* one group in eight has rows */
    ONE_TAKES_ALL,
    RAGGED /* empty groups first, last and adjacent; one row; a tile, and one more or less */
} sharing;

/* Each size is a multiple of `unit`, which divides `rows`. */
typedef struct grouped_rows {
    ug_inputs *in;
    int sizes;
    int64_t rows, unit;
} grouped_rows;

void share_rows(grouped_rows of, sharing how);

/* Sets the bits of whole rows in every second group that has any, and of a weight in those and in the empty groups. */
void spoil_rows(grouped_rows of, int tensor, uint64_t bits);
void spoil_weights(grouped_rows of, int tensor, uint64_t bits);

// clang-format off
#define SIZE_PATTERNS(normal, balanced, skewed, mostly_empty, one_takes_all) \
    {"normal", "operands of mean 0; each row is in a random group", normal, true}, \
    {"balanced", "normal, in groups of one size", balanced, true}, \
    {"skewed", "normal; the i-th largest group has a share of 1 / i", skewed, true}, \
    {"mostly_empty", "normal; one group in eight has rows", mostly_empty, true}, \
    {"one_takes_all", "normal; one group has all the rows", one_takes_all, true}
// clang-format on

#endif
