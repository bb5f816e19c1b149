/* The primitives of squares.h on the host. It reads a product's factors at once, and rounds its sums to nearest. */
#pragma once

#include <vector>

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
    EACH_HELD (i)
        *box.at(col_of(i), row_of(i)) = {uint16_t(pairs.at[i / 2] >> 16 * (i % 2))};
}

struct Line {
    float at[side];
};

/* A factor's rows. Every thread wants them, so they are kept for as long as the box holds the same bits. */
template <class T, bool is_turned>
const Line *rows_of(Factor<T, is_turned> factor)
{
    constexpr int most_boxes = 32;
    static struct {
        Box<T> box;
        Line rows[side];
    } all[most_boxes];
    auto &kept = all[reinterpret_cast<uintptr_t>(&factor.box) / sizeof(Box<T>) % most_boxes];
    if (std::memcmp(&kept.box, &factor.box, sizeof kept.box) != 0) {
        kept.box = factor.box;
        for (int row = 0; row < side; row++)
            for (int col = 0; col < side; col++)
                kept.rows[row].at[col] = widen(is_turned ? *kept.box.at(col, row) : *kept.box.at(row, col));
    }
    return kept.rows;
}

template <class T, bool is_turned>
std::array<Line, 2> own_rows(Factor<T, is_turned> factor)
{
    const Line *rows = rows_of(factor);
    return {rows[row_of(0)], rows[row_of(2)]};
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
        EACH_HELD (i)
            rows[half_of(i)].at[col_of(i) ^ 2 * lane] = theirs[i];
    }
    return rows;
}

inline float dot(const Line &a, const Line &b)
{
    constexpr int num_parts = 4;
    float parts[num_parts] = {};
    for (int k = 0; k < side; k += num_parts)
        for (int part = 0; part < num_parts; part++)
            parts[part] += a.at[k + part] * b.at[k + part];
    return (parts[0] + parts[1]) + (parts[2] + parts[3]);
}

/* A product that is under way. */
struct Promise {
    Square *to, sums;
};

/* This thread's, from the oldest. */
inline std::vector<Promise> &promises()
{
    static std::vector<Promise> of_thread[max_threads];
    return of_thread[thread_idx()];
}

inline void promise(Square &sums, const std::array<Line, 2> &rows, const Line *cols, bool adds)
{
    Square result = adds ? sums : Square{};
    for (const Promise &earlier : promises())
        if (adds && earlier.to == &sums)
            result = earlier.sums;
    EACH_HELD (i) {
        result[i] += dot(rows[half_of(i)], cols[col_of(i)]);
        sums[i] = NAN;
    }
    promises().push_back({&sums, result});
}

/* Starts sums = a b, or sums += a b. Every thread of the group must call it. `a` is a Factor or Pairs. Until it has
 * finished, its boxes must not change, and the sums are for further products alone; here they are NaN. */
template <class A, class T, bool is_turned>
void multiply(Square &sums, const A &a, Factor<T, is_turned> b, bool adds = false)
{
    const std::array<Line, 2> rows = own_rows(a);
    promise(sums, rows, rows_of(Factor<T, !is_turned>{b.box}), adds);
}

/* Waits for all of the group's products but the newest `pending`. It names the sums that are to be read next. */
template <int pending = 0, class... Squares>
void finish(Squares &...sums)
{
    for (std::vector<Promise> &all = promises(); all.size() > pending; all.erase(all.begin())) {
        const auto is_same = [&](const Promise &later) { return later.to == all[0].to; };
        if (((all[0].to == &sums) || ...) && std::none_of(all.begin() + 1, all.end(), is_same))
            *all[0].to = all[0].sums;
    }
}

/* A launch with all of Hopper's shared memory to choose from. */
template <class... Params>
void launch(Call &call, void (*kernel)(Params...), Grid grid, std::type_identity_t<Params>... params)
{
    constexpr size_t max_shared_bytes = 227 << 10;
    const auto thread = +[](void (*body)(Params...), Params... arguments) {
        promises().clear();
        body(arguments...);
    };
    if (call.ok())
        call.fail(start_grid<max_shared_bytes>(call.raw, thread, grid, kernel, params...));
}

} // namespace simt::squares
