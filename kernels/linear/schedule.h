/* The coefficients of newton_schulz's steps, as the weights of its products. */
#pragma once

#include "simt/gemm.h"

namespace linear
{

using namespace simt;

struct Triple {
    float a, b, c;
};

constexpr Triple simple = {3.4445f, -4.7750f, 2.0315f};
constexpr Triple quintic[] = {
    {4.0848f, -6.8946f, 2.9270f}, {3.9505f, -6.3029f, 2.6377f}, {3.7418f, -5.5913f, 2.3037f},
    {2.8769f, -3.1427f, 1.2046f}, {2.8366f, -3.0525f, 1.2012f},
};

struct Step {
    Weights update, apply; /* c A² + b A, and B X + a X */
};

/* The weights of a step's two sums, where the library can read them. */
struct alignas(16) StoredStep {
    float update[2];
    alignas(16) float apply[2];
};

constexpr int storing_threads = 64;

static SIMT_KERNEL(storing_threads) void store_steps(StoredStep *steps, Matrix<float> abc)
{
    for (int i = thread_idx(); i < abc.rows; i += num_threads())
        steps[i] = {{abc[i][2], abc[i][1]}, {1, abc[i][0]}};
}

class Schedule
{
  public:
    explicit Schedule(Call &call) : first_(call.integer("first_step")), simple_(call.chose("coefficients", "simple"))
    {
        if (!call.has("abc"))
            return;
        const Matrix<float> abc = call.matrix<float>("abc");
        num_stored_ = abc.rows;
        stored_ = call.scratch<StoredStep>(abc.rows);
        call.launch(store_steps, {1, storing_threads}, stored_, abc);
    }

    Step operator[](int64_t step_idx) const
    {
        if (stored_) {
            const StoredStep *step = stored_ + (first_ + step_idx) % num_stored_;
            return {{.on_device = step->update}, {.on_device = step->apply}};
        }
        const Triple t = simple_ ? simple : quintic[(first_ + step_idx) % std::size(quintic)];
        return {{t.c, t.b}, {1, t.a}};
    }

  private:
    int64_t first_, num_stored_ = 0;
    bool simple_;
    StoredStep *stored_ = nullptr;
};

} // namespace linear
