#include "loading.h"

#include "toy_ops.h"

#include <sys/stat.h>

static const char suite_path[] = SUITE_FOLDER "s.lua", shipped_models[] = SOURCE_DIR "/suites/models.lua";
static ug_suite suite;
static ug_error error;

int enter_suite_folder(void **state)
{
    return enter_folder(state) || mkdir(SUITE_FOLDER, 0700);
}

static bool load_file(const char *path, const char *models_path)
{
    const ug_ops ops = {(const ug_op *[]){&toy, &cube}, 2};
    const ug_names kernels = {(char *[]){"toy/fast", "toy/slow", "toy/fast", "cube/fast"}, 4};
    ug_suite_free(&suite);
    return ug_suite_load(&suite, path, &(ug_vocabulary){&ops, &kernels, models_path}, &error);
}

const ug_suite *load(const char *text)
{
    write_text(suite_path, text);
    if (!load_file(suite_path, shipped_models))
        fail_msg("%s", error.message);
    return &suite;
}

void assert_ids(const char *text, const char *ids)
{
    load(text);
    char *all = ug_copy("");
    for (int64_t i = 0; i < suite.num_cases; i++) {
        char *id = ug_case_id(&suite.cases[i].c);
        ug_append(&all, " ", "%s", id);
        free(id);
    }
    assert_string_equal(all, ids);
    free(all);
}

const char *refusal_of_file(const char *path, const char *models_path)
{
    return load_file(path, models_path) ? "no error" : error.message;
}

void assert_refused(const char *text, const char *message)
{
    write_text(suite_path, text);
    const char *refusal = refusal_of_file(suite_path, shipped_models);
    assert_contains(refusal, message);
}

void assert_lua(const char *text)
{
    char *whole = ug_format("%s\n" ANY_SWEEP, text);
    load(whole);
    free(whole);
}
