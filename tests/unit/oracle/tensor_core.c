#include "tensor_core.h"

#include "core/base.h"
#include "core/format.h"

#include <stdlib.h>

static void **allocations;
static int64_t num_allocations;

matrix new_matrix(int64_t rows, int64_t cols)
{
    double *data = ug_alloc((size_t)(rows * cols), sizeof *data);
    *UG_PUSH(allocations, num_allocations) = data;
    return (matrix){data, rows, cols, cols, 1};
}

void forget_matrices(void)
{
    while (num_allocations > 0)
        free(allocations[--num_allocations]);
    free(allocations);
    allocations = NULL;
}

matrix matrix_of(const ug_tensor *tensor)
{
    const matrix x = new_matrix(ug_tensor_rows(tensor), ug_tensor_cols(tensor));
    ug_tensor_read(tensor, 0, ug_tensor_count(tensor), x.data);
    return x;
}

void store_matrix(const ug_tensor *tensor, matrix x)
{
    UG_EACH_ENTRY (x, i, j)
        ug_tensor_set(tensor, i * x.cols + j, *at(x, i, j));
}

matrix turned(matrix x)
{
    return (matrix){x.data, x.cols, x.rows, x.col_pitch, x.row_pitch};
}

matrix rows_of(matrix x, int64_t first, int64_t count)
{
    return (matrix){at(x, first, 0), UG_MIN(count, x.rows - first), x.cols, x.row_pitch, x.col_pitch};
}

matrix rounded(matrix x, ug_dtype dtype)
{
    const matrix out = new_matrix(x.rows, x.cols);
    UG_EACH_ENTRY (x, i, j)
        *at(out, i, j) = ug_round_to(*at(x, i, j), dtype);
    return out;
}

matrix added(matrix a, matrix b)
{
    const matrix out = new_matrix(a.rows, a.cols);
    UG_EACH_ENTRY (a, i, j)
        *at(out, i, j) = (float)(*at(a, i, j) + *at(b, b.rows > 1 ? i : 0, j));
    return out;
}

static double binade(double x)
{
    return ug_from_bits(ug_bits_of(x) & 0x7FF0000000000000);
}

static double truncated(double x, int fraction_bits)
{
    return ug_from_bits(ug_bits_of(x) >> (52 - fraction_bits) << (52 - fraction_bits));
}

static double aligned(tensor_core core, double x, double quantum)
{
    const double whole = (double)(int64_t)(x / quantum);
    return (whole - (core.downward && whole * quantum > x)) * quantum;
}

/* A subnormal factor is aligned as the least normal would be. */
static double step(tensor_core core, double least_normal, double sum, matrix a, matrix b, int64_t first, int64_t end)
{
    double terms[32], top = binade(sum), total = 0;
    for (int64_t k = first; k < end; k++) {
        const int bits = core.tf32 ? 10 : 23;
        const double x = truncated(*at(a, 0, k), bits), y = truncated(*at(b, 0, k), bits);
        const double size = UG_MAX(fabs(x), least_normal) * UG_MAX(fabs(y), least_normal);
        terms[k - first] = x * y;
        top = x * y != 0 ? UG_MAX(top, binade(size)) : top;
    }
    const double quantum = top / (double)(1 << core.aligned_bits);
    for (int64_t k = first; top > 0 && k <= end; k++)
        total += aligned(core, k < end ? terms[k - first] : sum, quantum);
    total = core.downward ? (float)total : truncated(total, core.kept_bits ? core.kept_bits : 23);
    return core.kept_in ? ug_round_to(total, core.kept_in) : total;
}

matrix multiply(tensor_core core, ug_dtype dtype, matrix a, matrix b)
{
    const matrix out = new_matrix(a.rows, b.cols);
    const int64_t terms = a.cols - core.drops_last, piece = (a.cols - 1) / UG_MAX(core.pieces, 1) + 1;
    const double least_normal = ug_grid_of(dtype).least_normal;
    UG_EACH_ENTRY (out, i, j) {
        for (int64_t first = 0; first < terms; first += piece) {
            const int64_t end = UG_MIN(first + piece, terms);
            double sum = 0;
            for (int64_t k = first; k < end; k += core.block)
                sum = step(core, least_normal, sum, rows_of(a, i, 1), rows_of(turned(b), j, 1), k,
                           UG_MIN(k + core.block, end));
            *at(out, i, j) = (float)(*at(out, i, j) + sum);
        }
    }
    return out;
}
