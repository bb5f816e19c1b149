/* newton_schulz with its planted faults. Matrices are f32, and are rounded to T's values where a kernel would store. */
#include "faulty/products.h"
#include "linear/schedule.h"

namespace faulty
{
namespace
{

enum class IterationFault { none, step_missing, store_truncates };

template <class T>
void store(Call &call, Matrix<float> matrix, IterationFault fault)
{
    const bool truncates = fault == IterationFault::store_truncates && is_same_v<T, bf16>;
    for_elements(call, matrix, [=] SIMT_LAMBDA(int64_t row, int64_t col) {
        float &value = matrix[row][col];
        value = truncates ? bit_cast<float>(bit_cast<uint32_t>(value) & 0xffff0000) : round_to<T>(value);
    });
}

template <class T>
void normalise(Call &call, Matrix<float> first)
{
    const Matrix<T> x = call.matrix<T>("x");
    const bool wanted = call.integer("normalize");
    const float eps = call.real("eps");
    double *divisor = call.scratch<double>(1);
    for_each(call, 1, [=] SIMT_LAMBDA(int64_t) {
        double sum = 0;
        for (int64_t row = 0; row < x.rows; row++)
            for (int64_t col = 0; col < x.cols; col++)
                sum += double(widen(x[row][col])) * widen(x[row][col]);
        *divisor = wanted ? ::sqrt(sum) + eps : 1;
    });
    for_elements(call, x,
                 [=] SIMT_LAMBDA(int64_t row, int64_t col) { first[row][col] = float(widen(x[row][col]) / *divisor); });
}

struct NewtonSchulz {
    static constexpr const char *name = "newton_schulz", *of_dtype = "x";
    static constexpr auto prepare = entry<require_blas>;

    template <class T>
    static void forward(Call &call, IterationFault fault)
    {
        const Matrix<T> y = call.matrix<T>("y");
        const int64_t side = std::min(y.rows, y.cols), steps = call.integer("steps");
        const bool tall = y.rows > y.cols;
        Matrix<float> x = scratch_matrix<float>(call, y.rows, y.cols),
                      next = scratch_matrix<float>(call, y.rows, y.cols);
        const Matrix<float> gram = scratch_matrix<float>(call, side, side), b = scratch_matrix<float>(call, side, side);
        const linear::Schedule schedule(call);

        normalise<T>(call, x);
        store<T>(call, x, fault);
        /* One step is judged by element budgets, which a missing one could not pass. The others are the test. */
        for (int64_t i = 0; i < steps - (fault == IterationFault::step_missing && steps > 1); i++) {
            multiply(call, gram, {x, tall}, {x, !tall});
            store<T>(call, gram, fault);
            multiply_add(call, b, gram, gram, gram, schedule[i].update);
            store<T>(call, b, fault);
            multiply_add(call, next, tall ? x : b, {tall ? b : x, tall}, x, schedule[i].apply);
            store<T>(call, next, fault);
            std::swap(x, next);
        }
        for_elements(call, y, [=] SIMT_LAMBDA(int64_t row, int64_t col) { y[row][col] = narrow<T>(x[row][col]); });
    }
};

const Planted<NewtonSchulz, IterationFault::none> twin("twin");
const Planted<NewtonSchulz, IterationFault::step_missing> step_missing("ns_step_missing");
const Planted<NewtonSchulz, IterationFault::store_truncates> truncates("ns_store_truncates");

} // namespace
} // namespace faulty
