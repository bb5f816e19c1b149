/* Records with every column set, and files to keep them in. */
#ifndef TESTS_STORE_FIXTURES_H
#define TESTS_STORE_FIXTURES_H

#include "store/columns.h"
#include "store/store.h"
#include "testing.h"

/* Each cell's value follows from its table, its column's name and its row alone, so a new column changes no other. */
ug_records example_records(int num_runs, int num_results);

/* Bit for bit, except that any NaN equals any other. */
void assert_same_cell(const ug_column *column, const void *a, const void *b);
void assert_same_records(const ug_records *a, const ug_records *b);
void assert_file_holds(const char *path, const ug_records *records);

/* A test that runs in an empty folder of its own. */
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);
#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, enter_scratch_folder, leave_scratch_folder)

int count_files(void);
size_t file_size(const char *path);
char *read_file(const char *path); /* with a zero after it */
void write_file(const char *path, const char *bytes, size_t size);

/* As a full disk would, makes writes fail past this size of file. 0 lifts the limit. */
void limit_file_size(size_t bytes);

#endif
