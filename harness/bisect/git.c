#include "bisect/git.h"

#include "bisect/process.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define GIT(...) UG_WORDS("git", "--no-optional-locks", "-c", "core.hooksPath=/dev/null", __VA_ARGS__)

/* Hooks and `git rebase --exec` set variables that would aim a scratch tree's git at the user's own files. */
static void forget_repository(void)
{
    static const char *const names[] = {"GIT_DIR",        "GIT_WORK_TREE", "GIT_INDEX_FILE",
                                        "GIT_COMMON_DIR", "GIT_PREFIX",    "GIT_OBJECT_DIRECTORY"};
    for (int i = 0; i < UG_COUNT(names); i++)
        unsetenv(names[i]);
}

char *ug_git_checkout(ug_error *error)
{
    forget_repository();
    char *checkout = ug_output_of(".", GIT("rev-parse", "--show-toplevel"), error);
    if (!checkout)
        ug_fail(error, "--good needs a git checkout, and --values does not: %s", error->message);
    return checkout;
}

bool ug_git_is_dirty(const char *checkout)
{
    char *changes = ug_output_of(
        checkout, GIT("-c", "core.fsmonitor=false", "status", "--porcelain", "--untracked-files=no"), &(ug_error){""});
    const bool dirty = changes && *changes;
    free(changes);
    return dirty;
}

/* In two steps, since a suffix would become part of a search such as ":/text". */
char *ug_git_resolve(const char *checkout, const char *name, ug_error *error)
{
    char *object = ug_output_of(checkout, GIT("rev-parse", "--verify", "--end-of-options", name), error);
    char *peeled = ug_format("%s^{commit}", object ? object : "");
    char *commit =
        object && *object != '^' ? ug_output_of(checkout, GIT("rev-parse", "--verify", peeled), error) : NULL;
    if (!commit)
        ug_fail(error, "'%s' is not a commit of %s", name, checkout);
    free(object);
    free(peeled);
    return commit;
}

char *ug_git_show(const char *checkout, const char *commit, const char *format)
{
    char *option = ug_format("--format=%s", format);
    char *text = ug_output_of(checkout, GIT("log", "-1", "--no-show-signature", option, commit, "--"), &(ug_error){""});
    free(option);
    return text ? text : ug_copy(commit);
}

char *ug_git_merge_base(const char *checkout, const char *a, const char *b)
{
    return ug_output_of(checkout, GIT("merge-base", a, b), &(ug_error){""});
}

ug_names ug_git_parents(const char *checkout, const char *commit)
{
    char *text = ug_git_show(checkout, commit, "%P");
    const ug_names parents = ug_names_split(text);
    free(text);
    return parents;
}

/* Maps each commit to the first of its parents that descends from `first`. Parents come first in the listing. */
static json_t *ways_back(char *listing, const char *first)
{
    json_t *ways = json_pack("{sn}", first);
    for (char *rest = NULL, *row = strtok_r(listing, "\n", &rest); row; row = strtok_r(NULL, "\n", &rest)) {
        ug_names words = ug_names_split(row);
        for (int64_t i = words.count - 1; i > 0; i--)
            if (json_object_get(ways, words.items[i]))
                json_object_set_new(ways, words.items[0], json_string(words.items[i]));
        ug_names_free(&words);
    }
    return ways;
}

bool ug_git_line(const char *checkout, const char *first, const char *last, ug_names *line, ug_error *error)
{
    char *listing = ug_output_of(
        checkout, GIT("rev-list", "--parents", "--topo-order", "--reverse", last, "--not", first, "--"), error);
    if (!listing)
        return false;
    json_t *ways = ways_back(listing, first);
    ug_names backwards = {0};
    for (const char *at = last; at; at = json_string_value(json_object_get(ways, at)))
        ug_names_add(&backwards, at);
    for (int64_t i = backwards.count - 1; i >= 0; i--)
        ug_names_add(line, backwards.items[i]);
    ug_names_free(&backwards);
    json_decref(ways);
    free(listing);
    return true;
}

/* A partial clone, Git LFS and submodules with relative addresses all fetch from the user's own remotes. */
static bool copy_remotes(const char *checkout, const char *tree, ug_error *error)
{
    char *settings = ug_output_of(
        checkout, GIT("config", "--local", "--get-regexp", "^remote\\..*\\.(url|promisor|partialclonefilter)$"), error);
    bool ok = true;
    for (char *rest = settings, *value; ok && (value = strsep(&rest, "\n"));) {
        const char *key = strsep(&value, " ");
        ok = ug_succeeds(tree, GIT("config", key, value ? value : "true"), error);
    }
    free(settings);
    return ok;
}

/* `git checkout` would exit 0 though it could not read some of the files. */
bool ug_git_copy(const char *checkout, const char *commit, const char *tree, ug_error *error)
{
    return ug_succeeds(checkout, GIT("clone", "--quiet", "--shared", "--no-checkout", "--template=", ".", tree),
                       error) &&
           copy_remotes(checkout, tree, error) &&
           ug_succeeds(tree, GIT("update-ref", "--no-deref", "HEAD", commit), error) &&
           ug_succeeds(tree, GIT("reset", "--quiet", "--hard"), error);
}
