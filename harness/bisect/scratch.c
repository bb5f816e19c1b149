#include "bisect/scratch.h"

#include "bisect/git.h"
#include "bisect/process.h"
#include "run/provenance.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_OPEN_FOLDERS = 32 };

/* Each names a cache of compiled kernels or of autotuning choices. */
static const char *const cache_variables[] = {
    "TRITON_CACHE_DIR",   "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "PYTORCH_KERNEL_CACHE_PATH",
    "CUDA_CACHE_PATH",    "CUTE_DSL_CACHE_DIR",      "CUPY_CACHE_DIR",       "NUMBA_CACHE_DIR",
    "TILELANG_CACHE_DIR", "DG_JIT_CACHE_DIR"};

static int unlock_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)place;
    if (kind == FTW_D || kind == FTW_DNR)
        chmod(path, status->st_mode | S_IRWXU);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void ug_remove_folder(const char *folder)
{
    nftw(folder, unlock_entry, MOST_OPEN_FOLDERS, FTW_PHYS | FTW_MOUNT);
    nftw(folder, remove_entry, MOST_OPEN_FOLDERS, FTW_PHYS | FTW_MOUNT | FTW_DEPTH);
}

char *ug_absolute_path(const ug_scratch_folder *scratch, const char *path)
{
    return *path == '/' ? ug_copy(path) : ug_format("%s/%s", scratch->here, path);
}

/* What follows the last part of `path` that leads to the checkout, or NULL. The rest is not resolved, since a link in
 * it, such as an untracked `build`, is no part of a commit. */
static const char *after_checkout(const char *checkout, const char *path)
{
    const char *rest = NULL;
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        char *start = ug_format("%.*s", (int)(end - path), path), *real = realpath(start, NULL);
        if (real && strcmp(real, checkout) == 0)
            rest = end + strspn(end, "/");
        free(real);
        free(start);
    }
    return rest && strcmp(rest, "..") != 0 && strncmp(rest, "../", 3) != 0 ? rest : NULL;
}

/* A new string, or NULL if it is outside. */
static char *path_in_checkout(const ug_scratch_folder *scratch, const char *path)
{
    if (!scratch->checkout)
        return NULL;
    char *absolute = ug_absolute_path(scratch, path), *real = realpath(absolute, NULL);
    const char *rest = after_checkout(scratch->checkout, absolute);
    char *inside = ug_copy(rest || !real ? rest : after_checkout(scratch->checkout, real));
    free(real);
    free(absolute);
    return inside;
}

char *ug_path_at_step(const ug_scratch_folder *scratch, const char *step, const char *path)
{
    char *inside = strncmp(path, step, strlen(step)) == 0 ? NULL : path_in_checkout(scratch, path);
    char *moved = inside ? ug_format("%s/tree%s%s", step, *inside ? "/" : "", inside) : ug_absolute_path(scratch, path);
    free(inside);
    return moved;
}

static bool make_folder(const char *parent, const char *name, ug_error *error)
{
    char *path = ug_format("%s/%s", parent, name);
    const bool ok = mkdir(path, S_IRWXU) == 0 || ug_fail(error, "cannot make %s: %s", path, strerror(errno));
    free(path);
    return ok;
}

static bool keep(const ug_scratch_folder *scratch, const char *path, ug_error *error)
{
    char *inside = path_in_checkout(scratch, path), *kept = ug_format("%s/kept", scratch->root);
    const bool ok =
        inside && *inside
            ? ug_succeeds(scratch->checkout, UG_WORDS("cp", "-a", "--parents", "--", inside, kept), error) ||
                  ug_fail(error, "cannot keep %s: %s", path, error->message)
            : ug_fail(error, "--keep takes a path within the checkout, not %s; what is outside stays anyway", path);
    free(inside);
    free(kept);
    return ok;
}

bool ug_scratch_folder_open(ug_scratch_folder *scratch, const char *checkout, const ug_names *kept, ug_error *error)
{
    const char *temporary = getenv("TMPDIR");
    char *pattern = ug_format("%s/ulpgate-bisect-XXXXXX", temporary && *temporary ? temporary : "/tmp");
    *scratch = (ug_scratch_folder){.here = getcwd(NULL, 0), .checkout = checkout};
    scratch->root = scratch->here && mkdtemp(pattern) ? realpath(pattern, NULL) : NULL;
    bool ok = scratch->root ? make_folder(scratch->root, "kept", error)
                            : ug_fail(error, "cannot make the scratch folder %s: %s", pattern, strerror(errno));
    for (int64_t i = 0; ok && i < kept->count; i++)
        ok = keep(scratch, kept->items[i], error);
    free(pattern);
    return ok;
}

void ug_scratch_folder_close(ug_scratch_folder *scratch)
{
    if (scratch->root)
        ug_remove_folder(scratch->root);
    free(scratch->root);
    free(scratch->here);
}

static bool write_script(const char *step, const char *name, const char *commands, ug_error *error)
{
    char *path = ug_format("%s/%s", step, name);
    FILE *file = fopen(path, "we");
    bool ok = file && fprintf(file, "#!/bin/sh\n%s \"$@\"\n", commands) > 0;
    ok = file && fclose(file) == 0 && ok && chmod(path, S_IRWXU) == 0;
    if (!ok)
        ug_fail(error, "cannot write %s: %s", path, strerror(errno));
    free(path);
    return ok;
}

static void UG_PRINTF(2) add_export(char **script, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *assignment = ug_vformat(format, arguments);
    va_end(arguments);
    ug_append(script, "\n", "export");
    ug_append_argument(script, assignment);
    free(assignment);
}

/* Puts the step's copy of each folder of the checkout ahead of the user's own. */
static void add_search_path(char **script, const ug_scratch_folder *scratch, const char *step, const char *variable,
                            const char *first)
{
    char *given = ug_copy(getenv(variable)), *folders = ug_copy(first), *rest = given;
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        if (!*folder)
            continue;
        char *moved = ug_path_at_step(scratch, step, folder), *own = ug_absolute_path(scratch, folder);
        ug_append(&folders, ":", "%s", moved);
        if (strcmp(moved, own) != 0)
            ug_append(&folders, ":", "%s", own);
        free(moved);
        free(own);
    }
    if (folders)
        add_export(script, "%s=%s", variable, folders);
    free(folders);
    free(given);
}

static bool write_entrance(const ug_scratch_folder *scratch, const char *step, const char *name, ug_error *error)
{
    char *script = ug_copy("cd"), *folder = ug_path_at_step(scratch, step, scratch->here);
    char *site = ug_format("%s/site", step);
    ug_append_argument(&script, folder);
    ug_append(&script, " ", "|| exit");
    add_export(&script, "ULPGATE_VALUE=%s", name);
    add_export(&script, "ULPGATE_STEP=%s", step);
    add_export(&script, "ULPGATE_CHECKOUT=%s", scratch->checkout ? scratch->checkout : "");
    add_export(&script, "TMPDIR=%s/tmp", step);
    /* Bytecode is matched to its source by size and whole seconds, so one step's could pass for the next one's. */
    add_export(&script, "PYTHONDONTWRITEBYTECODE=1");
    for (int i = 0; i < UG_COUNT(cache_variables); i++)
        add_export(&script, "%s=%s/cache/%d", cache_variables[i], step, i);
    add_search_path(&script, scratch, step, "PYTHONPATH", site);
    add_search_path(&script, scratch, step, "LD_LIBRARY_PATH", NULL);
    ug_append(&script, "\n", "exec");
    const bool ok = write_script(step, "enter", script, error);
    free(script);
    free(folder);
    free(site);
    return ok;
}

static bool make_tree(const ug_scratch_folder *scratch, const char *step, const char *commit, ug_error *error)
{
    char *tree = ug_format("%s/tree", step);
    const bool ok = (ug_git_copy(scratch->checkout, commit, tree, error) &&
                     ug_succeeds(scratch->root, UG_WORDS("cp", "-a", "--remove-destination", "kept/.", tree), error)) ||
                    ug_fail(error, "cannot check out %s: %s", commit, error->message);
    free(tree);
    return ok;
}

bool ug_step_make(const ug_scratch_folder *scratch, const char *step, const char *name, ug_error *error)
{
    return make_folder(step, "", error) && make_folder(step, "tmp", error) && make_folder(step, "cache", error) &&
           write_entrance(scratch, step, name, error) && (!scratch->checkout || make_tree(scratch, step, name, error));
}

bool ug_step_set_python(const char *step, const char *python, ug_error *error)
{
    char *script = ug_copy("exec"), *entrance = ug_format("%s/enter", step);
    ug_append_argument(&script, entrance);
    ug_append_argument(&script, python);
    const bool ok = write_script(step, "python", script, error);
    free(script);
    free(entrance);
    return ok;
}

void ug_step_empty_caches(const char *step)
{
    char *caches = ug_format("%s/cache", step);
    ug_remove_folder(caches);
    mkdir(caches, S_IRWXU);
    free(caches);
}
