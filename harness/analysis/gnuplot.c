#include "analysis/gnuplot.h"

#include "analysis/figures.h"
#include "analysis/xml.h"
#include "store/file.h"
#include "store/text.h"

#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NUM_STREAMS = 3 };

static char *contents_of(int fd)
{
    const off_t size = UG_MAX(lseek(fd, 0, SEEK_END), 0);
    char *text = ug_alloc((size_t)size + 1, 1);
    text[UG_MAX(pread(fd, text, (size_t)size, 0), 0)] = '\0';
    return text;
}

static bool fail_with_complaint(int fd, ug_error *error)
{
    char *said = contents_of(fd);
    for (size_t end = strlen(said); end > 0 && said[end - 1] == '\n';)
        said[--end] = '\0';
    const char *last_line = strrchr(said, '\n') ? strrchr(said, '\n') + 1 : said;
    ug_fail(error, "gnuplot failed%s%s", *last_line ? ": " : "", last_line + strspn(last_line, " "));
    free(said);
    return false;
}

static bool spawn_and_wait(const char *option, const int *streams, ug_error *error)
{
    const char *chosen = getenv("ULPGATE_GNUPLOT"), *program = chosen && *chosen ? chosen : "gnuplot";
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < NUM_STREAMS; i++)
        posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    pid_t pid;
    errno = posix_spawnp(&pid, program, &actions, NULL, (char *[]){(char *)program, (char *)option, NULL}, environ);
    const int cause = errno;
    posix_spawn_file_actions_destroy(&actions);
    if (cause == ENOENT)
        return ug_fail(error, "'%s' was not found; install gnuplot (Debian's gnuplot-nox), or set ULPGATE_GNUPLOT",
                       program);
    if (cause != 0)
        return ug_fail(error, "cannot run '%s': %s", program, strerror(cause));
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
    }
    return status == 0 || fail_with_complaint(streams[STDERR_FILENO], error);
}

/* What it prints. Its streams are files in memory, so neither side can block the other. */
static char *run_gnuplot(const char *option, const char *input, ug_error *error)
{
    int streams[NUM_STREAMS];
    bool ok = true;
    for (int i = 0; i < NUM_STREAMS; i++)
        ok &= (streams[i] = memfd_create("gnuplot", MFD_CLOEXEC)) >= 0;
    ok = (ok && ug_file_write_all(streams[0], input, strlen(input)) && lseek(streams[0], 0, SEEK_SET) == 0) ||
         ug_fail_errno(error, "run", "gnuplot");
    char *output = ok && spawn_and_wait(option, streams, error) ? contents_of(streams[STDOUT_FILENO]) : NULL;
    for (int i = 0; i < NUM_STREAMS; i++)
        if (streams[i] >= 0)
            close(streams[i]);
    return output;
}

char *ug_gnuplot_version(ug_error *error)
{
    char *version = run_gnuplot("--version", "", error);
    if (version)
        version[strcspn(version, "\n")] = '\0';
    return version;
}

void ug_script_open(ug_script *script)
{
    *script = (ug_script){0};
    script->out = ug_open_text(&script->commands, &script->size);
}

/* The token is ~NUMBER~, and then underscores. */
ug_label ug_script_text(ug_script *script, const char *text, int most_characters)
{
    ug_label token = {"''"};
    if (!text || !*text)
        return token;
    char *printable = ug_text_printable(text), *shown = ug_clip(printable, most_characters);
    const int64_t width = UG_MIN(ug_count_characters(shown), (int64_t)sizeof token.text - 3);
    int length = snprintf(token.text, sizeof token.text, "'~%lld~", (long long)script->texts.count);
    while (length <= width)
        token.text[length++] = '_';
    snprintf(token.text + length, 2, "'");
    *UG_PUSH(script->texts.items, script->texts.count) = shown;
    free(printable);
    return token;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* These print something else for what `svg` starts with, and give the rest; or NULL if it starts otherwise. */
static const char *replace_token(FILE *out, const char *svg, const ug_names *texts)
{
    char *after = NULL;
    const long long number = *svg == '~' ? strtoll(svg + 1, &after, 10) : -1;
    if (number < 0 || number >= texts->count || *after != '~')
        return NULL;
    ug_xml_print(out, "%s", texts->items[number]);
    return after + 1 + strspn(after + 1, "_");
}

/* A browser would show the title, "plot0", as a tip. And gnuplot can name only one font. */
static const char *replace_title(FILE *out, const char *svg)
{
    const char *end = starts_with(svg, "<title>") ? strstr(svg, "</title>") : NULL;
    if (end)
        fputs("<style>text { font-family: Helvetica, Arial, sans-serif; }</style>", out);
    return end ? end + strlen("</title>") : NULL;
}

/* A browser builds a tree for each <use>, which makes a page of many dots slow to open. */
static const char *replace_dot(FILE *out, const char *svg)
{
    static const char use[] = "<use xlink:href='#gpPt", circle[] = "M-1,0a1,1 0 1,0 2,0a1,1 0 1,0 -2,0";
    static const char *const shapes[] = {[3] = "M-1,-1h2v2h-2z",
                                         [5] = circle,
                                         [6] = circle,
                                         [7] = "M0,-1.33l-1.33,2h2.66z",
                                         [9] = "M0,1.33l-1.33,-2h2.66z",
                                         [11] = "M0,-1.4L1.4,0L0,1.4L-1.4,0z"};
    char *after = NULL;
    const long shape = starts_with(svg, use) ? strtol(svg + strlen(use), &after, 10) : -1;
    if (shape < 0 || shape >= UG_COUNT(shapes) || !shapes[shape] || !starts_with(after, "' transform="))
        return NULL;
    fprintf(out, "<path d='%s' %s", shapes[shape],
            shape == 6 ? "fill='currentColor' stroke='none'" : "stroke='currentColor' stroke-width='0.3'");
    return after + 1;
}

static char *finish_svg(const char *svg, const char *end, const ug_names *texts)
{
    char *whole;
    size_t size;
    FILE *out = ug_open_text(&whole, &size);
    while (svg < end) {
        const char *rest = replace_token(out, svg, texts);
        rest = rest ? rest : replace_title(out, svg);
        rest = rest ? rest : replace_dot(out, svg);
        if (!rest) {
            rest = svg + 1 + strcspn(svg + 1, "<~");
            fwrite(svg, 1, (size_t)(rest - svg), out);
        }
        svg = rest;
    }
    fputs("</svg>\n", out);
    fclose(out);
    return whole;
}

bool ug_script_run(ug_script *script, int64_t count, ug_names *drawn, ug_error *error)
{
    fclose(script->out);
    char *output = run_gnuplot("--default-settings", script->commands, error);
    const char *start = NULL, *end = output;
    while (end && (start = strstr(end, "<svg")) && (end = strstr(start, "</svg>")))
        *UG_PUSH(drawn->items, drawn->count) = finish_svg(start, end, &script->texts);
    const bool ok = output && (drawn->count == count || ug_fail(error, "gnuplot drew %lld plots of %lld",
                                                                (long long)drawn->count, (long long)count));
    if (!ok)
        ug_names_free(drawn);
    free(output);
    free(script->commands);
    ug_names_free(&script->texts);
    return ok;
}
