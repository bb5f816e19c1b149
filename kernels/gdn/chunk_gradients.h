/* The launch that gives a chunk's gradients, once the scans have left it S, D, Delta and Delta's gradient. A block
 * takes one chunk of one head, and its squares have a row for each token. */
#pragma once

#include "gdn/chunk_factors.h"

namespace gdn::chunked
{

/* A box takes something new once its first use is over. */
template <class T>
struct GradientsDesk {
    Box<T> key[halves], value[halves], state[halves][halves], d_delta[halves], m_turned;
    union {
        Box<T> gradient[halves][halves];
        struct {
            Box<T> decayed_key[halves], beta_value[halves];
        } rounded;
    };
    union {
        Box<T> query[halves], beta_key[halves];
    };
    union {
        Box<T> d_y[halves], d_w[halves];
    };
    union {
        Box<T> delta[halves], d_value[halves];
    };
    union {
        Box<T> d_query[halves], d_key[halves];
    };
    union {
        Box<T> d_qk, half_way;
    };
    Box<T> d_kk;
    Gates gates;
    alignas(Words) float d_sums[side];
    float last_parts[group_size / lanes_in_row];
};

/* A number for each of a thread's two rows. Those that are sums are shared out among the rows' lanes. */
using ByRow = Sums<float, 2>;

SIMT_DEVICE ByRow own_rows_of(const float (&column)[side])
{
    return {{column[row_of(0)], column[row_of(2)]}};
}

SIMT_DEVICE void scale_rows(Square &square, ByRow factors, float common = 1)
{
    EACH_HELD (i)
        square[i] *= factors.at[half_of(i)] * common;
}

template <class T>
SIMT_DEVICE void add_dots(ByRow &sums, const Square &a, const Pairs<T> &b)
{
    EACH_HELD (i)
        sums.at[half_of(i)] += a[i] * b[i];
}

template <class T>
class Gradients
{
  public:
    SIMT_DEVICE Gradients(const Problem<T> &problem, Stretch chunk)
        : p_(problem), chunk_(chunk), desk_(shared_as<GradientsDesk<T>>())
    {
    }

    SIMT_DEVICE void run(int64_t item)
    {
        request(item);
        wait_for_copies<1>();
        publish();
        expect(item + p_.multiprocessors);
        through_outputs();
        wait_for_copies<0>();
        publish();
        p_.d_query.store(desk_.d_query, chunk_);
        round_factors();
        through_inverse(through_products());
        store_gates();
        p_.d_key.store(desk_.d_key, chunk_);
    }

  private:
    /* The scans leave nothing for a half that is past value_dim. */
    SIMT_DEVICE void request_half(const Spill<T> &spill, int half, Box<T> &box) const
    {
        if (half * side < p_.value_dim)
            spill.send_to(box);
        else
            box.clear();
    }

    SIMT_DEVICE void request(int64_t item)
    {
        const Trail<T> &trail = p_.trails[item];
        p_.factors[item].gates.send_to(desk_.gates);
        p_.d_y.send_to(desk_.d_y, chunk_);
        p_.query.send_to(desk_.query, chunk_);
        p_.key.send_to(desk_.key, chunk_);
        SIMT_ROLLED
        for (int h = 0; h < halves; h++) {
            request_half(trail.delta[h], h, desk_.delta[h]);
            EACH_HALF (c) {
                request_half(trail.state[h][c], h, desk_.state[h][c]);
                request_half(trail.gradient[h][c], h, desk_.gradient[h][c]);
            }
        }
        close_copies();
        p_.value.send_to(desk_.value, chunk_);
        trail.m_turned.send_to(desk_.m_turned);
        EACH_HALF (h)
            request_half(trail.d_delta[h], h, desk_.d_delta[h]);
        close_copies();
    }

    /* A block has its multiprocessor to itself, so memory would rest while it computes. It asks for a later block's. */
    SIMT_DEVICE void expect(int64_t item) const
    {
        const Stretch chunk = item < num_blocks() ? p_.sequences.chunk_of(item) : Stretch{};
        if (chunk.count <= 0)
            return;
        p_.d_y.expect(chunk);
        p_.query.expect(chunk);
        p_.key.expect(chunk);
        p_.value.expect(chunk);
        constexpr int line_bytes = 128;
        SIMT_ROLLED
        for (int at = offsetof(Trail<T>, m_turned) + thread_idx() * line_bytes; at < int(sizeof(Trail<T>));
             at += group_size * line_bytes)
            prefetch(reinterpret_cast<const char *>(&p_.trails[item]) + at);
    }

    /* This thread's part of the sum of S D. */
    SIMT_DEVICE float state_dot() const
    {
        Floats<T> sums = {};
        SIMT_ROLLED
        for (int box = 0; box < halves * halves; box++) {
            const T *state = desk_.state[box / halves][box % halves].elements;
            const T *gradient = desk_.gradient[box / halves][box % halves].elements;
            SIMT_UNROLL
            for (int pack = 0; pack < own_packs; pack++) {
                const int at = (pack * group_size + thread_idx()) * pack_size<T>;
                const Floats<T> s = widen(Pack<T>{load_words(state + at)}),
                                d = widen(Pack<T>{load_words(gradient + at)});
                SIMT_EACH (T, i)
                    sums[i] += s[i] * d[i];
            }
        }
        return fold(sums, Add{});
    }

    /* Through y and the new state, to q, k and G. */
    SIMT_DEVICE void through_outputs()
    {
        const Gates &gates = desk_.gates;
        Square scores;
        EACH_HALF (h)
            multiply(scores, plain(desk_.d_y[h]), plain(desk_.delta[h]), h > 0);
        finish(scores);
        EACH_HALF (c) {
            EACH_HALF (h)
                multiply(d_key_[c], turned(desk_.delta[h]), plain(desk_.gradient[h][c]), h > 0);
        }
        const Pairs<T> d_qk = pairs_of<T>([&](int i) {
            return col_of(i) <= row_of(i) ? scores[i] * gates.decay(row_of(i), col_of(i)) * p_.scale : 0;
        });
        desk_.d_qk.store(d_qk);
        const float decayed = state_dot() * gates.whole();
        finish(d_key_[0], d_key_[1]);
        publish();

        ByRow by_last, by_key;
        EACH_HALF (c) {
            Square d_query;
            EACH_HALF (h)
                multiply(d_query, plain(desk_.d_y[h]), plain(desk_.state[h][c]), h > 0);
            const Pairs<T> key = desk_.key[c].load();
            scale_rows(d_key_[c], own_rows_of(gates.to_end));
            add_dots(by_last, d_key_[c], key);
            finish(d_query);
            scale_rows(d_query, own_rows_of(gates.from_start), p_.scale);
            multiply(d_query, d_qk, plain(desk_.key[c]), true);
            multiply(d_key_[c], turned(desk_.d_qk), plain(desk_.query[c]), true);
            const Pairs<T> query = desk_.query[c].load();
            finish(d_query, d_key_[c]);
            add_dots(d_sums_, d_query, query);
            add_dots(by_key, d_key_[c], key);
            desk_.d_query[c].store(narrowed<T>(d_query));
        }
        EACH_HALF (r)
            d_sums_.at[r] -= by_key.at[r];
        d_last_ = decayed + (by_last.at[0] + by_last.at[1]);
    }

    SIMT_DEVICE void round_factors()
    {
        const int token = thread_idx() % side, h = thread_idx() / side;
        const float beta = desk_.gates.beta[token];
        SIMT_ROLLED
        for (int i = 0; i < 3; i++)
            scale_row((i == 0   ? desk_.rounded.decayed_key
                       : i == 1 ? desk_.beta_key
                                : desk_.rounded.beta_value)[h],
                      (i < 2 ? desk_.key : desk_.value)[h], token,
                      i == 0 ? beta * desk_.gates.from_start[token] : beta);
    }

    /* Through U and W, to v and M. Gives the part of M's gradient that is below the diagonal. */
    SIMT_DEVICE Pairs<T> through_products()
    {
        SIMT_ROLLED
        for (int c = 0; c < halves; c++) {
            Square minus_d_w, d_beta_value;
            EACH_HALF (h)
                multiply(minus_d_w, turned(desk_.d_delta[h]), plain(desk_.state[h][c]), h > 0);
            multiply(d_beta_value, plain(desk_.m_turned), turned(desk_.d_delta[c]));
            const Pairs<T> value = desk_.value[c].load();
            finish(minus_d_w, d_beta_value);
            desk_.d_w[c].store(pairs_of<T>([&](int i) { return -minus_d_w[i]; }));
            add_dots(d_beta_, d_beta_value, value);
            scale_rows(d_beta_value, own_rows_of(desk_.gates.beta));
            desk_.d_value[c].store(narrowed<T>(d_beta_value));
        }
        publish();
        Square d_m;
        EACH_HALF (h) {
            multiply(d_m, plain(desk_.d_w[h]), turned(desk_.rounded.decayed_key[h]), h > 0);
            multiply(d_m, turned(desk_.d_delta[h]), turned(desk_.rounded.beta_value[h]), true);
        }
        finish(d_m);
        p_.d_value.store(desk_.d_value, chunk_);
        return pairs_of<T>([&](int i) { return col_of(i) < row_of(i) ? d_m[i] : 0; });
    }

    /* Through M and W, to k, beta and G. */
    SIMT_DEVICE void through_inverse(const Pairs<T> &d_m)
    {
        const Gates &gates = desk_.gates;
        const ByRow beta = own_rows_of(gates.beta);
        Square half_way, d_lower, kk;
        multiply(half_way, d_m, plain(desk_.m_turned));
        finish(half_way);
        desk_.half_way.store(narrowed<T>(half_way));
        publish();
        multiply(d_lower, plain(desk_.m_turned), plain(desk_.half_way));
        EACH_HALF (h)
            multiply(kk, plain(desk_.key[h]), turned(desk_.key[h]), h > 0);
        finish(d_lower, kk);
        const Pairs<T> d_kk = pairs_of<T>(
            [&](int i) { return col_of(i) < row_of(i) ? -d_lower[i] * gates.decay(row_of(i), col_of(i)) : 0; });
        desk_.d_kk.store(d_kk);
        publish();

        /* k k' is symmetric, so a column of the pairs is summed where its row is. */
        EACH_HELD (i) {
            const float mirrored = widen(*desk_.d_kk.at(col_of(i), row_of(i))) * gates.beta[col_of(i)];
            d_sums_.at[half_of(i)] += kk[i] * (d_kk[i] * beta.at[half_of(i)] - mirrored);
        }
        ByRow by_decay;
        EACH_HALF (c) {
            Square by_w, by_rows;
            multiply(by_w, plain(desk_.m_turned), plain(desk_.d_w[c]));
            multiply(by_rows, d_kk, plain(desk_.key[c]));
            multiply(d_key_[c], turned(desk_.d_kk), plain(desk_.beta_key[c]), true);
            const Pairs<T> key = desk_.key[c].load();
            finish(by_w, by_rows, d_key_[c]);
            scale_rows(by_w, own_rows_of(gates.from_start));
            add_dots(by_decay, by_w, key);
            add_dots(d_beta_, by_rows, key);
            desk_.d_key[c].store(
                pairs_of<T>([&](int i) { return d_key_[c][i] + (by_w[i] + by_rows[i]) * beta.at[half_of(i)]; }));
        }
        EACH_HALF (r) {
            d_beta_.at[r] += by_decay.at[r];
            d_sums_.at[r] += by_decay.at[r] * beta.at[r];
        }
    }

    /* g enters the G of its own token and of all later ones. */
    SIMT_DEVICE void store_gates()
    {
        d_beta_.merge_lanes(lanes_in_row);
        d_sums_.merge_lanes(lanes_in_row);
        desk_.last_parts[thread_idx() / lanes_in_row] = reduce_lanes(d_last_, lanes_in_row, Add{});
        EACH_HALF (r) {
            const int row = row_of(2 * r);
            desk_.d_sums[row] = d_sums_.at[r];
            if (thread_idx() % lanes_in_row == 0 && row < chunk_.count)
                p_.d_beta[chunk_.first + row][chunk_.head] = d_beta_.at[r];
        }
        barrier();
        float sum = reduce_lanes(desk_.last_parts[thread_idx() % 32], 32, Add{});
        if (thread_idx() >= chunk_.count)
            return;
        SIMT_UNROLL
        for (int first = 0; first < side; first += pack_size<float>) {
            const Floats<float> terms = widen(Pack<float>{load_words(desk_.d_sums + first)});
            SIMT_EACH (float, i)
                sum += first + i >= thread_idx() ? terms[i] : 0;
        }
        p_.d_g[chunk_.first + thread_idx()][chunk_.head] = sum;
    }

    const Problem<T> &p_;
    const Stretch chunk_;
    GradientsDesk<T> &desk_;
    Square d_key_[halves];
    ByRow d_beta_, d_sums_; /* the second is of G */
    float d_last_;          /* this thread's part of what G_last takes besides */
};

template <class T>
static SIMT_KERNEL(group_size, 1) void find_gradients(SIMT_CONSTANT Problem<T> p)
{
    const Stretch chunk = p.sequences.chunk_of(block_idx());
    if (chunk.count > 0)
        Gradients<T>(p, chunk).run(block_idx());
}

} // namespace gdn::chunked
