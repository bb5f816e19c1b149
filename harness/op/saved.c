/* A saved tensor is used where it lies. Only one that is absent, or in another type than is needed, takes memory. */
#include "op/saved.h"

#include "core/tensor.h"
#include "op/binding.h"
#include "op/keys.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK = 1024 };

struct ug_saved_storage {
    ug_safetensors file;
    void *buffers[UG_MAX_TENSORS];
};

/* Gives the tensor zeros of its own. */
static bool allocate(ug_saved *saved, int t, ug_error *error)
{
    const int64_t bytes = ug_tensor_bytes(&saved->tensors[t]);
    saved->tensors[t].data = saved->storage->buffers[t] = calloc((size_t)UG_MAX(bytes, 1), 1);
    return saved->tensors[t].data || ug_fail(error, "%s needs %s, and memory ran out", saved->c.op->tensors[t].name,
                                             ug_show_bytes((double)bytes).text);
}

void ug_read_saved_values(const ug_named_tensor *source, int64_t first, int64_t count, double *values)
{
    const int bytes = source->integer_bytes;
    if (!bytes) {
        ug_tensor_read(&source->tensor, first, count, values);
        return;
    }
    const double range = ldexp(1, 8 * bytes);
    for (int64_t i = 0; i < count; i++) {
        uint64_t code = 0;
        memcpy(&code, (const char *)source->tensor.data + (first + i) * bytes, (size_t)bytes);
        values[i] = (double)code - (source->is_signed && (double)code >= range / 2 ? range : 0);
    }
}

static bool holds(ug_dtype dtype, double value)
{
    if (!ug_dtype_is_float(dtype) && !(fabs(value) < 0x1p53)) /* past that, a double may have rounded it */
        return false;
    const uint64_t mask = UINT64_MAX >> (64 - 8 * ug_dtype_bytes(dtype));
    const double stored = ug_decode(ug_encode(value, dtype) & mask, dtype);
    return stored == value || (isnan(stored) && isnan(value));
}

static bool convert(const ug_tensor *tensor, const ug_named_tensor *source, ug_error *error)
{
    double values[CHUNK];
    const int64_t total = ug_tensor_count(tensor);
    for (int64_t first = 0; first < total; first += CHUNK) {
        const int64_t count = UG_MIN(total - first, CHUNK);
        ug_read_saved_values(source, first, count, values);
        for (int64_t i = 0; i < count; i++)
            if (!holds(tensor->dtype, values[i]))
                return ug_fail(error, "%s must be %s, which cannot hold %s%s = %s", source->name,
                               ug_dtype_name(tensor->dtype), source->name,
                               ug_show_index(&source->tensor, first + i).text, ug_show_number(values[i]).text);
        ug_tensor_write(tensor, first, count, values);
    }
    return true;
}

static bool supply_default(ug_saved *saved, int t, ug_error *error)
{
    if (!allocate(saved, t, error))
        return false;
    const int64_t ones = saved->c.op->tensors[t].ones_if_absent ? ug_tensor_count(&saved->tensors[t]) : 0;
    for (int64_t i = 0; i < ones; i++)
        ug_tensor_set(&saved->tensors[t], i, 1);
    return true;
}

/* An op takes the codes of FP8, FP4 and E8M0 as bytes. */
static bool holds_codes(const ug_named_tensor *source)
{
    return ug_dtype_is_float(source->tensor.dtype) && ug_dtype_bytes(source->tensor.dtype) == 1;
}

static bool supply(ug_saved *saved, int t, const ug_named_tensor *source, ug_error *error)
{
    ug_tensor *tensor = &saved->tensors[t];
    const bool is_input = ug_is_input(&saved->c.op->tensors[t]), is_float = ug_dtype_is_float(tensor->dtype);
    if (!source || !ug_present(tensor))
        return !is_input || !ug_present(tensor) || supply_default(saved, t, error);
    const bool is_bytes = tensor->dtype == UG_U8;
    if (source->packed && !is_bytes)
        return ug_fail(error, "%s must be %s, not packed FP4", source->name, ug_dtype_name(tensor->dtype));
    if (is_bytes && ug_dtype_is_float(source->tensor.dtype) && !holds_codes(source))
        return ug_fail(error, "%s must be saved as bytes, or in an FP8, FP4 or E8M0 type, not in %s", source->name,
                       ug_dtype_name(source->tensor.dtype));
    if (is_float && (source->integer_bytes == 2 || source->tensor.dtype == UG_U8) && is_input)
        return ug_fail(error, "%s must be %s, and its integers may be the bits of floats; save it in a floating type",
                       source->name, ug_dtype_name(tensor->dtype));
    if (!is_input && !is_bytes && is_float != ug_dtype_is_float(source->tensor.dtype))
        return ug_fail(error, "%s must be saved in %s type", source->name, is_float ? "a floating" : "an integer");
    if (!is_input && !is_bytes)
        tensor->dtype = source->integer_bytes ? UG_I64 : source->tensor.dtype;
    if (tensor->dtype != source->tensor.dtype && !(is_bytes && holds_codes(source)))
        return allocate(saved, t, error) && convert(tensor, source, error);
    tensor->data = source->tensor.data;
    return true;
}

bool ug_saved_bind(ug_saved *saved, const ug_op *op, const char *name, const ug_bundle *bundle,
                   const ug_names *settings, ug_saved_use use, ug_error *error)
{
    static const ug_names no_settings;
    *saved = (ug_saved){.c = ug_case_of(op), .storage = ug_alloc(1, sizeof *saved->storage)};
    saved->c.pattern = NULL;
    saved->c.file = name;
    ug_binding binding;
    bool ok = ug_bind_names(&binding, op, bundle, use, error) &&
              ug_bind_case(&binding, &saved->c, settings ? settings : &no_settings, &bundle->metadata, error);
    if (ok)
        ug_case_tensors(&saved->c, saved->tensors);
    for (int t = 0; ok && op->tensors[t].name; t++)
        ok = supply(saved, t, binding.sources[t], error);
    if (ok && (!op->check_inputs || op->check_inputs(&saved->c, saved->tensors, error)))
        return true;
    ug_saved_close(saved);
    return ug_fail(error, "%s: %s", name, error->message);
}

bool ug_saved_open_mapped(ug_saved *saved, const ug_op *op, const char *path, ug_saved_reading reading, ug_error *error)
{
    static const ug_names no_map;
    const ug_names *map = reading.map ? reading.map : &no_map;
    *saved = (ug_saved){0};
    ug_safetensors file = {0};
    ug_names keys = {0};
    const bool ok = ug_wanted_keys(&keys, op, map, error) && ug_tensors_open(&file, path, &keys, error) &&
                    (ug_apply_keys(&file, op, map, error) || ug_fail(error, "%s: %s", path, error->message)) &&
                    ug_saved_bind(saved, op, path, &file.bundle, reading.settings, reading.use, error);
    ug_names_free(&keys);
    if (ok && saved->storage)
        saved->storage->file = file;
    else
        ug_safetensors_close(&file);
    return ok;
}

bool ug_saved_open(ug_saved *saved, const ug_op *op, const char *path, const ug_names *settings, ug_saved_use use,
                   ug_error *error)
{
    return ug_saved_open_mapped(saved, op, path, (ug_saved_reading){settings, NULL, use}, error);
}

void ug_saved_close(ug_saved *saved)
{
    if (saved->storage) {
        ug_safetensors_close(&saved->storage->file);
        for (int t = 0; t < UG_MAX_TENSORS; t++)
            free(saved->storage->buffers[t]);
        free(saved->storage);
    }
    *saved = (ug_saved){0};
}
