#include "worker/relay.h"

#include "core/base.h"

#include <stdio.h>
#include <unistd.h>

enum { MOST_BYTES = 4 << 20, PIPE_BYTES = 64 << 10 };

void ug_relay_pass(ug_relay *relay)
{
    char text[PIPE_BYTES];
    const ssize_t length = relay->pipe < 0 ? -1 : read(relay->pipe, text, sizeof text);
    if (length == 0) {
        close(relay->pipe);
        relay->pipe = -1;
    }
    if (length <= 0)
        return;
    if (relay->bytes < MOST_BYTES)
        fwrite(text, 1, (size_t)UG_MIN(length, MOST_BYTES - relay->bytes), stderr);
    relay->bytes += length;
}

void ug_relay_end_job(ug_relay *relay)
{
    ug_relay_pass(relay);
    if (relay->bytes > MOST_BYTES)
        fprintf(stderr, "\nulpgate: a kernel printed %s, and only the first %s is shown\n",
                ug_show_bytes((double)relay->bytes).text, ug_show_bytes(MOST_BYTES).text);
    relay->bytes = 0;
}

void ug_relay_close(ug_relay *relay)
{
    ug_relay_end_job(relay);
    if (relay->pipe >= 0)
        close(relay->pipe);
    relay->pipe = -1;
}
