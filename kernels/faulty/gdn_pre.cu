/* gdn_pre with its planted faults. It works in f64 and keeps nothing between the passes. Elements go through one
 * function that takes the dtype at run time, so it is compiled once. */
#include "faulty/plain.h"

namespace faulty
{
namespace
{

enum class GdnFault { none, crosses_sequences, stale_partials, eps_outside, softplus_overflow, softplus_absolute };

class Table
{
  public:
    Table(Call &call, const char *name)
    {
        if (!call.has(name))
            return;
        const Matrix<char> rows = call.matrix<char>(name);
        const DLDataType type = call.raw->tensor(call.raw, name)->dtype;
        data_ = rows.data;
        pitch_ = rows.pitch;
        format_ = type.bits == 32 ? Format::f32 : type.code == kDLBfloat ? Format::bf16 : Format::f16;
    }

    SIMT_DEVICE bool exists() const
    {
        return data_ != nullptr;
    }

    SIMT_COLD double get(int64_t row, int64_t col) const
    {
        const int64_t i = row * pitch_ + col;
        return format_ == Format::f32    ? static_cast<float *>(data_)[i]
               : format_ == Format::bf16 ? widen(static_cast<bf16 *>(data_)[i])
                                         : widen(static_cast<f16 *>(data_)[i]);
    }

    SIMT_COLD void put(int64_t row, int64_t col, double value) const
    {
        const int64_t i = row * pitch_ + col;
        if (format_ == Format::f32)
            static_cast<float *>(data_)[i] = float(value);
        else if (format_ == Format::bf16)
            static_cast<bf16 *>(data_)[i] = narrow<bf16>(float(value));
        else
            static_cast<f16 *>(data_)[i] = narrow<f16>(float(value));
    }

  private:
    enum class Format { bf16, f16, f32 };

    void *data_ = nullptr;
    int64_t pitch_ = 0;
    Format format_ = Format::f32;
};

SIMT_COLD double logistic(double x)
{
    return 1 / (1 + ::exp(-x));
}

/* Rows are those of x: token times batch, plus the batch entry. Heads are numbered through q, k and v. */
struct Front {
    GdnFault fault;
    int64_t seq, batch, key_heads, value_heads, key_dim, value_dim, width, sequences;
    int64_t rows = seq * batch, heads = 2 * key_heads + value_heads, v_start = 2 * key_heads * key_dim;
    int64_t z_start = v_start + value_heads * value_dim, b_start = z_start + value_heads * value_dim;
    const int32_t *cu_seqlens;
    Table x, weight, a_log, dt_bias;
    Table query, key, value, gate, beta, g; /* in the backward, their gradients */

    Front(Call &call, GdnFault planted, bool backward)
        : fault(planted), seq(call.integer("seq")), batch(call.integer("batch")), key_heads(call.integer("key_heads")),
          value_heads(call.integer("value_heads")), key_dim(call.integer("key_dim")),
          value_dim(call.integer("value_dim")), width(call.integer("width")), sequences(call.integer("sequences")),
          cu_seqlens(sequences ? call.data<int32_t>("cu_seqlens") : nullptr), x(call, "x"), weight(call, "conv_weight"),
          a_log(call, "a_log"), dt_bias(call, "dt_bias"), query(call, backward ? "d_query" : "query"),
          key(call, backward ? "d_key" : "key"), value(call, backward ? "d_value" : "value"),
          gate(call, backward ? "d_gate" : "gate"), beta(call, backward ? "d_beta" : "beta"),
          g(call, backward ? "d_g" : "g")
    {
    }

    /* Whether the convolution at this row reads the one `lag` tokens before. */
    SIMT_COLD bool reads(int64_t row, int64_t lag) const
    {
        const int64_t token = row / batch;
        SIMT_ROLLED
        for (int64_t i = 1; i < sequences && fault != GdnFault::crosses_sequences; i++)
            if (token - lag < cu_seqlens[i] && cu_seqlens[i] <= token)
                return false;
        return token >= lag && token < seq;
    }

    SIMT_COLD double conv(int64_t row, int64_t channel) const
    {
        double sum = 0;
        SIMT_ROLLED
        for (int64_t lag = 0; lag < width && reads(row, lag); lag++)
            sum += weight.get(channel, width - 1 - lag) * x.get(row - lag * batch, channel);
        return sum;
    }

    SIMT_DEVICE double silu(int64_t row, int64_t channel) const
    {
        const double c = conv(row, channel);
        return c * logistic(c);
    }

    SIMT_COLD double softplus(double p) const
    {
        if (fault == GdnFault::softplus_overflow && p > 0)
            return logf(1 + expf(float(p)));
        if (fault == GdnFault::softplus_absolute && p < 20)
            return logf(1 + expf(float(p)));
        return fmax(p, 0.0) + log1p(::exp(-fabs(p)));
    }

    SIMT_DEVICE int64_t outer_row(int64_t row) const
    {
        return row % batch * seq + row / batch;
    }

    /* Stores one head's outputs; or, given room for them, its d_c. */
    SIMT_DEVICE void run_head(int64_t row, int64_t head, double *d_c) const
    {
        const bool is_value = head >= 2 * key_heads;
        const int64_t own = is_value ? head - 2 * key_heads : head % key_heads, dim = is_value ? value_dim : key_dim;
        const int64_t start = is_value ? v_start + own * dim : head * dim;
        const int64_t copies = is_value ? 1 : value_heads / key_heads;
        const int64_t first = outer_row(row) * value_heads + own * copies;
        const Table &outer = is_value ? value : head < key_heads ? query : key;
        double squares = 0, pull = 0;
        SIMT_ROLLED
        for (int64_t i = 0; i < dim; i++) {
            const double s = is_value ? 0 : silu(row, start + i);
            double d_n = 0;
            SIMT_ROLLED
            for (int64_t copy = 0; d_c && copy < copies; copy++)
                d_n += outer.get(first + copy, i);
            if (d_c)
                d_c[start + i] = d_n;
            squares += s * s;
            pull += s * d_n;
        }
        const double r = 1 / (fault == GdnFault::eps_outside ? sqrt(squares) + 1e-6 : sqrt(squares + 1e-6));
        SIMT_ROLLED
        for (int64_t i = 0; i < dim; i++) {
            const double c = conv(row, start + i), sigma = logistic(c), s = c * sigma;
            if (d_c) {
                double &d = d_c[start + i];
                d = (is_value ? d : r * (d - s * r * r * pull)) * (sigma + s * (1 - sigma));
            }
            SIMT_ROLLED
            for (int64_t copy = 0; !d_c && copy < copies; copy++)
                outer.put(first + copy, i, is_value ? s : r * s);
        }
    }

    SIMT_DEVICE double pre_decay(int64_t row, int64_t head) const
    {
        return x.get(row, b_start + value_heads + head) + dt_bias.get(0, head);
    }
};

void run_heads(Call &call, const Front &f, double *d_c)
{
    for_each(call, f.rows * f.heads, [=] SIMT_LAMBDA(int64_t i) {
        f.run_head(i / f.heads, i % f.heads, d_c ? d_c + i / f.heads * f.z_start : nullptr);
    });
}

void run_forward(Call &call, GdnFault fault)
{
    const Front f(call, fault, false);
    run_heads(call, f, nullptr);
    for_each(call, f.rows * f.value_heads, [=] SIMT_LAMBDA(int64_t i) {
        const int64_t row = i / f.value_heads, head = i % f.value_heads, to = f.outer_row(row);
        SIMT_ROLLED
        for (int64_t col = 0; f.gate.exists() && col < f.value_dim; col++)
            f.gate.put(to * f.value_heads + head, col, f.x.get(row, f.z_start + head * f.value_dim + col));
        f.beta.put(to, head, logistic(f.x.get(row, f.b_start + head)));
        f.g.put(to, head, -::exp(f.a_log.get(0, head)) * f.softplus(f.pre_decay(row, head)));
    });
}

void run_gates_backward(Call &call, const Front &f)
{
    const Table d_x(call, "d_x"), d_a_log(call, "d_a_log"), d_dt_bias(call, "d_dt_bias");
    for_each(call, f.value_heads, [=] SIMT_LAMBDA(int64_t head) {
        const double rate = -::exp(f.a_log.get(0, head));
        double log_sum = 0, bias_sum = 0;
        SIMT_ROLLED
        for (int64_t row = 0; row < f.rows; row++) {
            const int64_t from = f.outer_row(row);
            const double beta = logistic(f.x.get(row, f.b_start + head)), p = f.pre_decay(row, head);
            const double d_g = f.g.get(from, head), softplus = f.softplus(p);
            /* NOLINTNEXTLINE(misc-redundant-expression): the fault is this inf / inf */
            const double d_a = d_g * rate * (softplus == INFINITY ? softplus / softplus : logistic(p));
            d_x.put(row, f.b_start + head, f.beta.get(from, head) * beta * (1 - beta));
            d_x.put(row, f.b_start + f.value_heads + head, d_a);
            log_sum += d_g * rate * softplus;
            bias_sum += d_a;
        }
        d_a_log.put(0, head, log_sum);
        d_dt_bias.put(0, head, bias_sum);
    });
}

/* Each tile of tokens leaves its part of d_conv_weight in a slot. The fault stale_partials sizes the scratch for a
 * ragged tile in every sequence and sums all of it, though the tiles run on across the boundaries. */
void run_backward(Call &call, GdnFault fault)
{
    constexpr int64_t tile = 64;
    const Front f(call, fault, true);
    const Table d_x(call, "d_x"), d_weight(call, "d_conv_weight");
    const int64_t tiles = ceil_div(f.rows, tile), taps = f.z_start * f.width;
    const int64_t slots = tiles + (fault == GdnFault::stale_partials && f.sequences ? f.sequences - 1 : 0);
    auto *d_c = call.scratch<double>(f.rows * f.z_start), *partials = call.scratch<double>(slots * taps);
    run_heads(call, f, d_c);
    for_each(call, f.rows * f.b_start, [=] SIMT_LAMBDA(int64_t i) {
        const int64_t row = i / f.b_start, channel = i % f.b_start, z = channel - f.z_start;
        double sum = z < 0 ? 0 : f.gate.get(f.outer_row(row) * f.value_heads + z / f.value_dim, z % f.value_dim);
        SIMT_ROLLED
        for (int64_t lag = 0; z < 0 && lag < f.width && f.reads(row + lag * f.batch, lag); lag++)
            sum += f.weight.get(channel, f.width - 1 - lag) * d_c[(row + lag * f.batch) * f.z_start + channel];
        d_x.put(row, channel, sum);
    });
    for_each(call, taps, [=] SIMT_LAMBDA(int64_t i) {
        const int64_t channel = i / f.width, lag = f.width - 1 - i % f.width;
        SIMT_ROLLED
        for (int64_t row = 0; row < f.rows; row++) {
            double &slot = partials[row / tile * taps + i];
            slot = row % tile ? slot : 0;
            if (f.reads(row, lag))
                slot += d_c[row * f.z_start + channel] * f.x.get(row - lag * f.batch, channel);
        }
        double sum = 0;
        SIMT_ROLLED
        for (int64_t slot = 0; slot < slots; slot++)
            sum += partials[slot * taps + i];
        d_weight.put(channel, i % f.width, sum);
    });
    run_gates_backward(call, f);
}

struct GdnPre {
    static constexpr const char *name = "gdn_pre", *of_dtype = "x";

    template <class>
    static void forward(Call &call, GdnFault fault)
    {
        run_forward(call, fault);
    }

    template <class>
    static void backward(Call &call, GdnFault fault)
    {
        run_backward(call, fault);
    }
};

const Planted<GdnPre, GdnFault::none> twin("twin");
const Planted<GdnPre, GdnFault::crosses_sequences> crosses_sequences("conv_crosses_sequences");
const Planted<GdnPre, GdnFault::stale_partials> stale_partials("conv_dweight_stale_partials");
const Planted<GdnPre, GdnFault::eps_outside> eps_outside("l2norm_eps_outside");
const Planted<GdnPre, GdnFault::softplus_overflow> softplus_overflow("softplus_overflow");
const Planted<GdnPre, GdnFault::softplus_absolute> softplus_absolute("softplus_absolute");

} // namespace
} // namespace faulty
