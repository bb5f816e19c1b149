#include "core/memory.h"

#include "core/base.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* The number after `key` at the start of a line, or -1. */
static int64_t read_figure(const char *path, const char *key)
{
    int64_t figure = -1;
    char line[256];
    FILE *file = fopen(path, "re");
    while (file && figure < 0 && fgets(line, sizeof line, file)) {
        char *end = NULL;
        if (strncmp(line, key, strlen(key)) == 0) {
            const long long number = strtoll(line + strlen(key), &end, 10);
            figure = end == line + strlen(key) ? -1 : number;
        }
    }
    if (file)
        fclose(file);
    return figure;
}

static int64_t room_in_group(const char *group)
{
    char *limits = ug_format("/sys/fs/cgroup%s/memory.max", group);
    char *usage = ug_format("/sys/fs/cgroup%s/memory.stat", group);
    const int64_t limit = read_figure(limits, "");
    const int64_t room = limit < 0 ? INT64_MAX : limit - read_figure(usage, "anon ") - read_figure(usage, "shmem ");
    free(limits);
    free(usage);
    return room;
}

/* A container's limit is on the root that it sees, and a scheduler's is on some group above the process's own. */
static int64_t room_in_groups(void)
{
    static const char unified[] = "0::";
    int64_t room = room_in_group("");
    char line[1024];
    FILE *file = fopen("/proc/self/cgroup", "re");
    while (file && fgets(line, sizeof line, file)) {
        char *group = line + strlen(unified);
        for (char *end = strncmp(line, unified, strlen(unified)) ? NULL : strchr(group, '\n'); end && end > group + 1;
             end = strrchr(group, '/')) {
            *end = '\0';
            const int64_t here = room_in_group(group);
            room = UG_MIN(room, here);
        }
    }
    if (file)
        fclose(file);
    return room;
}

static int64_t room_in_address_space(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur > INT64_MAX)
        return INT64_MAX;
    return (int64_t)limit.rlim_cur - 1024 * read_figure("/proc/self/status", "VmSize:");
}

int64_t ug_available_memory(void)
{
    const int64_t kibibytes = read_figure("/proc/meminfo", "MemAvailable:");
    const int64_t available = kibibytes < 0 ? sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE) : 1024 * kibibytes;
    const int64_t groups = room_in_groups(), addresses = room_in_address_space();
    return UG_MAX(UG_MIN(available, UG_MIN(groups, addresses)), 0);
}
