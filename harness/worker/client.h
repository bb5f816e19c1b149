/* The parent's hold on a worker. A worker serves job after job; one that crashes or hangs is replaced at the next. */
#ifndef UG_WORKER_CLIENT_H
#define UG_WORKER_CLIENT_H

#include "worker/protocol.h"
#include "worker/relay.h"

#include <signal.h>
#include <sys/types.h>

typedef struct ug_client {
    /* The caller sets these, and the rest to zero. */
    const char *backend;
    int warp_size;
    const ug_names *plugin_paths;
    double timeout_seconds;            /* for any one step, such as a launch */
    const volatile sig_atomic_t *stop; /* optional: set when the user interrupts */
    const char *python;                /* the interpreter, if a plugin is Python */

    /* What the worker said when it started. */
    ug_device_info device;
    ug_plugin_info *plugins;
    int64_t num_plugins;
    ug_kernel_info *kernels;
    int64_t num_kernels;

    pid_t process; /* the keeper */
    int socket;
    ug_relay printed;
} ug_client;

bool ug_client_start(ug_client *client, ug_error *error);
void ug_client_close(ug_client *client);

/* False only for a fault of the harness. What happened to the kernel, a crash included, is in the outcome. */
bool ug_client_ask(ug_client *client, const ug_request *request, const int *files, ug_outcome *outcome,
                   ug_error *error);
bool ug_client_run(ug_client *client, const ug_job *job, const int files[UG_NUM_FILES], ug_outcome *outcome,
                   ug_error *error);
bool ug_client_train(ug_client *client, const int files[UG_NUM_FILES], ug_outcome *outcome, ug_error *error);
bool ug_client_ceilings(ug_client *client, ug_ceilings *ceilings, ug_error *error);

#endif
