/* embedding with its planted fault. */
#include "faulty/plain.h"

namespace faulty
{
namespace
{

enum class LookupFault { none, dtable_sum_in_t };

struct Embedding {
    static constexpr const char *name = "embedding", *of_dtype = "table";

    template <class T>
    static void forward(Call &call, LookupFault)
    {
        const Matrix<int64_t> tokens = call.matrix<int64_t>("tokens");
        const Matrix<T> table = call.matrix<T>("table"), y = call.matrix<T>("y");
        for_each(call, y.rows * y.cols, [=] SIMT_LAMBDA(int64_t i) {
            double sum = 0;
            for (int64_t k = 0; k < tokens.cols; k++)
                sum += widen(table[tokens[i / y.cols][k]][i % y.cols]);
            y[i / y.cols][i % y.cols] = narrow<T>(float(sum));
        });
    }

    template <class T>
    static void backward(Call &call, LookupFault fault)
    {
        const Matrix<int64_t> tokens = call.matrix<int64_t>("tokens");
        const Matrix<T> d_y = call.matrix<T>("d_y"), d_table = call.matrix<T>("d_table");
        for_each(call, d_table.rows * d_table.cols, [=] SIMT_LAMBDA(int64_t i) {
            const int64_t token = i / d_table.cols, col = i % d_table.cols;
            double sum = 0;
            for (int64_t row = 0; row < tokens.rows; row++) {
                for (int64_t k = 0; k < tokens.cols; k++) {
                    sum += tokens[row][k] == token ? widen(d_y[row][col]) : 0;
                    if (fault == LookupFault::dtable_sum_in_t)
                        sum = round_to<T>(float(sum));
                }
            }
            d_table[token][col] = narrow<T>(float(sum));
        });
    }
};

const Planted<Embedding, LookupFault::none> twin("twin");
const Planted<Embedding, LookupFault::dtable_sum_in_t> dtable("embedding_dtable_bf16_sum");

} // namespace
} // namespace faulty
