/* Which tiles of a grouped product each block takes on Hopper, and where their boxes are.
 *
 * A product is out[m, n] = sum over k of A[m, k] B[n, k]. Its tensors are either stacked, with each group's rows after
 * the last one's, or hold a matrix for each group. Only the device knows the groups' sizes. */
#pragma once

#include "simt/sm90_wgmma.h"

namespace moe::hopper
{

using namespace simt;
using namespace simt::sm90;

constexpr int a_boxes = 2, b_boxes = 4, tile_m = a_boxes * box_side, tile_n = b_boxes * box_side;
constexpr int log_tile_m = std::countr_zero(unsigned(tile_m)), log_tile_n = std::countr_zero(unsigned(tile_n));
constexpr int pair_size = 2; /* the blocks of a cluster, whose tiles share an operand */

enum class Product { output, input_gradient, weight_gradient };

struct Tile {
    int group;
    int m, m_end, n, k, k_end;
};

/* A sum over a group's rows must not see the next group's. So this map has two axes of rows, with one pitch: a window
 * of 64, and where it starts. A box that starts before the window has zeros, and then as few rows as are wanted. */
template <class T>
CUtensorMap map_windows(Call &call, Matrix<T> m)
{
    return map_tensor(call, m.data, {m.cols, box_side, m.rows}, {m.pitch, m.pitch}, box_side);
}

SIMT_DEVICE Corner in_window(int row, int end, int col)
{
    return {{col, min(end - row - box_side, 0), row}};
}

/* Otherwise a stacked tensor is mapped as one group. */
template <class T>
CUtensorMap map_groups(Call &call, Matrix<T> m, int groups, int box_rows = box_side)
{
    const int64_t rows = m.rows / groups;
    return map_tensor(call, m.data, {m.cols, rows, groups}, {m.pitch, rows * m.pitch}, box_rows);
}

template <Product product>
struct Layout {
    static constexpr bool sums_rows = product == Product::weight_gradient;
    static constexpr bool a_down = sums_rows, b_down = product != Product::output;

    static SIMT_DEVICE Corner of_a(const Tile &tile, int box, int k)
    {
        const int m = tile.m + box * box_side;
        return sums_rows ? in_window(k, tile.k_end, m) : Corner{{k, m, 0}};
    }

    static SIMT_DEVICE Corner of_b(const Tile &tile, int box, int k)
    {
        const int n = tile.n + box * box_side;
        return sums_rows ? in_window(k, tile.k_end, n)
               : b_down  ? Corner{{n, k, tile.group}}
                         : Corner{{k, n, tile.group}};
    }

    static SIMT_DEVICE Corner of_out(const Tile &tile, int m, int n)
    {
        return {{n, m, sums_rows ? tile.group : 0}};
    }
};

/* Of m and k, the one that the groups' sizes give is not read. */
struct Shape {
    const int32_t *sizes;
    int groups, m, n, k;
    bool shares_b; /* a pair's tiles are one below the other, not side by side */
    int strip;     /* pairs go down this many places before they move across, so that those at work share the cache */
};

/* Pairs take places in turn, a group after another. Every thread that needs the tiles walks the sizes for itself. */
template <Product product>
class Walk
{
  public:
    SIMT_DEVICE explicit Walk(const Shape &shape) : shape_(shape), place_(int(cluster_idx()))
    {
    }

    /* After the last tile, `group` is the number of groups. A pair's second tile may lie wholly outside. */
    SIMT_DEVICE Tile next()
    {
        constexpr bool sums_rows = Layout<product>::sums_rows;
        const int log_m = log_tile_m + shape_.shares_b;
        const int log_n = log_tile_n + !shape_.shares_b;
        const int across = ((shape_.n - 1) >> log_n) + 1;
        for (; group_ < shape_.groups; group_++) {
            const int size = __ldg(shape_.sizes + group_), down = (((sums_rows ? shape_.m : size) - 1) >> log_m) + 1;
            if (place_ >= down * across) {
                place_ -= down * across;
                first_row_ += size;
                continue;
            }
            const unsigned top = unsigned(place_) / (shape_.strip * across) * shape_.strip;
            const unsigned height = min(shape_.strip, down - top), in_strip = place_ - top * across;
            const int m = ((top + in_strip % height) << log_m) + (shape_.shares_b ? cluster_rank() * tile_m : 0);
            const int n = (in_strip / height << log_n) + (shape_.shares_b ? 0 : cluster_rank() * tile_n);
            place_ += int(num_blocks()) / pair_size;
            if (sums_rows)
                return {group_, m, shape_.m, n, first_row_, first_row_ + size};
            return {group_, first_row_ + m, first_row_ + size, n, 0, shape_.k};
        }
        return {group_};
    }

  private:
    const Shape &shape_;
    int place_; /* in the group */
    int group_ = 0, first_row_ = 0;
};

} // namespace moe::hopper
