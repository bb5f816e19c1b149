/* An op of its own, y = x w with a weight for each column, and a host kernel for each kind of wrong value. The param
 * `place` tells the kernel which elements to get wrong. */
#include <ulpgate/kernel.h>
#include <ulpgate/reference.h>

#include <math.h>
#include <string.h>

enum { ROWS, COLS, PLACE };
enum { X, W, Y };
enum { AT_PRODUCT, AT_HALF };

static const char *const places[] = {"everywhere", "last_tile", "flat_tile",   "row",  "column", "stride",
                                     "odd_rows",   "corner",    "flat_stride", "wide", NULL};

static bool is_placed(int place, int64_t row, int64_t col, int64_t rows, int64_t cols)
{
    const int64_t flat = row * cols + col;
    const bool hit[] = {
        true,         col >= cols / 32 * 32, flat >= rows * cols / 256 * 256, row == 5,        col == 17,
        col % 8 == 3, row % 2 == 1,          row >= 8 && col >= 64,           flat % 32 == 31, cols > 77};
    return hit[place];
}

static void weigh_rows(ug_ref *r, ug_span rows)
{
    ug_val product = ug_mul(r, ug_load(r, X, rows), ug_load(r, W, UG_ALL));
    ug_expect(r, Y, rows, ug_may_round(r, AT_HALF, ug_may_round(r, AT_PRODUCT, product)));
}

static void reference(ug_ref *r, const ug_case *c)
{
    ug_stage(r, ug_int(c, ROWS), 1, weigh_rows, NULL);
}

static void normal(ug_inputs *in, const ug_case *c)
{
    (void)c;
    ug_fill_normal(in, X, 0, 1);
    ug_fill_normal(in, W, 1, 0.25);
}

static void tiny(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_normal(in, X, 0, 0x1p-13);
}

static void with_nan(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_put(in, X, 0, 0, NAN);
}

static void zero(ug_inputs *in, const ug_case *c)
{
    normal(in, c);
    ug_fill_constant(in, W, 0);
}

static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    (void)c;
    return (ug_work){2 * (double)ug_tensor_bytes(&inputs[X]), (double)ug_tensor_count(&inputs[X])};
}

static const ug_op weigh = {
    .size = sizeof(ug_op),
    .name = "weigh",
    .params = (const ug_param[]){{"rows", UG_DIM}, {"cols", UG_DIM}, {"place", UG_CHOICE, 0, "", places}, {0}},
    .tensors = (const ug_tensor_spec[]){{"x", UG_INPUT, UG_T, "rows cols"},
                                        {"w", UG_INPUT, UG_T, "cols"},
                                        {"y", UG_OUTPUT, UG_T, "rows cols"},
                                        {0}},
    .points = (const ug_point[]){{"product", ""}, {"half", ""}, {0}},
    .contracts = (const ug_contract[]){{"f32"},
                                       {"both", "", {UG_BF16, UG_F16}},
                                       {"bf16", "", {[AT_PRODUCT] = UG_BF16}},
                                       {"f16", "", {[AT_HALF] = UG_F16}},
                                       {0}},
    .patterns =
        (const ug_pattern[]){
            {"normal", "", normal, true}, {"tiny", "", tiny}, {"nan", "", with_nan}, {"zero", "", zero}, {0}},
    .floor = least_work,
    .reference = reference,
};

typedef struct element {
    double exact, ulp;
    int64_t row, col;
    double coin; /* in [-1, 1), by the element's place */
} element;

static ug_tensor row_of(ug_call *call, const char *name, int64_t row)
{
    const DLTensor *t = call->tensor(call, name);
    const ug_dtype dtype = t->dtype.bits == 32 ? UG_F32 : t->dtype.code == kDLBfloat ? UG_BF16 : UG_F16;
    return (ug_tensor){
        (char *)t->data + row * t->strides[0] * ug_dtype_bytes(dtype), dtype, 1, {t->shape[t->ndim - 1]}};
}

/* With no `wrong`, the placed elements are not stored. */
static ug_status compute(ug_call *call, double (*wrong)(element))
{
    const int64_t rows = (int64_t)call->number(call, "rows"), cols = (int64_t)call->number(call, "cols");
    const int place = (int)call->number(call, "place");
    const ug_tensor w = row_of(call, "w", 0);
    for (int64_t row = 0; row < rows; row++) {
        const ug_tensor x = row_of(call, "x", row), y = row_of(call, "y", row);
        for (int64_t col = 0; col < cols; col++) {
            const double exact = ug_tensor_get(&x, col) * ug_tensor_get(&w, col);
            const double coin = 2 * fmod((double)(row * cols + col) * 0.6180339887, 1) - 1;
            if (!is_placed(place, row, col, rows, cols))
                ug_tensor_set(&y, col, exact);
            else if (wrong)
                ug_tensor_set(&y, col, wrong((element){exact, ug_ulp(exact, y.dtype), row, col, coin}));
        }
    }
    return UG_OK;
}

#define STORES(name, value)                                                                                            \
    static double name##_value(element e)                                                                              \
    {                                                                                                                  \
        (void)e;                                                                                                       \
        return value;                                                                                                  \
    }                                                                                                                  \
    static ug_status name(ug_call *call)                                                                               \
    {                                                                                                                  \
        return compute(call, name##_value);                                                                            \
    }

STORES(honest, e.exact)
STORES(truncates, trunc(e.exact / e.ulp) * e.ulp)
STORES(doubles, 2 * e.exact)
STORES(negates, -e.exact)
STORES(shrinks_slightly, 0.998 * e.exact)
STORES(scales_rows, (double)(2 + e.row) * e.exact)
STORES(scales_columns, (double)(2 + e.col) * e.exact)
STORES(flushes, fabs(e.exact) < 0x1p-14 ? 0 : e.exact)
STORES(zeroes, 0)
STORES(jitters, e.exact + 1.5 * e.coin * e.ulp)
STORES(gives_nan, NAN)
STORES(overflows, copysign(INFINITY, e.exact))
STORES(drops_nan, fmax(e.exact, -100))
STORES(narrows, ug_round_to(e.exact, UG_BF16))
STORES(narrows_to_f16, ug_round_to(e.exact, UG_F16))
STORES(rounds_away, copysign(ceil(fabs(e.exact) / e.ulp) * e.ulp, e.exact))
STORES(shifts, e.exact + 0.01)
STORES(scrambles, 3 * e.coin)
STORES(half_nan, e.coin < 0 ? NAN : 100)

static ug_status skips(ug_call *call)
{
    return compute(call, NULL);
}

#define KERNEL(label, function, ...)                                                                                   \
    &(const ug_kernel)                                                                                                 \
    {                                                                                                                  \
        sizeof(ug_kernel), .op = "weigh", .name = #label, .backend = "host", .forward = (function), __VA_ARGS__        \
    }
#define PLAIN(function) KERNEL(function, function, .contract = "f32")

static const ug_kernel *const kernels[] = {
    PLAIN(truncates),
    PLAIN(doubles),
    PLAIN(negates),
    PLAIN(shrinks_slightly),
    PLAIN(scales_rows),
    PLAIN(scales_columns),
    PLAIN(flushes),
    PLAIN(zeroes),
    PLAIN(jitters),
    PLAIN(gives_nan),
    PLAIN(overflows),
    PLAIN(drops_nan),
    PLAIN(narrows),
    PLAIN(narrows_to_f16),
    PLAIN(rounds_away),
    PLAIN(shifts),
    PLAIN(scrambles),
    PLAIN(half_nan),
    PLAIN(skips),
    KERNEL(skips_in_place, skips, .in_place = "y=x"),
    KERNEL(honest, honest, .contract = "both+serial"),
    NULL,
};

const ug_plugin *ug_plugin_entry(void)
{
    static const ug_op *const ops[] = {&weigh, NULL};
    static const ug_plugin plugin = {sizeof plugin, UG_ABI, "miscomputing", NULL, NULL, kernels, ops};
    return &plugin;
}
