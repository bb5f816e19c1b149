#include "explain/layout.h"

#include <stdio.h>

enum { MOST_LINES = 12, MOST_CELLS = 64 };

/* A power of two, so that cells end where a kernel's tiles do. */
static int64_t cell_size(int64_t extent, int64_t most_cells)
{
    int64_t size = 1;
    while (size * most_cells < extent)
        size *= 2;
    return size;
}

static char symbol_for(int64_t marked, int64_t elements)
{
    return (char)(marked == 0 ? '.' : marked == elements ? '#' : 10 * marked >= elements ? 'x' : '+');
}

static int64_t judged_in(const ug_marks *judged, int64_t begin, int64_t end)
{
    if (!judged->words)
        return end - begin;
    int64_t count = 0;
    for (int64_t at = ug_marks_next(judged, begin); at < end; at = ug_marks_next(judged, at + 1))
        count++;
    return count;
}

char *ug_layout_map(const ug_marks *marks, const ug_sampled *sample, const ug_tensor *shape)
{
    const int64_t rows = ug_tensor_rows(shape), cols = ug_tensor_cols(shape);
    const int64_t height = cell_size(rows, MOST_LINES), width = cell_size(cols, MOST_CELLS);
    int64_t counts[MOST_LINES][MOST_CELLS] = {0};
    UG_EACH_MARK (at, marks)
        counts[at / cols / height][at % cols / width]++;

    const int digits = snprintf(NULL, 0, "%lld", (long long)rows - 1);
    char *map = NULL;
    for (int64_t row = 0; row < rows; row += height) {
        const int64_t judged = judged_in(&sample->rows, row, UG_MIN(row + height, rows));
        char line[MOST_CELLS + 1] = "";
        for (int64_t col = 0; col < cols; col += width)
            line[col / width] = symbol_for(counts[row / height][col / width],
                                           judged * judged_in(&sample->cols, col, UG_MIN(col + width, cols)));
        ug_append(&map, "\n", "%*lld |%s|", digits, (long long)row, line);
    }
    ug_append(&map, "\n", "A cell is %lld x %lld elements%s: # all, x a tenth or more, + fewer, . none",
              (long long)height, (long long)width, shape->rank > 2 ? ", with the leading axes as rows" : "");
    return map;
}
