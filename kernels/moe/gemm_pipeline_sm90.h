/* The grouped product on Hopper's tensor cores. A block stays on its multiprocessor and takes tiles of 128 x 256. One
 * thread feeds a ring of stages in shared memory through the copy engine, and two warpgroups each sum 64 of the rows.
 * The feeder runs on into the next tile while they store this one.
 *
 * Each block of a pair loads half of the operand that they share, for both. So a stage is free only when the warps of
 * both have left it. */
#pragma once

#include "moe/gemm_tiles_sm90.h"

namespace moe::hopper
{

constexpr int num_stages = 4, stage_bytes = (a_boxes + b_boxes) * box_bytes;
constexpr int summing_warps = a_boxes * warpgroup_size / 32, block_threads = (a_boxes + 1) * warpgroup_size;

/* A warp stores its 16 rows 64 columns at a time, through two trays by turns. */
constexpr int warp_rows = 16, tray_bytes = warp_rows * box_row_bytes;

constexpr int trays_offset = num_stages * stage_bytes, signals_offset = trays_offset + summing_warps * 2 * tray_bytes;
constexpr uint32_t box_alignment = 1024;
constexpr size_t shared_bytes = box_alignment + signals_offset + 2 * num_stages * sizeof(uint64_t);

/* A thread's place in the ring. */
struct Ring {
    uint32_t base;
    int turn = 0;

    SIMT_DEVICE Ring() : base((shared_address(shared_memory()) + box_alignment - 1) & ~(box_alignment - 1))
    {
    }

    SIMT_DEVICE int parity() const
    {
        return unsigned(turn) / num_stages % 2;
    }

    SIMT_DEVICE uint32_t a(int box) const
    {
        return base + unsigned(turn) % num_stages * stage_bytes + box * box_bytes;
    }

    SIMT_DEVICE uint32_t b(int box) const
    {
        return a(a_boxes + box);
    }

    SIMT_DEVICE Signal filled() const
    {
        return {base + signals_offset + unsigned(turn) % num_stages * 8};
    }

    SIMT_DEVICE Signal freed(int turns_back = 0) const
    {
        return {base + signals_offset + (num_stages + unsigned(turn - turns_back) % num_stages) * 8};
    }

    /* Each summing warp calls this once for each turn. */
    SIMT_DEVICE void leave(int turns_back = 0) const
    {
        if (thread_idx() % 32 < pair_size)
            freed(turns_back).arrive_in(thread_idx() % 32);
    }
};

/* The row of a tile that has a thread's first sum. */
SIMT_DEVICE int own_row()
{
    return thread_idx() / 32 * warp_rows + thread_idx() % 32 / 4;
}

/* Sums of 16-bit operands, which stay in the tensor cores from the first term to the last. */
template <class T, Product product>
struct PlainSums {
    static constexpr int depth = box_row_bytes / sizeof(T);
    using Boxes = Layout<product>;

    /* Leaves the last turn's products running. */
    SIMT_DEVICE void start(float (&sums)[128], Ring &ring, const Tile &tile, int box) const
    {
        for (int k = tile.k; k < tile.k_end; k += depth, ring.turn++) {
            ring.filled().wait(ring.parity());
            begin_products();
            SIMT_UNROLL
            for (int step = 0; step < steps_per_box; step++)
                multiply<T, Boxes::a_down, Boxes::b_down>(sums, operand_at<Boxes::a_down>(ring.a(box), step),
                                                          operand_at<Boxes::b_down>(ring.b(0), step));
            commit_products();
            wait_for_products<1>();
            if (k > tile.k)
                ring.leave(1);
        }
    }

    SIMT_DEVICE void finish(float (&sums)[128], const Ring &ring, const Tile &tile) const
    {
        wait_for_products<0>();
        pin(sums);
        if (tile.k < tile.k_end)
            ring.leave(1);
    }
};

/* Sums of e4m3 in blocks of 128, each of which is scaled as it is added in f32. There are registers for the blocks of
 * half a tile's columns. While one warpgroup adds, the other has the tensor cores. */
struct PromotedSums {
    static constexpr int depth = box_row_bytes, halves = tile_n / depth;

    Matrix<float> a_scales, b_scales;
    int b_blocks; /* the rows of b_scales that each group has */

    SIMT_DEVICE void start(float (&sums)[128], Ring &ring, const Tile &tile, int box) const
    {
        const float *of_row[2], *of_half[halves];
        SIMT_UNROLL
        for (int i = 0; i < 2; i++) {
            of_row[i] = a_scales[min(tile.m + own_row() + 8 * i, tile.m_end - 1)];
            of_half[i] = b_scales[tile.group * b_blocks + min(tile.n / depth + i, b_blocks - 1)];
        }
        const auto scales_of = [&](int block) {
            return float4{__ldg(of_row[0] + block), __ldg(of_row[1] + block), __ldg(of_half[0] + block),
                          __ldg(of_half[1] + block)};
        };
        float4 next = scales_of(0);
        const int num_blocks = tile.k_end / depth;
        SIMT_ROLLED
        for (int block = 0; block < num_blocks; block++, ring.turn++) {
            const float factors[halves][2] = {{next.x * next.z, next.y * next.z}, {next.x * next.w, next.y * next.w}};
            next = scales_of(min(block + 1, num_blocks - 1));
            ring.filled().wait(ring.parity());
            SIMT_UNROLL
            for (int half = 0; half < halves; half++) {
                float parts[64];
                pin(parts);
                begin_products();
                SIMT_UNROLL
                for (int step = 0; step < steps_per_box; step++)
                    multiply_e4m3(parts, operand_at<false>(ring.a(box), step),
                                  operand_at<false>(ring.b(half * b_boxes / halves), step), step > 0);
                commit_products();
                wait_for_products<0>();
                pin(parts);
                if (half == halves - 1)
                    ring.leave();
                SIMT_UNROLL
                for (int i = 0; i < 64; i++)
                    sums[64 * half + i] += parts[i] * factors[half][i / 2 % 2];
            }
        }
    }

    SIMT_DEVICE void finish(float (&)[128], const Ring &, const Tile &) const
    {
    }
};

/* `out` maps `result`. `bias` has a row for each group, or no data. */
template <class T>
struct Operands {
    CUtensorMap a, b, out;
    Matrix<T> result, bias = {};
};

template <class T, Product product>
SIMT_DEVICE void feed(const Operands<T> &tensors, const Shape &shape, int depth)
{
    constexpr uint16_t both = (1 << pair_size) - 1;
    Ring ring;
    Walk<product> walk(shape);
    const auto load = [&](uint32_t to, const CUtensorMap &map, Corner corner, int box, bool shared) {
        if (!shared)
            load_box(to, map, corner, ring.filled());
        else if (box % pair_size == cluster_rank())
            load_box_for(both, to, map, corner, ring.filled());
    };
    for (Tile tile = walk.next(); tile.group < shape.groups; tile = walk.next()) {
        for (int k = tile.k; k < tile.k_end; k += depth, ring.turn++) {
            ring.freed().wait(ring.parity() ^ 1);
            ring.filled().arrive_expecting(stage_bytes);
            SIMT_UNROLL
            for (int box = 0; box < a_boxes; box++)
                load(ring.a(box), tensors.a, Layout<product>::of_a(tile, box, k), box, !shape.shares_b);
            SIMT_UNROLL
            for (int box = 0; box < b_boxes; box++)
                load(ring.b(box), tensors.b, Layout<product>::of_b(tile, box, k), box, shape.shares_b);
        }
    }
}

/* Adds to the 32 sums that a thread has in a box. */
template <class T>
SIMT_DEVICE void add_bias(float *sums, const T *bias, int count)
{
    SIMT_UNROLL
    for (int i = 0; i < 32; i++) {
        const int col = i / 4 * 8 + thread_idx() % 4 * 2 + i % 2;
        sums[i] += i / 4 * 8 < count ? widen(bias[col]) : 0;
    }
}

SIMT_DEVICE uint32_t pack_in(uint32_t tray, int row, int pack_idx)
{
    return tray + row * box_row_bytes + (pack_idx ^ row % 8) * sizeof(Words);
}

/* The copy engine would go on into the next group. */
template <class T>
SIMT_DEVICE void store_some_rows(const Matrix<T> &result, int m, int m_end, int n, uint32_t tray)
{
    const int pack_idx = thread_idx() % 8, col = n + pack_idx * pack_size<T>;
    SIMT_ROLLED
    for (int row = thread_idx() % 32 / 8; m + row < m_end && col < result.cols; row += 4)
        store_words(result[m + row] + col, load_words(__cvta_shared_to_generic(pack_in(tray, row, pack_idx))));
}

template <class T, Product product>
SIMT_DEVICE void store_sums(const float (&sums)[128], const Operands<T> &tensors, const Ring &ring, const Tile &tile)
{
    const int warp = thread_idx() / 32, lane = thread_idx() % 32, m = tile.m + warp * warp_rows;
    SIMT_UNROLL
    for (int box = 0; box < b_boxes; box++) {
        const uint32_t tray = ring.base + trays_offset + (2 * warp + box % 2) * tray_bytes;
        const int n = tile.n + box * box_side;
        float own[32];
        SIMT_UNROLL
        for (int i = 0; i < 32; i++)
            own[i] = sums[32 * box + i];
        if (product == Product::output && tensors.bias.data)
            add_bias(own, tensors.bias[tile.group] + n, int(tensors.bias.cols) - n);
        wait_for_stores<1>();
        __syncwarp();
        SIMT_UNROLL
        for (int square = 0; square < box_side / 16; square++) {
            const float *first = own + 8 * square;
            Words pairs;
            SIMT_UNROLL
            for (int i = 0; i < 4; i++)
                pairs.at[i] = narrow_pair(T{}, first[2 * i], first[2 * i + 1]);
            store_square(pack_in(tray, lane % 16, 2 * square + lane / 16), pairs);
        }
        show_to_copy_engine();
        __syncwarp();
        if (!Layout<product>::sums_rows && m + warp_rows > tile.m_end)
            store_some_rows(tensors.result, m, tile.m_end, n, tray);
        else if (lane == 0)
            store_box(tensors.out, Layout<product>::of_out(tile, m, n), tray);
        commit_stores();
    }
}

template <class T, Product product, class Sums>
SIMT_DEVICE void sum_tiles(const Operands<T> &tensors, const Shape &shape, const Sums &method, int box)
{
    Ring ring;
    Walk<product> walk(shape);
    for (Tile next = walk.next(); next.group < shape.groups;) {
        const Tile tile = next;
        if (tile.m + box * box_side >= tile.m_end || tile.n >= shape.n) {
            for (int k = tile.k; k < tile.k_end; k += Sums::depth, ring.turn++) {
                ring.filled().wait(ring.parity());
                __syncwarp();
                ring.leave();
            }
            next = walk.next();
            continue;
        }
        float sums[128] = {};
        pin(sums);
        method.start(sums, ring, tile, box);
        next = walk.next();
        method.finish(sums, ring, tile);
        store_sums<T, product>(sums, tensors, ring, tile);
    }
    wait_for_stores<0>();
}

template <class T, Product product, class Sums>
SIMT_KERNEL(block_threads, 1)
void multiply_tiles(SIMT_CONSTANT Operands<T> tensors, SIMT_CONSTANT Shape shape, SIMT_CONSTANT Sums method)
{
    if (thread_idx() == 0) {
        for (Ring ring; ring.turn < num_stages; ring.turn++) {
            ring.filled().open(1);
            ring.freed().open(pair_size * summing_warps);
        }
    }
    meet_cluster();
    const int warp = __shfl_sync(~0u, thread_idx() / 32, 0); /* so that it is known to be uniform */
    if (warp >= summing_warps) {
        shrink_registers<40>();
        if (warp == summing_warps && is_elected())
            feed<T, product>(tensors, shape, Sums::depth);
        __syncwarp();
    } else {
        grow_registers<232>();
        sum_tiles<T, product>(tensors, shape, method, warp / (warpgroup_size / 32));
    }
    meet_cluster(); /* the other block may still signal this one */
}

template <class T, Product product, class Sums>
void launch_product(Call &call, const Operands<T> &tensors, const Shape &shape, const Sums &method)
{
    Launcher launcher(call, multiply_tiles<T, product, Sums>, block_threads, shared_bytes, pair_size);
    launcher.launch(launcher.capacity(), tensors, shape, method);
}

} // namespace moe::hopper
