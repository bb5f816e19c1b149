#include "worker/protocol.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { FILE_BYTES = UG_NUM_FILES * sizeof(int) };

typedef union envelope {
    struct cmsghdr header;
    char room[CMSG_SPACE(FILE_BYTES)];
} envelope;

bool ug_send(int socket, const void *message, size_t bytes, const int *files)
{
    envelope control = {.room = {0}};
    struct iovec body = {(void *)message, bytes};
    struct msghdr letter = {.msg_iov = &body, .msg_iovlen = 1};
    if (files) {
        control.header.cmsg_len = CMSG_LEN(FILE_BYTES);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.room + CMSG_LEN(0), files, FILE_BYTES);
        letter.msg_control = &control;
        letter.msg_controllen = sizeof control;
    }
    ssize_t sent = 0;
    do
        sent = sendmsg(socket, &letter, MSG_NOSIGNAL);
    while (sent < 0 && errno == EINTR);
    return sent >= 0;
}

size_t ug_receive(int socket, void *message, size_t room, int *files)
{
    envelope control = {.room = {0}};
    struct iovec body = {message, room};
    struct msghdr letter = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    ssize_t received = 0;
    do
        received = recvmsg(socket, &letter, MSG_CMSG_CLOEXEC);
    while (received < 0 && errno == EINTR);
    if (files && control.header.cmsg_len == CMSG_LEN(FILE_BYTES))
        memcpy(files, control.room + CMSG_LEN(0), FILE_BYTES);
    return received < 0 ? 0 : (size_t)received;
}

/* If the parent is gone, the worker is about to be killed, so a failure needs no answer. */
void ug_say(enum ug_reply_kind kind, const void *body, size_t bytes)
{
    static ug_reply reply;
    reply.kind = kind;
    memcpy((char *)&reply + offsetof(ug_reply, step), body, bytes);
    ug_send(UG_WORKER_SOCKET, &reply, offsetof(ug_reply, step) + bytes, NULL);
}

static void say_text(enum ug_reply_kind kind, const char *text)
{
    char step[UG_LIST_SIZE] = "";
    UG_SET_TEXT(step, text);
    ug_say(kind, step, sizeof step);
}

void ug_say_step(const char *step)
{
    say_text(UG_SAY_STEP, step);
}

void ug_say_chore(const char *chore)
{
    say_text(UG_SAY_CHORE, chore);
}

void ug_set_text(char *array, size_t room, const char *text)
{
    snprintf(array, room, "%s", text ? text : "");
}

void ug_add_line(char *text, size_t room, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *line = ug_vformat(format, arguments);
    va_end(arguments);
    const size_t used = strlen(text);
    if (!strstr(text, line))
        snprintf(text + used, room - used, "%s%s", used ? "\n" : "", line);
    free(line);
}

int64_t ug_job_bytes(const ug_job *job)
{
    int64_t bytes = 0;
    for (int t = 0; t < job->num_tensors; t++) {
        const ug_job_tensor *tensor = &job->tensors[t];
        if (tensor->home == t)
            bytes += ug_tensor_rows(&tensor->shape) * tensor->pitch * ug_dtype_bytes(tensor->shape.dtype);
        if (tensor->overwritten)
            bytes += ug_tensor_bytes(&tensor->shape);
    }
    return bytes;
}
