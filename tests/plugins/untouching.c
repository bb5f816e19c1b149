/* An op of its own that is judged by bits: y takes the first `count` rows of x, and keeps the rest. Its host kernels
 * each break that in one way. */
#include <ulpgate/bits.h>
#include <ulpgate/kernel.h>

#include <string.h>

enum { ROWS, COLS, COUNT };
enum { X, Y };

static int64_t written(const ug_case *c, const ug_tensor *tensors, int tensor)
{
    return ug_int(c, COUNT) * ug_tensor_cols(&tensors[tensor]);
}

static void copy_row(ug_ref *r, int64_t row)
{
    const int64_t cols = ug_int(ug_case_in(r), COLS);
    ug_expect_bits(r, Y, &(ug_bits){row, 0, 1, cols, .bits = (const uint8_t *)ug_input(r, X)->data + row * cols});
    ug_sums(r)[0] += (double)cols;
}

static void reference(ug_ref *r, const ug_case *c)
{
    double copied = 0;
    if (ug_plain_stage(r, (ug_plain_work){ug_int(c, COUNT), copy_row, NULL, &copied, 1}))
        ug_measure(r, Y, "copied", "byte", copied);
}

static void bytes(ug_inputs *in, const ug_case *c)
{
    (void)c;
    ug_fill_integers(in, X, 1, 100);
}

static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    return (ug_work){2 * (double)written(c, inputs, Y), 0};
}

static const ug_op head = {
    .size = sizeof(ug_op),
    .name = "head",
    .params = (const ug_param[]){{"rows", UG_DIM}, {"cols", UG_DIM}, {"count", UG_INT}, {0}},
    .tensors = (const ug_tensor_spec[]){{"x", UG_INPUT, UG_U8, "rows cols"}, {"y", UG_OUTPUT, UG_U8, "rows cols"}, {0}},
    .contracts = (const ug_contract[]){{"exact"}, {0}},
    .patterns = (const ug_pattern[]){{"bytes", "", bytes, true}, {0}},
    .floor = least_work,
    .reference = reference,
    .written = written,
};

static uint8_t *row_of(ug_call *call, const char *name, int64_t row)
{
    const DLTensor *t = call->tensor(call, name);
    return (uint8_t *)t->data + row * t->strides[0];
}

static int64_t param(ug_call *call, const char *name)
{
    return (int64_t)call->number(call, name);
}

static ug_status copy(ug_call *call, int64_t count)
{
    for (int64_t row = 0; row < count; row++)
        memmove(row_of(call, "y", row), row_of(call, "x", row), (size_t)param(call, "cols"));
    return UG_OK;
}

static ug_status honest(ug_call *call)
{
    return copy(call, param(call, "count"));
}

static ug_status one_short(ug_call *call)
{
    return copy(call, param(call, "count") - 1);
}

static ug_status first_spare_byte(ug_call *call)
{
    *row_of(call, "y", param(call, "count")) = 0;
    return honest(call);
}

/* With the byte that the first poison is. */
static ug_status last_spare_byte(ug_call *call)
{
    row_of(call, "y", param(call, "rows") - 1)[param(call, "cols") - 1] = 0xFF;
    return honest(call);
}

#define KERNEL(title, function, ...)                                                                                   \
    &(const ug_kernel)                                                                                                 \
    {                                                                                                                  \
        .size = sizeof(ug_kernel), .op = "head", .name = title, .backend = "host", .forward = function, __VA_ARGS__    \
    }

static const ug_kernel *const kernels[] = {
    KERNEL("honest", honest, .flags = 0),
    KERNEL("in_place", honest, .in_place = "y=x"),
    KERNEL("one_short", one_short, .flags = 0),
    KERNEL("first_spare_byte", first_spare_byte, .flags = 0),
    KERNEL("last_spare_byte", last_spare_byte, .flags = 0),
    KERNEL("spoils_in_place", first_spare_byte, .in_place = "y=x"),
    KERNEL("own_memory", honest, .flags = UG_OWN_MEMORY),
    NULL,
};

const ug_plugin *ug_plugin_entry(void)
{
    static const ug_op *const ops[] = {&head, NULL};
    static const ug_plugin plugin = {
        .size = sizeof plugin, .abi = UG_ABI, .name = "untouching", .kernels = kernels, .ops = ops};
    return &plugin;
}
