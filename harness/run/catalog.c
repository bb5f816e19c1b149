#include "run/catalog.h"

#include "core/paths.h"
#include "op/links.h"
#include "run/plugin_ops.h"
#include "worker/plugin.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define BACKENDS "host cuda hip"

static bool is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

static bool looks_like_path(const char *name)
{
    return strchr(name, '/') || strchr(name, '.');
}

/* The names of the files in a folder of ours, each cut at the first of `ends`; without those in `hidden`. */
static ug_names stems(char *(*path_of)(const char *), const char *pattern, const char *ends, const char *hidden)
{
    char *folder = path_of("");
    ug_names paths = ug_matching_paths(folder, pattern), skip = ug_names_split(hidden), names = {0};
    for (int64_t i = 0; i < paths.count; i++) {
        char *name = strrchr(paths.items[i], '/') + 1;
        name[strcspn(name, ends)] = '\0';
        if (ug_names_find(&skip, name) < 0 && ug_names_find(&names, name) < 0)
            ug_names_add(&names, name);
    }
    ug_names_free(&paths);
    ug_names_free(&skip);
    free(folder);
    return names;
}

/* A link keeps its own name if it leads to a file of another kind, since the name says how to load it. */
static void add_path(ug_names *paths, const char *path)
{
    char *real = realpath(path, NULL);
    const char *name = real && ug_is_python(real) == ug_is_python(path) ? real : path;
    if (ug_names_find(paths, name) < 0)
        ug_names_add(paths, name);
    free(real);
}

/* A shipped plugin is NAME.so, NAME_BACKEND.so for each backend, or the Python files of the folder NAME. Those
 * for HIP load only where ROCm is, so they are left out for any other backend. */
static bool add_plugin(ug_names *paths, const char *name, const char *backend, ug_error *error)
{
    if (is_file(name)) {
        add_path(paths, name);
        return true;
    }
    if (looks_like_path(name))
        return ug_fail(error, "cannot load the plugin %s: there is no such file", name);
    ug_names shipped = stems(ug_library_path, "*", "_.", "deps device python worker");
    const bool known = ug_names_find(&shipped, name) >= 0 || ug_fail_unknown(error, "plugin", name, &shipped);
    char *folder = ug_library_path(name), *pattern = ug_format("%s[_.]*so", name), *library = ug_library_path("");
    ug_names files = ug_matching_paths(library, pattern);
    if (files.count == 0)
        files = ug_matching_paths(folder, "[!_]*.py");
    for (int64_t i = 0; known && i < files.count; i++)
        if (strcmp(backend, "hip") == 0 || !ug_glob("*_hip.so", files.items[i]))
            add_path(paths, files.items[i]);
    ug_names_free(&files);
    ug_names_free(&shipped);
    free(folder);
    free(pattern);
    free(library);
    return known;
}

static bool add_plugins(ug_names *paths, const ug_names *plugins, const char *backend, ug_error *error)
{
    bool ok = true;
    for (int64_t i = 0; ok && plugins && i < plugins->count; i++)
        ok = add_plugin(paths, plugins->items[i], backend, error);
    return ok;
}

static bool start_worker(ug_catalog *catalog, const ug_catalog_options *options, const char *backend, ug_error *error)
{
    const char *python = options->python ? options->python : getenv("ULPGATE_PYTHON");
    ug_client_close(&catalog->client);
    catalog->client = (ug_client){backend,       options->warp_size,         &catalog->paths, options->timeout_seconds,
                                  options->stop, python ? python : "python3"};
    return ug_client_start(&catalog->client, error);
}

/* A shipped suite may name one on its first line. No other can, since a suite cannot reach the machine. */
static bool add_plugin_of_suite(ug_names *paths, const char *suite, const char *backend, ug_error *error)
{
    if (!suite || is_file(suite) || looks_like_path(suite))
        return true;
    char *name = ug_format("%s.lua", suite), *path = ug_suite_path(name), plugin[UG_NAME_SIZE] = "";
    FILE *file = fopen(path, "re");
    const bool named = file && fscanf(file, "-- plugin: %63[a-z]", plugin) == 1;
    if (file)
        fclose(file);
    free(path);
    free(name);
    return !named || add_plugin(paths, plugin, backend, error);
}

static bool list_plugins(ug_catalog *catalog, const ug_catalog_options *options, const char *backend, ug_error *error)
{
    ug_names_free(&catalog->paths);
    return add_plugin(&catalog->paths, "references", backend, error) &&
           add_plugin(&catalog->paths, "kernels", backend, error) &&
           add_plugin_of_suite(&catalog->paths, options->suite, backend, error) &&
           add_plugins(&catalog->paths, options->plugins, backend, error);
}

static bool open_backend(ug_catalog *catalog, const ug_catalog_options *options, const char *backend, ug_error *error)
{
    return list_plugins(catalog, options, backend, error) && start_worker(catalog, options, backend, error);
}

static bool choose_backend(ug_catalog *catalog, const ug_catalog_options *options, ug_error *error)
{
    const bool known = ug_choose("backend", options->backend, "auto " BACKENDS, error) >= 0;
    if (!known || strcmp(options->backend, "auto") != 0)
        return known && open_backend(catalog, options, options->backend, error);
    static const char *const gpus[] = {"cuda", "hip"};
    for (int i = 0; i < UG_COUNT(gpus); i++) {
        if (!ug_device_is_built(gpus[i]))
            continue;
        if (!list_plugins(catalog, options, gpus[i], error))
            return false;
        if (start_worker(catalog, options, gpus[i], error)) {
            free(catalog->why_no_gpu);
            catalog->why_no_gpu = NULL;
            return true;
        }
        /* Plugins load after the device, and one that fails to is no reason to try another device. */
        if (catalog->client.num_plugins > 0)
            return false;
        ug_append(&catalog->why_no_gpu, ", and ", "%s", error->message);
    }
    if (!catalog->why_no_gpu)
        catalog->why_no_gpu = ug_copy("this ulpgate was built without CUDA or HIP");
    return open_backend(catalog, options, "host", error);
}

static int find_role(const ug_op *op, const char *name, bool input, ug_error *error)
{
    const int t = ug_find_tensor(op, name, error);
    if (t < 0 || ug_is_input(&op->tensors[t]) == input)
        return t;
    ug_fail(error, "%s is not an %s", name, input ? "input" : "output");
    return -1;
}

static bool mark_tensors(const ug_op *op, const char *list, bool input, bool *marks, ug_error *error)
{
    ug_names names = ug_names_split(list);
    int t = 0;
    for (int64_t i = 0; t >= 0 && i < names.count; i++) {
        t = find_role(op, names.items[i], input, error);
        if (t >= 0)
            marks[t] = true;
    }
    ug_names_free(&names);
    return t >= 0;
}

/* In every case that has the output, its home is there with the same shape and dtype. */
static bool can_house(const ug_op *op, int home, int output)
{
    const int presence = ug_linked_param(op, home, UG_SETS_PRESENCE);
    return op->tensors[output].dtype == op->tensors[home].dtype &&
           strcmp(op->tensors[output].shape, op->tensors[home].shape) == 0 &&
           ug_linked_param(op, output, UG_SETS_DTYPE) == ug_linked_param(op, home, UG_SETS_DTYPE) &&
           (presence < 0 || presence == ug_linked_param(op, output, UG_SETS_PRESENCE));
}

static bool put_in_place(ug_entry *entry, int output, int input, ug_error *error)
{
    if (entry->overwritten[input])
        return ug_fail(error, "two outputs cannot both be in place of %s", entry->op->tensors[input].name);
    entry->home[output] = input;
    entry->overwritten[input] = true;
    return true;
}

/* Its own views move with it, so a home is never at home elsewhere. */
static bool make_view(ug_entry *entry, int view, int of, ug_error *error)
{
    const int home = entry->home[of];
    if (entry->home[view] != view || home == view)
        return ug_fail(error, "%s is a view of itself, or is given two buffers", entry->op->tensors[view].name);
    for (int t = 0; t < UG_MAX_TENSORS; t++)
        if (entry->home[t] == view)
            entry->home[t] = home;
    return true;
}

static bool read_pair(ug_entry *entry, char *pair, bool in_place, ug_error *error)
{
    char *equals = strchr(pair, '=');
    if (!equals)
        return ug_fail(error, "%s, not '%s'", in_place ? "in_place takes OUTPUT=INPUT" : "views takes OUTPUT=OUTPUT",
                       pair);
    *equals = '\0';
    const int output = find_role(entry->op, pair, false, error);
    const int home = output < 0 ? -1 : find_role(entry->op, equals + 1, in_place, error);
    if (home < 0)
        return false;
    if (!can_house(entry->op, home, output))
        return ug_fail(error, "%s cannot be %s of %s: they differ in shape or dtype", pair,
                       in_place ? "in place" : "a view", equals + 1);
    return (in_place ? put_in_place : make_view)(entry, output, home, error);
}

static bool read_pairs(ug_entry *entry, const char *list, bool in_place, ug_error *error)
{
    ug_names pairs = ug_names_split(list);
    bool ok = true;
    for (int64_t i = 0; ok && i < pairs.count; i++)
        ok = read_pair(entry, pairs.items[i], in_place, error);
    ug_names_free(&pairs);
    return ok;
}

static bool has_gradients(const ug_op *op)
{
    for (const ug_tensor_spec *spec = op->tensors; spec->name; spec++)
        if (spec->role == UG_GRADIENT)
            return true;
    return false;
}

static bool read_entry(const ug_catalog *catalog, ug_entry *entry, ug_error *error)
{
    const ug_kernel_info *info = entry->info;
    if (!ug_terms_parse(entry->op, info->contract, &entry->terms, error))
        return false;
    if (ug_choose("backend", info->backend, BACKENDS, error) < 0)
        return false;
    if (info->forward_only && has_gradients(entry->op))
        return ug_fail(error, "it has no backward");
    for (const ug_entry *other = catalog->entries; other < entry; other++)
        if (other->op == entry->op && strcmp(other->info->name, info->name) == 0 &&
            strcmp(other->info->backend, info->backend) == 0)
            return ug_fail(error, "%s has one of that name already", catalog->paths.items[other->info->plugin]);

    for (int t = 0; t < UG_MAX_TENSORS; t++)
        entry->home[t] = t;
    return read_pairs(entry, info->in_place, true, error) && read_pairs(entry, info->views, false, error) &&
           mark_tensors(entry->op, info->overwrites, true, entry->overwritten, error) &&
           mark_tensors(entry->op, info->unrepeatable, false, entry->unrepeatable, error);
}

static bool read_entries(ug_catalog *catalog, const ug_ops *ops, ug_error *error)
{
    for (int i = 0; i < catalog->client.num_kernels; i++) {
        const ug_kernel_info *info = &catalog->client.kernels[i];
        const ug_op *op = ug_find_op(ops, info->op, error);
        if (!op && ops != &catalog->ops)
            continue;
        ug_entry *entry = UG_PUSH(catalog->entries, catalog->num_entries);
        *entry = (ug_entry){info, i, op};
        if (!op || !read_entry(catalog, entry, error))
            return ug_fail(error, "cannot load the plugin %s: kernel '%s' of %s: %s",
                           catalog->paths.items[info->plugin], info->name, info->op, error->message);
    }
    return true;
}

bool ug_catalog_open(ug_catalog *catalog, const ug_catalog_options *options, ug_error *error)
{
    *catalog = (ug_catalog){0};
    bool ok = choose_backend(catalog, options, error);

    const ug_client *client = &catalog->client;
    for (int64_t i = 0; ok && i < client->num_plugins; i++)
        ok = !client->plugins[i].has_ops || ug_ops_add_plugin(&catalog->ops, catalog->paths.items[i], error);
    return ok && read_entries(catalog, &catalog->ops, error);
}

bool ug_catalog_open_beside(ug_catalog *catalog, const ug_catalog *first, const ug_names *plugins, const char *python,
                            ug_error *error)
{
    const ug_client *like = &first->client;
    const ug_catalog_options options = {like->backend,         like->warp_size, plugins,
                                        like->timeout_seconds, like->stop,      python ? python : like->python};
    *catalog = (ug_catalog){0};
    return add_plugins(&catalog->paths, plugins, like->backend, error) &&
           start_worker(catalog, &options, like->backend, error) && read_entries(catalog, &first->ops, error);
}

void ug_catalog_close(ug_catalog *catalog)
{
    ug_client_close(&catalog->client);
    ug_names_free(&catalog->paths);
    ug_ops_free(&catalog->ops);
    free(catalog->entries);
    free(catalog->why_no_gpu);
    *catalog = (ug_catalog){0};
}

ug_job ug_job_for(const ug_case *c, const ug_entry *entry)
{
    ug_job job = {.kernel = entry->index,
                  .dtype = c->dtype,
                  .dense = c->strides == UG_DENSE,
                  .num_tensors = ug_num_tensors(c->op),
                  .num_params = ug_num_params(c->op)};
    for (int t = 0; t < job.num_tensors; t++) {
        const bool absent = ug_case_dtype(c, t) == UG_NO_DTYPE;
        job.tensors[t] = (ug_job_tensor){.shape = ug_case_tensor(c, t),
                                         .pitch = ug_case_pitch(c, t),
                                         .role = c->op->tensors[t].role,
                                         .input = ug_is_input(&c->op->tensors[t]),
                                         .overwritten = entry->overwritten[t] && !absent,
                                         .unrepeatable = entry->unrepeatable[t],
                                         .home = absent ? t : entry->home[t],
                                         .optional = ug_linked_param(c->op, t, UG_SETS_PRESENCE) >= 0,
                                         .absent = absent};
        UG_SET_TEXT(job.tensors[t].name, c->op->tensors[t].name);
    }
    for (int i = 0; i < job.num_params; i++) {
        UG_SET_TEXT(job.params[i].name, c->op->params[i].name);
        job.params[i].number = ug_param_value(c, i);
        UG_SET_TEXT(job.params[i].choice, ug_show_param(&c->op->params[i], job.params[i].number).text);
        job.params[i].kind = c->op->params[i].kind;
        job.params[i].at_default = c->params[i] == c->op->params[i].fallback;
        job.params[i].linked = ug_param_is_linked(c->op, i);
    }
    return job;
}

ug_names ug_shipped_suites(void)
{
    return stems(ug_suite_path, "*.lua", ".", "models tolerances");
}

/* A new string, or NULL. */
static char *find_suite(const char *name, ug_error *error)
{
    if (is_file(name) || looks_like_path(name))
        return ug_copy(name);
    ug_names shipped = ug_shipped_suites();
    const bool known = ug_names_find(&shipped, name) >= 0 || ug_fail_unknown(error, "suite", name, &shipped);
    char *file = ug_format("%s.lua", name), *path = known ? ug_suite_path(file) : NULL;
    ug_names_free(&shipped);
    free(file);
    return path;
}

bool ug_catalog_load_suite(const ug_catalog *catalog, const char *name, ug_suite *suite, ug_error *error)
{
    ug_names kernels = {0};
    for (int64_t i = 0; i < catalog->num_entries; i++)
        *UG_PUSH(kernels.items, kernels.count) =
            ug_format("%s/%s", catalog->entries[i].op->name, catalog->entries[i].info->name);
    char *path = find_suite(name, error), *models = ug_suite_path("models.lua");
    *suite = (ug_suite){0};
    const bool ok = path && ug_suite_load(suite, path, &(ug_vocabulary){&catalog->ops, &kernels, models}, error);
    ug_names_free(&kernels);
    free(path);
    free(models);
    return ok;
}
