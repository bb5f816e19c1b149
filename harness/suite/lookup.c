#include "suite/lookup.h"

#include "suite/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static void add_once(ug_names *names, const char *name)
{
    if (ug_names_find(names, name) < 0)
        ug_names_add(names, name);
}

const ug_op *ug_lookup_op(const ug_loader *loader, ug_declaration *d, const ug_value *name)
{
    const ug_op *op = ug_find_op(loader->words->ops, name->text, &d->error);
    if (!op)
        ug_blame(d, "op", name);
    return op;
}

static ug_names loaded_kernels(const ug_names *all, const ug_op *op)
{
    ug_names kernels = {0};
    const size_t length = strlen(op->name);
    for (int64_t i = 0; i < all->count; i++)
        if (strncmp(all->items[i], op->name, length) == 0 && all->items[i][length] == '/')
            add_once(&kernels, all->items[i] + length + 1);
    return kernels;
}

bool ug_check_kernel(const ug_loader *loader, ug_declaration *d, const ug_op *op, const char *key, const ug_value *name)
{
    ug_names loaded = loaded_kernels(loader->words->kernels, op);
    char *what = ug_format("%s kernel", op->name);
    const bool ok = ug_names_find(&loaded, name->text) >= 0 || ug_fail_unknown(&d->error, what, name->text, &loaded) ||
                    ug_blame(d, key, name);
    free(what);
    ug_names_free(&loaded);
    return ok;
}

bool ug_lookup_kernels(const ug_loader *loader, ug_declaration *d, const ug_op *op, bool globs, ug_names *kernels)
{
    const ug_field *field = ug_field_of(d, "kernels");
    for (int64_t i = 0; field && i < field->count; i++) {
        const char *word = field->values[i].text;
        const bool optional = *word && word[strlen(word) - 1] == '?', is_glob = strchr(word, '*') != NULL;
        if (is_glob && !globs)
            return ug_fail(&d->error, "%s takes kernels by name, not by a glob", d->name) ||
                   ug_blame(d, field->key, &field->values[i]);
        if (!optional && !is_glob && !ug_check_kernel(loader, d, op, field->key, &field->values[i]))
            return false;
        char *name = ug_format("%.*s", (int)strlen(word) - optional, word);
        add_once(kernels, name);
        free(name);
    }
    return true;
}

/* By form alone, since a suite may name GPUs that this build has never heard of. */
static bool is_arch(const char *name)
{
    return strcmp(name, "host") == 0 || ug_glob("sm_[1-9][0-9]", name) || ug_glob("sm_[1-9][0-9][0-9]", name) ||
           ug_glob("gfx[1-9][0-9][0-9a-f]", name) || ug_glob("gfx[1-9][0-9][0-9][0-9a-f]", name);
}

bool ug_lookup_archs(ug_declaration *d, ug_names *archs)
{
    const ug_field *field = ug_field_of(d, "arch");
    for (int64_t i = 0; field && i < field->count; i++) {
        const ug_value *arch = &field->values[i];
        if (!is_arch(arch->text)) {
            ug_fail(&d->error, "an arch is written like host, sm_90 or gfx942, not '%s'", arch->text);
            return ug_blame(d, field->key, arch);
        }
        add_once(archs, arch->text);
    }
    return true;
}

static bool same_file(const char *a, const char *b)
{
    struct stat first, second;
    return strcmp(a, b) == 0 || (stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
                                 first.st_ino == second.st_ino);
}

static const char *namesake(const ug_loader *loader, const ug_op *op, const char *path)
{
    for (int64_t i = 0; i < loader->num_files; i++)
        if (loader->files[i].op == op && strcmp(ug_base_name(loader->files[i].path), ug_base_name(path)) == 0)
            return loader->files[i].path;
    return NULL;
}

const char *ug_lookup_file(ug_loader *loader, ug_declaration *d, const ug_op *op, const ug_value *file)
{
    char *path = ug_path_beside(loader->path, file->text);
    const char *kept = namesake(loader, op, path);
    if (!kept) {
        ug_names *list = UG_PUSH(loader->suite->lists, loader->suite->num_lists);
        ug_names_add(list, path);
        kept = list->items[0];
        *UG_PUSH(loader->files, loader->num_files) = (ug_input_file){op, kept};
    } else if (!same_file(kept, path)) {
        ug_fail(&d->error, "%s and %s would share an id, which has only the base name; rename one", kept, path);
        ug_blame(d, "inputs", file);
        kept = NULL;
    }
    free(path);
    return kept;
}
