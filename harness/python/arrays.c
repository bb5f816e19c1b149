#include "python/arrays.h"

#include "analysis/formats.h"
#include "core/format.h"
#include "core/parallel.h"
#include "core/paths.h"
#include "op/links.h"
#include "run/judge_saved.h"
#include "run/plugin_ops.h"
#include "store/json.h"

#include <fenv.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(ug_error) == 4096 && UG_MAX_RANK == 6, "_library.py and _arrays.py repeat these");

/* Plugins are never unloaded, so the op outlives the list. */
static const ug_op *find_op(const ug_py_call *call, ug_error *error)
{
    ug_ops ops = {0};
    char *references = ug_library_path("references.so");
    bool ok = ug_ops_add_plugin(&ops, references, error);
    for (int i = 0; ok && call->plugins[i]; i++)
        ok = ug_ops_add_plugin(&ops, call->plugins[i], error);
    const ug_op *op = ok ? ug_find_op(&ops, call->op, error) : NULL;
    ug_ops_free(&ops);
    free(references);
    return op;
}

static char *as_text(json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    return text;
}

static json_t *tensor_as_json(const ug_op *op, int t)
{
    const ug_tensor_spec *spec = &op->tensors[t];
    const int presence = ug_linked_param(op, t, UG_SETS_PRESENCE);
    return json_pack("{ss ss ss ss}", "name", spec->name, "role", ug_role_name(spec->role), "dtype",
                     ug_dtype_name(spec->dtype), "only_with", presence < 0 ? "" : op->params[presence].name);
}

char *ug_py_signature(const ug_py_call *call, ug_error *error)
{
    const ug_op *op = find_op(call, error);
    if (!op)
        return NULL;
    json_t *params = json_array(), *bools = json_array(), *tensors = json_array();
    for (const ug_param *param = op->params; param->name; param++) {
        json_array_append_new(params, json_string(param->name));
        if (param->kind == UG_BOOL)
            json_array_append_new(bools, json_string(param->name));
    }
    for (int t = 0; op->tensors[t].name; t++)
        json_array_append_new(tensors, tensor_as_json(op, t));
    return as_text(json_pack("{so so so}", "params", params, "bools", bools, "tensors", tensors));
}

/* Settings may hold other keys. */
static bool apply_settings(ug_case *c, const char *const *settings, ug_error *error)
{
    for (int i = 0; settings[i]; i++) {
        for (int p = 0; c->op->params[p].name; p++) {
            const size_t length = strlen(c->op->params[p].name);
            if (strncmp(settings[i], c->op->params[p].name, length) == 0 && settings[i][length] == '=' &&
                !ug_case_set_text(c, p, settings[i] + length + 1, error))
                return false;
        }
    }
    return true;
}

char *ug_py_absent(const ug_py_call *call, ug_error *error)
{
    const ug_op *op = find_op(call, error);
    if (!op)
        return NULL;
    ug_case c = ug_case_of(op);
    for (const ug_py_array *array = call->arrays; array->name; array++) {
        const int t = ug_find_tensor(op, array->name, error);
        if (t >= 0 && ug_linked_param(op, t, UG_SETS_PRESENCE) >= 0)
            c.params[ug_linked_param(op, t, UG_SETS_PRESENCE)] = 1;
    }
    if (!apply_settings(&c, call->settings, error))
        return NULL;
    json_t *absent = json_array();
    for (int t = 0; op->tensors[t].name; t++)
        if (ug_case_dtype(&c, t) == UG_NO_DTYPE)
            json_array_append_new(absent, json_string(op->tensors[t].name));
    return as_text(json_pack("{so}", "absent", absent));
}

/* A call, bound to its op. */
typedef struct bound {
    ug_bundle bundle;
    ug_saved saved;
    fenv_t callers_mode;
} bound;

static bool add_array(ug_bundle *bundle, const ug_py_array *array, ug_error *error)
{
    ug_named_tensor *named = UG_PUSH(bundle->tensors, bundle->count);
    *named = (ug_named_tensor){array->name, {.data = array->data, .rank = (int)array->rank}};
    memcpy(named->tensor.shape, array->shape, sizeof array->shape);
    const bool ok = ug_dtype_parse(array->dtype, &named->tensor.dtype, error);
    named->packed = named->tensor.dtype == UG_E2M1;
    return ok;
}

/* Until unbind, arithmetic is IEEE's: a framework may have set this thread to flush subnormals to zero. */
static bool bind_call(bound *b, const ug_py_call *call, bool only_params, ug_error *error)
{
    *b = (bound){0};
    fegetenv(&b->callers_mode);
    fesetenv(FE_DFL_ENV);
    for (int i = 0; call->settings[i]; i++)
        ug_names_add(&b->bundle.metadata, call->settings[i]);
    const ug_op *op = find_op(call, error);
    bool ok = op != NULL;
    for (const ug_py_array *array = call->arrays; ok && array->name; array++)
        ok = add_array(&b->bundle, array, error);
    const ug_names *settings = only_params ? &b->bundle.metadata : NULL; /* metadata may hold other keys */
    return ok && ug_saved_bind(&b->saved, op, op->name, &b->bundle, settings, UG_SAVED_OUTPUTS, error);
}

static void unbind(bound *b)
{
    ug_saved_close(&b->saved);
    ug_names_free(&b->bundle.metadata);
    free(b->bundle.tensors);
    fesetenv(&b->callers_mode);
}

static char *result_as_text(ug_result *result)
{
    free(result->id); /* it names a file and a kernel, and here there is neither */
    result->id = ug_format("%s/%s/%s", result->op, result->dtype, result->params);
    char *text = ug_describe_result(result);
    json_t *json = ug_record_to_json(&ug_results_table, result, &ug_samples_table);
    json_object_set_new(json, "text", json_string(text));
    free(text);
    return as_text(json);
}

char *ug_py_check(const ug_py_call *call, const char *contract, const char *oracle, int threads, ug_error *error)
{
    ug_saved_judging judging = {.contract = contract, .threads = threads ? threads : ug_num_cores()};
    const ug_run run = ug_run_blank();
    ug_result result = ug_result_blank();
    bound b;
    const bool ok = bind_call(&b, call, true, error) && ug_engine_parse(oracle, &judging.engine, error) &&
                    ug_judge_saved(&b.saved, judging, &run, &result, error);
    char *text = ok ? result_as_text(&result) : NULL;
    ug_result_free(&result);
    unbind(&b);
    return text;
}

void ug_py_free(char *json)
{
    free(json);
}

bool ug_py_save(const ug_py_call *call, const char *path, ug_error *error)
{
    bound b;
    const bool ok = bind_call(&b, call, false, error) && ug_safetensors_write(path, &b.bundle, error);
    unbind(&b);
    return ok;
}
