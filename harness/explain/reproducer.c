#include "explain/reproducer.h"

#include "run/judge_saved.h"
#include "run/plugin_ops.h"
#include "run/provenance.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static ug_bundle bundle_of(const ug_replay *r, const ug_attempt *a)
{
    ug_bundle bundle = {.metadata = ug_case_pairs(&a->c)};
    ug_names *metadata = &bundle.metadata;
    for (int t = 0; a->c.op->tensors[t].name; t++)
        if (a->tensors[t].data)
            *UG_PUSH(bundle.tensors, bundle.count) = (ug_named_tensor){a->c.op->tensors[t].name, a->tensors[t]};
    *UG_PUSH(metadata->items, metadata->count) = ug_format("ulpgate.id=%s", a->result.id);
    *UG_PUSH(metadata->items, metadata->count) = ug_format("ulpgate.seed=%lld", (long long)r->run.seed);
    *UG_PUSH(metadata->items, metadata->count) = ug_format("ulpgate.device=%s", r->run.device);
    *UG_PUSH(metadata->items, metadata->count) = ug_format("ulpgate.contract=%s", a->result.contract);
    return bundle;
}

static bool check_rejects(const ug_replay *r, const ug_attempt *a, const ug_bundle *bundle, ug_error *error)
{
    const ug_saved_judging judging = {a->result.contract, UG_AUTO_ENGINE, (int)r->run.threads};
    ug_saved saved;
    ug_result result = ug_result_blank();
    const bool ok = ug_saved_bind(&saved, a->c.op, "the reproducer", bundle, NULL, UG_SAVED_OUTPUTS, error) &&
                    ug_judge_saved(&saved, judging, &r->run, &result, error) &&
                    (ug_verdict_is_bad(result.verdict) || ug_fail(error, "check would pass the reproducer"));
    ug_result_free(&result);
    ug_saved_close(&saved);
    return ok;
}

/* Creating the file is the only test for a free name that no other process can outrun. */
static bool reserve(const char *path)
{
    const int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return file >= 0 && close(file) == 0;
}

static char *reserve_path(const ug_replay *r, const ug_attempt *a, ug_error *error)
{
    const char *given = r->options->judging.output;
    for (int copy = 1;; copy++) {
        char *path = given ? ug_copy(given) : ug_format("%s-%s", a->result.op, a->result.kernel);
        if (!given)
            ug_append(&path, "", copy > 1 ? "-%d.safetensors" : ".safetensors", copy);
        if (r->options->overwrite || reserve(path))
            return path;
        const bool taken = !given && errno == EEXIST;
        ug_fail(error, "cannot write %s: %s", path, strerror(errno));
        free(path);
        if (!taken)
            return NULL;
    }
}

char *ug_reproducer_save(const ug_replay *r, const ug_attempt *a, ug_error *error)
{
    ug_bundle bundle = bundle_of(r, a);
    char *path = check_rejects(r, a, &bundle, error) ? reserve_path(r, a, error) : NULL;
    if (path && !ug_safetensors_write(path, &bundle, error)) {
        if (!r->options->overwrite)
            unlink(path);
        free(path);
        path = NULL;
    }
    free(bundle.tensors);
    ug_names_free(&bundle.metadata);
    return path;
}

static void add_option(char **command, const char *name, const char *value)
{
    ug_append(command, " ", "%s", name);
    ug_append_argument(command, value);
}

static bool defines(const char *plugin, const ug_op *op)
{
    ug_ops ops = {0};
    ug_error ignored;
    const bool found = ug_ops_add_plugin(&ops, plugin, &ignored) && ug_find_op(&ops, op->name, &ignored);
    ug_ops_free(&ops);
    return found;
}

char *ug_reproducer_check_command(const ug_replay *r, const ug_attempt *a, const char *path)
{
    char *command = ug_copy("ulpgate check"), *file = ug_format("%s%s", *path == '-' ? "./" : "", path);
    ug_append_argument(&command, a->c.op->name);
    ug_append_argument(&command, file);
    add_option(&command, "--contract", a->result.contract);
    /* The first plugin is the shipped references. */
    for (int64_t i = 1; i < r->catalog.client.num_plugins; i++)
        if (r->catalog.client.plugins[i].has_ops && defines(r->catalog.paths.items[i], a->c.op))
            add_option(&command, "--plugin", r->catalog.paths.items[i]);
    free(file);
    return command;
}

static char *sweep_of(const ug_replay *r, const ug_case *c)
{
    char *params = ug_case_params(c), *rest = NULL;
    char *sweep = ug_format("sweep { op=\"%s\", dtype=\"%s\"", c->op->name, ug_dtype_name(c->dtype));
    for (char *name = strtok_r(params, ",", &rest); name; name = strtok_r(NULL, ",", &rest)) {
        char *value = name + strcspn(name, "=");
        ug_error ignored;
        *value++ = '\0';
        const int param = ug_find_param(c->op, name, &ignored);
        ug_append(&sweep, ", ", param < 0 || c->op->params[param].kind == UG_CHOICE ? "%s=\"%s\"" : "%s=%s", name,
                  value);
    }
    ug_append(&sweep, ", ", "inputs=\"%s\", kernels=\"%s\" }", c->pattern->name, r->stored->kernel);
    free(params);
    return sweep;
}

char *ug_reproducer_run_command(const ug_replay *r, const ug_case *c)
{
    char *command = ug_copy("echo"), *sweep = sweep_of(r, c);
    ug_append_argument(&command, sweep);
    ug_append(&command, " ", "| ulpgate run /dev/stdin%s", r->timing ? "" : " --no-timing");
    add_option(&command, "--backend", r->run.backend);
    if (r->loading.warp_size != 32 && !r->catalog.client.device.gpu)
        add_option(&command, "--warp", ug_show_number(r->loading.warp_size).text);
    if (r->run.seed != 0)
        ug_append(&command, " ", "--seed %lld", (long long)r->run.seed);
    for (int64_t i = 0; i < r->plugins.count; i++)
        add_option(&command, "--plugin", r->plugins.items[i]);
    if (r->loading.python)
        add_option(&command, "--python", r->loading.python);
    free(sweep);
    return command;
}
