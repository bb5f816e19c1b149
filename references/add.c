/* y = a + b, and d_a = d_b = d_y. It is a model's residual connection, and the sum of two gradients. */
#include <ulpgate/reference.h>

enum { ROWS, HIDDEN };
enum { A, B, D_Y, Y, D_A, D_B };

static const ug_param params[] = {[ROWS] = {"rows", UG_DIM}, [HIDDEN] = {"hidden", UG_DIM}, {0}};

static const ug_tensor_spec tensors[] = {
    [A] = {"a", UG_INPUT, UG_T, "rows hidden"},
    [B] = {"b", UG_INPUT, UG_T, "rows hidden"},
    [D_Y] = {"d_y", UG_UPSTREAM, UG_T, "rows hidden"},
    [Y] = {"y", UG_OUTPUT, UG_T, "rows hidden"},
    [D_A] = {"d_a", UG_GRADIENT, UG_T, "rows hidden"},
    [D_B] = {"d_b", UG_GRADIENT, UG_T, "rows hidden"},
    {0},
};

static const ug_contract contracts[] = {{"f32", "an f32 sum, rounded once on store"}, {0}};

static void add_rows(ug_ref *r, ug_span rows)
{
    ug_val d_y = ug_load(r, D_Y, rows);
    ug_expect(r, Y, rows, ug_add(r, ug_load(r, A, rows), ug_load(r, B, rows)));
    ug_expect(r, D_A, rows, d_y);
    ug_expect(r, D_B, rows, d_y);
}

static void reference(ug_ref *r, const ug_case *c)
{
    ug_stage(r, ug_int(c, ROWS), 1, add_rows, NULL);
}

static ug_work least_work(const ug_case *c, const ug_tensor *inputs)
{
    (void)c;
    return (ug_work){3 * (double)ug_tensor_bytes(&inputs[A]), (double)ug_tensor_count(&inputs[A])};
}

static void normal(ug_inputs *in, const ug_case *c)
{
    (void)c;
    for (int tensor = A; tensor <= D_Y; tensor++)
        ug_fill_normal(in, tensor, 0, 1);
}

static const ug_pattern patterns[] = {{"normal", "a, b and d_y of deviation 1", normal, true}, {0}};

const ug_op ug_op_add = {
    .size = sizeof(ug_op),
    .name = "add",
    .doc = "y = a + b",
    .params = params,
    .tensors = tensors,
    .contracts = contracts,
    .patterns = patterns,
    .floor = least_work,
    .reference = reference,
};
