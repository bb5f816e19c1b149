/* Runs other programs so that none of them outlives a bisect, however that ends. */
#ifndef UG_BISECT_PROCESS_H
#define UG_BISECT_PROCESS_H

#include "core/base.h"

/* Forks, and returns only in the child; the parent waits and leaves with the child's status. The child has a session
 * of its own, and takes the parent's death as an interruption, so it can clean up even after a SIGKILL. Call it before
 * the rest. */
bool ug_become_keeper(ug_error *error);
bool ug_interrupted(void);

/* Runs `words`, which end with NULL, in `folder`, with its output going to two descriptors. Then kills whatever it
 * left running. Gives a status as a shell would. */
int ug_execute(const char *folder, const char *const *words, int out, int err);

/* What it printed, less the last newline, as a new string. If it fails: NULL, with what it said on stderr. */
char *ug_output_of(const char *folder, const char *const *words, ug_error *error);
bool ug_succeeds(const char *folder, const char *const *words, ug_error *error);

#define UG_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A new string: the whole lines among a file's last bytes from `start` on, less the last newline. */
char *ug_read_tail(int file, int64_t start, int64_t most_bytes);

#endif
