#include "suite/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TEXT_BYTES = 16 << 20 };

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool check_text(const char *text, size_t length, ug_error *error)
{
    if (length > MOST_TEXT_BYTES)
        return ug_fail(error, "larger than the limit of %s", ug_show_bytes(MOST_TEXT_BYTES).text);
    if (starts_with(text, "\xFF\xFE") || starts_with(text, "\xFE\xFF"))
        return ug_fail(error, "this is UTF-16; save it as UTF-8");
    return strlen(text) == length || ug_fail(error, "not a text file");
}

char *ug_read_text(const char *path, ug_error *error)
{
    static const char mark[] = "\xEF\xBB\xBF";
    FILE *file = fopen(path, "rbe");
    if (!file) {
        ug_fail(error, "%s: %s", path, strerror(errno));
        return NULL;
    }
    char *buffer = ug_alloc(MOST_TEXT_BYTES + 2, 1), *text = NULL; /* a pipe has no size to ask for */
    const size_t length = fread(buffer, 1, MOST_TEXT_BYTES + 1, file);
    if (ferror(file))
        ug_fail(error, "%s: %s", path, strerror(errno));
    else if (!check_text(buffer, length, error))
        ug_fail(error, "%s: %s", path, error->message);
    else
        text = ug_copy(buffer + (starts_with(buffer, mark) ? strlen(mark) : 0));
    fclose(file);
    free(buffer);
    return text;
}

static size_t string_length(const char *at)
{
    size_t length = 1;
    while (at[length] && at[length] != '"')
        length += at[length] == '\\' && at[length + 1] ? 2 : 1;
    return length + (at[length] != '\0');
}

static size_t comment_length(const char *at)
{
    if (*at == '#' || starts_with(at, "//"))
        return strcspn(at, "\r\n");
    if (!starts_with(at, "/*"))
        return 0;
    const char *end = strstr(at + 2, "*/");
    return end ? (size_t)(end + 2 - at) : strlen(at);
}

static size_t non_finite_length(const char *at)
{
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (int i = 0; i < UG_COUNT(words); i++)
        if (starts_with(at, words[i]))
            return strlen(words[i]);
    return 0;
}

/* Everything stays on its line, so that the parser's line numbers hold. */
static char *strict_json(const char *at)
{
    char *json = ug_alloc(2 * strlen(at) + 1, 1), *out = json, *comma = NULL;
    for (size_t length = 0; *at; at += length) {
        const size_t comment = comment_length(at), non_finite = non_finite_length(at);
        length = *at == '"' ? string_length(at) : UG_MAX(comment + non_finite, 1);
        if (comment) {
            for (size_t i = 0; i < length; i++)
                *out++ = at[i] == '\n' ? '\n' : ' ';
            continue;
        }
        if (comma && (*at == '}' || *at == ']'))
            *comma = ' ';
        if (!strchr(" \t\r\n", *at))
            comma = *at == ',' ? out : NULL;
        out = non_finite ? stpcpy(out, "null") : mempcpy(out, at, length);
    }
    return json;
}

json_t *ug_read_loose_json(const char *path, ug_error *error)
{
    char *text = ug_read_text(path, error);
    if (!text)
        return NULL;
    char *strict = strict_json(text);
    json_error_t why;
    json_t *json = json_loads(strict, JSON_DECODE_INT_AS_REAL, &why);
    if (!json)
        ug_fail(error, "%s:%d: not valid JSON: %s", path, why.line, why.text);
    free(strict);
    free(text);
    return json;
}

const char *ug_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *ug_path_beside(const char *file, const char *path)
{
    return ug_format("%.*s%s", *path == '/' ? 0 : (int)(ug_base_name(file) - file), file, path);
}
