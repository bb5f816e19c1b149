/* The journal: JSON lines, each added by one write, so that a kill can tear only the last.
 *
 * The first line is a header. It counts the runs and results that were copied from the HDF5 file, which tells a copy
 * that was cut short from a whole one, and tells which results exist nowhere else. */
#include "store/file.h"
#include "store/json.h"
#include "store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

struct ug_journal {
    char *output; /* the HDF5 file */
    char *path;
    int fd;
    off_t size;    /* up to the end of the last whole line */
    bool precious; /* it holds, or may hold, what the HDF5 file lacks */
    bool removed;  /* the name may be another run's by now */
};

/* What a journal on disk holds. */
typedef struct contents {
    ug_records records;
    int64_t copied_runs, copied_results;
} contents;

static bool is_still_at(int fd, const char *path)
{
    struct stat opened, named;
    return fstat(fd, &opened) == 0 && stat(path, &named) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

static bool lock(ug_journal *journal, ug_error *error)
{
    for (;;) {
        const int fd = open(journal->path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
        if (fd < 0)
            return ug_fail_errno(error, "write", journal->output);
        /* Any other failure means that the file system has no locks, which is no reason to refuse the run. */
        if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
            close(fd);
            return ug_fail(error, "another run is writing '%s'", journal->output);
        }
        if (is_still_at(fd, journal->path)) {
            journal->fd = fd;
            return true;
        }
        close(fd); /* its last holder removed it between our open and our lock */
    }
}

/* Takes over `object`. */
static bool append(ug_journal *journal, json_t *object, ug_error *error)
{
    char *text = json_dumps(object, JSON_COMPACT);
    json_decref(object);
    if (!text)
        return ug_fail(error, "cannot write '%s': out of memory", journal->path);
    char *line = ug_format("%s\n", text);
    const size_t size = strlen(line);
    const bool ok = ug_file_write_all(journal->fd, line, size) || ug_fail_errno(error, "write", journal->path);
    free(line);
    free(text);
    if (ok)
        journal->size += (off_t)size;
    else if (ftruncate(journal->fd, journal->size) != 0) /* a later line must not follow half of this one */
        ug_fail(error, "%s; its last line is torn", error->message);
    return ok;
}

static bool append_record(ug_journal *journal, const ug_table *table, const void *record, ug_error *error)
{
    return append(journal, json_pack("{so}", table->row_name, ug_record_to_json(table, record, NULL)), error);
}

static bool parse_header(contents *found, json_t *line, ug_error *error)
{
    json_int_t version = 0, runs = 0, results = 0;
    if (json_unpack(line, "{sI s?I s?I}", "format_version", &version, "copied_runs", &runs, "copied_results", &results))
        return ug_fail(error, "it is not the header of a journal");
    if (version > UG_FORMAT_VERSION)
        return ug_fail(error, "format version %lld needs a newer ulpgate", (long long)version);
    found->copied_runs = runs;
    found->copied_results = results;
    return true;
}

static bool parse_record(contents *found, const json_t *line, ug_error *error)
{
    for (int l = 0; l < ug_records_table.num_lists; l++) {
        const ug_list *list = &ug_records_table.lists[l];
        const json_t *object = json_object_get(line, list->table->row_name);
        if (object)
            return ug_record_from_json(list->table, ug_list_push(list, &found->records), object, error);
    }
    return ug_fail(error, "it is neither a run nor a result");
}

static bool parse_line(contents *found, const char *text, size_t length, bool is_first, ug_error *error)
{
    json_error_t syntax;
    json_t *line = json_loadb(text, length, 0, &syntax);
    if (!line)
        return ug_fail(error, "%s", syntax.text);
    const bool ok = is_first ? parse_header(found, line, error) : parse_record(found, line, error);
    json_decref(line);
    return ok;
}

static bool load(ug_journal *journal, contents *found, ug_error *error)
{
    FILE *file = fopen(journal->path, "re");
    if (!file)
        return ug_fail_errno(error, "read", journal->path);
    char *text = NULL;
    size_t capacity = 0;
    bool ok = true;
    for (long long number = 1; ok; number++) {
        const ssize_t length = getline(&text, &capacity, file);
        if (length <= 0 || text[length - 1] != '\n')
            break;
        ok = parse_line(found, text, (size_t)length, number == 1, error) ||
             ug_fail(error, "cannot use '%s': line %lld: %s; mend or remove the file", journal->path, number,
                     error->message);
        journal->size += length;
    }
    if (ok && !feof(file))
        ok = ug_fail_errno(error, "read", journal->path);
    free(text);
    fclose(file);
    return ok && (ug_records_check(&found->records, error) ||
                  ug_fail(error, "cannot use '%s': %s; mend or remove the file", journal->path, error->message));
}

static bool cut_to(ug_journal *journal, off_t size, ug_error *error)
{
    journal->size = size;
    return ftruncate(journal->fd, size) == 0 || ug_fail_errno(error, "write", journal->path);
}

static bool start_with(ug_journal *journal, const ug_records *copied, ug_error *error)
{
    bool ok = cut_to(journal, 0, error) &&
              append(journal,
                     json_pack("{si sI sI}", "format_version", UG_FORMAT_VERSION, "copied_runs",
                               (json_int_t)copied->num_runs, "copied_results", (json_int_t)copied->num_results),
                     error);
    for (int64_t i = 0; ok && i < copied->num_runs; i++)
        ok = append_record(journal, &ug_runs_table, &copied->runs[i], error);
    for (int64_t i = 0; ok && i < copied->num_results; i++)
        ok = append_record(journal, &ug_results_table, &copied->results[i], error);
    return ok;
}

static bool start_anew(ug_journal *journal, const contents *found, ug_error *error)
{
    const long long count = found->records.num_results;
    if (journal->precious)
        return ug_fail(error, "'%s' holds %lld result%s of an unfinished run; add --resume to go on, or remove it",
                       journal->path, count, count == 1 ? "" : "s");
    return start_with(journal, &(ug_records){0}, error);
}

static bool resume(ug_journal *journal, contents *found, ug_records *resumed, ug_error *error)
{
    const ug_records *held = &found->records;
    if (held->num_runs > 0 && held->num_runs >= found->copied_runs && held->num_results >= found->copied_results) {
        *resumed = found->records;
        found->records = (ug_records){0};
        return cut_to(journal, journal->size, error);
    }
    const bool exists = access(journal->output, F_OK) == 0;
    return (!exists || ug_store_read(journal->output, resumed, error)) && start_with(journal, resumed, error);
}

/* A slip such as `-o suite.lua` must not cost the user a file. One that is named as results may be a damaged one. */
static bool check_replaceable(const char *path, ug_error *error)
{
    static const char signature[] = "\x89HDF";
    char start[sizeof signature] = "";
    FILE *file = ug_glob("*.h5", path) ? NULL : fopen(path, "re");
    const bool is_other = file && fread(start, 1, strlen(signature), file) > 0 && strcmp(start, signature) != 0;
    if (file)
        fclose(file);
    return !is_other || ug_fail(error, "will not replace '%s', which is not a file of results", path);
}

ug_journal *ug_journal_open(const char *path, ug_records *resumed, ug_error *error)
{
    if (resumed)
        *resumed = (ug_records){0};
    ug_journal *journal = ug_alloc(1, sizeof *journal);
    char *target = ug_file_follow(path);
    *journal = (ug_journal){ug_copy(path), ug_format("%s.journal", target), .fd = -1, .precious = true};
    contents found = {0};
    bool ok = ug_file_check_target(path, error) && check_replaceable(path, error) &&
              ug_file_check_target(journal->path, error) && lock(journal, error) && load(journal, &found, error);
    if (ok) {
        ug_file_remove_drafts(target);
        journal->precious = found.records.num_results > found.copied_results;
        ok = resumed ? resume(journal, &found, resumed, error) : start_anew(journal, &found, error);
    }
    ug_records_free(&found.records);
    free(target);
    if (ok)
        return journal;
    if (resumed)
        ug_records_free(resumed);
    ug_journal_close(journal);
    return NULL;
}

bool ug_journal_add_run(ug_journal *journal, const ug_run *run, ug_error *error)
{
    return append_record(journal, &ug_runs_table, run, error);
}

bool ug_journal_add_result(ug_journal *journal, const ug_result *result, ug_error *error)
{
    if (!append_record(journal, &ug_results_table, result, error))
        return false;
    journal->precious = true;
    return true;
}

bool ug_journal_commit(ug_journal *journal, const ug_records *records, ug_error *error)
{
    if (!ug_store_write(journal->output, records, error)) {
        if (journal->precious)
            ug_fail(error, "%s; the results are safe in '%s', for --resume", error->message, journal->path);
        return false;
    }
    journal->removed = unlink(journal->path) == 0 || errno == ENOENT;
    return journal->removed || ug_fail_errno(error, "remove", journal->path);
}

void ug_journal_close(ug_journal *journal)
{
    if (!journal)
        return;
    if (!journal->precious && !journal->removed)
        unlink(journal->path);
    if (journal->fd >= 0)
        close(journal->fd);
    free(journal->output);
    free(journal->path);
    free(journal);
}
