/* The records as tables of typed columns. Blanking, freeing and every file format walk these, and know no field by
 * name.
 *
 * The tables form a tree: ug_records holds runs and results, a run its plugins, a result its outputs and samples,
 * an output its bins. */
#ifndef UG_STORE_COLUMNS_H
#define UG_STORE_COLUMNS_H

#include "store/records.h"

typedef enum ug_column_type {
    UG_COLUMN_TEXT,    /* char *; blank is NULL */
    UG_COLUMN_VERDICT, /* ug_verdict, stored by its name; blank is `skipped` */
    UG_COLUMN_INTEGER, /* int64_t; blank is 0 */
    UG_COLUMN_COUNT,   /* int64_t; blank is -1 */
    UG_COLUMN_REAL     /* double; blank is NaN */
} ug_column_type;

typedef struct ug_column {
    const char *name;
    size_t offset;
    ug_column_type type;
    const char *unit;
    const char *doc;
} ug_column;

typedef struct ug_table ug_table;

/* A growing array in a record: where its pointer and its count lie. */
typedef struct ug_list {
    const ug_table *table;
    size_t items_offset;
    size_t count_offset;
} ug_list;

struct ug_table {
    const char *name;     /* "results" */
    const char *row_name; /* "result": also the name of the column by which its children point to it */
    size_t record_size;
    const ug_column *columns;
    int num_columns;
    const ug_list *lists;
    int num_lists;
};

extern const ug_table ug_records_table; /* the root: no name, no columns */
extern const ug_table ug_runs_table, ug_plugins_table, ug_results_table, ug_outputs_table, ug_samples_table;
extern const ug_table ug_bins_table, ug_old_plugins_table, ug_rounds_table, ug_steps_table, ug_gradients_table;
extern const ug_table ug_measures_table, ug_marks_table, ug_tolerances_table;

void ug_record_blank(const ug_table *table, void *record);
void ug_record_free(const ug_table *table, void *record);               /* and leaves it blank */
void ug_record_copy(const ug_table *table, void *to, const void *from); /* `to` must own nothing */

/* As strchr does, these give a pointer that may be written through if the record may. */
void *ug_cell(const ug_column *column, const void *record);
void *ug_list_item(const ug_list *list, const void *record, int64_t index);

int64_t ug_list_count(const ug_list *list, const void *record);
void *ug_list_push(const ug_list *list, void *record); /* a blank item */

/* Text and verdicts. Getting never gives NULL; setting fails on a name that is no verdict's. */
bool ug_column_is_text(const ug_column *column);
const char *ug_cell_text(const ug_column *column, const void *record);
bool ug_cell_set_text(const ug_column *column, void *record, const char *text, ug_error *error);

/* Fails unless each result's `run` is a row of the runs. */
bool ug_records_check(const ug_records *records, ug_error *error);

#endif
