#include "op/inputs.h"

#include "core/digest.h"
#include "core/format.h"
#include "core/parallel.h"
#include "core/random.h"

#include <assert.h>
#include <stdlib.h>

struct ug_inputs {
    const ug_tensor *tensors;
    int threads;
    uint64_t key;
    uint64_t draws; /* each fill takes one for its own key */
};

void ug_make_inputs(const ug_case *c, const ug_tensor *tensors, uint64_t seed, int threads)
{
    char *id = ug_case_id(c);
    ug_inputs in = {.tensors = tensors, .threads = threads, .key = ug_digest_text(id, seed)};
    free(id);
    c->pattern->fill(&in, c);
}

typedef enum law { NORMAL, UNIFORM, INTEGERS, COPY } law;

/* Each element is base + scale * (a draw from the law). */
typedef struct filling {
    law law;
    double base, scale;
    const ug_tensor *tensor;
    uint64_t key;
    const ug_tensor *source; /* of a copy */
} filling;

enum { BATCH = 512, PIECE = 512 * BATCH };

UG_VECTORISED static void fill_piece(void *context, int thread, int64_t piece)
{
    (void)thread;
    const filling f = *(const filling *)context;
    const int64_t end = UG_MIN((piece + 1) * PIECE, ug_tensor_count(f.tensor));
    double values[BATCH];
    for (int64_t first = piece * PIECE; first < end; first += BATCH) {
        const int64_t count = UG_MIN(BATCH, end - first);
        if (f.law == NORMAL) {
            for (int64_t i = 0; i < count; i++)
                values[i] = f.base + f.scale * ug_random_normal(f.key, (uint64_t)(first + i));
        } else if (f.law == COPY) {
            ug_tensor_read(f.source, first, count, values);
            for (int64_t i = 0; i < count; i++)
                values[i] *= f.scale;
        } else {
            for (int64_t i = 0; i < count; i++) {
                const double step = f.scale * ug_random_uniform(f.key, (uint64_t)(first + i));
                values[i] = f.base + (f.law == INTEGERS ? floor(step) : step);
            }
        }
        ug_tensor_write(f.tensor, first, count, values);
    }
}

static void fill_pieces(const ug_inputs *in, filling f)
{
    const int64_t pieces = (ug_tensor_count(f.tensor) + PIECE - 1) / PIECE;
    ug_parallel(in->threads, (ug_loop){.count = pieces, .context = &f, .work = fill_piece});
}

static void fill(ug_inputs *in, int tensor, law kind, double base, double scale)
{
    fill_pieces(in, (filling){kind, base, scale, &in->tensors[tensor], ug_random(in->key, in->draws++)});
}

void ug_fill_scaled(ug_inputs *in, int tensor, int source, double factor)
{
    const ug_tensor *to = &in->tensors[tensor], *from = &in->tensors[source];
    assert(!ug_present(to) || ug_tensor_count(to) == ug_tensor_count(from));
    fill_pieces(in, (filling){COPY, 0, factor, to, 0, from});
}

void ug_fill_normal(ug_inputs *in, int tensor, double mean, double deviation)
{
    fill(in, tensor, NORMAL, mean, deviation);
}

void ug_fill_uniform(ug_inputs *in, int tensor, double low, double high)
{
    fill(in, tensor, UNIFORM, low, high - low);
}

void ug_fill_integers(ug_inputs *in, int tensor, int64_t low, int64_t high)
{
    fill(in, tensor, INTEGERS, (double)low, (double)(high - low + 1));
}

void ug_fill_constant(ug_inputs *in, int tensor, double value)
{
    fill(in, tensor, UNIFORM, value, 0);
}

static int64_t flat_index(const ug_tensor *tensor, int64_t row, int64_t col)
{
    assert(row >= 0 && row < ug_tensor_rows(tensor) && col >= 0 && col < ug_tensor_cols(tensor));
    return row * ug_tensor_cols(tensor) + col;
}

void ug_put(ug_inputs *in, int tensor, int64_t row, int64_t col, double value)
{
    ug_tensor_set(&in->tensors[tensor], flat_index(&in->tensors[tensor], row, col), value);
}

double ug_get(const ug_inputs *in, int tensor, int64_t row, int64_t col)
{
    return ug_tensor_get(&in->tensors[tensor], flat_index(&in->tensors[tensor], row, col));
}

void ug_put_bits(ug_inputs *in, int tensor, int64_t index, uint64_t bits)
{
    const ug_tensor *to = &in->tensors[tensor];
    const int64_t bytes = ug_dtype_bytes(to->dtype);
    assert(index >= 0 && index < ug_tensor_count(to));
    memcpy((char *)to->data + index * bytes, &bits, (size_t)bytes);
}

const ug_tensor *ug_filling(const ug_inputs *in, int tensor)
{
    return &in->tensors[tensor];
}

int64_t ug_draw(ug_inputs *in, int64_t count)
{
    return (int64_t)(ug_random(in->key, in->draws++) % (uint64_t)count);
}

int64_t ug_edge(ug_inputs *in, int64_t count, int64_t turn)
{
    enum { SEEDED = 4 };
    int64_t places[2 + 3 * 63] = {count - 1, 0}, num_places = 2;
    int64_t tile = 1;
    while (2 * tile < count)
        tile *= 2;
    for (; tile > 1; tile /= 2) {
        places[num_places++] = tile;
        places[num_places++] = tile - 1;
        places[num_places++] = (count - 1) / tile * tile;
    }
    turn %= num_places + SEEDED;
    return turn < num_places ? places[turn] : ug_draw(in, count);
}
