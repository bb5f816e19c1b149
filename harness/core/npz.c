#include "core/npz.h"

#include "core/memory.h"
#include "core/zip.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_HEADER_BYTES = 65536, MOST_TEXT_LETTERS = 64 };

/* NumPy has no bfloat16, and saves that of ml_dtypes as 2 raw bytes. No other type is saved so. */
static const struct {
    const char *code;
    ug_dtype dtype;
    int integer_bytes;
} types[] = {{"f8", UG_F64},         {"f4", UG_F32},         {"f2", UG_F16},         {"V2", UG_BF16},
             {"i8", UG_I64},         {"i4", UG_I32},         {"u1", UG_U8},          {"b1", UG_U8},
             {"i1", UG_NO_DTYPE, 1}, {"i2", UG_NO_DTYPE, 2}, {"u2", UG_NO_DTYPE, 2}, {"u4", UG_NO_DTYPE, 4},
             {"u8", UG_NO_DTYPE, 8}};

typedef struct array {
    ug_safetensors *file;
    ug_named_tensor *named;
    char type[16]; /* such as "<f4" */
    bool by_columns;
    int64_t rank, count;
    const unsigned char *data;
    uint64_t bytes;
} array;

static void own(ug_safetensors *file, void *block)
{
    *UG_PUSH(file->texts.items, file->texts.count) = block;
}

static bool leave_unread(const array *a, char *why)
{
    own(a->file, why);
    a->named->unreadable = why;
    a->named->tensor = (ug_tensor){0};
    return true;
}

/* What follows "'key':" in the header, or "". */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static bool parse_shape(array *a, const char *at)
{
    if (*at++ != '(')
        return false;
    for (a->count = 1; isdigit((unsigned char)*(at += strspn(at, " ,L"))); a->rank++) {
        char *end = NULL;
        const int64_t extent = strtoll(at, &end, 10);
        if (__builtin_mul_overflow(a->count, extent, &a->count))
            return false;
        if (a->rank < UG_MAX_RANK)
            a->named->tensor.shape[a->rank] = extent;
        at = end;
    }
    return *at == ')';
}

/* Leaves `data` and `bytes` at the elements. */
static bool parse_header(array *a, ug_error *error)
{
    static const char magic[] = "\x93NUMPY";
    enum { VERSION = 6, LENGTH = 8 };
    if (a->bytes < LENGTH + 4 || memcmp(a->data, magic, strlen(magic)) != 0)
        return ug_fail(error, "it is not a .npy array");
    const size_t start = LENGTH + (a->data[VERSION] == 1 ? 2 : 4);
    uint64_t length = 0;
    memcpy(&length, a->data + LENGTH, start - LENGTH);
    if (length > MOST_HEADER_BYTES)
        return ug_fail(error, "its header is %s; the limit is %s", ug_show_bytes((double)length).text,
                       ug_show_bytes(MOST_HEADER_BYTES).text);
    if (length > a->bytes - start)
        return ug_fail(error, "its header is cut short");
    char *header = memcpy(ug_alloc(length + 1, 1), a->data + start, length);
    const char *type = value_of(header, "descr"), *order = value_of(header, "fortran_order");
    memcpy(a->type, type, UG_MIN(strcspn(type, "'\""), sizeof a->type - 1));
    a->by_columns = *order == 'T';
    const bool ok = *type && (*order == 'T' || *order == 'F') && parse_shape(a, value_of(header, "shape"));
    free(header);
    a->data += start + length;
    a->bytes -= start + length;
    return ok || ug_fail(error, "its header lacks a valid descr, fortran_order or shape");
}

/* A param's choice, as from savez(reduction="sum"). Each letter takes 4 bytes in a str, and 1 in a bytes. */
static void read_text(const array *a)
{
    const size_t width = a->type[1] == 'U' ? 4 : 1, low = a->type[0] == '>' ? width - 1 : 0;
    char text[MOST_TEXT_LETTERS + 1] = "";
    for (size_t i = 0; i < UG_MIN(a->bytes / width, MOST_TEXT_LETTERS); i++)
        text[i] = (char)a->data[i * width + low];
    ug_names *metadata = &a->file->bundle.metadata;
    *UG_PUSH(metadata->items, metadata->count) = ug_format("%s=%s", a->named->name, text);
}

/* Copies the elements into row-major order, each with its low byte first. */
static bool rearrange(const array *a, int64_t width, ug_error *error)
{
    ug_tensor *tensor = &a->named->tensor;
    unsigned char *copy = a->bytes < (uint64_t)ug_available_memory() ? malloc(a->bytes) : NULL;
    if (!copy)
        return ug_fail(error, "reordering it needs %s, and memory ran out", ug_show_bytes((double)a->bytes).text);
    own(a->file, copy);
    const int64_t flip = a->type[0] == '>' ? width - 1 : 0;
    for (int64_t i = 0; i < a->count; i++) {
        int64_t from = a->by_columns ? 0 : i, rest = i;
        for (int axis = tensor->rank - 1; a->by_columns && axis >= 0; rest /= tensor->shape[axis--])
            from = from * tensor->shape[axis] + rest % tensor->shape[axis];
        for (int64_t b = 0; b < width; b++)
            copy[i * width + b] = a->data[from * width + (b ^ flip)];
    }
    tensor->data = copy;
    return true;
}

static bool read_array(array *a, ug_error *error)
{
    if (!parse_header(a, error))
        return false;
    const char *code = a->type + (a->type[0] && strchr("<>|=", a->type[0]));
    int t = 0;
    while (t < UG_COUNT(types) && strcmp(types[t].code, code) != 0)
        t++;
    if ((*code == 'U' || *code == 'S') && a->count == 1)
        read_text(a);
    if (strcmp(code, "V1") == 0 || strcmp(code, "f1") == 0)
        return leave_unread(a, ug_copy("a .npz does not say which 8-bit or 4-bit type it has; save it as safetensors, "
                                       "or save codes with .view(numpy.uint8)"));
    if (t == UG_COUNT(types))
        return leave_unread(a, ug_format("its dtype, %s, is not supported", a->type));
    if (a->rank > UG_MAX_RANK)
        return leave_unread(a, ug_format("it has %lld axes; the limit is %d", (long long)a->rank, UG_MAX_RANK));

    const int64_t width = code[1] - '0';
    if (a->bytes % (uint64_t)width != 0 || a->bytes / (uint64_t)width != (uint64_t)a->count)
        return ug_fail(error, "its dtype and shape do not fit its %llu bytes", (unsigned long long)a->bytes);
    a->named->tensor.dtype = types[t].dtype;
    a->named->tensor.rank = (int)a->rank;
    a->named->tensor.data = (void *)a->data;
    a->named->integer_bytes = types[t].integer_bytes;
    a->named->is_signed = types[t].integer_bytes && *code == 'i';
    return a->count == 0 || !(a->by_columns || a->type[0] == '>') || rearrange(a, width, error);
}

static bool is_repeated(const ug_bundle *bundle, const ug_named_tensor *last)
{
    for (const ug_named_tensor *named = bundle->tensors; named < last; named++)
        if (strcmp(named->name, last->name) == 0)
            return true;
    return false;
}

static bool read_member(ug_safetensors *file, const ug_zip *zip, const ug_zip_member *member, const ug_names *wanted,
                        ug_error *error)
{
    char *key = ug_format("%.*s", (int)(strlen(member->name) - strlen(".npy")), member->name);
    own(file, key);
    array a = {file, UG_PUSH(file->bundle.tensors, file->bundle.count), .bytes = member->bytes};
    a.named->name = key;
    if (wanted && ug_names_find(wanted, key) < 0) {
        a.named->unreadable = "it was not asked for";
        return true;
    }
    if (is_repeated(&file->bundle, a.named))
        return ug_fail(error, "two arrays are named '%s'", key);
    void *buffer = NULL;
    a.data = ug_zip_read(zip, member, &buffer, error);
    own(file, buffer);
    return (a.data && read_array(&a, error)) || ug_fail(error, "array '%s': %s", key, error->message);
}

bool ug_npz_read(ug_safetensors *file, const ug_names *wanted, ug_error *error)
{
    ug_zip zip;
    bool ok = ug_zip_open(&zip, file->map, file->bytes, error);
    for (int64_t i = 0; ok && i < zip.count; i++)
        ok = !ug_glob("*.npy", zip.members[i].name) || read_member(file, &zip, &zip.members[i], wanted, error);
    if (ok && zip.count > 0 && file->bundle.count == 0)
        ok = ug_fail(error, "this is a zip archive with no .npy array, as from torch.save; save the tensors as "
                            "safetensors or .npz");
    ug_zip_close(&zip);
    return ok;
}
