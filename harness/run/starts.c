#include "run/starts.h"

#include "core/digest.h"
#include "core/format.h"
#include "core/parallel.h"
#include "core/random.h"

#include <stdlib.h>

/* Moving this share of the elements by an ulp has the variance of one rounding. */
#define JITTERED_SHARE (1.0 / 12)
enum { BATCH = 512, PIECE = 512 * BATCH };

typedef struct filling {
    ug_tensor to;
    const ug_model_tensor *weight;
    ug_grid grid; /* of the weight in the model's own dtype */
    uint64_t key, jitter_key;
    double jittered_share;
} filling;

UG_VECTORISED static void fill_piece(void *context, int thread, int64_t piece)
{
    (void)thread;
    const filling f = *(const filling *)context;
    const int64_t end = UG_MIN((piece + 1) * PIECE, ug_tensor_count(&f.to));
    const double mean = f.weight->mean, deviation = f.weight->deviation;
    double values[BATCH];
    for (int64_t first = piece * PIECE; first < end; first += BATCH) {
        const int64_t count = UG_MIN(BATCH, end - first);
        for (int64_t i = 0; i < count; i++) {
            const double x = ug_grid_round(f.grid, mean + deviation * ug_random_normal(f.key, (uint64_t)(first + i)));
            const double draw = 2 * ug_random_uniform(f.jitter_key, (uint64_t)(first + i)) - 1;
            values[i] = fabs(draw) < f.jittered_share ? x + copysign(ug_grid_ulp(f.grid, x), draw) : x;
        }
        ug_tensor_write(&f.to, first, count, values);
    }
}

static const double *batch_of(const ug_model_tensor *data, int64_t step)
{
    return (const double *)data->values.data + (step - 1) * ug_tensor_count(&data->values);
}

static void write_starts(char *file, const ug_schedule *schedule, const ug_model *model, uint64_t seed, int jitter,
                         int threads)
{
    memcpy(file + schedule->program.schedule, model->schedule, (size_t)model->steps * sizeof *model->schedule);
    for (const ug_start *start = schedule->starts; start < schedule->starts + schedule->num_starts; start++) {
        const ug_model_tensor *tensor = start->tensor == UG_NOWHERE ? NULL : &model->tensors[start->tensor];
        ug_tensor to = schedule->leases[start->lease].shape;
        to.data = file + schedule->leases[start->lease].source;
        if (!tensor) {
            ug_tensor_set(&to, 0, 1);
        } else if (tensor->kind == UG_DATA) {
            ug_tensor_write(&to, 0, model->steps * ug_tensor_count(&to), batch_of(tensor, 1));
        } else {
            const uint64_t key = ug_digest_text(tensor->name, seed);
            filling f = {to,
                         tensor,
                         ug_grid_of(ug_model_shape(model, start->tensor, model->dtype).dtype),
                         key,
                         ug_random(~key, (uint64_t)jitter),
                         jitter && !start->master ? JITTERED_SHARE : 0};
            ug_parallel(threads, (ug_loop){(ug_tensor_count(&to) + PIECE - 1) / PIECE, &f, fill_piece});
        }
    }
}

bool ug_make_program_files(ug_memory_file *files, const ug_schedule *s, const ug_model *model, const ug_run *run,
                           int jitter, ug_error *error)
{
    const ug_program *counts = &s->program;
    const size_t leases = (size_t)counts->num_leases * sizeof(ug_lease),
                 sites = (size_t)counts->num_sites * sizeof(ug_site),
                 actions = (size_t)counts->num_actions * sizeof(ug_action);
    const int threads = (int)run->threads;
    if (!ug_memory_file_create(&files[UG_INPUT_FILE], s->input_bytes, threads, error) ||
        !ug_memory_file_create(&files[UG_OUTPUT_FILE], s->output_bytes, threads, error) ||
        !ug_memory_file_create(&files[UG_DECOY_FILE], (int64_t)(sizeof *counts + leases + sites + actions), 1, error))
        return false;
    ug_program *program = memcpy(files[UG_DECOY_FILE].data, counts, sizeof *counts);
    memcpy(ug_leases_of(program), s->leases, leases);
    memcpy(ug_sites_of(program), s->sites, sites);
    memcpy(ug_actions_of(program), s->actions, actions);
    ((ug_logbook *)files[UG_OUTPUT_FILE].data)->site = UG_NOWHERE;
    write_starts(files[UG_INPUT_FILE].data, s, model, (uint64_t)run->seed, jitter, threads);
    return true;
}

static int64_t step_of_extreme(const ug_model *model, const ug_model_tensor *data, double sign)
{
    const double *values = batch_of(data, 1);
    const int64_t count = ug_tensor_count(&data->values);
    int64_t best = 0;
    for (int64_t i = 1; i < model->steps * count; i++)
        best = sign * values[i] > sign * values[best] ? i : best;
    return best / count + 1;
}

/* With zeros for all but the data; at step 0, for that too. */
static bool accepts_batch(const ug_model *model, const ug_layer *layer, int64_t step, ug_error *error)
{
    ug_tensor inputs[UG_MAX_TENSORS] = {0};
    bool room = true;
    ug_case_tensors(&layer->c, inputs);
    for (int t = 0; room && layer->c.op->tensors[t].name; t++) {
        if (!ug_is_input(&layer->c.op->tensors[t]) || !ug_present(&inputs[t]))
            continue;
        inputs[t].data = calloc((size_t)ug_tensor_bytes(&inputs[t]), 1);
        room = inputs[t].data != NULL;
        if (room && step > 0 && layer->tensors[t] >= 0 && model->tensors[layer->tensors[t]].kind == UG_DATA)
            ug_tensor_write(&inputs[t], 0, ug_tensor_count(&inputs[t]),
                            batch_of(&model->tensors[layer->tensors[t]], step));
    }
    const bool ok = !room || layer->c.op->check_inputs(&layer->c, inputs, error);
    for (int t = 0; t < UG_MAX_TENSORS; t++)
        free(inputs[t].data);
    return ok;
}

static bool check_indices(const ug_model *model, const ug_layer *layer, int t, ug_error *error)
{
    ug_error of_zeros;
    for (int sign = -1; sign <= 1; sign += 2) {
        const int64_t step = step_of_extreme(model, &model->tensors[layer->tensors[t]], sign);
        if (!accepts_batch(model, layer, step, error) && accepts_batch(model, layer, 0, &of_zeros))
            return ug_fail(error, "%s refuses the data of step %lld: %s", layer->name, (long long)step, error->message);
    }
    return true;
}

bool ug_check_data(const ug_model *model, ug_error *error)
{
    for (const ug_layer *layer = model->layers; layer < model->layers + model->num_layers; layer++) {
        for (int t = 0; layer->c.op->check_inputs && layer->c.op->tensors[t].name; t++) {
            const bool is_data = layer->tensors[t] >= 0 && model->tensors[layer->tensors[t]].kind == UG_DATA;
            if (is_data && !ug_dtype_is_float(ug_case_tensor(&layer->c, t).dtype) &&
                !check_indices(model, layer, t, error))
                return false;
        }
    }
    return true;
}
