#include "core/parallel.h"

#include "core/base.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct team {
    ug_loop loop;
    atomic_llong next;
    atomic_int joined;
    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t turn_passed;
    int64_t turn;
    bool ended;
} team;

static bool merge_in_turn(team *t, int thread, int64_t index)
{
    pthread_mutex_lock(&t->lock);
    while (t->turn != index && !t->ended)
        pthread_cond_wait(&t->turn_passed, &t->lock);
    if (!t->ended)
        t->ended = !t->loop.merge(t->loop.context, thread);
    const bool go_on = !t->ended;
    t->turn++;
    pthread_cond_broadcast(&t->turn_passed);
    pthread_mutex_unlock(&t->lock);
    return go_on;
}

static void *member(void *argument)
{
    team *t = argument;
    const int thread = t->joined++;
    for (int64_t index = t->next++; index < t->loop.count; index = t->next++) {
        t->loop.work(t->loop.context, thread, index);
        if (t->loop.merge && !merge_in_turn(t, thread, index))
            break;
    }
    return NULL;
}

void ug_parallel(int threads, ug_loop loop)
{
    team t = {.loop = loop, .lock = PTHREAD_MUTEX_INITIALIZER, .turn_passed = PTHREAD_COND_INITIALIZER};
    pthread_t *others = ug_alloc((size_t)threads, sizeof *others);
    int started = 0;
    while (started + 1 < UG_MIN(threads, loop.count) && pthread_create(&others[started], NULL, member, &t) == 0)
        started++;
    member(&t);
    for (int i = 0; i < started; i++)
        pthread_join(others[i], NULL);
    free(others);
}

int ug_num_cores(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}
