#include "core/safetensors.h"

#include "core/npz.h"
#include "core/zip.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LENGTH_BYTES = 8,
    MOST_HEADER_BYTES = 32 << 20 /* a key takes about 100 bytes */
};

static const char metadata_key[] = "__metadata__";

typedef struct stored_type {
    const char *name;
    ug_dtype dtype;
    int integer_bytes;
} stored_type;

/* Of two names for one dtype, the first is written. */
static const stored_type stored_types[] = {
    {"F64", UG_F64},
    {"F32", UG_F32},
    {"F16", UG_F16},
    {"BF16", UG_BF16},
    {"F8_E4M3", UG_E4M3},
    {"F8_E5M2", UG_E5M2},
    {"F8_E4M3FNUZ", UG_E4M3FNUZ},
    {"F8_E5M2FNUZ", UG_E5M2FNUZ},
    {"F8_E8M0", UG_E8M0},
    {"F4", UG_E2M1},
    {"I64", UG_I64},
    {"I32", UG_I32},
    {"U8", UG_U8},
    {"BOOL", UG_U8},
    {"I8", UG_NO_DTYPE, 1},
    {"I16", UG_NO_DTYPE, 2},
    {"U16", UG_NO_DTYPE, 2},
    {"U32", UG_NO_DTYPE, 4},
    {"U64", UG_NO_DTYPE, 8},
};

/* Where a tensor lies in the bytes after the header. */
typedef struct region {
    const char *name;
    int64_t begin, end;
} region;

static bool map_file(ug_safetensors *file, const char *path, ug_error *error)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe with no writer must not block */
    if (fd < 0)
        return ug_fail(error, "%s", strerror(errno));
    struct stat status;
    bool ok = (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) || ug_fail(error, "not a regular file");
    ok = ok && (status.st_size >= LENGTH_BYTES ||
                ug_fail(error, "too short for a safetensors file: %lld bytes", (long long)status.st_size));
    if (ok) {
        void *map = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
        ok = map != MAP_FAILED || ug_fail(error, "cannot be mapped: %s", strerror(errno));
        file->map = ok ? map : NULL;
        file->bytes = status.st_size;
    }
    close(fd);
    return ok;
}

static bool fail_as_other_format(const ug_safetensors *file, ug_error *error)
{
    static const char *const formats[][2] = {
        {"version https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the tensors"},
        {"\x93NUMPY", "a .npy array; save the tensors together, by name, as safetensors or .npz"},
        {"\x80", "a pickle; save the tensors as safetensors or .npz"},
    };
    for (int i = 0; i < UG_COUNT(formats); i++) {
        const size_t length = strlen(formats[i][0]);
        if ((size_t)file->bytes >= length && memcmp(file->map, formats[i][0], length) == 0)
            return ug_fail(error, "this is %s", formats[i][1]);
    }
    return ug_fail(error, "not a safetensors file: it does not start with a length and a JSON header");
}

static json_t *parse_header(const ug_safetensors *file, int64_t *data_offset, ug_error *error)
{
    uint64_t length;
    memcpy(&length, file->map, sizeof length);
    const char *text = (const char *)file->map + LENGTH_BYTES;
    const int64_t rest = file->bytes - LENGTH_BYTES;
    json_t *header = NULL;
    json_error_t why;
    /* The first 8 bytes of other formats read as an absurd length. */
    if (length >> 32 || (rest > 0 && *text != '{'))
        fail_as_other_format(file, error);
    else if (length > MOST_HEADER_BYTES)
        ug_fail(error, "the header is %s; the limit is %s", ug_show_bytes((double)length).text,
                ug_show_bytes(MOST_HEADER_BYTES).text);
    else if ((int64_t)length > rest)
        ug_fail(error, "truncated: the header needs %lld bytes, and %lld are there", (long long)length,
                (long long)rest);
    else {
        header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &why);
        if (!header)
            ug_fail(error, "the header is not valid JSON: %s", why.text);
        *data_offset = LENGTH_BYTES + (int64_t)length;
    }
    return header;
}

/* Hugging Face's libraries name the framework under a key that is also a param of the quantizers. */
static bool names_framework(const char *key, const char *value)
{
    static const char *const frameworks[] = {"pt", "np", "tf", "flax", "mlx"};
    bool named = false;
    for (int i = 0; i < UG_COUNT(frameworks); i++)
        named |= strcmp(value, frameworks[i]) == 0;
    return named && strcmp(key, "format") == 0;
}

static bool read_metadata(ug_bundle *bundle, json_t *metadata, ug_error *error)
{
    if (metadata && !json_is_object(metadata) && !json_is_null(metadata))
        return ug_fail(error, "%s is not an object", metadata_key);
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
        const char *key = json_object_iter_key(at), *value = json_string_value(json_object_iter_value(at));
        if (!value)
            return ug_fail(error, "metadata '%s' is not a string", key);
        if (!names_framework(key, value))
            *UG_PUSH(bundle->metadata.items, bundle->metadata.count) = ug_format("%s=%s", key, value);
    }
    return true;
}

static bool is_list_of_sizes(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_integer(json_array_get(list, i)) || json_integer_value(json_array_get(list, i)) < 0)
            return false;
    return json_is_array(list);
}

static bool read_region(region *where, const json_t *entry, int64_t data_bytes, ug_error *error)
{
    const json_t *offsets = json_object_get(entry, "data_offsets");
    where->begin = json_integer_value(json_array_get(offsets, 0));
    where->end = json_integer_value(json_array_get(offsets, 1));
    if (!is_list_of_sizes(offsets) || json_array_size(offsets) != 2 || where->begin > where->end)
        return ug_fail(error, "data_offsets must be two integers, rising from 0 or more");
    if (where->end > data_bytes)
        return ug_fail(error, "truncated: it ends at byte %lld of the data, and %lld are there", (long long)where->end,
                       (long long)data_bytes);
    return true;
}

/* Takes over a heap string. */
static const char *keep(ug_safetensors *file, char *text)
{
    *UG_PUSH(file->texts.items, file->texts.count) = text;
    return text;
}

static const stored_type *find_type(const char *name)
{
    for (int i = 0; i < UG_COUNT(stored_types); i++)
        if (strcmp(stored_types[i].name, name) == 0)
            return &stored_types[i];
    return NULL;
}

/* The header counts codes. */
static void read_as_packed(ug_named_tensor *named)
{
    ug_tensor *tensor = &named->tensor;
    named->packed = true;
    if (ug_tensor_cols(tensor) % 2)
        named->unreadable = "its rows have an odd number of FP4 codes, and so do not start on bytes";
    else
        tensor->shape[tensor->rank - 1] /= 2;
}

static bool read_layout(ug_safetensors *file, ug_named_tensor *named, const json_t *entry, int64_t bytes,
                        ug_error *error)
{
    const char *type_name = json_string_value(json_object_get(entry, "dtype"));
    const json_t *shape = json_object_get(entry, "shape");
    if (!type_name)
        return ug_fail(error, "dtype must be a string");
    if (!is_list_of_sizes(shape))
        return ug_fail(error, "shape must be a list of integers of 0 or more");
    const stored_type *type = find_type(type_name);
    const size_t rank = json_array_size(shape);
    if (!type || rank > UG_MAX_RANK) {
        named->unreadable = keep(file, type ? ug_format("it has %zu axes; the limit is %d", rank, UG_MAX_RANK)
                                            : ug_format("its dtype, %s, is not supported", type_name));
        return true;
    }
    named->tensor.dtype = type->dtype;
    named->tensor.rank = (int)rank;
    named->integer_bytes = type->integer_bytes;
    named->is_signed = type->integer_bytes && type->name[0] == 'I';
    int64_t needed = type->integer_bytes ? type->integer_bytes : ug_dtype_bytes(type->dtype);
    for (size_t axis = 0; axis < rank; axis++) {
        named->tensor.shape[axis] = json_integer_value(json_array_get(shape, axis));
        if (__builtin_mul_overflow(needed, named->tensor.shape[axis], &needed))
            return ug_fail(error, "its shape has more than 2^63 bytes");
    }
    if (type->dtype == UG_E2M1) {
        needed = needed / 2 + needed % 2;
        read_as_packed(named);
    }
    return needed == bytes || ug_fail(error, "its dtype and shape need %lld bytes, but data_offsets span %lld",
                                      (long long)needed, (long long)bytes);
}

static int by_place(const void *left, const void *right)
{
    const region *a = left, *b = right;
    return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin) : (a->end > b->end) - (a->end < b->end);
}

static bool check_apart(region *regions, int64_t count, ug_error *error)
{
    qsort(regions, (size_t)count, sizeof *regions, by_place);
    const region *last = NULL;
    for (const region *next = regions; next < regions + count; next++) {
        if (next->begin == next->end)
            continue;
        if (last && next->begin < last->end)
            return ug_fail(error, "tensors '%s' and '%s' overlap", last->name, next->name);
        last = next;
    }
    return true;
}

static bool read_tensors(ug_safetensors *file, json_t *header, int64_t data_offset, ug_error *error)
{
    ug_bundle *bundle = &file->bundle;
    region *regions = ug_alloc(json_object_size(header), sizeof *regions);
    bool ok = true;
    for (void *at = json_object_iter(header); ok && at; at = json_object_iter_next(header, at)) {
        const json_t *entry = json_object_iter_value(at);
        if (strcmp(json_object_iter_key(at), metadata_key) == 0)
            continue;
        region *where = &regions[bundle->count];
        ug_named_tensor *named = UG_PUSH(bundle->tensors, bundle->count);
        named->name = where->name = keep(file, ug_copy(json_object_iter_key(at)));
        ok = read_region(where, entry, file->bytes - data_offset, error) &&
             read_layout(file, named, entry, where->end - where->begin, error);
        if (ok)
            named->tensor.data = (char *)file->map + data_offset + where->begin;
        else
            ug_fail(error, "tensor '%s': %s", named->name, error->message);
    }
    ok = ok && check_apart(regions, bundle->count, error);
    free(regions);
    return ok;
}

static bool read_safetensors(ug_safetensors *file, ug_error *error)
{
    int64_t data_offset = 0;
    json_t *header = parse_header(file, &data_offset, error);
    const bool ok = header && read_metadata(&file->bundle, json_object_get(header, metadata_key), error) &&
                    read_tensors(file, header, data_offset, error);
    json_decref(header);
    return ok;
}

bool ug_tensors_open(ug_safetensors *file, const char *path, const ug_names *wanted, ug_error *error)
{
    *file = (ug_safetensors){0};
    const bool ok =
        map_file(file, path, error) && file->map &&
        (ug_is_zip(file->map, file->bytes) ? ug_npz_read(file, wanted, error) : read_safetensors(file, error));
    if (!ok)
        ug_safetensors_close(file);
    return ok || ug_fail(error, "%s: %s", path, error->message);
}

bool ug_safetensors_open(ug_safetensors *file, const char *path, ug_error *error)
{
    return ug_tensors_open(file, path, NULL, error);
}

void ug_safetensors_close(ug_safetensors *file)
{
    if (file->map)
        munmap(file->map, (size_t)file->bytes);
    free(file->bundle.tensors);
    ug_names_free(&file->bundle.metadata);
    ug_names_free(&file->texts);
    *file = (ug_safetensors){0};
}

static bool describe_tensor(json_t *header, const ug_named_tensor *named, int64_t offset, ug_error *error)
{
    const ug_tensor *tensor = &named->tensor;
    const char *type_name = NULL;
    for (int i = 0; !type_name && i < UG_COUNT(stored_types); i++)
        if (stored_types[i].dtype == tensor->dtype && !stored_types[i].integer_bytes)
            type_name = stored_types[i].name;
    if (!type_name || (tensor->dtype == UG_E2M1 && !named->packed))
        return ug_fail(error, "tensor '%s': safetensors has no dtype for %s", named->name,
                       ug_dtype_name(tensor->dtype));
    if (json_object_get(header, named->name))
        return ug_fail(error, "the name '%s' is taken", named->name);
    json_t *shape = json_array();
    for (int axis = 0; axis < tensor->rank; axis++)
        json_array_append_new(shape, json_integer(tensor->shape[axis] << (named->packed && axis == tensor->rank - 1)));
    json_t *entry = json_pack("{ss so s[II]}", "dtype", type_name, "shape", shape, "data_offsets", (json_int_t)offset,
                              (json_int_t)offset + ug_tensor_bytes(tensor));
    return json_object_set_new(header, named->name, entry) == 0 || ug_fail(error, "'%s' is not UTF-8", named->name);
}

static bool describe_metadata(json_t *metadata, const char *pair, ug_error *error)
{
    const char *equals = strchr(pair, '=');
    char *key = equals ? ug_format("%.*s", (int)(equals - pair), pair) : NULL;
    const bool ok = key && json_object_set_new(metadata, key, json_string(equals + 1)) == 0;
    free(key);
    return ok || ug_fail(error, "metadata '%s' is not key=value in UTF-8", pair);
}

static char *header_text(const ug_bundle *bundle, ug_error *error)
{
    json_t *metadata = json_object(), *header = json_pack("{so}", metadata_key, metadata);
    bool ok = true;
    for (int64_t i = 0; ok && i < bundle->metadata.count; i++)
        ok = describe_metadata(metadata, bundle->metadata.items[i], error);
    for (int64_t i = 0, offset = 0; ok && i < bundle->count; i++) {
        ok = describe_tensor(header, &bundle->tensors[i], offset, error);
        offset += ug_tensor_bytes(&bundle->tensors[i].tensor);
    }
    char *text = ok ? json_dumps(header, JSON_COMPACT) : NULL;
    json_decref(header);
    return text;
}

/* On failure, errno says why. */
static bool write_file(const char *path, const char *header, const ug_bundle *bundle)
{
    FILE *out = fopen(path, "wbe");
    if (!out)
        return false;
    const uint64_t length = (strlen(header) + 7) / 8 * 8; /* padded with spaces, so that the data starts aligned */
    bool ok = fwrite(&length, sizeof length, 1, out) == 1 && fprintf(out, "%-*s", (int)length, header) > 0;
    for (int64_t i = 0; ok && i < bundle->count; i++) {
        const ug_tensor *tensor = &bundle->tensors[i].tensor;
        const size_t bytes = (size_t)ug_tensor_bytes(tensor);
        ok = bytes == 0 || fwrite(tensor->data, 1, bytes, out) == bytes;
    }
    ok = ok && fflush(out) == 0 && fsync(fileno(out)) == 0;
    return fclose(out) == 0 && ok;
}

bool ug_safetensors_write(const char *path, const ug_bundle *bundle, ug_error *error)
{
    char *header = header_text(bundle, error), *draft = ug_format("%s.%ld.tmp", path, (long)getpid());
    const bool ok = header && write_file(draft, header, bundle) && rename(draft, path) == 0;
    if (!ok) {
        ug_fail(error, "cannot write %s: %s", path, header ? strerror(errno) : error->message);
        unlink(draft);
    }
    free(header);
    free(draft);
    return ok;
}
