/* Ways to see a fault again. All give new strings. */
#ifndef UG_EXPLAIN_REPRODUCER_H
#define UG_EXPLAIN_REPRODUCER_H

#include "explain/attempt.h"

/* Saves the attempt's tensors, having made sure that `check` rejects them, and gives their path; or NULL. */
char *ug_reproducer_save(const ug_replay *replay, const ug_attempt *attempt, ug_error *error);
char *ug_reproducer_check_command(const ug_replay *replay, const ug_attempt *attempt, const char *path);

/* Runs the kernel itself, on a case of generated inputs. */
char *ug_reproducer_run_command(const ug_replay *replay, const ug_case *c);

#endif
