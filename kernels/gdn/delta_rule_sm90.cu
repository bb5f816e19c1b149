/* gated_delta_rule by chunks, on Hopper's tensor cores. All that needs no state is worked out for every chunk at once,
 * which leaves a scan two products that wait on each other in each step. The backward starts again from the inputs, so
 * nothing is held between the passes. */
#include "gdn/chunk_gradients.h"
#include "gdn/chunk_scans.h"
#include "gdn/rule_params.h"

namespace gdn::chunked
{
namespace
{

Sequences sequences_of(Call &call)
{
    const RuleParams params(call);
    return {params.sequences, params.seq, params.cu_seqlens, int(params.heads), int(call.integer("chunk"))};
}

template <class T>
class Launches
{
  public:
    Launches(Call &call, bool backward)
        : call_(call), sequences_(sequences_of(call)), num_items_(sequences_.num_slots() * sequences_.heads)
    {
        const RuleParams params(call);
        const auto vectors = [&](const char *name) { return Vectors<T>::of(call, name); };
        p_ = {sequences_,
              params.key_dim,
              params.value_dim,
              params.scale,
              vectors("query"),
              vectors("key"),
              vectors("value"),
              vectors("y"),
              vectors("d_y"),
              vectors("d_query"),
              vectors("d_key"),
              vectors("d_value"),
              call.matrix<float>("beta"),
              call.matrix<float>("g"),
              optional(call, "d_beta"),
              optional(call, "d_g"),
              call.raw->multiprocessors,
              call.scratch<Factors<T>>(num_items_),
              backward ? call.scratch<Trail<T>>(num_items_) : nullptr};
    }

    void forward()
    {
        each_chunk<FactorsDesk<T>>(find_factors<T>);
        each_sequence<Advance<T, true>>(optional(call_, "initial_state"), optional(call_, "final_state"));
        call_.release(p_.factors);
    }

    void backward()
    {
        each_chunk<FactorsDesk<T>>(find_factors<T>);
        each_sequence<Advance<T, false>>(optional(call_, "initial_state"), {});
        each_sequence<Retreat<T>>(optional(call_, "d_final_state"), optional(call_, "d_initial_state"));
        each_chunk<GradientsDesk<T>>(find_gradients<T>);
    }

  private:
    template <class Desk>
    void each_chunk(void (*kernel)(Problem<T>))
    {
        launch(call_, kernel, {num_items_, group_size, sizeof(Desk)}, p_);
    }

    template <class Way>
    void each_sequence(Matrix<float> first, Matrix<float> last)
    {
        const int64_t blocks = sequences_.count * sequences_.heads * ceil_div(p_.value_dim, side);
        launch(call_, scan<T, Way>, {blocks, scan_threads, sizeof(ScanDesk<T>)}, p_, first, last);
    }

    Call &call_;
    const Sequences sequences_;
    const int64_t num_items_;
    Problem<T> p_;
};

void prepare(Call &call)
{
    call.dispatch_16_bits("query", [](auto) {});
    if (std::max(call.integer("key_dim"), call.integer("value_dim")) > widest_head || call.integer("chunk") > side)
        call.decline("key_dim and value_dim are at most 128, and chunk at most 64");
}

void forward(Call &call)
{
    call.dispatch_16_bits("query", [&]<class T>(T) { Launches<T>(call, false).forward(); });
}

void backward(Call &call)
{
    if (call.has("d_y"))
        call.dispatch_16_bits("query", [&]<class T>(T) { Launches<T>(call, true).backward(); });
}

const Registration tuned{{.op = "gated_delta_rule",
                          .name = "sm90",
                          .contract = "chunked",
                          .archs = archs,
                          .prepare = entry<prepare>,
                          .forward = entry<forward>,
                          .backward = entry<backward>}};

} // namespace
} // namespace gdn::chunked
