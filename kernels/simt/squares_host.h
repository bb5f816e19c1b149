/* The primitives of squares.h on the host, which multiplies at once, and rounds its sums to nearest. */
#pragma once

namespace simt::squares
{

constexpr const char *archs = nullptr;

inline int group_idx()
{
    return thread_idx() / group_size;
}

/* The block's shared memory, which opens with its boxes. */
template <class Layout>
Layout &shared_as()
{
    return *static_cast<Layout *>(shared_memory());
}

/* A barrier, after which products may read what the threads that say so have stored or copied. */
inline void publish(bool /*has_written*/ = true, emulator::Site site = {__builtin_FILE(), __builtin_LINE()})
{
    emulator::barrier(site);
}

template <class T>
void store_turned(Box<T> &box, const Pairs<T> &pairs)
{
    EACH_OWN (i)
        *box.at(col_of(i), row_of(i)) = {uint16_t(pairs.at[i / 2] >> 16 * (i % 2))};
}

struct Line {
    float at[side];
};

template <class T, bool is_turned>
Line row_in(Factor<T, is_turned> factor, int row)
{
    Line line;
    for (int col = 0; col < side; col += is_turned ? 1 : pack_size<T>) {
        const T *first = is_turned ? factor.box.at(col, row) : factor.box.at(row, col);
        for (int i = 0; i < (is_turned ? 1 : pack_size<T>); i++)
            line.at[col + i] = widen(first[i]);
    }
    return line;
}

template <class T, bool is_turned>
std::array<Line, 2> own_rows(Factor<T, is_turned> factor)
{
    return {row_in(factor, row_of(0)), row_in(factor, row_of(2))};
}

template <class T>
std::array<Line, 2> own_rows(const Pairs<T> &pairs)
{
    std::array<Line, 2> rows;
    for (int lane = 0; lane < lanes_in_row; lane++) {
        Pairs<T> theirs = pairs;
        for (int p = 0; lane > 0 && p < own_pairs; p += 2) {
            const Chunk<2> two = shuffle_xor(Chunk<2>{pairs.at[p], pairs.at[p + 1]}, lane);
            std::copy_n(two.at, 2, theirs.at + p);
        }
        EACH_OWN (i)
            rows[half_of(i)].at[col_of(i) ^ 2 * lane] = theirs[i];
    }
    return rows;
}

/* Starts sums = a b, or sums += a b. Every thread of the group must call it. `a` is a Factor or Pairs. Until it has
 * finished, the sums are for further products alone, and its boxes must not change. */
template <class A, class T, bool is_turned>
void multiply(Square &sums, const A &a, Factor<T, is_turned> b, bool adds = false)
{
    const std::array<Line, 2> rows = own_rows(a);
    EACH_OWN (i) {
        if (half_of(i) == 1)
            continue;
        const Line col = row_in(Factor<T, !is_turned>{b.box}, col_of(i));
        for (int half = 0; half < 2; half++) {
            constexpr int num_parts = 8;
            float parts[num_parts] = {};
            for (int k = 0; k < side; k += num_parts)
                for (int part = 0; part < num_parts; part++)
                    parts[part] += rows[half].at[k + part] * col.at[k + part];
            sums[i + 2 * half] = std::accumulate(parts, parts + num_parts, adds ? sums[i + 2 * half] : 0);
        }
    }
}

/* Waits for all of the group's products but the newest `pending`. It names the sums that are to be read next. */
template <int pending = 0, class... Squares>
void finish(Squares &...)
{
}

/* A launch with all of Hopper's shared memory to choose from. */
template <class... Params>
void launch(Call &call, void (*kernel)(Params...), Grid grid, std::type_identity_t<Params>... params)
{
    constexpr size_t max_shared_bytes = 227 << 10;
    auto thread = [&] { kernel(params...); };
    const auto body = [](void *closure) { (*static_cast<decltype(thread) *>(closure))(); };
    if (call.ok())
        call.fail(emulator::run(grid, call.raw->warp_size, call.raw->schedule_seed, body, &thread, max_shared_bytes));
}

} // namespace simt::squares
