#include "cli/progress.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define PLAIN_LINE_SECONDS 5.0
#define SECONDS_BEFORE_ESTIMATE 2.0
enum { BAR_WIDTH = 20, MOST_BAD_LINES = 50 };

void cli_progress_clear(const cli_progress *progress)
{
    if (progress->terminal)
        fputs("\r\033[K", stderr);
}

static void on_start(void *context, const ug_catalog *catalog)
{
    (void)context;
    const ug_device_info *device = &catalog->client.device;
    if (catalog->why_no_gpu)
        fprintf(stderr, "Running on the host, since %s.\n", catalog->why_no_gpu);
    else
        fprintf(stderr, "Running on %s (%s).\n", device->name, device->arch);
}

static ug_label time_left(double seconds, double share)
{
    ug_label label = {""};
    const long left = share > 0 && seconds > SECONDS_BEFORE_ESTIMATE ? (long)(seconds * (1 - share) / share) : -1;
    if (left >= 0)
        snprintf(label.text, sizeof label.text, ", %ld:%02ld left", left / 60, left % 60);
    return label;
}

static void draw_bar(double share, const char *line)
{
    struct winsize window = {0};
    const int columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80;
    char bar[BAR_WIDTH + 1] = "";
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < (int)(share * BAR_WIDTH) ? '#' : '.';
    fprintf(stderr, "\r[%s] %.*s\033[K", bar, UG_MAX(columns - BAR_WIDTH - 4, 0), line);
}

static void on_progress(void *context, ug_progress now)
{
    cli_progress *progress = context;
    const double seconds = ug_seconds();
    if (now.share == 0)
        progress->started = seconds;
    if (!progress->terminal && seconds - progress->last_shown < PLAIN_LINE_SECONDS)
        return;
    progress->last_shown = seconds;
    char *line = ug_format("%lld/%lld%s: %s", (long long)now.done, (long long)now.total,
                           time_left(seconds - progress->started, now.share).text, now.doing);
    if (progress->terminal)
        draw_bar(now.share, line);
    else if (now.device)
        fprintf(stderr, "device %s: %s\n", now.device, line);
    else
        fprintf(stderr, "%s\n", line);
    free(line);
}

static void on_result(void *context, const ug_result *result)
{
    cli_progress *progress = context;
    if (!ug_verdict_is_bad(result->verdict) || progress->bad++ > MOST_BAD_LINES)
        return;
    cli_progress_clear(progress);
    if (progress->bad > MOST_BAD_LINES)
        fputs("Further failures are left to the report.\n", stderr);
    else
        fprintf(stderr, "%s %s\n", ug_verdict_name(result->verdict), result->id);
}

ug_observer cli_progress_observer(cli_progress *progress)
{
    const char *kind = getenv("TERM");
    *progress = (cli_progress){.terminal = isatty(STDERR_FILENO) && !(kind && strcmp(kind, "dumb") == 0)};
    return (ug_observer){progress, on_start, on_progress, on_result};
}
