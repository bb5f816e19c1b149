/* linear_cross_entropy on Hopper, in the two steps of linear_cross_entropy.cu, with no pass over the logits between its
 * products.
 *
 * The stage is one slice of scratch, and then d_weight's buffer. So a slice's G lies in the rows of the slice before
 * it, and as d_weight is written from the last slice to the first, it overwrites only G that has been used.
 * `sm90_whole` has all of its stage in scratch, and so computes no logit twice. */
#include "linear/head_jobs_sm90.h"
#include "moe/grouped_gemm_sm90.h"
#include "simt/early.h"
#include "simt/gemm.h"

namespace linear::hopper
{
namespace
{

constexpr int concluding_threads = 128, backlog_threads = 256;

/* A warp merges a token's summaries, and reports its loss. */
template <class Loss, class T = typename Loss::Element>
SIMT_KERNEL(concluding_threads)
void conclude_tokens(Loss loss, Stage<T> logits, Matrix<typename Loss::Summary> partials, int64_t first_token,
                     Token *tokens)
{
    wait_for_earlier();
    let_later_start();
    const Team warp(32);
    if (warp.idx >= partials.rows)
        return;
    typename Loss::Summary summary;
    for (int col = warp.rank; col < partials.cols; col += warp.size)
        summary.softmax.top = fmaxf(summary.softmax.top, partials[warp.idx][col].softmax.top);
    for (int col = warp.rank; col < partials.cols; col += warp.size) {
        const auto part = partials[warp.idx][col];
        summary.softmax.sum += part.softmax.sum * simt::exp(part.softmax.top - fmaxf(summary.softmax.top, -FLT_MAX));
        summary.z_sum += part.z_sum;
    }
    summary.merge_lanes(warp.size);
    if (warp.rank == 0)
        tokens[first_token + warp.idx] = conclude(loss, first_token + warp.idx, summary, [&](int class_idx) {
            return logits.row(class_idx / box_side, int(warp.idx))[class_idx % box_side];
        });
}

template <class Loss>
SIMT_KERNEL(backlog_threads)
void clear_backlog(SIMT_CONSTANT Backlog<Loss> backlog)
{
    constexpr int warps = backlog_threads / 32;
    backlog.differentiate(int(block_idx()) * warps + thread_idx() / 32, int(num_blocks()) * warps);
}

template <class Loss, class T = typename Loss::Element>
class Head
{
  public:
    Head(Call &call, const Loss &loss)
        : call_(call), loss_(loss), x_(call.matrix<T>("x")), weight_(call.matrix<T>("weight")),
          d_x_(call.matrix<T>("d_x")), d_weight_(call.matrix<T>("d_weight")), tokens_(call.scratch<Token>(x_.rows)),
          num_pairs_(std::max(1, call.raw->multiprocessors / pair_size))
    {
    }

    void run()
    {
        const int64_t chunk = std::min(x_.cols / box_side * box_side, round_up(x_.rows, box_side));
        const int64_t last = round_up(std::max<int64_t>(x_.rows - chunk, 0), box_side);
        const Panels<T> front = scratch_panels(chunk);
        const int64_t behind = std::max<int64_t>(ceil_div(weight_.rows, box_side) - front.count, 0);
        const Stage<T> stage = {front, {d_weight_.data, behind, chunk, box_side * d_weight_.pitch}};
        const Stage<T> kept = stage.some_tokens(0, x_.rows - last);

        for (int64_t first = 0; first < last && call_.ok(); first += chunk)
            run_chunk(stage.some_tokens(0, std::min(chunk, last - first)), first);
        if (call_.ok())
            run_chunk(kept, last);

        const Panels<T> fresh = last ? scratch_panels(last) : front.some_tokens(0, 0);
        for (int64_t first = round_up(weight_.rows, slice()) - slice(); first >= 0 && call_.ok(); first -= slice())
            run_slice(first, fresh, kept);
    }

    /* One chunk, in scratch, and one slice. */
    void run_whole()
    {
        const int64_t tokens = round_up(x_.rows, box_side), count = round_up(weight_.rows, place_m) / box_side;
        const Panels<T> all = {call_.scratch<T>(count * box_side * tokens), count, x_.rows, box_side * tokens};
        const Stage<T> stage = {all, {}};
        if (call_.ok())
            run_chunk(stage, 0);
        launch_product(call_, WeightJob<T>{on_gradients<Product::weight_gradient>(stage, x_, d_weight_)});
    }

  private:
    /* Enough classes for two places of d_weight for every pair. Fewer leave some idle, and more cost memory. */
    int64_t slice() const
    {
        const int64_t down = std::max<int64_t>(1, 2 * num_pairs_ / ceil_div(x_.cols, tile_n));
        return place_m * std::min(down, ceil_div(weight_.rows, place_m));
    }

    Panels<T> scratch_panels(int64_t tokens)
    {
        return {call_.scratch<T>(slice() * tokens), slice() / box_side, tokens, box_side * tokens};
    }

    /* Of d_x's product for so many tokens. */
    int64_t waves(int64_t tokens) const
    {
        return ceil_div(ceil_div(tokens, place_m) * ceil_div(x_.cols, tile_n), num_pairs_);
    }

    /* Each half's logits become G behind a product of the other half's, unless halves would leave more pairs idle. */
    void run_chunk(const Stage<T> &stage, int64_t first)
    {
        const int64_t count = stage.front.tokens, half = round_up(ceil_div(count, 2), place_m);
        const Backlog<Loss> none = {loss_, stage.some_tokens(0, 0)};
        if (half < count && waves(half) + waves(count - half) <= waves(count)) {
            const Backlog<Loss> one = make_logits(stage.some_tokens(0, half), first, none);
            const Backlog<Loss> other = make_logits(stage.some_tokens(half, count - half), first + half, one);
            make_d_x(one.logits, first, other);
            make_d_x(other.logits, first + half, none);
        } else {
            const Backlog<Loss> all = make_logits(stage, first, none);
            call_.launch(clear_backlog<Loss>, {8 * call_.raw->multiprocessors, backlog_threads}, all);
            make_d_x(stage, first, none);
        }
    }

    Backlog<Loss> make_logits(const Stage<T> &logits, int64_t first, const Backlog<Loss> &backlog)
    {
        using Summary = typename Loss::Summary;
        const int64_t count = logits.front.tokens, tiles = ceil_div(weight_.rows, tile_n);
        const Matrix<Summary> partials = {call_.scratch<Summary>(count * tiles), count, tiles, tiles};
        launch_product(call_, LogitsJob<Loss>{Projection<T>::of(call_, some_rows(x_, first, count), weight_),
                                              StageMap::of(call_, logits, warp_rows), partials, backlog});
        launch_early(call_, conclude_tokens<Loss>, {ceil_div(count, concluding_threads / 32), concluding_threads},
                     loss_, logits, partials, first, tokens_);
        call_.release(partials.data);
        return {loss_, logits, tokens_ + first};
    }

    template <Product product>
    OnGradients<T, product> on_gradients(const Stage<T> &staged, Matrix<T> factor, Matrix<T> result)
    {
        return {{{int(result.rows), int(result.cols), int(factor.rows)}},
                map_matrix(call_, factor),
                map_matrix(call_, result, warp_rows),
                StageMap::of(call_, staged, box_side)};
    }

    void make_d_x(const Stage<T> &g, int64_t first, const Backlog<Loss> &backlog)
    {
        const Matrix<T> d_x = some_rows(d_x_, first, g.front.tokens);
        launch_product(call_, InputJob<Loss>{on_gradients<Product::input_gradient>(g, weight_, d_x), backlog});
    }

    void run_slice(int64_t first, const Panels<T> &fresh, const Stage<T> &kept)
    {
        const int64_t count = std::min(slice(), weight_.rows - first);
        if (fresh.tokens > 0)
            launch_product(call_, GradientsJob<Loss>{Projection<T>::of(call_, some_rows(x_, 0, fresh.tokens),
                                                                       some_rows(weight_, first, count)),
                                                     fresh.map(call_, warp_rows), loss_, tokens_, int(first)});
        launch_product(
            call_,
            WeightJob<T>{on_gradients<Product::weight_gradient>(kept, x_, some_rows(d_weight_, first, count)),
                         fresh.tokens ? fresh.map(call_, box_side) : CUtensorMap{}, int(fresh.tokens), int(first)});
    }

    Call &call_;
    const Loss loss_;
    const Matrix<T> x_, weight_, d_x_, d_weight_;
    Token *const tokens_;
    const int64_t num_pairs_;
};

void prepare(Call &call)
{
    call.dispatch_16_bits("x", [&]<class T>(T) {
        require_fit<T>(call, {"x", "weight", "d_x", "d_weight"});
        const Matrix<T> d_weight = call.matrix<T>("d_weight");
        if (d_weight.cols < box_side || d_weight.pitch != d_weight.cols)
            call.decline("needs a dense d_weight, and a hidden of at least 64");
    });
    if (call.has("bias"))
        call.decline("takes no bias");
}

template <bool whole>
void fused(Call &call)
{
    call.dispatch_16_bits("x", [&]<class T>(T) {
        with_cross_entropy(call, Pass::fused, Matrix<T>{}, [&](const auto &loss) {
            Head head(call, loss);
            whole ? head.run_whole() : head.run();
        });
    });
}

const Registration tuned{{
    .op = "linear_cross_entropy",
    .name = "sm90",
    .archs = archs,
    .prepare = entry<prepare>,
    .fused = entry<fused<false>>,
}};

const Registration whole{{
    .op = "linear_cross_entropy",
    .name = "sm90_whole",
    .archs = archs,
    .prepare = entry<prepare>,
    .fused = entry<fused<true>>,
}};

} // namespace
} // namespace linear::hopper
