/* embedding. For its gradient each row of the table looks through all the tokens, so the sums have one order and need
 * no atomics. That suits small tables. */
#include "glue/packs.h"

namespace glue
{
namespace
{

constexpr int batch = 8; /* tokens that are read at once, to hide their latency */

template <class T>
SIMT_DEVICE void add_to(Floats<T> &sum, const Span<T> &row, int col)
{
    const Floats<T> term = widen(row.load(col));
    SIMT_EACH (T, i)
        sum[i] += term[i];
}

template <class T>
void gather(Call &call)
{
    const Matrix<int64_t> tokens = call.matrix<int64_t>("tokens");
    const Matrix<T> table = call.matrix<T>("table"), y = call.matrix<T>("y");
    for_packs(call, y, [=] SIMT_LAMBDA(int64_t row_idx, int col) {
        Floats<T> sum = {};
        for (int64_t k = 0; k < tokens.cols; k++)
            add_to(sum, table.row(tokens[row_idx][k]), col);
        y.row(row_idx).store(col, narrow(sum));
    });
}

/* Bit i: whether row first + i has the token in column k. */
SIMT_DEVICE unsigned find_token(const Matrix<int64_t> &tokens, int64_t first, int64_t k, int64_t token)
{
    unsigned found = 0;
    SIMT_UNROLL
    for (int i = 0; i < batch; i++)
        found |= unsigned(first + i < tokens.rows && tokens[first + i][k] == token) << i;
    return found;
}

template <class T>
void scatter(Call &call)
{
    const Matrix<int64_t> tokens = call.matrix<int64_t>("tokens");
    const Matrix<T> d_y = call.matrix<T>("d_y"), d_table = call.matrix<T>("d_table");
    for_packs(call, d_table, [=] SIMT_LAMBDA(int64_t token, int col) {
        Floats<T> sum = {};
        for (int64_t k = 0; k < tokens.cols; k++) {
            for (int64_t first = 0; first < tokens.rows; first += batch) {
                int64_t row_idx = first;
                for (unsigned found = find_token(tokens, first, k, token); found; found >>= 1, row_idx++)
                    if (found & 1)
                        add_to(sum, d_y.row(row_idx), col);
            }
        }
        d_table.row(token).store(col, narrow(sum));
    });
}

void forward(Call &call)
{
    call.dispatch("table", [&](auto zero) { gather<decltype(zero)>(call); });
}

void backward(Call &call)
{
    call.dispatch("table", [&](auto zero) { scatter<decltype(zero)>(call); });
}

const Registration
    portable({.op = "embedding", .name = "portable", .forward = entry<forward>, .backward = entry<backward>});

} // namespace
} // namespace glue
