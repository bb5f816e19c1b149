#include "fixtures.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void fill(const ug_table *table, void *record, int64_t row)
{
    for (int c = 0; c < table->num_columns; c++) {
        const ug_column *column = &table->columns[c];
        int64_t value = row;
        for (const char *letter = column->name; *letter; letter++)
            value = (value * 31 + *letter) % 1000003;
        void *cell = ug_cell(column, record);
        if (column->type == UG_COLUMN_TEXT)
            *(char **)cell = ug_format("%s \"%s\",\n\u00b5 %lld", table->name, column->name, (long long)row);
        else if (column->type == UG_COLUMN_VERDICT)
            *(ug_verdict *)cell = (ug_verdict)(row % UG_NUM_VERDICTS);
        else if (column->type == UG_COLUMN_REAL)
            *(double *)cell = (double)value / 7;
        else
            *(int64_t *)cell = value + ((int64_t)1 << 60); /* no double holds it */
    }
    for (int l = 0; l < table->num_lists; l++)
        for (int64_t i = 0; i < (row + l + 1) % 3; i++)
            fill(table->lists[l].table, ug_list_push(&table->lists[l], record), 3 * row + i);
}

ug_records example_records(int num_runs, int num_results)
{
    ug_records records = {0};
    for (int i = 0; i < num_runs; i++)
        fill(&ug_runs_table, UG_PUSH(records.runs, records.num_runs), i);
    for (int i = 0; i < num_results; i++) {
        fill(&ug_results_table, UG_PUSH(records.results, records.num_results), i);
        records.results[i].run = i % UG_MAX(num_runs, 1);
    }
    return records;
}

void assert_same_cell(const ug_column *column, const void *a, const void *b)
{
    const void *x = ug_cell(column, a), *y = ug_cell(column, b);
    if (ug_column_is_text(column))
        assert_string_equal(ug_cell_text(column, a), ug_cell_text(column, b));
    else if (column->type != UG_COLUMN_REAL || !isnan(*(const double *)x) || !isnan(*(const double *)y))
        assert_memory_equal(x, y, sizeof(int64_t));
}

static void assert_same(const ug_table *table, const void *a, const void *b)
{
    for (int c = 0; c < table->num_columns; c++)
        assert_same_cell(&table->columns[c], a, b);
    for (int l = 0; l < table->num_lists; l++) {
        const ug_list *list = &table->lists[l];
        assert_int_equal(ug_list_count(list, a), ug_list_count(list, b));
        for (int64_t i = 0; i < ug_list_count(list, a); i++)
            assert_same(list->table, ug_list_item(list, a, i), ug_list_item(list, b, i));
    }
}

void assert_same_records(const ug_records *a, const ug_records *b)
{
    assert_same(&ug_records_table, a, b);
}

void assert_file_holds(const char *path, const ug_records *records)
{
    ug_error error;
    ug_records read;
    if (!ug_store_read(path, &read, &error))
        fail_msg("%s", error.message);
    assert_same_records(&read, records);
    ug_records_free(&read);
}

int enter_scratch_folder(void **state)
{
    char *folder = ug_format("%s/ulpgate-test-XXXXXX", P_tmpdir);
    *state = folder;
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int visit_files(int (*action)(const char *))
{
    DIR *folder = opendir(".");
    int count = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (entry->d_name[0] == '.')
            continue;
        count++;
        if (action)
            action(entry->d_name);
    }
    if (folder)
        closedir(folder);
    return count;
}

int leave_scratch_folder(void **state)
{
    limit_file_size(0);
    visit_files(remove);
    const int status = chdir("/") || rmdir(*state);
    free(*state);
    return status;
}

int count_files(void)
{
    return visit_files(NULL);
}

size_t file_size(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return (size_t)status.st_size;
}

char *read_file(const char *path)
{
    const size_t size = file_size(path);
    char *bytes = ug_alloc(size + 1, 1);
    FILE *file = fopen(path, "rb");
    assert_int_equal(fread(bytes, 1, size, file), size);
    fclose(file);
    return bytes;
}

void write_file(const char *path, const char *bytes, size_t size)
{
    remove(path);
    FILE *file = fopen(path, "wb");
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

void limit_file_size(size_t bytes)
{
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = bytes ? bytes : limit.rlim_max;
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}
