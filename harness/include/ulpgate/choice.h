/* For a reference that must say whether a kernel's discrete choice is legal, as a router's is. Values may be used in a
 * stage of ug_plain_stage, which runs once and may write its findings to its context. */
#ifndef ULPGATE_CHOICE_H
#define ULPGATE_CHOICE_H

#include <ulpgate/bits.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An exact value, and the least and most that an honest kernel may hold for it. A void one has no bounds. */
typedef struct ug_interval {
    double value, low, high;
} ug_interval;

/* One for each element of x's first row. They last as long as x. */
ug_interval *ug_intervals(ug_ref *r, ug_val x);

/* Zeroed memory for plain C. It lasts as long as a value would. */
void *ug_room(ug_ref *r, int64_t count, size_t size);

#ifdef __cplusplus
}
#endif
#endif
