#include "store/h5.h"

#include "store/store.h"

#include <stdlib.h>

const char *ug_hdf5_version(void)
{
    return H5_VERSION;
}

void ug_h5_start(void)
{
    /* After a damaged file HDF5's exit handler can print pages about what it failed to close. No file is open then. */
    H5dont_atexit();
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

void ug_h5_close(hid_t id)
{
    if (id >= 0)
        H5Idec_ref(id);
}

hid_t ug_h5_text_type(size_t width)
{
    const hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, width);
    H5Tset_cset(type, H5T_CSET_UTF8);
    if (width != H5T_VARIABLE)
        H5Tset_strpad(type, H5T_STR_NULLPAD);
    return type;
}

hid_t ug_h5_number_type(const ug_column *column)
{
    return column->type == UG_COLUMN_REAL ? H5T_NATIVE_DOUBLE : H5T_NATIVE_INT64;
}

int64_t ug_h5_block_rows(size_t cell_bytes)
{
    const size_t block_bytes = 256 << 10; /* several fit HDF5's default chunk cache */
    return (int64_t)UG_MAX(block_bytes / cell_bytes, 1);
}

typedef struct block {
    hid_t in_memory, in_file;
} block;

static block block_select(hid_t dataset, int64_t first, int64_t count)
{
    const hsize_t start = (hsize_t)first, length = (hsize_t)count;
    const block b = {H5Screate_simple(1, &length, NULL), H5Dget_space(dataset)};
    H5Sselect_hyperslab(b.in_file, H5S_SELECT_SET, &start, NULL, &length, NULL);
    return b;
}

static bool block_finish(block b, herr_t status)
{
    ug_h5_close(b.in_memory);
    ug_h5_close(b.in_file);
    return status >= 0;
}

bool ug_h5_write_block(hid_t dataset, hid_t type, int64_t first, int64_t count, const void *cells)
{
    const block b = block_select(dataset, first, count);
    return block_finish(b, H5Dwrite(dataset, type, b.in_memory, b.in_file, H5P_DEFAULT, cells));
}

bool ug_h5_read_block(hid_t dataset, hid_t type, int64_t first, int64_t count, void *cells)
{
    const block b = block_select(dataset, first, count);
    return block_finish(b, H5Dread(dataset, type, b.in_memory, b.in_file, H5P_DEFAULT, cells));
}

ug_rows ug_rows_gather(const ug_list *list, const ug_rows *parents)
{
    size_t total = 0;
    for (int64_t p = 0; p < parents->count; p++)
        total += (size_t)ug_list_count(list, parents->records[p]);
    ug_rows rows = {ug_alloc(total, sizeof(void *)), ug_alloc(total, sizeof(int64_t)), 0};
    for (int64_t p = 0; p < parents->count; p++) {
        for (int64_t i = 0; i < ug_list_count(list, parents->records[p]); i++) {
            rows.records[rows.count] = ug_list_item(list, parents->records[p], i);
            rows.parents[rows.count++] = p;
        }
    }
    return rows;
}

void ug_rows_free(ug_rows *rows)
{
    free(rows->records);
    free(rows->parents);
    *rows = (ug_rows){0};
}
