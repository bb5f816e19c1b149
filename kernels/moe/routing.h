/* The launchers of the router, and of the moves between tokens and their experts' rows. None waits for the device.
 * routing.cu defines them for bf16, f16 and float. */
#pragma once

#include "simt/simt.h"

namespace moe
{

using namespace simt;

constexpr int max_experts = 2048; /* what is kept for each must fit in shared memory */

enum class Score { softmax, softmax_pre, sigmoid };

struct Router {
    Score score;
    int top_k, groups, top_groups;
    float scale;
    const float *bias; /* or null */

    static Router of(Call &call); /* from the params of moe_route, and its tensor expert_bias */
};

/* Equal keys go to the lower expert, and equal scores to the lower group. */
template <class T>
void route(Call &call, const Router &router, Matrix<T> logits, Matrix<T> probs, Matrix<uint8_t> map);

/* Only the chosen elements of d_probs are read. */
template <class T>
void route_backward(Call &call, const Router &router, Matrix<T> logits, Matrix<uint8_t> map, Matrix<T> d_probs,
                    Matrix<T> d_logits);

/* The rows of each token, in scratch. A token with more than `capacity` finds its own by searching row_token. */
struct TokenRows {
    const int32_t *row_token; /* -1 for padding */
    int tokens, rows, capacity;
    int32_t *counts; /* the start of the scratch */
    int32_t *lists;
    int32_t *row_expert; /* of those that place_rows made */

    /* Over the `counts` of an earlier pass. */
    static TokenRows in(void *scratch, const int32_t *row_token, int64_t tokens, int64_t rows);
};

enum class Order { expert, send, recv };

/* What place_rows fills. Rows past the last expert's are padding, and pairs that find no row are dropped. */
struct Placing {
    int64_t rows;
    int32_t *row_token;
    float *row_probs; /* optional; needs probs */
    int32_t *group_sizes;
    int align = 1;
    Matrix<int32_t> rank_counts = {}; /* optional; without it there is one rank */
    Order order = Order::expert;
};

TokenRows place_rows(Call &call, Matrix<uint8_t> map, Matrix<float> probs, const Placing &placing);
TokenRows list_rows(Call &call, const int32_t *row_token, int64_t tokens, int64_t rows);

/* to[r] = from[r's token], or zeros. */
template <class T>
void copy_rows(Call &call, const TokenRows &lists, Matrix<T> from, Matrix<T> to);

/* A value for each row, which goes back to its token and expert. The rest of by_pair becomes 0. */
struct PairValues {
    const float *by_row = nullptr;
    Matrix<float> by_pair = {};
};

/* to[t] = the sum of weights[r] from[r] over t's rows, in ascending order and in f32. Null weights are ones. */
template <class T>
void sum_rows(Call &call, const TokenRows &lists, Matrix<T> from, const float *weights, Matrix<T> to,
              PairValues values = {});

/* The backward of that: d_from[r] = weights[r] d_to[t], unless d_from has no data, and d_weights[r] = from[r] .
 * d_to[t].
 */
template <class T>
void weigh_rows(Call &call, const TokenRows &lists, Matrix<T> from, const float *weights, Matrix<T> d_to,
                Matrix<T> d_from, float *d_weights);

} // namespace moe
