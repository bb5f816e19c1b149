/* The kernel that takes x through a recipe, a tile to a block. A recipe turns a patch into codes and scales, and does
 * not care whether its lines are rows or columns.
 *
 * Threads load the tile as patches of rows, 128 bytes each in 16 bits, and all before any is used. For the columns
 * they pass it through shared memory, so `both` reads x once. A tile of f32 would not fit, and is read again. */
#pragma once

#include "quantizers/patch.h"
#include "simt/early.h"
#include "simt/shifted.h"

namespace quantizers
{

constexpr int tile_threads = 256;
constexpr int tile_side = 128; /* of a square tile, which has tile_threads */
constexpr int square_runs = tile_side / run_size, log_square_runs = std::countr_zero(unsigned(square_runs));

/* How kernels are launched. The defaults did best on an H100, where a prefetch 4 tiles ahead costs up to a third. */
struct Tuning {
    int wide_threads = 256; /* of a tile that need not be square */
    int wide_runs = 128;    /* along its lines */
    int tiles_ahead = 1;    /* for each multiprocessor: how far ahead a block that takes columns prefetches a tile */
};

/* The flag `noop`, or one for each band of 128 rows. */
struct Gate {
    const float *flags = nullptr;
    int pitch = 0;

    static Gate of(Call &call)
    {
        return {call.has("noop") ? call.data<float>("noop") : nullptr};
    }

    SIMT_DEVICE bool closed(int row = 0) const
    {
        return flags && flags[row / tile_side * pitch] == 1;
    }
};

/* Where in its tile a thread's patch is. Lanes go along the lines first, so that codes are stored side by side. */
SIMT_DEVICE Place seat_along(int log_runs)
{
    return {(thread_idx() >> log_runs) * patch_lines, (thread_idx() & ((1 << log_runs) - 1)) * run_size};
}

/* Where a line's codes run down a column, only a pair of lanes, which share a block of 32, go along it. */
SIMT_DEVICE Place seat_across()
{
    return {(thread_idx() >> 1 & 31) * patch_lines, (thread_idx() >> 6 << 1 | (thread_idx() & 1)) * run_size};
}

/* Shared memory opens with an exchange for each direction, of a word for each thread. The tile follows. */
constexpr int exchange_words = 2 * tile_threads;

/* What a recipe knows of its patch. */
struct Site : Place {
    int tile_idx;
    Place seat;
    uint32_t *exchange;
};

/* Sizes as their bits, which order as they do, and put a NaN last. */
struct Largest {
    uint32_t bits = 0;

    SIMT_DEVICE void take(uint32_t other)
    {
        bits = other > bits ? other : bits;
    }

    SIMT_DEVICE void merge_lanes(int width)
    {
        for (int distance = width / 2; distance > 0; distance /= 2)
            take(shuffle_xor(bits, distance));
    }

    SIMT_DEVICE float value() const
    {
        return bit_cast<float>(bits);
    }
};

template <class T, bool keeps_nan = false>
SIMT_DEVICE Largest largest_of(const Run<T> &run)
{
    uint32_t word = 0;
    EACH_BELOW (int(sizeof run / 4), i)
        word = larger_sizes<keeps_nan>(T{}, word, run.at[i]);
    if constexpr (is_same_v<T, float>) {
        return {word};
    } else {
        word = larger_sizes<keeps_nan>(T{}, word, word >> 16);
        return {bits_of(widen(T{uint16_t(word & 0x7fff)}))};
    }
}

template <class T, bool keeps_nan = false>
SIMT_DEVICE Patch<Largest> largest_of(const Patch<Run<T>> &x)
{
    Patch<Largest> sizes;
    EACH_LINE (i)
        sizes.at[i] = largest_of<T, keeps_nan>(x.at[i]);
    return sizes;
}

SIMT_DEVICE Largest over_lines(const Patch<Largest> &sizes)
{
    Largest all;
    EACH_LINE (i)
        all.take(sizes.at[i].bits);
    return all;
}

/* Takes the runs' maxima to those of their blocks, which are `size` long, and as wide if `square`. */
template <int size>
SIMT_DEVICE void widen_to_blocks(Patch<Largest> &sizes, const Site &site, bool square)
{
    EACH_LINE (i)
        sizes.at[i].merge_lanes(size / run_size);
    if (!square)
        return;
    uint32_t *cells = site.exchange + site.seat.start / run_size;
    cells[site.seat.line / patch_lines * square_runs] = over_lines(sizes).bits;
    barrier();
    Largest block;
    EACH_BELOW (size / patch_lines, i)
        block.take(cells[((site.seat.line & -size) / patch_lines + i) * square_runs]);
    EACH_LINE (i)
        sizes.at[i] = block;
}

/* store_patch of FP8 codes, for a whole warp. Narrow stores are slow. So where rows are not aligned, the lanes that
 * have 128 codes of a line store them together. */
SIMT_DEVICE void store_codes(const Lines<uint8_t> &q, const Site &site, const Patch<Codes<8>> &codes)
{
    if (q.aligned)
        return store_patch(q, site, codes);
    EACH_LINE (i) {
        const Place place = {site.line + i, site.start};
        const bool together = q.holds({place.line, place.start & -tile_side}, 1, tile_side);
        store_shifted<square_runs>(q.data + place.line * q.pitch + place.start, bit_cast<Words>(codes.at[i]), together);
        if (!together && q.holds(place, 1, 1))
            scatter_run(q, place, codes.at[i]);
    }
}

/* Leaves the largest size of a tile in partials. Every thread of the block must call it. */
SIMT_DEVICE void report(float *partials, const Site &site, Largest size)
{
    size.merge_lanes(warp_size());
    if (thread_idx() % warp_size() == 0)
        site.exchange[thread_idx() / warp_size()] = size.bits;
    barrier();
    if (thread_idx() > 0)
        return;
    for (int warp = 1; warp < num_threads() / warp_size(); warp++)
        size.take(site.exchange[warp]);
    partials[site.tile_idx] = size.value();
}

/* Opens a small kernel between two passes, which is launched early, and says whether it has work. */
SIMT_DEVICE bool take_over(Gate gate)
{
    let_later_start();
    wait_for_earlier();
    return !gate.closed();
}

/* One block of these ends a reduction. */
constexpr Grid last_block = {1, max_threads, max_threads / 32 * sizeof(Largest)};

SIMT_DEVICE float largest_partial(const float *partials, int count)
{
    constexpr int batch = 8;
    Largest size;
    for (int first = thread_idx(); first < count; first += batch * max_threads) {
        EACH_BELOW (batch, i)
            size.take(first + i * max_threads < count ? bits_of(partials[first + i * max_threads]) : 0);
    }
    return Team(max_threads).reduce(size).value();
}

/* Divides any int that is not negative, by a product. */
struct Divider {
    unsigned divisor;
    int shift;
    uint32_t inverse; /* times 2^shift, and rounded up */

    explicit Divider(int by = 1)
        : divisor(by), shift(31 + std::bit_width(divisor - 1)), inverse(uint32_t(ceil_div(int64_t(1) << shift, by)))
    {
    }

    SIMT_DEVICE unsigned quotient(unsigned x) const
    {
        return unsigned((uint64_t(x) * inverse) >> shift);
    }
};

/* Which directions a launch takes, and its tiles. They cover the swizzle's padding too. */
struct Tiling {
    int first_direction, last_direction;
    int threads, log_runs, rows, cols; /* of a tile */
    int across, count;                 /* tiles in a row of them, and in all */
    Divider over_across;
    int ahead;
    bool follows = false;   /* a pass of the same call, so that it may start early and load x while that ends */
    bool backwards = false; /* so that a pass which follows finds its first tiles in the cache */

    Tiling(Call &call, bool by_rows, bool by_cols, bool square, const Tuning &tuning)
        : first_direction(!by_rows), last_direction(by_cols),
          ahead(by_cols ? tuning.tiles_ahead * call.raw->multiprocessors : 0)
    {
        const int64_t width = call.integer("cols"), height = ceil_div(call.integer("rows"), tile_side) * tile_side;
        int runs = by_cols || square ? square_runs : tuning.wide_runs;
        /* The widest tiles that overhang by a quarter at the most, since their scales are stored side by side. */
        const int64_t wanted = ceil_div(width, tile_side) * square_runs;
        while (runs > square_runs && ceil_div(wanted, runs) * runs > wanted + wanted / 4)
            runs /= 2;
        log_runs = std::countr_zero(unsigned(runs));
        threads = by_cols || square ? tile_threads : tuning.wide_threads;
        rows = threads / runs * patch_lines;
        cols = runs * run_size;
        across = int(ceil_div(width, cols));
        over_across = Divider(across);
        count = int(height / rows * across);
    }

    /* Those that the param `direction` names. */
    static Tiling of(Call &call, bool square, const Tuning &tuning)
    {
        return {call, !call.chose("direction", "col"), !call.chose("direction", "row"), square, tuning};
    }

    Tiling following() const
    {
        Tiling same = *this;
        same.follows = true;
        return same;
    }

    /* Calls body(direction, index) for each that it takes. */
    template <class Body>
    void each_direction(Body body) const
    {
        for (int i = first_direction; i <= last_direction; i++)
            body(Direction(i), i);
    }

    /* The first row and column of a block's tile. */
    SIMT_DEVICE Place corner(int block) const
    {
        const unsigned idx = backwards ? count - 1 - block : block;
        const unsigned down = over_across.quotient(idx);
        return {int(down * rows), int((idx - down * across) * cols)};
    }
};

/* A tile of 16-bit elements in shared memory. Each row starts 16 bytes later, and each 16 rows another 16, so that both
 * a column's neighbouring elements and its runs are in different banks. */
template <class T>
struct Stage {
    static constexpr bool fits = sizeof(T) == 2;
    static constexpr int pitch = tile_side + pack_size<T>;
    static constexpr size_t bytes = tile_side * pitch * sizeof(T) + square_runs * sizeof(Words);

    static SIMT_DEVICE T *at(int row, int col)
    {
        T *tile = reinterpret_cast<T *>(static_cast<uint32_t *>(shared_memory()) + exchange_words);
        return tile + row * pitch + unsigned(row) / run_size * pack_size<T> + col;
    }
};

/* Asks for the rows of a later block's square tile, 128 bytes to a thread. */
template <class T>
SIMT_DEVICE void prefetch_tile(const Lines<T> &x, const Tiling &tiling)
{
    const int block = int(block_idx()) + tiling.ahead;
    if (tiling.ahead == 0 || block >= tiling.count)
        return;
    const Place place = tiling.corner(block) + Place{thread_idx() >> 1, (thread_idx() & 1) * (tile_side / 2)};
    if (place.line < x.count && place.start < x.size)
        prefetch(x.data + place.line * x.pitch + place.start);
}

template <class Recipe>
struct Recipes {
    Recipe at[2]; /* by direction */
};

/* Turns a thread from its patch of rows to its patch of columns. */
template <class T>
SIMT_DEVICE Patch<Run<T>> turn_to_columns(const Lines<T> &x, Place corner, Place seat)
{
    if constexpr (Stage<T>::fits) {
        barrier();
        return load_columns(Stage<T>::at(seat.start, seat.line), Stage<T>::pitch);
    } else {
        return load_patch<Run<T>, true>(x.crossed(), corner.flipped() + seat);
    }
}

/* The directions share one copy of the recipe's code. */
template <class T, class Recipe>
static SIMT_KERNEL(tile_threads, sizeof(T) == 2 ? Recipe::blocks_per_multiprocessor
                                                : 2) void take_tiles(Lines<T> x, Tiling tiling, Gate gate,
                                                                     SIMT_CONSTANT Recipes<Recipe> recipes)
{
    let_later_start();
    const Place corner = tiling.corner(int(block_idx()));
    if (gate.closed(corner.line))
        return;
    Place seat = seat_along(tiling.log_runs);
    Patch<Run<T>> patch;
    if (Stage<T>::fits || tiling.first_direction == 0)
        patch = load_patch<Run<T>>(x, corner + seat);
    prefetch_tile(x, tiling);
    if (const int direction = thread_idx() / tile_side;
        tiling.last_direction == 1 && direction >= tiling.first_direction)
        recipes.at[direction].expect((direction == 0 ? corner : corner.flipped()) + Place{thread_idx() % tile_side, 0});
    if (Stage<T>::fits && tiling.last_direction == 1) {
        EACH_LINE (i)
            store_wide(Stage<T>::at(seat.line, seat.start) + i * Stage<T>::pitch, patch.at[i]);
    }
    wait_for_earlier();
    const auto site_in = [&](int direction) {
        const Place place = (direction == 0 ? corner : corner.flipped()) + seat;
        return Site{place, int(block_idx()), seat, static_cast<uint32_t *>(shared_memory()) + direction * tile_threads};
    };
    const auto turn = [&] {
        seat = Recipe::stays_untransposed ? seat_across() : seat_along(log_square_runs);
        if (!recipes.at[1].template prepare_stage<T>(site_in(1)))
            return false;
        patch = turn_to_columns(x, corner, seat);
        return true;
    };
    if (tiling.first_direction == 1 && !turn())
        return;
    SIMT_ROLLED
    for (int direction = tiling.first_direction;; direction++) {
        recipes.at[direction].template take<T>(patch, site_in(direction));
        if (direction == tiling.last_direction || !turn())
            return;
    }
}

/* What a recipe has unless it says otherwise. */
struct PlainRecipe {
    static constexpr int blocks_per_multiprocessor = 4;
    static constexpr bool stays_untransposed = false;

    /* In a launch that takes columns: a chance to prefetch what a line of the tile will need. */
    SIMT_DEVICE void expect(Place) const
    {
    }

    /* For columns: a chance for a warp to change the rows that it has staged. False if that is all there is to do. */
    template <class T>
    SIMT_DEVICE bool prepare_stage(const Site &) const
    {
        return true;
    }
};

template <class T, class Recipe>
static void launch_tiles(Call &call, Matrix<T> x, const Tiling &tiling, Gate gate, const Recipes<Recipe> &recipes)
{
    const size_t stage_bytes = Stage<T>::fits && tiling.last_direction == 1 ? Stage<T>::bytes : 0;
    const Grid grid = {tiling.count, tiling.threads, exchange_words * sizeof(uint32_t) + stage_bytes};
    if (tiling.follows)
        launch_early(call, take_tiles<T, Recipe>, grid, Lines<T>(x, false), tiling, gate, recipes);
    else
        call.launch(take_tiles<T, Recipe>, grid, Lines<T>(x, false), tiling, gate, recipes);
}

} // namespace quantizers
