/* Two signatures with no mathematics, which between them have every kind of param, tensor and pattern. */
#ifndef TESTS_TOY_OPS_H
#define TESTS_TOY_OPS_H

#include "op/case.h"

#include <string.h>

enum { TOY_ROWS, TOY_COLS, TOY_BLOCK, TOY_EPS, TOY_REDUCTION };
enum { TOY_X, TOY_WEIGHT, TOY_TARGET, TOY_D_Y, TOY_D_LOSS, TOY_Y, TOY_LOSS, TOY_PRED, TOY_D_X };

static inline const char *toy_needs_wide_rows(const ug_case *c)
{
    return ug_int(c, TOY_COLS) < 4 ? "needs 4 columns" : NULL;
}

static inline int64_t toy_extent(const ug_case *c, const char *axis)
{
    if (strcmp(axis, "blocks") == 0)
        return ug_int(c, TOY_ROWS) / ug_int(c, TOY_BLOCK);
    return ug_int(c, TOY_REDUCTION) ? ug_int(c, TOY_ROWS) : UG_NO_AXIS;
}

static inline bool toy_check_params(const ug_case *c, ug_error *error)
{
    return (ug_int(c, TOY_BLOCK) > 0 && ug_int(c, TOY_ROWS) % ug_int(c, TOY_BLOCK) == 0) ||
           ug_fail(error, "block must divide rows");
}

static inline bool toy_check_inputs(const ug_case *c, const ug_tensor *tensors, ug_error *error)
{
    return ug_tensor_get(&tensors[TOY_TARGET], 0) < c->params[TOY_COLS] || ug_fail(error, "the target is too large");
}

static inline ug_work toy_floor(const ug_case *c, const ug_tensor *tensors)
{
    return (ug_work){(double)ug_tensor_bytes(tensors), c->params[TOY_ROWS]};
}

static inline void toy_reference(ug_ref *r __attribute__((unused)), const ug_case *c __attribute__((unused)))
{
}

static const ug_contract toy_contracts[] = {{"plain"}, {"wide", .unfit = toy_needs_wide_rows}, {NULL}};

static const ug_op toy = {
    .size = sizeof(ug_op),
    .name = "toy",
    .params = (const ug_param[]){{"rows", UG_DIM},
                                 {"cols", UG_DIM},
                                 {"block", UG_INT, 1},
                                 {"eps", UG_FLOAT, 1e-6},
                                 {"reduction", UG_CHOICE, .choices = (const char *const[]){"mean", "none", NULL}},
                                 {NULL}},
    .tensors = (const ug_tensor_spec[]){{"x", UG_INPUT, UG_T, "rows cols"},
                                        {"weight", UG_INPUT, UG_T, "cols"},
                                        {"target", UG_INPUT, UG_I64, "rows"},
                                        {"d_y", UG_UPSTREAM, UG_T, "rows cols"},
                                        {"d_loss", UG_UPSTREAM, UG_F32, "losses", true},
                                        {"y", UG_OUTPUT, UG_T, "rows cols"},
                                        {"loss", UG_OUTPUT, UG_F32, "losses"},
                                        {"pred", UG_OUTPUT, UG_I64, "blocks"},
                                        {"d_x", UG_GRADIENT, UG_T, "rows cols"},
                                        {NULL}},
    .contracts = toy_contracts,
    .patterns = (const ug_pattern[]){{"normal", .random = true},
                                     {"zeros"},
                                     {"uniform", .random = true},
                                     {"sparse", .unfit = toy_needs_wide_rows},
                                     {NULL}},
    .extent = toy_extent,
    .check_params = toy_check_params,
    .check_inputs = toy_check_inputs,
    .floor = toy_floor,
    .reference = toy_reference,
};

static const ug_op cube = {
    .size = sizeof(ug_op),
    .name = "cube",
    .params = (const ug_param[]){{"rows", UG_DIM}, {"cols", UG_DIM}, {NULL}},
    .tensors =
        (const ug_tensor_spec[]){{"x", UG_INPUT, UG_T, "rows cols"}, {"y", UG_OUTPUT, UG_T, "rows cols"}, {NULL}},
    .contracts = toy_contracts,
    .patterns = (const ug_pattern[]){{"normal", .random = true}, {"sparse", .unfit = toy_needs_wide_rows}, {NULL}},
    .floor = toy_floor,
    .reference = toy_reference,
};

#endif
