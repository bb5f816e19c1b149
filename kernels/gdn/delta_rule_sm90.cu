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

template <class T>
class Launches
{
  public:
    Launches(Call &call, bool backward) : call_(call)
    {
        const RuleParams params(call);
        const Sequences sequences = {params.sequences, params.seq, params.cu_seqlens, int(params.heads),
                                     int(call.integer("chunk"))};
        const auto vectors = [&](const char *name) { return Vectors<T>::of(call, name); };
        p_ = {sequences,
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
              call.optional_matrix<float>("d_beta"),
              call.optional_matrix<float>("d_g"),
              call.raw->multiprocessors,
              call.scratch<Factors<T>>(sequences.num_items()),
              backward ? call.scratch<Trail<T>>(sequences.num_items()) : nullptr};
    }

    void forward()
    {
        each_chunk<FactorsDesk<T>>(find_factors<T>);
        each_sequence<Advance<T, true>>(call_.optional_matrix<float>("initial_state"),
                                        call_.optional_matrix<float>("final_state"));
        call_.release(p_.factors);
    }

    void backward()
    {
        each_chunk<FactorsDesk<T>>(find_factors<T>);
        each_sequence<Advance<T, false>>(call_.optional_matrix<float>("initial_state"), {});
        each_sequence<Retreat<T>>(call_.optional_matrix<float>("d_final_state"),
                                  call_.optional_matrix<float>("d_initial_state"));
        each_chunk<GradientsDesk<T>>(find_gradients<T>);
    }

  private:
    template <class Desk>
    void each_chunk(void (*kernel)(Problem<T>))
    {
        launch(call_, kernel, {p_.sequences.num_items(), group_size, sizeof(Desk)}, p_);
    }

    template <class Way>
    void each_sequence(Matrix<float> first, Matrix<float> last)
    {
        const int64_t blocks = p_.sequences.count * p_.sequences.heads * ceil_div(p_.value_dim, side);
        launch(call_, scan<T, Way>, {blocks, scan_threads, sizeof(ScanDesk<T>)}, p_, first, last);
    }

    Call &call_;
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
