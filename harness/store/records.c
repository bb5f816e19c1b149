/* Records in memory, by way of their columns. */
#include "store/columns.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *ug_verdict_name(ug_verdict verdict)
{
    static const char *const names[UG_NUM_VERDICTS] = {
        [UG_PASS] = "pass",           [UG_FAIL] = "fail",   [UG_CRASH] = "crash",    [UG_TIMEOUT] = "timeout",
        [UG_UNDECIDED] = "undecided", [UG_KNOWN] = "known", [UG_SKIPPED] = "skipped"};
    return names[verdict];
}

bool ug_verdict_is_bad(ug_verdict verdict)
{
    return verdict == UG_FAIL || verdict == UG_CRASH || verdict == UG_TIMEOUT || verdict == UG_UNDECIDED;
}

static void *field_at(const void *record, size_t offset)
{
    return (char *)record + offset;
}

void *ug_cell(const ug_column *column, const void *record)
{
    return field_at(record, column->offset);
}

bool ug_column_is_text(const ug_column *column)
{
    return column->type == UG_COLUMN_TEXT || column->type == UG_COLUMN_VERDICT;
}

const char *ug_cell_text(const ug_column *column, const void *record)
{
    if (column->type == UG_COLUMN_VERDICT)
        return ug_verdict_name(*(ug_verdict *)ug_cell(column, record));
    const char *text = *(char **)ug_cell(column, record);
    return text ? text : "";
}

bool ug_cell_set_text(const ug_column *column, void *record, const char *text, ug_error *error)
{
    if (column->type == UG_COLUMN_TEXT) {
        char **cell = ug_cell(column, record);
        free(*cell);
        *cell = *text ? ug_copy(text) : NULL;
        return true;
    }
    for (ug_verdict verdict = UG_PASS; verdict < UG_NUM_VERDICTS; verdict++) {
        if (strcmp(text, ug_verdict_name(verdict)) == 0) {
            *(ug_verdict *)ug_cell(column, record) = verdict;
            return true;
        }
    }
    return ug_fail(error, "'%.40s' is not a verdict", text);
}

/* Lists point to records of several types, so the pointer is copied, not aliased. */
static char *list_items(const ug_list *list, const void *record)
{
    char *items;
    memcpy(&items, field_at(record, list->items_offset), sizeof items);
    return items;
}

int64_t ug_list_count(const ug_list *list, const void *record)
{
    return *(int64_t *)field_at(record, list->count_offset);
}

void *ug_list_item(const ug_list *list, const void *record, int64_t index)
{
    return list_items(list, record) + (size_t)index * list->table->record_size;
}

void *ug_list_push(const ug_list *list, void *record)
{
    int64_t *count = field_at(record, list->count_offset);
    void *items = ug_grow(list_items(list, record), *count, list->table->record_size);
    memcpy(field_at(record, list->items_offset), &items, sizeof items);
    void *item = ug_list_item(list, record, (*count)++);
    ug_record_blank(list->table, item);
    return item;
}

void ug_record_blank(const ug_table *table, void *record)
{
    memset(record, 0, table->record_size);
    for (int c = 0; c < table->num_columns; c++) {
        const ug_column *column = &table->columns[c];
        if (column->type == UG_COLUMN_VERDICT)
            *(ug_verdict *)ug_cell(column, record) = UG_SKIPPED;
        else if (column->type == UG_COLUMN_COUNT)
            *(int64_t *)ug_cell(column, record) = -1;
        else if (column->type == UG_COLUMN_REAL)
            *(double *)ug_cell(column, record) = NAN;
    }
}

void ug_record_free(const ug_table *table, void *record)
{
    for (int c = 0; c < table->num_columns; c++)
        if (table->columns[c].type == UG_COLUMN_TEXT)
            free(*(char **)ug_cell(&table->columns[c], record));
    for (int l = 0; l < table->num_lists; l++) {
        const ug_list *list = &table->lists[l];
        for (int64_t i = 0; i < ug_list_count(list, record); i++)
            ug_record_free(list->table, ug_list_item(list, record, i));
        free(list_items(list, record));
    }
    ug_record_blank(table, record);
}

void ug_record_copy(const ug_table *table, void *to, const void *from)
{
    memcpy(to, from, table->record_size);
    for (const ug_column *column = table->columns; column < table->columns + table->num_columns; column++)
        if (column->type == UG_COLUMN_TEXT)
            *(char **)ug_cell(column, to) = ug_copy(*(char **)ug_cell(column, from));
    for (const ug_list *list = table->lists; list < table->lists + table->num_lists; list++) {
        memset(field_at(to, list->items_offset), 0, sizeof(void *));
        *(int64_t *)field_at(to, list->count_offset) = 0;
        for (int64_t i = 0; i < ug_list_count(list, from); i++)
            ug_record_copy(list->table, ug_list_push(list, to), ug_list_item(list, from, i));
    }
}

bool ug_records_check(const ug_records *records, ug_error *error)
{
    for (int64_t i = 0; i < records->num_results; i++) {
        const int64_t run = records->results[i].run;
        if (run < 0 || run >= records->num_runs)
            return ug_fail(error, "result %lld belongs to run %lld, which is not there", (long long)i, (long long)run);
    }
    return true;
}

ug_run ug_run_blank(void)
{
    ug_run run;
    ug_record_blank(&ug_runs_table, &run);
    return run;
}

ug_result ug_result_blank(void)
{
    ug_result result;
    ug_record_blank(&ug_results_table, &result);
    return result;
}

ug_output ug_output_blank(void)
{
    ug_output output;
    ug_record_blank(&ug_outputs_table, &output);
    return output;
}

void ug_run_free(ug_run *run)
{
    ug_record_free(&ug_runs_table, run);
}

void ug_result_free(ug_result *result)
{
    ug_record_free(&ug_results_table, result);
}

void ug_records_free(ug_records *records)
{
    ug_record_free(&ug_records_table, records);
}
