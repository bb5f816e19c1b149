/* Errors, number formats and host tensors: the vocabulary of the other public headers. */
#ifndef ULPGATE_TYPES_H
#define ULPGATE_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define UG_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define UG_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* A function that can fail returns false or NULL and leaves the cause here, in words for the user. */
typedef struct ug_error {
    char message[4096];
} ug_error;

/* Sets the message and returns false. The arguments may include the old message, to add context to it. */
bool ug_fail(ug_error *error, const char *format, ...) UG_PRINTF(2);

typedef enum ug_dtype {
    UG_NO_DTYPE,
    UG_T, /* in a signature or a contract: the case's dtype */
    UG_F64,
    UG_F32,
    UG_F16,
    UG_BF16,
    UG_E4M3,
    UG_E5M2,
    UG_E4M3FNUZ,
    UG_E5M2FNUZ,
    UG_E2M1, /* one code a byte */
    UG_E8M0,
    UG_I64,
    UG_I32,
    UG_U8,
    UG_TF32, /* only in a contract: what tensor cores keep of an f32 operand */
    UG_NUM_DTYPES
} ug_dtype;

const char *ug_dtype_name(ug_dtype dtype);
int64_t ug_dtype_bytes(ug_dtype dtype);
bool ug_dtype_is_float(ug_dtype dtype);

/* The nearest value of a floating format, ties to even. Past the largest: infinity, whether or not it has a code. */
double ug_round_to(double x, ug_dtype dtype);

/* The spacing of a floating format's values at x: that of the binade which holds |x|. */
double ug_ulp(double x, ug_dtype dtype);

/* A code and its value. Encoding rounds; a format with no infinity saturates. */
double ug_decode(uint64_t code, ug_dtype dtype);
uint64_t ug_encode(double x, ug_dtype dtype);

enum { UG_MAX_RANK = 6 };

/* Dense and row-major, in host memory that it does not own. As a matrix, its columns are the last axis. */
typedef struct ug_tensor {
    void *data;
    ug_dtype dtype;
    int rank;
    int64_t shape[UG_MAX_RANK];
} ug_tensor;

/* An optional tensor that a case lacks has no dtype and no elements. */
static inline bool ug_present(const ug_tensor *tensor)
{
    return tensor->dtype != UG_NO_DTYPE;
}

int64_t ug_tensor_count(const ug_tensor *tensor);
int64_t ug_tensor_rows(const ug_tensor *tensor);
int64_t ug_tensor_cols(const ug_tensor *tensor);
int64_t ug_tensor_bytes(const ug_tensor *tensor);

/* Elements by flat index. Storing rounds to the tensor's format. */
double ug_tensor_get(const ug_tensor *tensor, int64_t index);
void ug_tensor_set(const ug_tensor *tensor, int64_t index, double value);
void ug_tensor_read(const ug_tensor *tensor, int64_t first, int64_t count, double *values);
void ug_tensor_write(const ug_tensor *tensor, int64_t first, int64_t count, const double *values);

#ifdef __cplusplus
}
#endif
#endif
