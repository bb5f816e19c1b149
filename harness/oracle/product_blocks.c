/* Multiplies a product's planes. A band of the first operand's rows is packed once; each thread then takes columns of
 * the second and reads them a block at a time. Every sum has one order, whatever the number of threads. */
#include "core/parallel.h"
#include "oracle/gemm.h"
#include "oracle/product.h"

#include <stdlib.h>

enum { BAND_ROWS = 256, WORK_PER_THREAD = 1 << 22, LINES_AHEAD = 8, CACHE_LINE = 64 };

_Static_assert((int)UG_BLOCK_TERMS <= (int)UG_STRIP, "a line of a block is read as one strip");

typedef struct band {
    const ug_product *p;
    ug_gemm gemm;
    bool single;
    int64_t first, rows, padded_rows;
    int a_planes, b_planes;
    char *packed;       /* [plane][block of terms], each as ug_block has it */
    char **workspaces;  /* one for each thread: the planes of a block of b, then those of its sums */
    int64_t block_room; /* elements in one plane of a block */
} band;

static int64_t round_up(int64_t count, int64_t multiple)
{
    return (count + multiple - 1) / multiple * multiple;
}

static char *element(const band *x, char *start, int64_t index)
{
    return start + index * (int64_t)(x->single ? sizeof(float) : sizeof(double));
}

static char *packed_block(const band *x, int plane, int64_t term)
{
    return element(x, x->packed, (plane % x->a_planes * x->p->how.terms + term) * x->padded_rows);
}

UG_VECTORISED static void store(void *to, bool single, int64_t stride, const double *values, int64_t n)
{
    float *narrow = to;
    double *wide = to;
    if (single) {
        UG_EACH (i, n)
            narrow[i * stride] = (float)values[i];
    } else {
        UG_EACH (i, n)
            wide[i * stride] = values[i];
    }
}

static void pack_band(ug_ref *r, const band *x)
{
    const ug_product *p = x->p;
    const int64_t panel = x->gemm.panel;
    double planes[UG_NUM_PLANES][UG_STRIP];
    for (int64_t term = 0; term < p->how.terms; term += UG_BLOCK_TERMS) {
        const int64_t terms = UG_MIN(UG_BLOCK_TERMS, p->how.terms - term);
        for (int64_t row = 0; row < x->rows; row++) {
            const ug_place at = {x->first + row, term, terms};
            const ug_strip strip = ug_pull(r, p->a, at);
            const int64_t place = row / panel * panel * terms + row % panel;
            const double *sizes = p->a_sizes ? ug_pull(r, p->a_sizes, at).value : NULL;
            ug_budget_operand(&p->how, &strip, sizes, terms, planes, &p->of_rows, x->first + row, false);
            for (int plane = 0; plane < x->a_planes; plane++)
                store(element(x, packed_block(x, plane, term), place), x->single, panel, planes[plane], terms);
        }
    }
}

/* Columns past the last keep what they held, and their sums are not used. */
static void read_block(const band *x, char *room, int64_t col, int64_t cols, int64_t term, int64_t terms)
{
    const ug_product *p = x->p;
    const int64_t lines = p->by_columns ? cols : terms, length = p->by_columns ? terms : cols;
    const int64_t pitch = p->by_columns ? UG_COLUMN_PITCH : UG_TERM_PITCH;
    double planes[UG_NUM_PLANES][UG_STRIP], parts[4][UG_STRIP], room_for_sizes[UG_STRIP];
    const ug_strip sizes = {p->b_sizes ? room_for_sizes : NULL};
    const ug_strip strip = {parts[0], parts[1], parts[2], parts[3], NULL, p->b->strip.inexact, p->b->strip.noisy};
    memset(parts, 0, sizeof parts);
    for (int64_t line = 0; line < lines; line++) {
        const ug_place at = p->by_columns ? (ug_place){col + line, term, terms} : (ug_place){term + line, col, cols};
        if (line + LINES_AHEAD < lines)
            ug_prefetch(p->b, (ug_place){at.row + LINES_AHEAD, at.col, at.count});
        ug_read(p->b, at, &strip);
        if (p->b_sizes)
            ug_read(p->b_sizes, at, &sizes);
        ug_budget_operand(&p->how, &strip, sizes.value, length, planes, &p->of_cols, p->by_columns ? col + line : col,
                          !p->by_columns);
        for (int plane = 0; plane < x->b_planes; plane++)
            store(element(x, room, plane * x->block_room + line * pitch), x->single, 1, planes[plane], length);
    }
}

static void forget_figures(const ug_lines *lines, int64_t first, int64_t count)
{
    for (int64_t i = first; i < first + count; i++)
        lines->terms[i] = lines->top[i] = lines->fineness[i] = lines->squares[i] = 0;
}

static int64_t sums_room(const band *x)
{
    return round_up(UG_MIN(x->p->cols, UG_BLOCK_COLS), UG_COL_GROUP) * x->padded_rows;
}

static char *aligned(char *memory)
{
    return memory + (CACHE_LINE - (uintptr_t)memory % CACHE_LINE);
}

static void multiply_columns(void *context, int thread, int64_t index)
{
    const band *x = context;
    const ug_product *p = x->p;
    const int planes = p->how.planes;
    const int64_t col = index * UG_BLOCK_COLS, cols = UG_MIN(UG_BLOCK_COLS, p->cols - col), each = sums_room(x);
    if (!x->workspaces[thread])
        x->workspaces[thread] =
            ug_alloc((size_t)(x->b_planes * x->block_room + planes * each + CACHE_LINE), sizeof(double));
    char *room = aligned(x->workspaces[thread]);
    double *sums = (double *)room + x->b_planes * x->block_room;
    memset(sums, 0, (size_t)(planes * each) * sizeof *sums);
    forget_figures(&p->of_cols, col, cols);

    for (int64_t term = 0; term < p->how.terms; term += UG_BLOCK_TERMS) {
        const int64_t terms = UG_MIN(UG_BLOCK_TERMS, p->how.terms - term);
        read_block(x, room, col, cols, term, terms);
        for (int plane = 0; plane < planes; plane++)
            x->gemm.multiply(&(ug_block){sums + plane * each, packed_block(x, plane, term),
                                         element(x, room, plane % x->b_planes * x->block_room), x->padded_rows,
                                         round_up(cols, UG_COL_GROUP), terms, p->by_columns});
    }
    for (int plane = 0; plane < planes; plane++)
        for (int64_t row = 0; row < x->rows; row++)
            for (int64_t i = 0; i < cols; i++)
                p->sums[plane][(x->first + row) * p->cols + col + i] = sums[plane * each + i * x->padded_rows + row];
}

static void multiply_band(ug_ref *r, const ug_product *p, int64_t first)
{
    const bool single = p->how.planes == 1 && !p->how.in_f64;
    band x = {p, ug_gemm_for(single, UG_WIDEST_VECTOR), single, first, UG_MIN(BAND_ROWS, p->rows - first)};
    x.a_planes = ug_operand_planes(&p->how, &p->a->strip);
    x.b_planes = ug_operand_planes(&p->how, &p->b->strip);
    x.padded_rows = round_up(x.rows, x.gemm.panel);
    x.block_room = p->by_columns ? round_up(UG_MIN(p->cols, UG_BLOCK_COLS), UG_COL_GROUP) * UG_COLUMN_PITCH
                                 : UG_MIN(p->how.terms, UG_BLOCK_TERMS) * UG_TERM_PITCH;
    const int64_t packed_count = x.a_planes * p->how.terms * x.padded_rows;
    const int threads = (int)fmin(UG_MAX(r->threads, 1), (double)packed_count * (double)p->cols / WORK_PER_THREAD + 1);
    char *packed = ug_alloc((size_t)packed_count + CACHE_LINE, sizeof(double));
    x.packed = aligned(packed);
    x.workspaces = ug_alloc((size_t)threads, sizeof *x.workspaces);

    pack_band(r, &x);
    ug_parallel(threads, (ug_loop){round_up(p->cols, UG_BLOCK_COLS) / UG_BLOCK_COLS, &x, multiply_columns});

    for (int thread = 0; thread < threads; thread++)
        free(x.workspaces[thread]);
    free(x.workspaces);
    free(packed);
}

void ug_product_multiply(ug_ref *r, const ug_product *p)
{
    for (int64_t first = 0; first < p->rows; first += BAND_ROWS)
        multiply_band(r, p, first);
}
