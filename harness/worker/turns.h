/* Processes that share a GPU take turns on it: a turn lasts from a request to a worker until its answer. */
#ifndef UG_WORKER_TURNS_H
#define UG_WORKER_TURNS_H

#include "core/base.h"

#include <signal.h>

/* Gives a descriptor for processes that are forked later, or -1. The caller closes it. */
int ug_turns_open(ug_error *error);

/* From now on this process takes turns with those that give the same `device`. Without it the rest does nothing.
 * Its workers find ULPGATE_TAKES_TURNS set, until it begins a turn that it does not share. */
void ug_turns_join(int turns, int64_t device);

/* The wait ends early once `stop`, which is optional, is set; a process that dies ends its turn. */
void ug_turn_begin(const volatile sig_atomic_t *stop);
void ug_turn_share(const volatile sig_atomic_t *stop); /* begins one that others of its kind may overlap */
void ug_turn_end(void);

/* In a turn: one note for each device, from any process to the others. Reading is false if there is none. */
enum { UG_MOST_NOTE_BYTES = 255 };
void ug_turn_write_note(const void *note, size_t bytes);
bool ug_turn_read_note(void *note, size_t bytes);

/* Lets workers have the cores before this process's oracle. Those that it starts later do not gain by that. */
void ug_turns_give_way(void);

#endif
