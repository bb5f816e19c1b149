/* What the HDF5 writer and reader share. Both move a column a block of rows at a time, so that the padding of
 * fixed-length strings never has to fit in memory. */
#ifndef UG_STORE_H5_H
#define UG_STORE_H5_H

#include "store/columns.h"

#include <hdf5.h>

#define UG_H5_VERSION_ATTRIBUTE "format_version"

/* Call first. Keeps HDF5 from printing: failures are ours to report. */
void ug_h5_start(void);

/* Closes an id of any kind. A failed call's id is passed over, and HDF5 refuses it as an argument, so a chain of calls
 * needs only its last one checked. */
void ug_h5_close(hid_t id);

hid_t ug_h5_text_type(size_t width);              /* UTF-8, padded with zeros; or H5T_VARIABLE */
hid_t ug_h5_number_type(const ug_column *column); /* in memory; not to be closed */

/* The rows in a block, which is also a chunk in the file. */
int64_t ug_h5_block_rows(size_t cell_bytes);

bool ug_h5_write_block(hid_t dataset, hid_t type, int64_t first, int64_t count, const void *cells);
bool ug_h5_read_block(hid_t dataset, hid_t type, int64_t first, int64_t count, void *cells);

/* A table laid flat: the items of one list in each of the parent table's rows, in order. */
typedef struct ug_rows {
    void **records;
    int64_t *parents; /* each row's row in the parent table */
    int64_t count;
} ug_rows;

ug_rows ug_rows_gather(const ug_list *list, const ug_rows *parents);
void ug_rows_free(ug_rows *rows);

#endif
