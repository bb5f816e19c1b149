/* A file with no name has a slot for each device. A turn is a lock on its first byte, which says if a note follows. */
#include "worker/turns.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { POLL_MICROSECONDS = 1000, NICEST = 19 };

static int file = -1;
static int64_t byte;

int ug_turns_open(ug_error *error)
{
    const int turns = memfd_create("ulpgate-turns", MFD_CLOEXEC);
    if (turns < 0)
        ug_fail(error, "cannot make the lock by which jobs share a GPU: %s", strerror(errno));
    return turns;
}

void ug_turns_join(int turns, int64_t device)
{
    setenv("ULPGATE_TAKES_TURNS", "1", 1);
    file = turns;
    byte = device * (1 + UG_MOST_NOTE_BYTES);
}

static bool set_lock(short type)
{
    return fcntl(file, F_SETLK, &(struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1}) ==
           0;
}

static void wait_for_lock(short type, const volatile sig_atomic_t *stop)
{
    while (file >= 0 && !set_lock(type) && !(stop && *stop))
        usleep(POLL_MICROSECONDS);
}

void ug_turn_begin(const volatile sig_atomic_t *stop)
{
    if (file >= 0)
        unsetenv("ULPGATE_TAKES_TURNS");
    wait_for_lock(F_WRLCK, stop);
}

void ug_turn_share(const volatile sig_atomic_t *stop)
{
    wait_for_lock(F_RDLCK, stop);
}

void ug_turn_end(void)
{
    if (file >= 0)
        set_lock(F_UNLCK);
}

void ug_turn_write_note(const void *note, size_t bytes)
{
    char slot[1 + UG_MOST_NOTE_BYTES] = {true};
    assert(bytes < sizeof slot);
    memcpy(slot + 1, note, bytes);
    while (file >= 0 && pwrite(file, slot, sizeof slot, byte) < 0 && errno == EINTR)
        continue;
}

bool ug_turn_read_note(void *note, size_t bytes)
{
    char slot[1 + UG_MOST_NOTE_BYTES];
    assert(bytes < sizeof slot);
    if (file < 0 || pread(file, slot, sizeof slot, byte) != sizeof slot || !slot[0])
        return false;
    memcpy(note, slot + 1, bytes);
    return true;
}

void ug_turns_give_way(void)
{
    if (file >= 0)
        setpriority(PRIO_PROCESS, 0, NICEST);
}
