#include "cluster/merge.h"

#include "analysis/figures.h"
#include "analysis/runs.h"
#include "cli/command.h"
#include "store/store.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static const cli_option options[] = {
    {"output", "OUT.h5", "the file to write; it may be one of those that are read", 'o'},
    {"partial", NULL, "write it even if shards are missing or unfinished"},
    {0},
};

static bool read_file(const char *path, ug_records *all, ug_names *sources, ug_error *error)
{
    ug_records records;
    if (!ug_store_read(path, &records, error)) {
        char *journal = ug_format("%s.journal", path);
        if (access(journal, F_OK) == 0)
            ug_fail(error, "%s; its run is going on or was killed, and `run --resume` finishes it", error->message);
        free(journal);
        return false;
    }
    for (int64_t i = 0; i < records.num_runs; i++)
        ug_names_add(sources, path);
    ug_records_join(all, &records);
    return true;
}

static int run(const cli_args *args, ug_error *error)
{
    const char *output = cli_text(args, "output", NULL);
    ug_records all = {0};
    ug_names sources = {0};
    ug_merge_notes notes = {0};
    bool ok = output || ug_fail(error, "merge needs -o OUT.h5");
    ug_journal *journal = ok ? ug_journal_open(output, NULL, error) : NULL;
    ok = journal != NULL;
    for (int64_t i = 0; ok && i < args->words.count; i++)
        ok = read_file(args->words.items[i], &all, &sources, error);
    ok = ok && ug_merge(&all, &sources, &notes, error);
    if (ok && notes.gaps && !cli_text(args, "partial", NULL))
        ok = ug_fail(error, "%s\nNothing was written; --partial merges what there is.", notes.gaps);
    ok = ok && ug_journal_commit(journal, &all, error);
    if (ok && notes.gaps)
        fprintf(stderr, "%s\n", notes.gaps);
    if (ok && notes.stale > 0)
        fprintf(stderr, "A `known` mark is stale, which fails %lld result%s; see the report.\n", (long long)notes.stale,
                ug_plural(notes.stale));
    if (ok)
        printf("%s: %lld result%s of %lld run%s; %lld repeat%s left out\n", output, (long long)all.num_results,
               ug_plural(all.num_results), (long long)all.num_runs, ug_plural(all.num_runs), (long long)notes.repeats,
               ug_plural(notes.repeats));
    ug_journal_close(journal);
    free(notes.gaps);
    ug_names_free(&sources);
    ug_records_free(&all);
    return !ok ? EXIT_USAGE : notes.stale > 0 ? EXIT_FAILED : EXIT_PASSED;
}

const cli_command cli_merge = {
    "merge",
    "Join the files of shards and devices into one",
    "RUN.h5...",
    1,
    INT_MAX,
    options,
    "It exits 2 and writes nothing if results conflict or shards are missing. The verdicts that it is given do not\n"
    "change its status; it exits 1 only if the shards together show that a `known` mark is stale.",
    run,
};
