#include "core/tensor.h"

#include "core/format.h"

#include <stdio.h>

int64_t ug_tensor_rows(const ug_tensor *tensor)
{
    int64_t rows = 1;
    for (int axis = 0; axis + 1 < tensor->rank; axis++)
        rows *= tensor->shape[axis];
    return rows;
}

int64_t ug_tensor_cols(const ug_tensor *tensor)
{
    return tensor->rank ? tensor->shape[tensor->rank - 1] : 1;
}

int64_t ug_tensor_count(const ug_tensor *tensor)
{
    return ug_tensor_rows(tensor) * ug_tensor_cols(tensor);
}

int64_t ug_tensor_bytes(const ug_tensor *tensor)
{
    return ug_tensor_count(tensor) * ug_dtype_bytes(tensor->dtype);
}

/* Tensors in a file need not be aligned, so elements move by memcpy. Both machine and files are little-endian. */
static char *address(const ug_tensor *tensor, int64_t index)
{
    return (char *)tensor->data + index * ug_dtype_bytes(tensor->dtype);
}

double ug_tensor_get(const ug_tensor *tensor, int64_t index)
{
    uint64_t code = 0;
    memcpy(&code, address(tensor, index), (size_t)ug_dtype_bytes(tensor->dtype));
    return ug_decode(code, tensor->dtype);
}

void ug_tensor_set(const ug_tensor *tensor, int64_t index, double value)
{
    const uint64_t code = ug_encode(value, tensor->dtype);
    memcpy(address(tensor, index), &code, (size_t)ug_dtype_bytes(tensor->dtype));
}

static inline float float_from(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline uint32_t bits_of_float(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline uint32_t load16(const char *bytes, int64_t i)
{
    uint16_t code;
    memcpy(&code, bytes + 2 * i, sizeof code);
    return code;
}

static inline void store16(char *bytes, int64_t i, uint32_t code)
{
    const uint16_t low = (uint16_t)code;
    memcpy(bytes + 2 * i, &low, sizeof low);
}

UG_VECTORISED void ug_tensor_read(const ug_tensor *tensor, int64_t first, int64_t count, double *restrict values)
{
    const char *restrict bytes = address(tensor, first);
    if (tensor->dtype == UG_BF16) {
        for (int64_t i = 0; i < count; i++)
            values[i] = float_from(load16(bytes, i) << 16);
    } else if (tensor->dtype == UG_F16) {
        for (int64_t i = 0; i < count; i++) {
            const uint32_t code = load16(bytes, i), magnitude = code & 0x7FFF;
            const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 224U << 23 : 112U << 23);
            const uint32_t subnormal = bits_of_float((float)(int32_t)magnitude * 0x1p-24F);
            values[i] = float_from((magnitude < 0x400 ? subnormal : normal) | (code & 0x8000) << 16);
        }
    } else if (tensor->dtype == UG_F32) {
        for (int64_t i = 0; i < count; i++) {
            float x;
            memcpy(&x, bytes + 4 * i, sizeof x);
            values[i] = x;
        }
    } else {
        for (int64_t i = 0; i < count; i++)
            values[i] = ug_tensor_get(tensor, first + i);
    }
}

UG_VECTORISED void ug_tensor_write(const ug_tensor *tensor, int64_t first, int64_t count, const double *restrict values)
{
    char *restrict bytes = address(tensor, first);
    if (tensor->dtype == UG_BF16) {
        const ug_grid grid = ug_grid_of(UG_BF16);
        for (int64_t i = 0; i < count; i++)
            store16(bytes, i, bits_of_float((float)ug_grid_round(grid, values[i])) >> 16);
    } else if (tensor->dtype == UG_F16) {
        const ug_grid grid = ug_grid_of(UG_F16);
        for (int64_t i = 0; i < count; i++) {
            /* Scaled by 2^-112, an f16 value has its own exponent and fraction fields in f32, subnormals too. */
            const uint32_t bits = bits_of_float((float)(ug_grid_round(grid, values[i]) * 0x1p-112));
            store16(bytes, i, (bits >> 16 & 0x8000) | (bits >> 13 & 0x7FFF));
        }
    } else if (tensor->dtype == UG_F32) {
        for (int64_t i = 0; i < count; i++) {
            const float x = (float)values[i];
            memcpy(bytes + 4 * i, &x, sizeof x);
        }
    } else {
        for (int64_t i = 0; i < count; i++)
            ug_tensor_set(tensor, first + i, values[i]);
    }
}

static ug_label show_list(const int64_t *numbers, int count)
{
    ug_label label = {"["};
    for (int i = 0; i < count; i++) {
        const size_t used = strlen(label.text);
        snprintf(label.text + used, sizeof label.text - 1 - used, "%s%lld", i ? ", " : "", (long long)numbers[i]);
    }
    label.text[strlen(label.text)] = ']';
    return label;
}

ug_label ug_show_shape(const ug_tensor *tensor)
{
    return show_list(tensor->shape, tensor->rank);
}

ug_label ug_show_index(const ug_tensor *tensor, int64_t index)
{
    int64_t place[UG_MAX_RANK];
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        place[axis] = index % tensor->shape[axis];
        index /= tensor->shape[axis];
    }
    return tensor->rank ? show_list(place, tensor->rank) : (ug_label){""};
}
