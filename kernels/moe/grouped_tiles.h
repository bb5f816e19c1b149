/* A grouped product on ordinary f32 arithmetic. A block takes a tile of the result, and brings both operands through
 * shared memory a step at a time. The grid has room for the most tiles that any sizes could need, and each block finds
 * its own from the sizes, so the host never reads them. */
#pragma once

#include "moe/grouped_gemm.h"

namespace moe
{

/* What the groups cut up. y and d_x take the rows of `a` and of the result, and a whole weight for each group.
 * d_weight takes the terms of both operands, and writes a whole result for each group. */
enum class Cut { lines, terms };

/* An operand's element (line, term) is at (row, column) of its matrix, or else at (column, row). */
enum class Lines { rows, columns };

/* The result is a's lines by b's. */
struct Shape {
    Groups groups;
    Cut cut;
    int64_t a_lines, b_lines, terms;
};

/* A factor gives at(row, col), and says how its `lines` run. One with `scaled` also gives scale(row, col) for each
 * `block` of terms, and outer(group, row, col) for each whole line. */
template <class T>
struct Plain {
    static constexpr bool scaled = false;
    Matrix<T> matrix;
    Lines lines;

    SIMT_DEVICE float at(int64_t row, int64_t col) const
    {
        return widen(matrix[row][col]);
    }
};

namespace tiles
{

constexpr int side = 64, step = 16, pitch = side + 4; /* of a step's terms in shared memory */
constexpr int threads = 128, across = 8, own_rows = side * across / threads, own_cols = side / across;

struct Place {
    int64_t row, col;
};

/* One operand's part in a tile. */
struct Panel {
    Lines along;
    int64_t first_row; /* of its group */
    int64_t first_line;
    int lines;

    SIMT_DEVICE Place at(int line, int64_t term) const
    {
        return along == Lines::rows ? Place{first_row + first_line + line, term}
                                    : Place{first_row + term, first_line + line};
    }
};

struct Tile {
    int group; /* -1: the block has no work */
    int64_t terms, first_out_row;
    Panel a, b;
};

SIMT_DEVICE int lines_from(int64_t first, int64_t all)
{
    return all - first < side ? int(all - first) : side;
}

SIMT_DEVICE int64_t count_tiles(int64_t lines)
{
    return (lines + side - 1) / side;
}

SIMT_DEVICE Tile find_tile(const Shape &shape, Lines a_along, Lines b_along)
{
    const int64_t b_line = block_idx() % count_tiles(shape.b_lines) * side;
    int64_t down = block_idx() / count_tiles(shape.b_lines), first_row = 0;
    for (int group = 0; group < shape.groups.count; group++) {
        const int64_t size = shape.groups.sizes[group], a_lines = shape.cut == Cut::lines ? size : shape.a_lines;
        if (down < count_tiles(a_lines)) {
            const Panel a = {a_along, first_row, down * side, lines_from(down * side, a_lines)};
            Panel b = {b_along, first_row, b_line, lines_from(b_line, shape.b_lines)};
            if (shape.cut == Cut::terms)
                return {group, size, group * a_lines + a.first_line, a, b};
            b.first_row = group * (b_along == Lines::rows ? shape.b_lines : shape.terms);
            return {group, shape.terms, first_row + a.first_line, a, b};
        }
        down -= count_tiles(a_lines);
        first_row += size;
    }
    return {-1};
}

/* Neighbouring threads read neighbouring elements, whichever way the lines run. What is outside the group is 0. */
template <class Factor>
SIMT_DEVICE void stage(float *to, const Factor &factor, const Panel &panel, int64_t first_term, int64_t terms)
{
    for (int i = thread_idx(); i < side * step; i += threads) {
        const int line = panel.along == Lines::rows ? i / step : i % side;
        const int term = panel.along == Lines::rows ? i % step : i / side;
        const Place at = panel.at(line, first_term + term);
        to[term * pitch + line] = line < panel.lines && first_term + term < terms ? factor.at(at.row, at.col) : 0;
    }
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses): i and j are the names being declared */
#define EACH_OWN(i, j) SIMT_UNROLL for (int i = 0; i < own_rows; i++) SIMT_UNROLL for (int j = 0; j < own_cols; j++)

/* A thread's part of the tile, from its line `row` of a and `col` of b. */
struct Patch {
    float at[own_rows][own_cols] = {};
};

/* Each own line's scale at a term. Past the last line it is that line's. */
template <int count, class Scale>
SIMT_DEVICE void read_scales(float (&to)[count], const Panel &panel, int first, int64_t term, Scale scale)
{
    SIMT_UNROLL
    for (int i = 0; i < count; i++)
        to[i] = scale(panel.at(first + i < panel.lines ? first + i : panel.lines - 1, term));
}

template <class Factor>
SIMT_DEVICE void promote(Patch &sum, Patch &piece, const Factor &a, const Factor &b, const Tile &tile, int row, int col,
                         int64_t term)
{
    float of_a[own_rows], of_b[own_cols];
    read_scales(of_a, tile.a, row, term, [&](Place at) { return a.scale(at.row, at.col); });
    read_scales(of_b, tile.b, col, term, [&](Place at) { return b.scale(at.row, at.col); });
    EACH_OWN(i, j)
    {
        sum.at[i][j] += piece.at[i][j] * (of_a[i] * of_b[j]);
        piece.at[i][j] = 0;
    }
}

/* A Result has store(group, row, col, value). */
template <class Factor, class Result>
SIMT_KERNEL(threads)
static void multiply_tile(Shape shape, Factor a, Factor b, Result result)
{
    const Tile tile = find_tile(shape, a.lines, b.lines);
    if (tile.group < 0)
        return;
    float *of_a = static_cast<float *>(shared_memory()), *of_b = of_a + step * pitch;
    const int row = thread_idx() / across * own_rows, col = thread_idx() % across * own_cols;
    const bool has_work = row < tile.a.lines && col < tile.b.lines;
    Patch piece, promoted;
    for (int64_t first = 0; first < tile.terms; first += step) {
        stage(of_a, a, tile.a, first, tile.terms);
        stage(of_b, b, tile.b, first, tile.terms);
        barrier();
        for (int term = 0; has_work && term < step; term++) {
            EACH_OWN(i, j)
            piece.at[i][j] += of_a[term * pitch + row + i] * of_b[term * pitch + col + j];
        }
        barrier();
        if constexpr (Factor::scaled) {
            if (has_work && (first + step) % a.block == 0)
                promote(promoted, piece, a, b, tile, row, col, first);
        }
    }
    if constexpr (Factor::scaled) {
        float outer_a[own_rows], outer_b[own_cols];
        read_scales(outer_a, tile.a, row, 0, [&](Place at) { return a.outer(tile.group, at.row, at.col); });
        read_scales(outer_b, tile.b, col, 0, [&](Place at) { return b.outer(tile.group, at.row, at.col); });
        EACH_OWN(i, j)
        piece.at[i][j] = promoted.at[i][j] * (outer_a[i] * outer_b[j]);
    }
    EACH_OWN(i, j)
    if (row + i < tile.a.lines && col + j < tile.b.lines)
        result.store(tile.group, tile.first_out_row + row + i, tile.b.first_line + col + j, piece.at[i][j]);
}

#undef EACH_OWN

} // namespace tiles

/* A group that ends inside a tile wastes less than one. */
template <class Factor, class Result>
static void multiply_groups(Call &call, Shape shape, Factor a, Factor b, Result result)
{
    const int64_t down = shape.cut == Cut::lines ? shape.a_lines / tiles::side + shape.groups.count
                                                 : ceil_div(shape.a_lines, tiles::side) * shape.groups.count;
    const Grid grid = {down * ceil_div(shape.b_lines, tiles::side), tiles::threads,
                       sizeof(float) * 2 * tiles::step * tiles::pitch};
    call.launch(tiles::multiply_tile<Factor, Result>, grid, shape, a, b, result);
}

template <class T>
struct Biased {
    Matrix<T> out, bias;

    SIMT_DEVICE void store(int group, int64_t row, int64_t col, float value) const
    {
        out[row][col] = narrow<T>(bias.data ? value + widen(bias[group][col]) : value);
    }
};

} // namespace moe
