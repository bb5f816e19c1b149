/* An op of its own, y = 3 x in f32, with a host kernel for each way of misbehaving that the harness guards against. */
#include <ulpgate/kernel.h>
#include <ulpgate/reference.h>

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROWS, COLS };
enum { X, Y };

static void triple_rows(ug_ref *r, ug_span rows)
{
    ug_expect(r, Y, rows, ug_reworked(r, ug_mul(r, ug_load(r, X, rows), ug_constant(r, 3)), 4));
}

static void reference(ug_ref *r, const ug_case *c)
{
    ug_stage(r, ug_int(c, ROWS), 1, triple_rows, NULL);
}

static void normal(ug_inputs *in, const ug_case *c)
{
    (void)c;
    ug_fill_normal(in, X, 0, 1);
}

static void overflowing(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_put(in, X, 0, 0, 0x1p127);
}

static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    (void)c;
    return (ug_work){2 * (double)ug_tensor_bytes(&inputs[X]), (double)ug_tensor_count(&inputs[X])};
}

static const ug_op triple = {
    .size = sizeof(ug_op),
    .name = "triple",
    .params = (const ug_param[]){{"rows", UG_DIM}, {"cols", UG_DIM}, {0}},
    .tensors =
        (const ug_tensor_spec[]){{"x", UG_INPUT, UG_F32, "rows cols"}, {"y", UG_OUTPUT, UG_F32, "rows cols"}, {0}},
    .contracts = (const ug_contract[]){{"f32"}, {0}},
    .patterns = (const ug_pattern[]){{"normal", "", normal, true}, {"overflowing", "", overflowing}, {0}},
    .floor = least_work,
    .reference = reference,
};

static float *row_of(ug_call *call, const char *name, int64_t row)
{
    const DLTensor *tensor = call->tensor(call, name);
    return (float *)tensor->data + row * tensor->strides[0];
}

static int64_t rows_of(ug_call *call)
{
    return (int64_t)call->number(call, "rows");
}

static int64_t cols_of(ug_call *call)
{
    return (int64_t)call->number(call, "cols");
}

static void fill_rows(ug_call *call, int64_t rows)
{
    for (int64_t row = 0; row < rows; row++)
        for (int64_t col = 0, cols = cols_of(call); col < cols; col++)
            row_of(call, "y", row)[col] = 3 * row_of(call, "x", row)[col];
}

static ug_status honest(ug_call *call)
{
    fill_rows(call, rows_of(call));
    return UG_OK;
}

/* Defines a kernel that is honest, and then does this. */
#define THEN(name, ...)                                                                                                \
    static ug_status name(ug_call *call)                                                                               \
    {                                                                                                                  \
        honest(call);                                                                                                  \
        float *y = row_of(call, "y", 0);                                                                               \
        (void)y;                                                                                                       \
        __VA_ARGS__;                                                                                                   \
        return UG_OK;                                                                                                  \
    }

static int launches;

static ug_status count_from_zero(ug_call *call)
{
    (void)call;
    launches = 0;
    return UG_OK;
}

static float nudged(float x, bool nudge)
{
    return nudge ? nextafterf(x, 0) : x;
}

THEN(writes_after, row_of(call, "y", rows_of(call) - 1)[cols_of(call) + 1] = 0)
THEN(writes_before, y[-1] = 0)
THEN(writes_padding, y[cols_of(call)] = 3 * row_of(call, "x", 0)[cols_of(call)])
THEN(overruns_scratch, ((char *)call->allocate(call, 100))[100] = 0)
THEN(reads_scratch, y[0] = fmaxf(y[0], *(float *)call->allocate(call, 4)))
THEN(trusts_stale_flag, y[0] = nudged(y[0], !*(int *)call->allocate(call, 4)))
THEN(reads_before, y[0] = fmaxf(y[0], row_of(call, "x", 0)[-1]))
THEN(changes_input, row_of(call, "x", 0)[0] = 0)
THEN(jitters, y[0] = nudged(y[0], launches++ % 2))
THEN(tires, y[0] = nudged(y[0], launches++ >= 5))
THEN(nudges, y[0] = nudged(y[0], true))
THEN(crashes, raise(SIGSEGV))
THEN(exits, exit(0))
THEN(hangs, pause())
THEN(prints, puts("a kernel's own output"))
THEN(asks_amiss, call->number(call, "columns"))
THEN(frees_amiss, call->release(call, y))
THEN(churns, call->release(call, call->allocate(call, 3000)); call->allocate(call, 1000); call->allocate(call, 1000))

static ug_status frees_late(ug_call *call)
{
    static const int64_t rises[] = {9000, 500, 100, 500, 100};
    static int count;
    call->own_peak_bytes = rises[count < 4 ? count++ : 4];
    return honest(call);
}

static ug_status skips_last_row(ug_call *call)
{
    fill_rows(call, rows_of(call) - 1);
    return UG_OK;
}

static ug_status caches(ug_call *call)
{
    static float answer[4096];
    const size_t bytes = (size_t)(rows_of(call) * cols_of(call)) * sizeof(float);
    if (launches++ == 0 && honest(call) == UG_OK)
        memcpy(answer, row_of(call, "y", 0), bytes);
    memcpy(row_of(call, "y", 0), answer, bytes);
    return UG_OK;
}

static ug_status declines(ug_call *call)
{
    return call->stop(call, UG_DECLINED, "not today");
}

static ug_status gives_up(ug_call *call)
{
    return call->stop(call, UG_FAILED, "no luck");
}

static ug_status is_greedy(ug_call *call)
{
    return call->allocate(call, (size_t)1 << 50) ? UG_OK : UG_NO_ROOM;
}

THEN(makes_do, is_greedy(call))
THEN(makes_do_then_gives_up, is_greedy(call); return gives_up(call))
THEN(writes_after_then_runs_out, y[rows_of(call) * cols_of(call)] = 0; if (launches++ == 1) return is_greedy(call))
THEN(runs_out_late, if (launches++ == 2) return is_greedy(call))
THEN(errs_then_runs_out, y[0] += 1; if (launches++ == 2) return is_greedy(call))
THEN(errs_then_runs_out_when_timed, y[0] += 1; if (launches++ == 5) return is_greedy(call))

/* For the tests of interruption: MISBEHAVING_STOP_AT names the `rows` at which it waits for ever; or, if
 * MISBEHAVING_GATE is set, only when it finds that file. */
static ug_status stalls(ug_call *call)
{
    const char *rows = getenv("MISBEHAVING_STOP_AT"), *gate = getenv("MISBEHAVING_GATE");
    if (gate && access(gate, F_OK) != 0)
        return honest(call);
    if (rows && strtol(rows, NULL, 10) == rows_of(call) && fputs("stalled\n", stderr) >= 0)
        pause();
    return honest(call);
}

#define KERNEL(label, function, ...)                                                                                   \
    &(const ug_kernel)                                                                                                 \
    {                                                                                                                  \
        sizeof(ug_kernel), .op = "triple", .name = #label, .backend = "host", .forward = (function), __VA_ARGS__       \
    }
#define PLAIN(function) KERNEL(function, function, .prepare = count_from_zero)

static const ug_kernel *const kernels[] = {
    PLAIN(honest),
    PLAIN(writes_after),
    PLAIN(writes_before),
    PLAIN(writes_padding),
    PLAIN(overruns_scratch),
    PLAIN(reads_scratch),
    PLAIN(trusts_stale_flag),
    PLAIN(reads_before),
    PLAIN(changes_input),
    PLAIN(jitters),
    PLAIN(tires),
    PLAIN(nudges),
    PLAIN(crashes),
    PLAIN(exits),
    PLAIN(hangs),
    PLAIN(prints),
    PLAIN(asks_amiss),
    PLAIN(frees_amiss),
    PLAIN(churns),
    PLAIN(skips_last_row),
    PLAIN(caches),
    PLAIN(gives_up),
    PLAIN(is_greedy),
    PLAIN(makes_do),
    PLAIN(makes_do_then_gives_up),
    PLAIN(writes_after_then_runs_out),
    PLAIN(runs_out_late),
    PLAIN(errs_then_runs_out),
    PLAIN(errs_then_runs_out_when_timed),
    PLAIN(stalls),
    KERNEL(declines, honest, .prepare = declines),
    KERNEL(changes_input_openly, changes_input, .overwrites = "x"),
    KERNEL(jitters_openly, jitters, .unrepeatable = "y"),
    KERNEL(frees_late, frees_late, .flags = UG_OWN_MEMORY),
    KERNEL(in_place, honest, .in_place = "y=x"),
    KERNEL(elsewhere, honest, .archs = "sm_90"),
    NULL,
};

const ug_plugin *ug_plugin_entry(void)
{
    static const ug_op *const ops[] = {&triple, NULL};
    static const ug_plugin plugin = {sizeof plugin, UG_ABI, "misbehaving", "abc-dirty", NULL, kernels, ops};
    return &plugin;
}
