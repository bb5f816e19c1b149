/* HDF5 to records. Nothing in the file is trusted: types, lengths and indices are checked before they are used. */
#include "core/memory.h"
#include "store/file.h"
#include "store/h5.h"
#include "store/store.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A few bytes of a file can claim any size, so these bound what it can make us allocate. Both are far above real use.
 */
static const size_t most_table_bytes = (size_t)4 << 30, most_text_bytes = 256 << 20;

/* An open column. */
typedef struct source {
    hid_t dataset, type;
    int64_t num_rows; /* -1 if the file lacks the column */
} source;

static void source_close(source *s)
{
    ug_h5_close(s->type);
    ug_h5_close(s->dataset);
}

static bool unreadable(ug_error *error)
{
    return ug_fail(error, "it cannot be read");
}

static bool check_type(const source *s, const ug_column *column, ug_error *error)
{
    const H5T_class_t found = H5Tget_class(s->type);
    if (!ug_column_is_text(column)) {
        const bool fits = found == H5T_INTEGER || (found == H5T_FLOAT && column->type == UG_COLUMN_REAL);
        return fits || ug_fail(error, "it does not hold %s", column->type == UG_COLUMN_REAL ? "numbers" : "integers");
    }
    if (found != H5T_STRING)
        return ug_fail(error, "it does not hold text");
    const size_t width = H5Tget_size(s->type);
    return (width > 0 && width <= most_text_bytes) || ug_fail(error, "its strings are %zu bytes long", width);
}

/* HDF5 makes up the rows that were never written, and deflate packs by 1032 to 1 at most. */
static bool check_stored(const source *s, ug_error *error)
{
    const double most_packing = 2048, always_allowed = 4096;
    const double claimed = (double)s->num_rows * (double)H5Tget_size(s->type);
    return claimed <= always_allowed || claimed <= most_packing * (double)H5Dget_storage_size(s->dataset) ||
           ug_fail(error, "it claims %lld rows, and does not hold them", (long long)s->num_rows);
}

static bool check_room(const ug_table *table, int64_t num_rows, ug_error *error)
{
    const double small = 1 << 20, needed = 2.0 * (double)num_rows * (double)table->record_size; /* arrays double */
    return needed < small || needed <= (double)ug_available_memory() ||
           ug_fail(error, "its %lld %s need %s of memory, and %s is available", (long long)num_rows, table->name,
                   ug_show_bytes(needed).text, ug_show_bytes((double)ug_available_memory()).text);
}

/* The caller closes it, even on failure. */
static bool source_open(source *s, hid_t group, const ug_table *table, const ug_column *column, ug_error *error)
{
    *s = (source){H5I_INVALID_HID, H5I_INVALID_HID, -1};
    const htri_t exists = H5Lexists(group, column->name, H5P_DEFAULT);
    if (exists == 0)
        return true;
    s->dataset = H5Dopen2(group, column->name, H5P_DEFAULT);
    s->type = H5Dget_type(s->dataset);
    const hid_t space = H5Dget_space(s->dataset);
    hsize_t shape[H5S_MAX_RANK];
    const int rank = H5Sget_simple_extent_dims(space, shape, NULL);
    ug_h5_close(space);
    if (rank < 0)
        return unreadable(error);
    if (rank != 1)
        return ug_fail(error, "it has %d dimensions", rank);
    if (shape[0] > most_table_bytes / table->record_size)
        return ug_fail(error, "it claims %llu rows, and the limit is %zu", (unsigned long long)shape[0],
                       most_table_bytes / table->record_size);
    s->num_rows = (int64_t)shape[0];
    return check_type(s, column, error) && check_stored(s, error);
}

static bool store_cell(const ug_column *column, void *record, char *cell, size_t width, bool variable, ug_error *error)
{
    if (!ug_column_is_text(column)) {
        memcpy(ug_cell(column, record), cell, width);
        return true;
    }
    if (variable) {
        const char *text = *(char **)cell;
        return ug_cell_set_text(column, record, text ? text : "", error);
    }
    char *text = ug_format("%.*s", (int)width, cell);
    const bool ok = ug_cell_set_text(column, record, text, error);
    free(text);
    return ok;
}

static bool read_cells(const source *s, const ug_column *column, const ug_rows *rows, ug_error *error)
{
    const hid_t type = ug_column_is_text(column) ? s->type : ug_h5_number_type(column);
    const bool variable = H5Tis_variable_str(type) > 0;
    const size_t width = H5Tget_size(type);
    const int64_t block_rows = ug_h5_block_rows(width);
    bool ok = true;
    for (int64_t first = 0; ok && first < rows->count; first += block_rows) {
        const int64_t count = UG_MIN(block_rows, rows->count - first);
        char *cells = ug_alloc((size_t)count, width);
        const bool read = ug_h5_read_block(s->dataset, type, first, count, cells);
        ok = read || unreadable(error);
        for (int64_t i = 0; read && i < count; i++) {
            char *cell = cells + (size_t)i * width;
            ok = ok && store_cell(column, rows->records[first + i], cell, width, variable, error);
            if (variable)
                H5free_memory(*(char **)cell);
        }
        free(cells);
    }
    return ok;
}

static bool blame(ug_error *error, const ug_table *table, const ug_column *column)
{
    return ug_fail(error, "column %s/%s: %s", table->name, column->name, error->message);
}

static bool read_column(hid_t group, const ug_table *table, const ug_column *column, const ug_rows *rows,
                        ug_error *error)
{
    source s;
    bool ok = source_open(&s, group, table, column, error);
    if (ok && s.num_rows == rows->count)
        ok = read_cells(&s, column, rows, error);
    else if (ok && s.num_rows >= 0)
        ok = ug_fail(error, "it has %lld rows, and its table has %lld", (long long)s.num_rows, (long long)rows->count);
    source_close(&s);
    return ok || blame(error, table, column);
}

/* A table under the root has as many rows as the first of its columns that the file holds. */
static bool add_top_rows(hid_t group, const ug_list *list, void *root, ug_error *error)
{
    const ug_table *table = list->table;
    source s = {.num_rows = -1};
    for (int c = 0; c < table->num_columns && s.num_rows < 0; c++) {
        const bool ok = source_open(&s, group, table, &table->columns[c], error);
        source_close(&s);
        if (!ok)
            return blame(error, table, &table->columns[c]);
    }
    if (!check_room(table, s.num_rows, error))
        return false;
    for (int64_t i = 0; i < s.num_rows; i++)
        ug_list_push(list, root);
    return true;
}

static bool add_indexed_rows(const source *index, const ug_list *list, const ug_rows *parents, ug_error *error)
{
    int64_t *owners = ug_alloc((size_t)index->num_rows, sizeof *owners);
    bool ok = index->num_rows == 0 || ug_h5_read_block(index->dataset, H5T_NATIVE_INT64, 0, index->num_rows, owners) ||
              unreadable(error);
    for (int64_t i = 0; ok && i < index->num_rows; i++) {
        if (owners[i] < 0 || owners[i] >= parents->count)
            ok = ug_fail(error, "it points to row %lld, which is not there", (long long)owners[i]);
        else if (i > 0 && owners[i] < owners[i - 1])
            ok = ug_fail(error, "it is not in ascending order");
        else
            ug_list_push(list, parents->records[owners[i]]);
    }
    free(owners);
    return ok;
}

/* Gives each parent its blank rows, for the columns to fill. */
static bool add_rows(hid_t group, const ug_table *parent, const ug_list *list, const ug_rows *parents, ug_error *error)
{
    if (!parent->name)
        return add_top_rows(group, list, parents->records[0], error);
    const ug_column column = {.name = parent->row_name, .type = UG_COLUMN_INTEGER};
    source index;
    const bool ok = source_open(&index, group, list->table, &column, error) &&
                    (index.num_rows >= 0 || ug_fail(error, "it is missing")) &&
                    check_room(list->table, index.num_rows, error) && add_indexed_rows(&index, list, parents, error);
    source_close(&index);
    return ok || blame(error, list->table, &column);
}

static bool read_children(hid_t file, const ug_table *parent, const ug_rows *parents, ug_error *error);

static bool read_table(hid_t file, const ug_table *parent, const ug_list *list, const ug_rows *parents, ug_error *error)
{
    const ug_table *table = list->table;
    const htri_t exists = H5Lexists(file, table->name, H5P_DEFAULT);
    if (exists == 0) /* like a column, a child table may be newer than the file */
        return parent->name || ug_fail(error, "it has no table '%s'", table->name);
    const hid_t group = H5Gopen2(file, table->name, H5P_DEFAULT);
    if (group < 0)
        return ug_fail(error, "table '%s' cannot be read", table->name);

    bool ok = add_rows(group, parent, list, parents, error);
    ug_rows rows = ug_rows_gather(list, parents);
    for (int c = 0; ok && c < table->num_columns; c++)
        ok = read_column(group, table, &table->columns[c], &rows, error);
    ok = ok && read_children(file, table, &rows, error);
    ug_rows_free(&rows);
    ug_h5_close(group);
    return ok;
}

static bool read_children(hid_t file, const ug_table *parent, const ug_rows *parents, ug_error *error)
{
    for (int l = 0; l < parent->num_lists; l++)
        if (!read_table(file, parent, &parent->lists[l], parents, error))
            return false;
    return true;
}

static bool check_version(hid_t file, const char *path, ug_error *error)
{
    if (H5Aexists(file, UG_H5_VERSION_ATTRIBUTE) == 0)
        return ug_fail(error, "'%s' is an HDF5 file, but not ulpgate's: it has no " UG_H5_VERSION_ATTRIBUTE, path);
    const hid_t attribute = H5Aopen(file, UG_H5_VERSION_ATTRIBUTE, H5P_DEFAULT), space = H5Aget_space(attribute);
    int64_t version = 0;
    const bool read = H5Sget_simple_extent_npoints(space) == 1 && H5Aread(attribute, H5T_NATIVE_INT64, &version) >= 0;
    ug_h5_close(space);
    ug_h5_close(attribute);
    if (!read || version < 1)
        return ug_fail(error, "'%s' is damaged: its " UG_H5_VERSION_ATTRIBUTE " is not a positive integer", path);
    if (version > UG_FORMAT_VERSION)
        return ug_fail(error, "'%s' has format version %lld, and this ulpgate reads up to %d; use a newer ulpgate",
                       path, (long long)version, UG_FORMAT_VERSION);
    return true;
}

static bool check_readable(const char *path, ug_error *error)
{
    struct stat status;
    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        return ug_fail_errno(error, "read", path);
    if (!S_ISREG(status.st_mode))
        return ug_fail(error, "cannot read '%s': it is not a regular file", path);
    return H5Fis_hdf5(path) != 0 || ug_fail(error, "'%s' is not an HDF5 file", path);
}

/* Files are replaced whole, so a lock would guard nothing; and some cluster file systems have none. */
static hid_t open_unlocked(const char *path)
{
    const hid_t options = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_file_locking(options, false, true);
    const hid_t file = H5Fopen(path, H5F_ACC_RDONLY, options);
    ug_h5_close(options);
    return file;
}

bool ug_store_read(const char *path, ug_records *records, ug_error *error)
{
    *records = (ug_records){0};
    ug_h5_start();
    if (!check_readable(path, error))
        return false;
    const hid_t file = open_unlocked(path);
    if (file < 0)
        return ug_fail(error, "'%s' is damaged: HDF5 cannot open it; was it cut short?", path);

    void *root = records;
    bool ok = check_version(file, path, error);
    if (ok && !(read_children(file, &ug_records_table, &(ug_rows){.records = &root, .count = 1}, error) &&
                ug_records_check(records, error)))
        ok = ug_fail(error, "'%s' is damaged%s: %s", path, strstr(error->message, " of memory") ? " or too large" : "",
                     error->message);
    ug_h5_close(file);
    if (!ok)
        ug_records_free(records);
    return ok;
}
