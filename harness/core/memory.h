#ifndef UG_CORE_MEMORY_H
#define UG_CORE_MEMORY_H

#include <stdint.h>

/* What the host can still give this process without swapping, within `ulimit -v` and its control groups' limits. */
int64_t ug_available_memory(void);

#endif
