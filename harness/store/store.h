/* Records on disk. While a run lasts, finished results go to OUT.journal; OUT itself appears whole or not at all. */
#ifndef UG_STORE_STORE_H
#define UG_STORE_STORE_H

#include "store/records.h"

enum { UG_FORMAT_VERSION = 1 };

/* Writes under another name, syncs and renames. On failure an existing file stays as it was. */
bool ug_store_write(const char *path, const ug_records *records, ug_error *error);
bool ug_store_read(const char *path, ug_records *records, ug_error *error);

const char *ug_hdf5_version(void);

typedef struct ug_journal ug_journal;

/* Locks the journal of the HDF5 file `path`, so a bad path or a second run on it fails here, before any work.
 *
 * With `resumed` NULL it starts anew, but refuses to wipe a journal that holds results. Otherwise `resumed` receives
 * the runs and results so far: the journal's if there is one, else those of `path` if it exists (which it then copies
 * to the journal), else none. */
ug_journal *ug_journal_open(const char *path, ug_records *resumed, ug_error *error);

/* Each is one write of one line. A result's `run` counts the runs added before, resumed ones included. */
bool ug_journal_add_run(ug_journal *journal, const ug_run *run, ug_error *error);
bool ug_journal_add_result(ug_journal *journal, const ug_result *result, ug_error *error);

/* Writes `records` as the HDF5 file, and only then removes the journal. */
bool ug_journal_commit(ug_journal *journal, const ug_records *records, ug_error *error);

/* Unlocks and frees. A journal that was not committed stays on disk if it holds a result that the HDF5 file
 * lacks. Safe on NULL. */
void ug_journal_close(ug_journal *journal);

#endif
