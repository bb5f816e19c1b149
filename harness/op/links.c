#include "op/links.h"

#include <string.h>

const ug_link *ug_links_of(const ug_op *op)
{
    static const ug_link none;
    return UG_OP_HAS(op, links) ? op->links : &none;
}

static ug_dtype dtype_named(const char *name)
{
    for (ug_dtype dtype = UG_T; dtype < UG_NUM_DTYPES; dtype++)
        if (strcmp(name, ug_dtype_name(dtype)) == 0)
            return dtype;
    return UG_NO_DTYPE;
}

static bool check_param(const ug_param *p, ug_link_kind kind, ug_error *error)
{
    if (kind == UG_SETS_PRESENCE)
        return p->kind == UG_BOOL || p->kind == UG_INT || ug_fail(error, "it must be a bool or an integer");
    if (kind == UG_SETS_CONTENTS && p->kind == UG_INT)
        return true;
    if (p->kind != UG_CHOICE)
        return ug_fail(error, "it must be a choice");
    for (int i = 0; kind == UG_SETS_DTYPE && p->choices[i]; i++)
        if (dtype_named(p->choices[i]) == UG_NO_DTYPE)
            return ug_fail(error, "its choice '%s' is no dtype", p->choices[i]);
    return true;
}

static bool check_link(const ug_op *op, const ug_link *link, ug_error *error)
{
    const int param = ug_find_param(op, link->name, error);
    bool ok = param >= 0 && check_param(&op->params[param], link->kind, error);
    ug_names tensors = ug_names_split(link->tensors);
    for (int64_t i = 0; ok && i < tensors.count; i++) {
        const int t = ug_find_tensor(op, tensors.items[i], error);
        ok = t >= 0 && (ug_linked_param(op, t, link->kind) == param ||
                        ug_fail(error, "%s has another link of that kind", tensors.items[i]));
    }
    ug_names_free(&tensors);
    return ok || ug_fail(error, "op '%s', the link of %s: %s", op->name, link->name, error->message);
}

bool ug_links_check(const ug_op *op, ug_error *error)
{
    for (const ug_link *link = ug_links_of(op); link->name; link++)
        if (!check_link(op, link, error))
            return false;
    for (int t = 0; op->tensors[t].name; t++)
        if ((op->tensors[t].dtype == UG_NO_DTYPE) != (ug_linked_param(op, t, UG_SETS_DTYPE) >= 0))
            return ug_fail(error, "op '%s': %s needs either a dtype or a link that sets one", op->name,
                           op->tensors[t].name);
    return true;
}

static bool governs(const ug_link *link, const char *tensor)
{
    ug_names tensors = ug_names_split(link->tensors);
    const bool among = ug_names_find(&tensors, tensor) >= 0;
    ug_names_free(&tensors);
    return among;
}

int ug_linked_param(const ug_op *op, int tensor, ug_link_kind kind)
{
    ug_error unused;
    for (const ug_link *link = ug_links_of(op); link->name; link++)
        if (link->kind == kind && governs(link, op->tensors[tensor].name))
            return ug_find_param(op, link->name, &unused);
    return -1;
}

bool ug_param_is_linked(const ug_op *op, int param)
{
    for (const ug_link *link = ug_links_of(op); link->name; link++)
        if (strcmp(link->name, op->params[param].name) == 0)
            return true;
    return false;
}

ug_dtype ug_chosen_dtype(const ug_case *c, int param, int choice)
{
    const ug_dtype dtype = dtype_named(c->op->params[param].choices[choice]);
    return dtype == UG_T ? c->dtype : dtype;
}

ug_dtype ug_case_dtype(const ug_case *c, int tensor)
{
    const int presence = ug_linked_param(c->op, tensor, UG_SETS_PRESENCE);
    const int chooser = ug_linked_param(c->op, tensor, UG_SETS_DTYPE);
    if (presence >= 0 && c->params[presence] == 0)
        return UG_NO_DTYPE;
    if (chooser >= 0)
        return ug_chosen_dtype(c, chooser, (int)c->params[chooser]);
    const ug_dtype dtype = UG_OP_HAS(c->op, dtype_of) ? c->op->dtype_of(c, tensor) : c->op->tensors[tensor].dtype;
    return dtype == UG_T ? c->dtype : dtype;
}
