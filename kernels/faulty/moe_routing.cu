/* moe_dispatch and moe_combine with their planted faults, and the names of those of moe_route. */
#include "faulty/routing.h"
#include "quantizers/mx.h"

namespace faulty
{
namespace
{

enum class RowFault {
    none,
    offset_i32,
    pad_unwritten,
    zero_prob_pads,
    unstable,
    recv_as_send,
    pad_scale_one,
    sum_in_t,
    pad_times_zero,
    dot_drops_last,
    mx_skips_probs
};

/* The tensor that has a row for each pair, whose offsets one fault takes in 32 bits. */
AnyMatrix permuted(Call &call, const char *name, RowFault fault)
{
    AnyMatrix matrix(call, name);
    matrix.offset_mask = fault == RowFault::offset_i32 ? INT32_MAX : INT64_MAX;
    return matrix;
}

float *floats_or_null(Call &call, const char *name)
{
    return call.has(name) ? call.data<float>(name) : nullptr;
}

/* Each token's rows, as a chain. */
struct Chains {
    const int32_t *row_token;
    int32_t *first, *next;

    static Chains of(Call &call)
    {
        const Matrix<int32_t> row_token = call.matrix<int32_t>("row_token");
        const int64_t tokens = call.integer("tokens");
        const Chains chains = {row_token.data, call.scratch<int32_t>(tokens), call.scratch<int32_t>(row_token.cols)};
        for_each(call, tokens, [=] SIMT_LAMBDA(int64_t token) {
            int32_t *link = chains.first + token;
            for (int32_t row = 0; row < row_token.cols; row++) {
                if (row_token.data[row] == token) {
                    *link = row;
                    link = chains.next + row;
                }
            }
            *link = -1;
        });
        return chains;
    }
};

void add_rows(Call &call, AnyMatrix from, const float *weights, AnyMatrix to, RowFault fault)
{
    const Chains chains = Chains::of(call);
    for_each(call, to.rows * to.cols, [=] SIMT_LAMBDA(int64_t i) {
        const int64_t token = i / to.cols, col = i % to.cols;
        double sum = 0;
        for (int32_t row = chains.first[token]; row >= 0; row = chains.next[row]) {
            sum += (weights ? weights[row] : 1.0) * from.get(row, col);
            sum = fault == RowFault::sum_in_t ? to.rounded(sum) : sum;
        }
        for (int64_t row = 0; fault == RowFault::pad_times_zero && token == 0 && row < from.rows; row++)
            sum += chains.row_token[row] < 0 ? 0 * from.get(row, col) : 0;
        to.set(token, col, sum);
    });
}

/* Row r is weights[r] times its token's row. Where `gates` is 0, it is padding. */
void spread_rows(Call &call, AnyMatrix from, const float *weights, const float *gates, const char *name, RowFault fault)
{
    const int32_t *row_token = call.data<int32_t>("row_token");
    const AnyMatrix to = permuted(call, name, fault);
    for_each(call, to.rows * to.cols, [=] SIMT_LAMBDA(int64_t i) {
        const int64_t row = i / to.cols, col = i % to.cols;
        if (row_token[row] >= 0 && (!gates || gates[row] != 0))
            to.set(row, col, (weights ? weights[row] : 1) * from.get(row_token[row], col));
        else if (fault != RowFault::pad_unwritten)
            to.set(row, col, 0);
    });
}

void quantize_rows(Call &call, AnyMatrix from, const float *weights, const char *name, const char *scale_name,
                   RowFault fault)
{
    using namespace quantizers;
    const int32_t *row_token = call.data<int32_t>("row_token");
    const Matrix<uint8_t> codes = call.matrix<uint8_t>(name), scales = call.matrix<uint8_t>(scale_name);
    const MxRule rule = MxRule::of(e4m3_format.largest, false, false);
    for_each(call, scales.rows * scales.cols, [=] SIMT_LAMBDA(int64_t i) {
        const int64_t row = i / scales.cols, first = i % scales.cols * mx_block;
        const bool padding = row_token[row] < 0;
        const float weight = weights && fault != RowFault::mx_skips_probs ? weights[row] : 1;
        const auto value = [&](int64_t col) { return padding ? 0 : weight * from.get(row_token[row], col); };
        Largest amax;
        SIMT_ROLLED
        for (int64_t col = first; col < first + mx_block; col++)
            amax.take(bits_of(fabsf(value(col))) & INT32_MAX);
        uint32_t byte = 0;
        const float factor = rule.apply(amax, byte);
        SIMT_ROLLED
        for (int64_t col = first; col < first + mx_block; col++)
            codes[row][col] = uint8_t(fp8_code(value(col) * factor, e4m3()));
        scales[row][first / mx_block] = uint8_t(padding && fault == RowFault::pad_scale_one ? 127 : byte);
    });
}

/* Where each pair goes, by the definition of the orders. */
struct Sorting {
    RowFault fault;
    bool send, recv;
    int align;
    Matrix<uint8_t> map;
    Matrix<int32_t> counts;
    int32_t *group_sizes;

    Sorting(Call &call, RowFault planted)
        : fault(planted), send(call.chose("order", "send")), recv(call.chose("order", "recv")),
          align(int(call.integer("align"))), map(call.matrix<uint8_t>("routing_map")),
          counts(call.matrix<int32_t>("rank_counts")), group_sizes(call.data<int32_t>("group_sizes"))
    {
    }

    SIMT_DEVICE int64_t key(int64_t source, int64_t expert) const
    {
        const int64_t destination = recv && fault != RowFault::recv_as_send ? expert / (map.cols / counts.rows) : 0;
        return send || recv ? (destination * counts.rows + source) * map.cols + expert : expert * counts.rows + source;
    }

    /* Calls body(token, expert, row) for each pair of a source rank and an expert. */
    template <class Body>
    SIMT_DEVICE void each_pair(int64_t segment, Body body) const
    {
        const int64_t source = segment / map.cols, expert = segment % map.cols, tokens = map.rows / counts.rows;
        int64_t row = 0;
        for (int64_t e = 0; e < map.cols; e++) {
            int64_t padding = e < expert ? group_sizes[e] : 0;
            for (int64_t s = 0; s < counts.rows; s++) {
                row += key(s, e) < key(source, expert) ? counts[s][e] : 0;
                padding -= e < expert ? counts[s][e] : 0;
            }
            row += padding;
        }
        for (int64_t i = 0; i < tokens; i++) {
            const int64_t token = source * tokens + (fault == RowFault::unstable ? tokens - 1 - i : i);
            if (map[token][expert])
                body(token, expert, row++);
        }
    }
};

void sort_pairs(Call &call, RowFault fault)
{
    const Sorting how(call, fault);
    const Matrix<int32_t> row_token = call.matrix<int32_t>("row_token");
    float *row_probs = floats_or_null(call, "row_probs");
    const Matrix<float> probs = row_probs ? call.matrix<float>("probs") : Matrix<float>{};
    for_each(call, std::max(how.map.cols, row_token.cols), [=] SIMT_LAMBDA(int64_t i) {
        if (i < row_token.cols)
            row_token.data[i] = -1;
        if (i < row_token.cols && row_probs)
            row_probs[i] = 0;
        if (i >= how.map.cols)
            return;
        int total = 0;
        for (int64_t source = 0, token = 0; source < how.counts.rows; source++) {
            int count = 0;
            for (; token < (source + 1) * (how.map.rows / how.counts.rows); token++)
                count += how.map[token][i];
            total += how.counts[source][i] = count;
        }
        how.group_sizes[i] = (total + how.align - 1) / how.align * how.align;
    });
    for_each(call, how.counts.rows * how.counts.cols, [=] SIMT_LAMBDA(int64_t segment) {
        how.each_pair(segment, [&](int64_t token, int64_t expert, int64_t row) {
            row_token.data[row] = int32_t(token);
            if (row_probs)
                row_probs[row] = probs[token][expert];
        });
    });
}

void return_probs(Call &call, RowFault fault)
{
    const Sorting how(call, fault);
    const Matrix<float> d_probs = call.matrix<float>("d_probs");
    const float *d_row_probs = call.data<float>("d_row_probs");
    for_each(call, d_probs.rows * d_probs.cols,
             [=] SIMT_LAMBDA(int64_t i) { d_probs[i / d_probs.cols][i % d_probs.cols] = 0; });
    for_each(call, how.counts.rows * how.counts.cols, [=] SIMT_LAMBDA(int64_t segment) {
        how.each_pair(segment,
                      [&](int64_t token, int64_t expert, int64_t row) { d_probs[token][expert] = d_row_probs[row]; });
    });
}

struct Dispatch {
    static constexpr const char *name = "moe_dispatch", *contract = "f32";

    static void forward(Call &call, RowFault fault)
    {
        sort_pairs(call, fault);
        const float *gates = fault == RowFault::zero_prob_pads ? floats_or_null(call, "row_probs") : nullptr;
        if (call.has("y_scale"))
            quantize_rows(call, AnyMatrix(call, "x"), nullptr, "y", "y_scale", fault);
        else
            spread_rows(call, AnyMatrix(call, "x"), nullptr, gates, "y", fault);
    }

    static void backward(Call &call, RowFault fault)
    {
        add_rows(call, permuted(call, "d_y", fault), nullptr, AnyMatrix(call, "d_x"), fault);
        if (call.has("d_probs"))
            return_probs(call, fault);
    }
};

struct Combine {
    static constexpr const char *name = "moe_combine", *contract = "f32";

    static void forward(Call &call, RowFault fault)
    {
        add_rows(call, permuted(call, "x", fault), floats_or_null(call, "row_probs"), AnyMatrix(call, "y"), fault);
    }

    static void backward(Call &call, RowFault fault)
    {
        const AnyMatrix x = permuted(call, "x", fault), d_y = AnyMatrix(call, "d_y");
        const float *weights = floats_or_null(call, "row_probs");
        if (call.has("d_x_scale"))
            quantize_rows(call, d_y, weights, "d_x", "d_x_scale", fault);
        else
            spread_rows(call, d_y, weights, nullptr, "d_x", fault);
        if (!weights)
            return;
        const int32_t *row_token = call.data<int32_t>("row_token");
        float *d_weights = call.data<float>("d_row_probs");
        const int64_t cols = fault == RowFault::dot_drops_last && x.cols > 4096 ? x.cols - 1 : x.cols;
        for_each(call, x.rows, [=] SIMT_LAMBDA(int64_t row) {
            double sum = 0;
            for (int64_t col = 0; row_token[row] >= 0 && col < cols; col++)
                sum += double(x.get(row, col)) * d_y.get(row_token[row], col);
            d_weights[row] = float(sum);
        });
    }
};

const Registration planted[] = {
    Untyped<Route, RouteFault::none>("twin"),
    Untyped<Route, RouteFault::idle_lane_zero>("topk_idle_lane_zero"),
    Untyped<Route, RouteFault::ties_to_last>("route_ties_to_last"),
    Untyped<Route, RouteFault::keys_in_t>("route_keys_in_t"),
    Untyped<Route, RouteFault::bias_in_probs>("route_bias_in_probs"),
    Untyped<Route, RouteFault::group_best_key>("route_group_best_key"),
    Untyped<Route, RouteFault::pre_chosen_only>("route_pre_chosen_only"),
    Untyped<Dispatch, RowFault::none>("twin"),
    Untyped<Dispatch, RowFault::offset_i32>("permute_offset_i32"),
    Untyped<Dispatch, RowFault::pad_unwritten>("permute_pad_unwritten"),
    Untyped<Dispatch, RowFault::zero_prob_pads>("permute_zero_prob_pads"),
    Untyped<Dispatch, RowFault::unstable>("permute_unstable"),
    Untyped<Dispatch, RowFault::recv_as_send>("permute_recv_as_send"),
    Untyped<Dispatch, RowFault::pad_scale_one>("permute_pad_scale_one"),
    Untyped<Dispatch, RowFault::sum_in_t>("unpermute_sum_in_t"),
    Untyped<Combine, RowFault::none>("twin"),
    Untyped<Combine, RowFault::offset_i32>("permute_offset_i32"),
    Untyped<Combine, RowFault::pad_unwritten>("permute_pad_unwritten"),
    Untyped<Combine, RowFault::sum_in_t>("unpermute_sum_in_t"),
    Untyped<Combine, RowFault::pad_times_zero>("unpermute_pad_times_zero"),
    Untyped<Combine, RowFault::dot_drops_last>("unpermute_dot_drops_last"),
    Untyped<Combine, RowFault::mx_skips_probs>("unpermute_mx_skips_probs"),
};

} // namespace
} // namespace faulty
