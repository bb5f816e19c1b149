/* Where a tensor's marked elements lie. Both functions give new strings, and need at least one mark. */
#ifndef UG_EXPLAIN_LAYOUT_H
#define UG_EXPLAIN_LAYOUT_H

#include "explain/marks.h"

/* "the last tile: columns 992 to 999 ...". `axes` names the tensor's axes, for those that are no row or column. */
char *ug_layout_words(const ug_marks *marks, const ug_sampled *sample, const ug_tensor *shape, const ug_names *axes);

/* Lines of cells, with the tensor as a matrix, then a key. */
char *ug_layout_map(const ug_marks *marks, const ug_sampled *sample, const ug_tensor *shape);

#endif
