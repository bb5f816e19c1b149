#include "cluster/pieces.h"

#include "analysis/runs.h"
#include "store/store.h"

#include <stdlib.h>
#include <unistd.h>

static bool has_journal(const char *path)
{
    char *journal = ug_format("%s.journal", path);
    const bool found = access(journal, F_OK) == 0;
    free(journal);
    return found;
}

bool ug_piece_exists(const char *path)
{
    return has_journal(path) || access(path, F_OK) == 0;
}

bool ug_piece_read(const char *path, ug_records *records, ug_error *error)
{
    *records = (ug_records){0};
    if (!has_journal(path))
        return access(path, F_OK) != 0 || ug_store_read(path, records, error);
    ug_journal *journal = ug_journal_open(path, records, error);
    const bool ok = journal != NULL;
    ug_journal_close(journal);
    return ok;
}

bool ug_piece_is_complete(const ug_records *records)
{
    return records->num_runs > 0 && records->runs[records->num_runs - 1].complete == 1;
}

void ug_piece_remove(const char *path)
{
    char *journal = ug_format("%s.journal", path);
    unlink(journal);
    unlink(path);
    free(journal);
}

bool ug_pieces_merge(const ug_names *paths, ug_records *records, ug_merge_notes *notes, ug_error *error)
{
    ug_names sources = {0};
    bool ok = true;
    *records = (ug_records){0};
    *notes = (ug_merge_notes){0};
    for (int64_t i = 0; ok && i < paths->count; i++) {
        ug_records piece;
        ok = ug_piece_read(paths->items[i], &piece, error);
        for (int64_t r = 0; r < piece.num_runs; r++)
            ug_names_add(&sources, paths->items[i]);
        ug_records_join(records, &piece);
    }
    ok = ok && ug_merge(records, &sources, notes, error);
    if (!ok)
        ug_records_free(records);
    ug_names_free(&sources);
    return ok;
}
