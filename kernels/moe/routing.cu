/* moe_route, moe_dispatch and moe_combine. Each of the last two is the other's backward, so they share kernels. */
#include "moe/choosing.h"
#include "moe/moving.h"
#include "moe/placing.h"

namespace moe
{
namespace
{

/* A thread takes about four experts. Long rows get fewer teams to a block, so that their keys fit. */
Teams teams_for(int64_t experts)
{
    return Teams::of(ceil_div(experts, 4), widest_team,
                     experts > max_experts / 2 ? choosing_threads / 2 : choosing_threads);
}

void route_forward_pass(Call &call)
{
    call.dispatch("logits", [&](auto zero) {
        using T = decltype(zero);
        route(call, Router::of(call), call.matrix<T>("logits"), call.matrix<T>("probs"),
              call.matrix<uint8_t>("routing_map"));
    });
}

void route_backward_pass(Call &call)
{
    call.dispatch("logits", [&](auto zero) {
        using T = decltype(zero);
        route_backward(call, Router::of(call), call.matrix<T>("logits"), call.matrix<uint8_t>("routing_map"),
                       call.matrix<T>("d_probs"), call.matrix<T>("d_logits"));
    });
}

int capacity_for(int64_t tokens, int64_t rows)
{
    return int(std::clamp<int64_t>(2 * ceil_div(rows, tokens), 16, most_listed));
}

TokenRows new_lists(Call &call, const int32_t *row_token, int64_t tokens, int64_t rows, bool with_experts)
{
    if (tokens > max_span || rows > max_span)
        call.fail("it has too many tokens or rows");
    int32_t *scratch = call.scratch<int32_t>(tokens * (1 + capacity_for(tokens, rows)) + (with_experts ? rows : 0));
    return call.ok() ? TokenRows::in(scratch, row_token, tokens, rows) : TokenRows{};
}

/* A block for each token, with threads enough to take a row in one step. */
template <class T>
Grid grid_for(Call &call, const TokenRows &lists, const Matrix<T> &matrix,
              int per_thread = WideStep<T>::packs * pack_size<T>, int most_threads = moving_threads)
{
    if (matrix.cols > max_span)
        call.fail("its rows are too long");
    const int threads = std::max(Teams::of(ceil_div(matrix.cols, per_thread), most_threads).size, most_listed);
    return {lists.tokens, threads, sizeof(MovingMemory)};
}

/* As copy_rows, times the weights if there are any, and into MXFP8. */
template <class T>
void quantize_rows(Call &call, const TokenRows &lists, Matrix<T> from, const float *weights, const char *codes,
                   const char *scales)
{
    launch_early(call, quantize_token<T>, grid_for(call, lists, from, quantizers::run_size, copying_threads), lists,
                 from, weights, call.matrix<uint8_t>(codes), call.matrix<uint8_t>(scales),
                 quantizers::MxRule::of(quantizers::e4m3_format.largest, false, false));
}

float *floats_or_null(Call &call, const char *name)
{
    return call.has(name) ? call.data<float>(name) : nullptr;
}

/* The lists that the forward left in scratch. */
TokenRows saved_lists(Call &call)
{
    const Matrix<int32_t> row_token = call.matrix<int32_t>("row_token");
    return TokenRows::in(call.raw->state, row_token.data, call.integer("tokens"), row_token.cols);
}

void check_experts(Call &call)
{
    if (call.integer("experts") > max_experts)
        call.decline("it takes at most 2048 experts");
}

void dispatch_forward(Call &call)
{
    const Matrix<int32_t> row_token = call.matrix<int32_t>("row_token");
    const Placing placing = {.rows = row_token.cols,
                             .row_token = row_token.data,
                             .row_probs = floats_or_null(call, "row_probs"),
                             .group_sizes = call.data<int32_t>("group_sizes"),
                             .align = int(call.integer("align")),
                             .rank_counts = call.matrix<int32_t>("rank_counts"),
                             .order = call.chose("order", "send")   ? Order::send
                                      : call.chose("order", "recv") ? Order::recv
                                                                    : Order::expert};
    const Matrix<float> probs = placing.row_probs ? call.matrix<float>("probs") : Matrix<float>{};
    const TokenRows lists = place_rows(call, call.matrix<uint8_t>("routing_map"), probs, placing);
    call.raw->state = lists.counts;
    call.dispatch("x", [&](auto zero) {
        using T = decltype(zero);
        if (call.has("y_scale"))
            quantize_rows(call, lists, call.matrix<T>("x"), nullptr, "y", "y_scale");
        else
            copy_rows(call, lists, call.matrix<T>("x"), call.matrix<T>("y"));
    });
}

void dispatch_backward(Call &call)
{
    const float *d_row_probs = floats_or_null(call, "d_row_probs");
    const PairValues values = {d_row_probs, d_row_probs ? call.matrix<float>("d_probs") : Matrix<float>{}};
    call.dispatch("d_y", [&](auto zero) {
        using T = decltype(zero);
        sum_rows(call, saved_lists(call), call.matrix<T>("d_y"), nullptr, call.matrix<T>("d_x"), values);
    });
}

void combine_forward(Call &call)
{
    const Matrix<int32_t> row_token = call.matrix<int32_t>("row_token");
    const TokenRows lists = list_rows(call, row_token.data, call.integer("tokens"), row_token.cols);
    call.raw->state = lists.counts;
    call.dispatch("x", [&](auto zero) {
        using T = decltype(zero);
        sum_rows(call, lists, call.matrix<T>("x"), floats_or_null(call, "row_probs"), call.matrix<T>("y"));
    });
}

void combine_backward(Call &call)
{
    const TokenRows lists = saved_lists(call);
    const float *weights = floats_or_null(call, "row_probs");
    const bool quantizes = call.has("d_x_scale");
    call.dispatch("d_y", [&](auto zero) {
        using T = decltype(zero);
        const Matrix<T> d_y = call.matrix<T>("d_y"), d_x = quantizes ? Matrix<T>{} : call.matrix<T>("d_x");
        if (quantizes)
            quantize_rows(call, lists, d_y, weights, "d_x", "d_x_scale");
        if (weights)
            weigh_rows(call, lists, call.matrix<T>("x"), weights, d_y, d_x, call.data<float>("d_row_probs"));
        else if (!quantizes)
            copy_rows(call, lists, d_y, d_x);
    });
}

const Registration routing({.op = "moe_route",
                            .name = "portable",
                            .contract = "lowest_index",
                            .prepare = entry<check_experts>,
                            .forward = entry<route_forward_pass>,
                            .backward = entry<route_backward_pass>});

const Registration dispatching({.op = "moe_dispatch",
                                .name = "portable",
                                .prepare = entry<check_experts>,
                                .forward = entry<dispatch_forward>,
                                .backward = entry<dispatch_backward>});

const Registration combining(
    {.op = "moe_combine", .name = "portable", .forward = entry<combine_forward>, .backward = entry<combine_backward>});

} // namespace

Router Router::of(Call &call)
{
    return {.score = call.chose("score", "sigmoid")       ? Score::sigmoid
                     : call.chose("score", "softmax_pre") ? Score::softmax_pre
                                                          : Score::softmax,
            .top_k = int(call.integer("top_k")),
            .groups = int(call.integer("groups")),
            .top_groups = int(call.integer("top_groups")),
            .scale = call.real("scale"),
            .bias = call.has("expert_bias") ? call.data<float>("expert_bias") : nullptr};
}

template <class T>
void route(Call &call, const Router &router, Matrix<T> logits, Matrix<T> probs, Matrix<uint8_t> map)
{
    const size_t bytes = size_t(logits.cols + router.groups) * sizeof(float);
    const Teams teams = teams_for(logits.cols);
    call.launch(choose<T>, {ceil_div(logits.rows, teams.per_block), teams.num_threads(), bytes * teams.per_block},
                router, logits, probs, map, teams.size);
}

template <class T>
void route_backward(Call &call, const Router &router, Matrix<T> logits, Matrix<uint8_t> map, Matrix<T> d_probs,
                    Matrix<T> d_logits)
{
    const Teams teams = teams_for(logits.cols);
    call.launch(differentiate<T>, teams.grid(logits.rows), router, logits, map, d_probs, d_logits, teams.size);
}

TokenRows TokenRows::in(void *scratch, const int32_t *row_token, int64_t tokens, int64_t rows)
{
    const int capacity = capacity_for(tokens, rows);
    auto *counts = static_cast<int32_t *>(scratch);
    return {row_token, int(tokens), int(rows), capacity, counts, counts + tokens, counts + tokens * (1 + capacity)};
}

TokenRows place_rows(Call &call, Matrix<uint8_t> map, Matrix<float> probs, const Placing &placing)
{
    const TokenRows lists = new_lists(call, placing.row_token, map.rows, placing.rows, true);
    const int experts = int(map.cols), ranks = placing.rank_counts.data ? int(placing.rank_counts.rows) : 1;
    const int rank_tokens = int(map.rows / ranks), per_rank = int(ceil_div(rank_tokens, chunk_tokens));
    const int rank_stretches = std::clamp(usual_stretches / ranks, 1, per_rank);
    const int64_t num_chunks = int64_t(ranks) * per_rank, cells = num_chunks * experts;
    const int64_t stretches = int64_t(ranks) * rank_stretches;
    int32_t *scratch = call.scratch<int32_t>(2 * cells + stretches * experts);
    if (!call.ok())
        return lists;

    const Chunks chunks = {.experts = experts,
                           .ranks = ranks,
                           .rank_tokens = rank_tokens,
                           .per_rank = per_rank,
                           .per_stretch = int(ceil_div(per_rank, rank_stretches)),
                           .rank_stretches = rank_stretches,
                           .masks = reinterpret_cast<uint32_t *>(scratch),
                           .before = scratch + cells,
                           .totals = scratch + 2 * cells};
    const int band = placing.order == Order::expert ? 1 : placing.order == Order::recv ? experts / ranks : experts;
    const int width = std::clamp(int(std::bit_ceil(unsigned(experts))), 8, 16);
    call.launch(mark_stretch, {stretches * ceil_div(experts, width), placing_threads, placing_threads * sizeof(int)},
                map, probs, chunks, placing, width);
    launch_early(call, place_chunk, {num_chunks, placing_threads, Runs::bytes(experts)}, chunks, band, probs, placing,
                 lists);
    call.release(scratch);
    return lists;
}

TokenRows list_rows(Call &call, const int32_t *row_token, int64_t tokens, int64_t rows)
{
    const TokenRows lists = new_lists(call, row_token, tokens, rows, false);
    call.launch(clear_counts, {ceil_div(tokens, placing_threads), placing_threads}, lists);
    launch_early(call, enlist, {ceil_div(rows, placing_threads), placing_threads}, lists);
    return lists;
}

template <class T>
void copy_rows(Call &call, const TokenRows &lists, Matrix<T> from, Matrix<T> to)
{
    using Bits = std::conditional_t<sizeof(T) == 2, bf16, T>; /* one kernel copies both 16-bit types */
    const auto bits = [](Matrix<T> m) {
        return Matrix<Bits>{reinterpret_cast<Bits *>(m.data), m.rows, m.cols, m.pitch};
    };
    const bool wide = from.has_whole_packs() && to.has_whole_packs();
    launch_early(call, wide ? copy_token<Bits, CopyStep<Bits>> : copy_token<Bits, AnyStep<Bits>>,
                 grid_for(call, lists, from, CopyStep<T>::packs * pack_size<T>, copying_threads), lists, bits(from),
                 bits(to));
}

template <class T>
void sum_rows(Call &call, const TokenRows &lists, Matrix<T> from, const float *weights, Matrix<T> to, PairValues values)
{
    const bool wide = from.has_whole_packs() && to.has_whole_packs();
    launch_early(call, wide ? sum_token<T, WideStep<T>> : sum_token<T, AnyStep<T>>, grid_for(call, lists, from), lists,
                 from, weights, to, values);
}

template <class T>
void weigh_rows(Call &call, const TokenRows &lists, Matrix<T> from, const float *weights, Matrix<T> d_to,
                Matrix<T> d_from, float *d_weights)
{
    const bool wide = from.has_whole_packs() && d_to.has_whole_packs() && d_from.has_whole_packs();
    call.launch(wide ? weigh_token<T, WideStep<T>> : weigh_token<T, AnyStep<T>>, grid_for(call, lists, from), lists,
                from, weights, d_to, d_from, d_weights);
}

#define INSTANTIATE(T)                                                                                                 \
    template void route(Call &, const Router &, Matrix<T>, Matrix<T>, Matrix<uint8_t>);                                \
    template void route_backward(Call &, const Router &, Matrix<T>, Matrix<uint8_t>, Matrix<T>, Matrix<T>);            \
    template void copy_rows(Call &, const TokenRows &, Matrix<T>, Matrix<T>);                                          \
    template void sum_rows(Call &, const TokenRows &, Matrix<T>, const float *, Matrix<T>, PairValues);                \
    template void weigh_rows(Call &, const TokenRows &, Matrix<T>, const float *, Matrix<T>, Matrix<T>, float *)
INSTANTIATE(bf16);
INSTANTIATE(f16);
INSTANTIATE(float);

} // namespace moe
