#include "cluster/campaign.h"

#include "bisect/process.h"
#include "cluster/slurm.h"
#include "core/digest.h"
#include "core/paths.h"
#include "run/provenance.h"
#include "store/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MERGED "merged"
enum { LAST_WORDS_BYTES = 600 };

static bool make_folder(const char *path, ug_error *error)
{
    return mkdir(path, 0777) == 0 || errno == EEXIST || ug_fail_errno(error, "make", path);
}

/* A new string, less the last newline. It is empty if there is no such file. */
static char *tail_of(const char *path, int64_t most_bytes)
{
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return ug_copy("");
    char *text = ug_read_tail(file, 0, most_bytes);
    close(file);
    return text;
}

static bool add_array(ug_campaign *c, const char *partition, int64_t num_shards, ug_error *error)
{
    ug_job_array *array = UG_PUSH(c->arrays, c->num_arrays);
    array->words = ug_names_split(partition);
    const char *name = array->words.count > 0 ? array->words.items[0] : "";
    if (!*name || *name == '-' || strpbrk(name, "/,") || strchr(partition, '\n'))
        return ug_fail(error, "--partition takes the name of a partition, not '%s'", partition);
    array->folder = ug_format("%s/%lld-%s", c->folder, (long long)c->num_arrays - 1, name);
    array->name = ug_format("ulpgate-%s", ug_show_digest(ug_digest_text(array->folder, 0)).text);
    ug_append(&c->names, ",", "%s", array->name);
    for (int64_t i = 0; i < num_shards; i++)
        *UG_PUSH(c->paths.items, c->paths.count) = ug_format("%s/%lld.h5", array->folder, (long long)i);
    return true;
}

/* It takes the array's folder. It has all that decides the results, so a resumption compares it. */
static char *script_text(const ug_campaign *c, const ug_submission *s, const char *directory)
{
    char *text = ug_copy("#!/bin/sh\n# Partitions:");
    for (int64_t i = 0; i < c->num_arrays; i++)
        ug_append(&text, " ", "%s", c->arrays[i].words.items[0]);
    ug_append(&text, "\n", "cd");
    ug_append_argument(&text, directory);
    ug_append(&text, " ", "|| exit 2\nexec %s --shard \"$SLURM_ARRAY_TASK_ID/%lld\" --resume", s->command,
              (long long)s->num_shards);
    ug_append(&text, " ", "-o \"$1/$SLURM_ARRAY_TASK_ID.h5\" >/dev/null");
    return text;
}

/* Those of any earlier submission, whatever its partitions and shards were. */
static ug_names files_of_shards(const ug_campaign *c, const char *pattern)
{
    ug_names folders = ug_matching_paths(c->folder, "[0-9]*-*"), all = {0};
    for (int64_t i = 0; i < folders.count; i++) {
        ug_names files = ug_matching_paths(folders.items[i], pattern);
        for (int64_t f = 0; f < files.count; f++)
            ug_names_add(&all, files.items[f]);
        ug_names_free(&files);
    }
    ug_names_free(&folders);
    return all;
}

/* `marker` exists if the files that are there were merged. */
static bool find_unfinished(const ug_campaign *c, const char *marker, bool *unfinished, ug_error *error)
{
    ug_slurm_task *tasks = NULL;
    int64_t count = 0;
    ug_names files = files_of_shards(c, "[0-9]*.h5*");
    const bool ok = ug_slurm_list(c->names, &tasks, &count, error);
    *unfinished = files.count > 0 && access(marker, F_OK) != 0;
    for (int64_t i = 0; i < count; i++)
        *unfinished |= !tasks[i].over;
    ug_names_free(&files);
    free(tasks);
    return ok;
}

static bool start_anew(const ug_campaign *c, const char *text, ug_error *error)
{
    ug_names files = files_of_shards(c, "[0-9]*.[hl][5o]*"); /* .h5, its journal, and .log */
    bool ok = true;
    for (int64_t i = 0; ok && i < files.count; i++)
        ok = unlink(files.items[i]) == 0 || ug_fail_errno(error, "remove", files.items[i]);
    char *lines = ug_format("%s\n", text);
    ok = ok && ug_file_replace(c->script, lines, strlen(lines), error);
    free(lines);
    ug_names_free(&files);
    return ok;
}

static bool claim(const ug_campaign *c, const ug_submission *s, const char *text, ug_error *error)
{
    char *earlier = tail_of(c->script, INT64_MAX), *marker = ug_format("%s/" MERGED, c->folder);
    bool unfinished = false, ok = find_unfinished(c, marker, &unfinished, error);
    if (ok && s->resume && *earlier)
        ok = strcmp(earlier, text) == 0 ||
             ug_fail(error, "cannot resume %s: it had other options or partitions, which %s shows", s->output,
                     c->script);
    else if (ok && unfinished)
        ok = ug_fail(error,
                     "'%s' holds an unfinished submission; add --resume to go on, or remove it and cancel its jobs",
                     c->folder);
    else if (ok)
        ok = start_anew(c, text, error) &&
             (unlink(marker) == 0 || errno == ENOENT || ug_fail_errno(error, "remove", marker));
    for (int64_t i = 0; ok && i < c->num_arrays; i++)
        ok = make_folder(c->arrays[i].folder, error);
    free(earlier);
    free(marker);
    return ok;
}

static bool lay_out(ug_campaign *c, const ug_submission *s, const char *directory, ug_error *error)
{
    if (strchr(c->folder, '\\'))
        return ug_fail(error, "Slurm cannot name logs in '%s', which has a backslash", c->folder);
    for (int64_t i = 0; i < s->partitions->count; i++)
        if (!add_array(c, s->partitions->items[i], s->num_shards, error))
            return false;
    c->script = ug_format("%s/job.sh", c->folder);
    char *text = script_text(c, s, directory);
    const bool ok = claim(c, s, text, error);
    free(text);
    return ok;
}

bool ug_campaign_open(ug_campaign *c, const ug_submission *s, ug_error *error)
{
    char *folder = ug_format("%s.shards", s->output), *directory = getcwd(NULL, 0);
    *c = (ug_campaign){0};
    bool ok = make_folder(folder, error);
    if (ok) {
        c->folder = realpath(folder, NULL);
        ok = c->folder && directory ? lay_out(c, s, directory, error) : ug_fail_errno(error, "find", folder);
    }
    if (!ok)
        rmdir(folder); /* only if it is empty */
    free(folder);
    free(directory);
    return ok;
}

void ug_campaign_close(ug_campaign *c)
{
    for (int64_t i = 0; i < c->num_arrays; i++) {
        ug_names_free(&c->arrays[i].words);
        free(c->arrays[i].folder);
        free(c->arrays[i].name);
    }
    ug_names_free(&c->paths);
    free(c->arrays);
    free(c->names);
    free(c->script);
    free(c->folder);
    *c = (ug_campaign){0};
}

bool ug_campaign_mark_merged(const ug_campaign *c, ug_error *error)
{
    char *marker = ug_format("%s/" MERGED, c->folder);
    const bool ok = ug_file_replace(marker, "", 0, error);
    free(marker);
    return ok;
}

char *ug_campaign_last_words(const ug_job_array *array, int64_t shard)
{
    char *log = ug_format("%s/%lld.log", array->folder, (long long)shard), *tail = tail_of(log, LAST_WORDS_BYTES);
    char *words = *tail ? ug_format("%s ends:\n%s", log, tail) : ug_format("%s is empty or was never made", log);
    free(tail);
    free(log);
    return words;
}
