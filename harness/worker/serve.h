/* The worker process. */
#ifndef UG_WORKER_SERVE_H
#define UG_WORKER_SERVE_H

/* Takes BACKEND WARP_SIZE PLUGIN..., talks on UG_WORKER_SOCKET until the parent closes it, and gives an exit status. */
int ug_serve(int count, char **arguments);

#endif
