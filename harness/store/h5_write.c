/* Records to HDF5. The file is built in memory and written by us: HDF5 cannot close a file after a failed write, and
 * does not say plainly that the disk was full. */
#include "store/file.h"
#include "store/h5.h"
#include "store/store.h"
#include "store/text.h"

#include <stdlib.h>
#include <string.h>

enum { DEFLATE_LEVEL = 4, NUMBER_BYTES = 8 };

static bool write_attribute(hid_t object, const char *name, hid_t type, const void *value)
{
    const hid_t space = H5Screate(H5S_SCALAR);
    const hid_t attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    const bool ok = H5Awrite(attribute, type, value) >= 0;
    ug_h5_close(attribute);
    ug_h5_close(space);
    return ok;
}

/* Variable-length, which h5py gives as str. */
static bool describe(hid_t dataset, const ug_column *column)
{
    const hid_t type = ug_h5_text_type(H5T_VARIABLE);
    const bool ok =
        write_attribute(dataset, "unit", type, &column->unit) && write_attribute(dataset, "doc", type, &column->doc);
    ug_h5_close(type);
    return ok;
}

static hid_t create_dataset(hid_t group, const ug_column *column, hid_t type, int64_t num_rows)
{
    const hsize_t length = (hsize_t)num_rows, chunk = (hsize_t)UG_MIN(num_rows, ug_h5_block_rows(H5Tget_size(type)));
    const hid_t space = H5Screate_simple(1, &length, NULL), options = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_obj_track_times(options, false); /* the same records give the same bytes */
    if (num_rows > 0) {
        H5Pset_chunk(options, 1, &chunk);
        if (!ug_column_is_text(column))
            H5Pset_shuffle(options);
        H5Pset_deflate(options, DEFLATE_LEVEL);
    }
    const hid_t dataset = H5Dcreate2(group, column->name, type, space, H5P_DEFAULT, options, H5P_DEFAULT);
    ug_h5_close(options);
    ug_h5_close(space);
    if (describe(dataset, column))
        return dataset;
    ug_h5_close(dataset);
    return H5I_INVALID_HID;
}

/* For cells that already lie in memory as HDF5 takes them. */
static bool write_array(hid_t group, const ug_column *column, hid_t type, const void *cells, int64_t num_rows)
{
    const hid_t dataset = create_dataset(group, column, type, num_rows);
    const bool ok = dataset >= 0 && (num_rows == 0 || ug_h5_write_block(dataset, type, 0, num_rows, cells));
    ug_h5_close(dataset);
    return ok;
}

static bool write_numbers(hid_t group, const ug_column *column, const ug_rows *rows)
{
    char *cells = ug_alloc((size_t)rows->count, NUMBER_BYTES);
    for (int64_t i = 0; i < rows->count; i++)
        memcpy(cells + i * NUMBER_BYTES, ug_cell(column, rows->records[i]), NUMBER_BYTES);
    const bool ok = write_array(group, column, ug_h5_number_type(column), cells, rows->count);
    free(cells);
    return ok;
}

static bool write_padded(hid_t group, const ug_column *column, hid_t type, const ug_names *texts)
{
    const size_t width = H5Tget_size(type);
    const int64_t block_rows = ug_h5_block_rows(width);
    const hid_t dataset = create_dataset(group, column, type, texts->count);
    char *cells = ug_alloc((size_t)block_rows, width);
    bool ok = dataset >= 0;
    for (int64_t first = 0; ok && first < texts->count; first += block_rows) {
        const int64_t count = UG_MIN(block_rows, texts->count - first);
        for (int64_t i = 0; i < count; i++)
            strncpy(cells + (size_t)i * width, texts->items[first + i], width);
        ok = ug_h5_write_block(dataset, type, first, count, cells);
    }
    free(cells);
    ug_h5_close(dataset);
    return ok;
}

/* Fixed-length strings compress and variable-length ones do not. But one long text in a long table would cost every
 * reader gigabytes of padding, so that column alone is variable-length. */
static size_t choose_width(const ug_names *texts)
{
    const size_t always_fixed = 1024, most_padding = 64 << 20;
    size_t width = 1, total = 0;
    for (int64_t i = 0; i < texts->count; i++) {
        const size_t length = strlen(texts->items[i]);
        width = UG_MAX(width, length);
        total += length;
    }
    return width > always_fixed && width * (size_t)texts->count - total > most_padding ? H5T_VARIABLE : width;
}

static bool write_texts(hid_t group, const ug_column *column, const ug_rows *rows)
{
    ug_names texts = {0};
    for (int64_t i = 0; i < rows->count; i++)
        *UG_PUSH(texts.items, texts.count) = ug_text_valid(ug_cell_text(column, rows->records[i]));
    const size_t width = choose_width(&texts);
    const hid_t type = ug_h5_text_type(width);
    const bool ok = width == H5T_VARIABLE ? write_array(group, column, type, texts.items, texts.count)
                                          : write_padded(group, column, type, &texts);
    ug_h5_close(type);
    ug_names_free(&texts);
    return ok;
}

static bool write_table(hid_t file, const ug_table *table, const ug_table *parent, const ug_rows *rows)
{
    const hid_t options = H5Pcreate(H5P_GROUP_CREATE);
    H5Pset_obj_track_times(options, false);
    H5Pset_link_creation_order(options, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED); /* h5py lists in our order */
    const hid_t group = H5Gcreate2(file, table->name, H5P_DEFAULT, options, H5P_DEFAULT);
    bool ok = group >= 0;
    if (parent->name) {
        const ug_column index = {parent->row_name, 0, UG_COLUMN_INTEGER, "", "The parent's row in its table, from 0"};
        ok = ok && write_array(group, &index, H5T_NATIVE_INT64, rows->parents, rows->count);
    }
    for (int c = 0; ok && c < table->num_columns; c++) {
        const ug_column *column = &table->columns[c];
        ok = ug_column_is_text(column) ? write_texts(group, column, rows) : write_numbers(group, column, rows);
    }
    ug_h5_close(group);
    ug_h5_close(options);
    return ok;
}

static bool write_children(hid_t file, const ug_table *parent, const ug_rows *parent_rows)
{
    bool ok = true;
    for (int l = 0; ok && l < parent->num_lists; l++) {
        const ug_table *table = parent->lists[l].table;
        ug_rows rows = ug_rows_gather(&parent->lists[l], parent_rows);
        ok = write_table(file, table, parent, &rows) && write_children(file, table, &rows);
        ug_rows_free(&rows);
    }
    return ok;
}

/* HDF5's in-memory driver keeps its file in this buffer, which we hold on to when the file closes. (The copy that
 * H5Fget_file_image makes of an open file has a wrong checksum in HDF5 1.10.) */
typedef struct image {
    void *bytes;
    size_t size;
} image;

static void *image_resize(void *bytes, size_t size, H5FD_file_image_op_t why, void *context)
{
    (void)why;
    void *grown = realloc(bytes, size);
    if (grown)
        *(image *)context = (image){grown, size};
    return grown;
}

static herr_t image_keep(void *bytes, H5FD_file_image_op_t why, void *context)
{
    (void)bytes, (void)why, (void)context;
    return 0;
}

static void *context_share(void *context)
{
    return context;
}

static herr_t context_keep(void *context)
{
    (void)context;
    return 0;
}

static hid_t create_in_memory(image *memory)
{
    H5FD_file_image_callbacks_t callbacks = {.image_realloc = image_resize,
                                             .image_free = image_keep,
                                             .udata_copy = context_share,
                                             .udata_free = context_keep,
                                             .udata = memory};
    const size_t growth_bytes = 1024;
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS), creation = H5Pcreate(H5P_FILE_CREATE);
    H5Pset_fapl_core(access, growth_bytes, false);
    H5Pset_file_image_callbacks(access, &callbacks);
    /* The 1.10 layout checksums its metadata, and spends far less of it on a small dataset. */
    H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110);
    H5Pset_obj_track_times(creation, false);
    /* The driver first tries to load a file of this name, so it is one that cannot exist. */
    const hid_t file = H5Fcreate("/dev/null/ulpgate", H5F_ACC_TRUNC, creation, access);
    ug_h5_close(creation);
    ug_h5_close(access);
    return file;
}

static bool build_image(image *memory, const ug_records *records)
{
    const int64_t version = UG_FORMAT_VERSION;
    void *root = (void *)records;
    const hid_t file = create_in_memory(memory);
    const bool ok = write_attribute(file, UG_H5_VERSION_ATTRIBUTE, H5T_NATIVE_INT64, &version) &&
                    write_children(file, &ug_records_table, &(ug_rows){.records = &root, .count = 1});
    return H5Fclose(file) >= 0 && ok;
}

bool ug_store_write(const char *path, const ug_records *records, ug_error *error)
{
    if (!ug_records_check(records, error))
        return ug_fail(error, "cannot write '%s': %s", path, error->message);
    ug_h5_start();
    image memory = {0};
    const bool ok = build_image(&memory, records)
                        ? ug_file_replace(path, memory.bytes, memory.size, error)
                        : ug_fail(error, "cannot write '%s': HDF5 could not build the file in memory", path);
    free(memory.bytes);
    return ok;
}
