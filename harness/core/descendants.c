#include "core/descendants.h"

#include "core/paths.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The line reads "PID (NAME) STATE PARENT ...", and NAME may hold anything. */
static bool is_our_child(const char *proc_folder)
{
    char *path = ug_format("%s/stat", proc_folder), line[128] = "";
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    const char *name_end = file >= 0 && read(file, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;
    if (file >= 0)
        close(file);
    free(path);
    return name_end && strtol(name_end + strlen(") S"), NULL, 10) == getpid();
}

/* Orphans become a subreaper's children, so each round reaches the next generation, daemons too. */
void ug_end_descendants(void)
{
    for (bool killed = true; killed && waitpid(-1, NULL, WNOHANG) >= 0;) {
        ug_names processes = ug_matching_paths("/proc", "[0-9]*");
        killed = false;
        for (int64_t i = 0; i < processes.count; i++) {
            const pid_t process = (pid_t)strtol(processes.items[i] + strlen("/proc/"), NULL, 10);
            if (is_our_child(processes.items[i]) && kill(process, SIGKILL) == 0)
                killed |= waitpid(process, NULL, 0) == process;
        }
        ug_names_free(&processes);
    }
}
