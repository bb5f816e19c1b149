#include "run/provenance.h"

#include "core/digest.h"
#include "core/paths.h"
#include "oracle/oracle.h"
#include "store/store.h"
#include "version.h"
#include "worker/plugin.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

const char *ug_version(void)
{
    return UG_COMMIT[0] ? UG_VERSION " (" UG_COMMIT ")" : UG_VERSION;
}

static char *processor_name(void)
{
    static const char key[] = "model name\t: ";
    char line[256], *name = NULL;
    FILE *file = fopen("/proc/cpuinfo", "re");
    while (file && !name && fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0)
            name = ug_format("%.*s", (int)strcspn(line + strlen(key), "\n"), line + strlen(key));
    if (file)
        fclose(file);
    return name;
}

static bool is_shipped(const char *path)
{
    char *ours = ug_library_path("");
    const bool shipped = strncmp(path, ours, strlen(ours)) == 0;
    free(ours);
    return shipped;
}

/* Files get shared, and where ulpgate was installed is of no use to their readers. */
static char *recorded_path(const char *path)
{
    char *ours = ug_library_path("");
    char *recorded = is_shipped(path) ? ug_format("lib/ulpgate/%s", path + strlen(ours)) : ug_copy(path);
    free(ours);
    return recorded;
}

bool ug_describe_plugins(const ug_catalog *catalog, ug_plugin_record **records, int64_t *count, ug_error *error)
{
    for (int64_t i = 0; i < catalog->client.num_plugins; i++) {
        const ug_plugin_info *info = &catalog->client.plugins[i];
        uint64_t digest = 0;
        if (!ug_digest_file(catalog->paths.items[i], &digest, error))
            return false;
        /* A shipped adapter would take the commit of any checkout that ulpgate is installed inside. */
        const char *path = catalog->paths.items[i];
        const char *commit = is_shipped(path) && ug_is_python(path) ? UG_COMMIT : info->commit;
        *UG_PUSH(*records, *count) = (ug_plugin_record){ug_copy(info->name), recorded_path(path), ug_copy(commit),
                                                        ug_copy(info->compiler), ug_copy(ug_show_digest(digest).text)};
    }
    return true;
}

bool ug_run_describe(ug_run *run, const ug_catalog *catalog, bool with_device, ug_error *error)
{
    const ug_client *client = &catalog->client;
    char now[32] = "";
    strftime(now, sizeof now, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    run->started = ug_copy(now);
    run->cpu = processor_name();
    run->version = ug_copy(UG_VERSION);
    run->commit = ug_copy(UG_COMMIT);
    run->compiler = ug_copy(UG_COMPILER);
    run->libraries = ug_format("MPFR %s, SLEEF %s, HDF5 %s, Lua %s", ug_mpfr_version(), ug_sleef_version(),
                               ug_hdf5_version(), ug_lua_version());
    run->backend = ug_copy(with_device ? client->device.backend : "none");
    if (with_device) {
        run->arch = ug_copy(client->device.arch);
        run->device = ug_copy(client->device.name);
        run->driver = ug_copy(client->device.driver);
        run->clock_mhz = client->device.clock_mhz;
    }
    return ug_describe_plugins(catalog, &run->plugins, &run->num_plugins, error);
}

bool ug_run_describe_suite(ug_run *run, const ug_suite *suite, ug_error *error)
{
    ug_names files = {0};
    uint64_t all = 0;
    bool ok = true;
    for (int64_t i = 0; ok && i < suite->num_cases; i++) {
        const char *file = suite->cases[i].c.file;
        uint64_t digest = 0;
        if (!file || ug_names_find(&files, file) >= 0)
            continue;
        ug_names_add(&files, file);
        ok = ug_digest_file(file, &digest, error);
        all = ug_digest_text(ug_show_digest(digest).text, all);
    }
    run->suite_text = ug_copy(suite->text);
    run->files_digest = files.count > 0 ? ug_copy(ug_show_digest(all).text) : NULL;
    run->configs_digest = suite->configs_digest ? ug_copy(ug_show_digest(suite->configs_digest).text) : NULL;
    ug_names_free(&files);
    return ok;
}

static bool same(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") == 0;
}

bool ug_run_continues(const ug_run *run, const ug_run *earlier, ug_error *error)
{
    if (!same(run->suite_text, earlier->suite_text))
        return ug_fail(error, "the suite has changed");
    if (!same(run->files_digest, earlier->files_digest))
        return ug_fail(error, "a file of inputs that the suite names has changed");
    if (earlier->configs_digest && !same(run->configs_digest, earlier->configs_digest))
        return ug_fail(error, "a config that the suite reads, or a suite that it includes, has changed");
    if (!same(run->shard, earlier->shard))
        return ug_fail(error, "it had another --shard");
    if (!same(run->part, earlier->part))
        return ug_fail(error, "it had other --devices");
    if (!same(run->split, earlier->split))
        return ug_fail(error, "it divided the suite in another way, being from another version of ulpgate");
    if (!same(run->device, earlier->device))
        return ug_fail(error, "it ran on %s, not %s", earlier->device ? earlier->device : "no device", run->device);
    if (run->num_plugins != earlier->num_plugins)
        return ug_fail(error, "it had other plugins");
    for (int64_t i = 0; i < run->num_plugins; i++)
        if (!same(run->plugins[i].digest, earlier->plugins[i].digest))
            return ug_fail(error, "the plugin %s has changed", run->plugins[i].path);
    bool same_old = run->num_old_plugins == earlier->num_old_plugins;
    for (int64_t i = 0; same_old && i < run->num_old_plugins; i++)
        same_old = same(run->old_plugins[i].digest, earlier->old_plugins[i].digest);
    return same_old || ug_fail(error, "it had another --old-plugin");
}

void ug_append_argument(char **command, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./=,:+-";
    if (*word && word[strspn(word, plain)] == '\0') {
        ug_append(command, " ", "%s", word);
        return;
    }
    ug_append(command, " ", "'");
    for (; *word; word++)
        ug_append(command, "", *word == '\'' ? "'\\%c'" : "%c", *word);
    ug_append(command, "", "'");
}
