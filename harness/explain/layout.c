/* Each axis is described by the indices along it that hold a mark, and so is the tensor as one flat array. A phrase is
 * always true of every mark; one that suggests a cause, such as a tile or a stride, must also be unlikely by chance. */
#include "explain/layout.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_TILE = 4, LONGEST_PERIOD = 1024, PERIOD_SAMPLE = 4096, MOST_LISTED = 5, PARTS = 4, PLENTY = 16 };

#define SURPRISE 7.0 /* the log of the odds against a coincidence: a thousand to one */

typedef struct axis {
    const ug_marks *hits;
    int64_t elements; /* the marks that fell on it */
    int64_t depth;    /* the most that one index can hold */
    const char *one, *many;
    ug_label suffix; /* " of heads" */
} axis;

static int64_t span_of(const ug_marks *hits)
{
    return hits->last - hits->first + 1;
}

static bool is_solid(const ug_marks *hits)
{
    return hits->count == span_of(hits);
}

static bool is_confined(const ug_marks *hits, int64_t room)
{
    return (double)(hits->count - 2) * log((double)hits->extent / (double)room) > SURPRISE &&
           4 * room <= 3 * hits->extent;
}

/* The indices out of `room` that the marks would hit if they fell evenly. */
static double expected_hits(const axis *a, int64_t room)
{
    const double density = fmin((double)a->elements / ((double)room * (double)a->depth), 1);
    return (double)room * (1 - pow(1 - density, (double)a->depth));
}

static char *say_range(const axis *a, int64_t first, int64_t last)
{
    if (first == last)
        return ug_format("%s %lld%s", a->one, (long long)first, a->suffix.text);
    return ug_format("%s %lld to %lld%s", a->many, (long long)first, (long long)last, a->suffix.text);
}

/* Gaps are allowed where the marks are too few to fill the tile. */
static char *as_last_tile(const axis *a)
{
    const ug_marks *h = a->hits;
    int64_t tile = LEAST_TILE;
    while ((h->extent - 1) / tile * tile > h->first)
        tile *= 2;
    const int64_t start = (h->extent - 1) / tile * tile, length = h->extent - start, widest = start & -start;
    const bool sparse = (double)h->count >= 0.9 * expected_hits(a, length) && 2 * span_of(h) > length &&
                        a->elements < 4 * length && is_confined(h, length);
    if (start == 0 || !(h->count == length || sparse))
        return NULL;
    char *range = say_range(a, start, h->extent - 1), *words = ug_format("the last tile: %s", range);
    if (length < widest)
        ug_append(&words, ", ", "beyond the last multiple of %lld", (long long)widest);
    free(range);
    return words;
}

/* Thin marks may well miss an index or two at an end. */
static bool misses_by_chance(const axis *a)
{
    const ug_marks *h = a->hits;
    const double miss = 1 - expected_hits(a, h->extent) / (double)h->extent;
    return h->count > MOST_LISTED && a->elements < h->count * a->depth &&
           pow(miss, (double)(h->extent - h->count)) > 0.001;
}

static char *as_solid(const axis *a)
{
    const ug_marks *h = a->hits;
    if (!is_solid(h) || misses_by_chance(a))
        return NULL;
    if (h->count == 1 && h->last == h->extent - 1)
        return ug_format("the last %s%s (%lld)", a->one, a->suffix.text, (long long)h->last);
    if (h->count == h->extent - 1 && h->count > 2)
        return ug_format("every %s%s but the %s", a->one, a->suffix.text, h->first == 0 ? "last" : "first");
    return say_range(a, h->first, h->last);
}

/* The remainders of the first `most` hits. It gives up once it has them all. */
static ug_marks remainders_of(const ug_marks *hits, int64_t period, int64_t most)
{
    ug_marks remainders = ug_marks_open(period);
    UG_EACH_MARK (i, hits) {
        if (most-- == 0 || remainders.count == period)
            break;
        ug_mark(&remainders, i % period);
    }
    return remainders;
}

/* Either every index with these remainders is hit, or the runs of hits are too many to fit them by chance. */
static bool is_periodic(const axis *a, const ug_marks *remainders, int64_t runs)
{
    const int64_t period = remainders->extent;
    int64_t places = 0;
    UG_EACH_MARK (remainder, remainders)
        places += (a->hits->extent - remainder + period - 1) / period;
    const double choices = 2 + (double)UG_MIN(remainders->count, MOST_LISTED);
    const bool unlikely =
        (double)runs * log((double)period / (double)remainders->count) > SURPRISE + choices * log((double)period);
    return (is_solid(remainders) || remainders->count <= MOST_LISTED) && remainders->count < period &&
           (unlikely || (a->hits->count == places && a->elements >= PLENTY));
}

static int64_t runs_of(const ug_marks *hits)
{
    int64_t runs = 0, previous = -2;
    UG_EACH_MARK (i, hits) {
        runs += i != previous + 1;
        previous = i;
    }
    return runs;
}

/* The period that leaves the least room, if it repeats thrice; or 0. */
static int64_t period_of(const axis *a)
{
    const int64_t runs = runs_of(a->hits);
    int64_t best = 0;
    double least_share = 1;
    for (int64_t period = 2; period <= LONGEST_PERIOD && 2 * period < span_of(a->hits); period++) {
        ug_marks remainders = remainders_of(a->hits, period, PERIOD_SAMPLE);
        const double share = (double)remainders.count / (double)period;
        if (share < 0.9 * least_share && is_periodic(a, &remainders, runs)) {
            best = period;
            least_share = share;
        }
        ug_marks_close(&remainders);
    }
    return best;
}

static void add_list(char **words, const ug_marks *marks, const char *conjunction)
{
    UG_EACH_MARK (i, marks)
        ug_append(words, i == marks->first ? " " : i == marks->last ? conjunction : ", ", "%lld", (long long)i);
}

static char *say_stride(const axis *a, int64_t period)
{
    ug_marks remainders = remainders_of(a->hits, period, INT64_MAX);
    char *words = NULL;
    if (is_periodic(a, &remainders, runs_of(a->hits))) {
        words = ug_format("a stride of %lld: %s%s that are", (long long)period, a->many, a->suffix.text);
        if (is_solid(&remainders) && remainders.count > 2)
            ug_append(&words, " ", "%lld to %lld", (long long)remainders.first, (long long)remainders.last);
        else
            add_list(&words, &remainders, " or ");
        ug_append(&words, " ", "modulo %lld, from %lld to %lld", (long long)period, (long long)a->hits->first,
                  (long long)a->hits->last);
    }
    ug_marks_close(&remainders);
    return words;
}

static char *as_stride(const axis *a)
{
    const int64_t period = period_of(a);
    return period ? say_stride(a, period) : NULL;
}

static char *as_list(const axis *a)
{
    if (a->hits->count > MOST_LISTED)
        return NULL;
    char *words = ug_copy(a->many);
    add_list(&words, a->hits, " and ");
    ug_append(&words, "", "%s", a->suffix.text);
    return words;
}

static char *as_part(const axis *a)
{
    const ug_marks *h = a->hits;
    if (is_confined(h, span_of(h)))
        return ug_format("%lld of %s %lld to %lld%s", (long long)h->count, a->many, (long long)h->first,
                         (long long)h->last, a->suffix.text);
    const double expected = expected_hits(a, h->extent), share = expected > 0.995 * (double)h->extent ? 0.9 : 0.6;
    if ((double)h->count < share * expected && a->elements >= PLENTY)
        return ug_format("%lld of the %lld %s%s", (long long)h->count, (long long)h->extent, a->many, a->suffix.text);
    return NULL;
}

/* NULL if the marks favour no part of the axis. */
static char *describe(const axis *a)
{
    static char *(*const readings[])(const axis *) = {as_last_tile, as_solid, as_stride, as_list, as_part};
    char *words = NULL;
    for (int i = 0; i < UG_COUNT(readings) && !words && a->hits->count < a->hits->extent; i++)
        words = readings[i](a);
    return words;
}

/* What an element-wise kernel would see: a tile or a stride that pays no heed to rows. */
static char *describe_flat(const ug_marks *marks, int64_t cols)
{
    const axis flat = {marks, marks->count, 1, "element", "elements", {" of the flat tensor"}};
    if (!is_solid(marks)) {
        const int64_t period = period_of(&flat);
        return period && cols % period && period % cols ? say_stride(&flat, period) : NULL;
    }
    const int64_t col = marks->first % cols, alignment = marks->first & -marks->first;
    if (col == 0 && marks->count % cols == 0)
        return NULL;
    if (col + marks->count <= cols)
        return alignment >= PLENTY && alignment > (col & -col) ? as_last_tile(&flat) : NULL;
    char *tile = marks->count >= PLENTY ? as_last_tile(&flat) : NULL;
    return tile || marks->count < PLENTY ? tile : as_solid(&flat);
}

static axis axis_of(const ug_marks *hits, const ug_marks *marks, int index, int rank, const ug_names *names)
{
    const int64_t depth = marks->extent / hits->extent;
    if (rank == 1)
        return (axis){hits, marks->count, depth, "element", "elements"};
    if (index == rank - 1)
        return (axis){hits, marks->count, depth, "column", "columns"};
    if (rank == 2)
        return (axis){hits, marks->count, depth, "row", "rows"};
    axis a = {hits, marks->count, depth, "index", "indices"};
    snprintf(a.suffix.text, sizeof a.suffix.text, " of %s", names->items[index]);
    return a;
}

/* The marks as each axis sees them, and as the matrix does: by row, and by block of a coarse grid. */
typedef struct shadows {
    ug_marks axes[UG_MAX_RANK], rows, blocks;
} shadows;

static void cast_shadows(shadows *s, const ug_marks *marks, const ug_tensor *shape)
{
    const int64_t rows = ug_tensor_rows(shape), cols = ug_tensor_cols(shape);
    const int64_t down = UG_MIN(rows, PARTS), across = UG_MIN(cols, PARTS);
    for (int i = 0; i < shape->rank; i++)
        s->axes[i] = ug_marks_open(shape->shape[i]);
    s->rows = ug_marks_open(rows);
    s->blocks = ug_marks_open(down * across);
    UG_EACH_MARK (at, marks) {
        const int64_t row = at / cols, col = at % cols;
        ug_mark(&s->axes[shape->rank - 1], col);
        ug_mark(&s->blocks, row * down / rows * across + col * across / cols);
        for (int64_t i = shape->rank - 2, rest = row; i >= 0 && row > s->rows.last; rest /= shape->shape[i--])
            ug_mark(&s->axes[i], rest % shape->shape[i]);
        ug_mark(&s->rows, row);
    }
}

static char *describe_axes(const shadows *s, const ug_marks *marks, const ug_tensor *shape, const ug_names *names)
{
    const int64_t rows = s->rows.count, cols = ug_tensor_cols(shape);
    double box = 1;
    char *words = NULL;
    for (int i = 0; i < shape->rank; i++) {
        const axis a = axis_of(&s->axes[i], marks, i, shape->rank, names);
        char *part = describe(&a);
        box *= (double)(part ? a.hits->count : a.hits->extent);
        if (part)
            ug_append(&words, "; ", "%s", part);
        free(part);
    }
    const bool one_each = marks->count == rows && s->axes[shape->rank - 1].count > 1 && cols >= PARTS && rows > 2 &&
                          2 * rows > s->rows.extent;
    if (one_each)
        ug_append(&words, "; ", "one element in each of %lld rows", (long long)rows);
    else if (words && shape->rank > 1 && marks->count > 1)
        ug_append(&words, "; ", box == (double)marks->count ? "every element there" : "some elements there");
    return words;
}

/* The gaps in a sample would pass for a pattern, so along a sampled axis the hits are only counted. */
static void add_sampled(char **words, const axis *a, const ug_marks *judged)
{
    const ug_marks *h = a->hits;
    char *part = judged->count == judged->extent
                     ? describe(a)
                     : ug_format("%lld of the %lld %s that were sampled, from %lld to %lld", (long long)h->count,
                                 (long long)judged->count, a->many, (long long)h->first, (long long)h->last);
    if (part)
        ug_append(words, "; ", "%s", part);
    free(part);
}

static char *describe_sample(const shadows *s, const ug_marks *marks, const ug_sampled *sample, int rank)
{
    char *words = NULL;
    add_sampled(&words, &(axis){&s->rows, marks->count, sample->cols.count, "row", "rows"}, &sample->rows);
    add_sampled(&words, &(axis){&s->axes[rank - 1], marks->count, sample->rows.count, "column", "columns"},
                &sample->cols);
    return words;
}

static const char *describe_spread(const shadows *s, const ug_marks *marks)
{
    if (marks->count < PLENTY * s->blocks.extent)
        return s->blocks.count == s->blocks.extent && 4 * marks->count >= marks->extent ? "everywhere" : "scattered";
    if (s->blocks.count < s->blocks.extent)
        return "in patches";
    return 100 * marks->count >= marks->extent ? "everywhere" : "thinly, everywhere";
}

char *ug_layout_words(const ug_marks *marks, const ug_sampled *sample, const ug_tensor *shape, const ug_names *axes)
{
    if (marks->count == marks->extent)
        return ug_copy(marks->count == 1 ? "its only element" : "everywhere: every element");
    shadows s = {0};
    cast_shadows(&s, marks, shape);
    const int64_t cols = ug_tensor_cols(shape);
    char *words = NULL;
    if (sample->rows.words)
        words = describe_sample(&s, marks, sample, shape->rank);
    else if (cols > 1 && cols < marks->extent)
        words = describe_flat(marks, cols);
    words = words ? words : describe_axes(&s, marks, shape, axes);
    words = words ? words : ug_copy(describe_spread(&s, marks));
    for (int i = 0; i < shape->rank; i++)
        ug_marks_close(&s.axes[i]);
    ug_marks_close(&s.rows);
    ug_marks_close(&s.blocks);
    return words;
}
