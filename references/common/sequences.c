#include "common/sequences.h"

#include <stdlib.h>

const char *const sequence_lengths[] = {
    [EVEN_LENGTHS] = "even", [UNEVEN_LENGTHS] = "uneven", [TINY_LENGTHS] = "tiny", [LENGTHS_AT_TILES] = "tiles", NULL};

int64_t num_boundaries(const ug_case *c, int sequences_param)
{
    return ug_int(c, sequences_param) + 1;
}

void infer_sequences(ug_case *c, int sequences_param, const ug_tensor *saved, const bool *stated)
{
    /* A tensor too short for one sequence is then refused for its shape. */
    if (ug_present(saved) && !stated[sequences_param])
        c->params[sequences_param] = ug_tensor_count(saved) > 1 ? (double)(ug_tensor_count(saved) - 1) : 1;
}

bool check_packing(const ug_case *c, int sequences_param, int64_t batch, int64_t seq, ug_error *error)
{
    if (ug_int(c, sequences_param) == 0)
        return c->params[sequences_param + 1] == UNEVEN_LENGTHS ||
               ug_fail(error, "lengths says how to pack sequences, but sequences is 0");
    if (batch > 1)
        return ug_fail(error, "cu_seqlens needs a batch of 1, but batch is %lld", (long long)batch);
    return seq <= INT32_MAX || ug_fail(error, "cu_seqlens is i32, so it cannot reach a seq of %lld", (long long)seq);
}

static long long boundary(const ug_tensor *cu_seqlens, int64_t index)
{
    return (long long)ug_tensor_get(cu_seqlens, index);
}

bool check_boundaries(const ug_tensor *cu_seqlens, int64_t seq, ug_error *error)
{
    if (!ug_present(cu_seqlens))
        return true;
    const long long last = ug_tensor_count(cu_seqlens) - 1;
    if (boundary(cu_seqlens, 0) != 0)
        return ug_fail(error, "cu_seqlens must start at 0, but starts at %lld", boundary(cu_seqlens, 0));
    for (long long i = 1; i <= last; i++)
        if (boundary(cu_seqlens, i) < boundary(cu_seqlens, i - 1))
            return ug_fail(error, "cu_seqlens must not decrease, but cu_seqlens[%lld] is %lld, after %lld", i,
                           boundary(cu_seqlens, i), boundary(cu_seqlens, i - 1));
    return boundary(cu_seqlens, last) == seq ||
           ug_fail(error, "cu_seqlens must end at seq, which is %lld, but ends at %lld", (long long)seq,
                   boundary(cu_seqlens, last));
}

/* The lengths 1, 0, 2, 3, 1, 4 and 5, over and over. */
static int64_t after_tiny(int64_t count)
{
    static const int64_t ends[] = {0, 1, 1, 3, 6, 7, 11}, period = 16;
    return count / UG_COUNT(ends) * period + ends[count % UG_COUNT(ends)];
}

/* On the largest power of two below seq, beside the next two, and so on down: no two are within a tap of each other
 * until the powers run out and it starts over, one place on. */
static int64_t beside_tile(int64_t seq, int64_t turn)
{
    static const int64_t offsets[] = {0, 1, -1};
    int64_t powers = 1;
    while ((int64_t)2 << powers < seq)
        powers++;
    return ((int64_t)1 << (powers - turn % powers)) + offsets[(turn % powers + turn / powers) % UG_COUNT(offsets)];
}

static int64_t inner_boundary(ug_inputs *in, int lengths, int64_t seq, int64_t sequences, int64_t index)
{
    switch (lengths) {
    case EVEN_LENGTHS:
        return (int64_t)((double)seq * (double)index / (double)sequences);
    case TINY_LENGTHS:
        return after_tiny(index);
    case LENGTHS_AT_TILES:
        return beside_tile(seq, index - 1);
    default:
        return ug_draw(in, seq + 1);
    }
}

static int rising(const void *a, const void *b)
{
    const int32_t x = *(const int32_t *)a, y = *(const int32_t *)b;
    return (x > y) - (x < y);
}

void fill_boundaries(ug_inputs *in, const ug_case *c, int sequences_param, int tensor, int64_t seq)
{
    const int64_t sequences = ug_int(c, sequences_param);
    if (sequences == 0)
        return;
    for (int64_t i = 1; i < sequences; i++) {
        const int64_t at = inner_boundary(in, (int)ug_int(c, sequences_param + 1), seq, sequences, i);
        ug_put(in, tensor, 0, i, (double)(at < seq ? at : seq));
    }
    ug_put(in, tensor, 0, sequences, (double)seq);
    qsort(ug_filling(in, tensor)->data, (size_t)sequences + 1, sizeof(int32_t), rising);
}

ug_span sequence_number(const ug_tensor *cu_seqlens, int64_t seq, int64_t index)
{
    if (!ug_present(cu_seqlens))
        return (ug_span){0, seq};
    return (ug_span){boundary(cu_seqlens, index), boundary(cu_seqlens, index + 1)};
}

ug_span sequence_around(const ug_tensor *cu_seqlens, int64_t seq, int64_t token)
{
    int64_t low = 0, high = ug_present(cu_seqlens) ? ug_tensor_count(cu_seqlens) - 1 : 1;
    while (high - low > 1) {
        const int64_t middle = (low + high) / 2;
        if (boundary(cu_seqlens, middle) <= token)
            low = middle;
        else
            high = middle;
    }
    return sequence_number(cu_seqlens, seq, low);
}
