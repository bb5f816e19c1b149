/* Slurm says only whether a shard is in the queue. Whether it is done is read from its file, since Slurm soon forgets
 * a job, and a job's status is 1 for a kernel that fails. */
#include "cluster/submit.h"

#include "analysis/figures.h"
#include "analysis/sweeps.h"
#include "cluster/campaign.h"
#include "cluster/pieces.h"
#include "cluster/slurm.h"
#include "store/store.h"

#include <stdlib.h>
#include <unistd.h>

/* Between two looks at the queue there is a tenth of the time so far, within these bounds. */
#define LEAST_PAUSE_SECONDS 1.0
#define MOST_PAUSE_SECONDS 30.0
#define OUTAGE_SECONDS 600.0 /* for which the controller may be away */
#define DRAIN_SECONDS 60.0   /* for cancelled jobs to end */

typedef enum shard_stage { UNSEEN, DUE, QUEUED, DONE, GIVEN_UP } shard_stage;

typedef struct shard_state {
    shard_stage stage;
    bool in_queue, running; /* at the last look */
    int64_t results;        /* that it had when it last left the queue */
    int64_t fruitless;      /* attempts since it last gained one */
} shard_state;

typedef struct watch {
    const ug_submission *s;
    ug_campaign campaign;
    shard_state *shards; /* as the campaign's paths */
    int64_t count;
    char *waits_for;  /* Slurm's reason for a task that is not running */
    char *first_loss; /* why the first shard was given up */
    char *status;     /* the last that was told */
} watch;

static bool interrupted(const watch *w)
{
    return w->s->stop && *w->s->stop;
}

static int64_t count_at(const watch *w, shard_stage stage)
{
    int64_t count = 0;
    for (int64_t i = 0; i < w->count; i++)
        count += w->shards[i].stage == stage;
    return count;
}

static void note_task(watch *w, const ug_slurm_task *task)
{
    for (int64_t a = 0; a < w->campaign.num_arrays; a++) {
        if (strcmp(task->name, w->campaign.arrays[a].name) != 0 || task->index < 0 || task->index >= w->s->num_shards)
            continue;
        shard_state *shard = &w->shards[a * w->s->num_shards + task->index];
        const bool running = strcmp(task->state, "RUNNING") == 0;
        shard->in_queue = true;
        shard->running |= running;
        if (!running && !w->waits_for)
            w->waits_for = ug_copy(*task->reason && strcmp(task->reason, "None") != 0 ? task->reason : task->state);
    }
}

static bool look(watch *w, ug_error *error)
{
    ug_slurm_task *tasks = NULL;
    int64_t count = 0;
    if (!ug_slurm_list(w->campaign.names, &tasks, &count, error))
        return false;
    free(w->waits_for);
    w->waits_for = NULL;
    for (int64_t i = 0; i < w->count; i++)
        w->shards[i].in_queue = w->shards[i].running = false;
    for (int64_t i = 0; i < count; i++)
        if (!tasks[i].over)
            note_task(w, &tasks[i]);
    free(tasks);
    return true;
}

/* Decides what becomes of a shard that is not in the queue. One that gains results is never given up, so a shard may
 * take longer than a partition's time limit. */
static void examine(watch *w, int64_t i)
{
    shard_state *shard = &w->shards[i];
    const ug_job_array *array = &w->campaign.arrays[i / w->s->num_shards];
    const long long index = i % w->s->num_shards;
    const bool was_queued = shard->stage == QUEUED;
    ug_records records;
    ug_error error;
    const bool read = ug_piece_read(w->campaign.paths.items[i], &records, &error);
    shard->fruitless = records.num_results > shard->results ? 0 : shard->fruitless + was_queued;
    shard->results = UG_MAX(shard->results, records.num_results);
    shard->stage = ug_piece_is_complete(&records) ? DONE : shard->fruitless > w->s->retries ? GIVEN_UP : DUE;
    ug_records_free(&records);
    if (was_queued && shard->stage != DONE)
        fprintf(w->s->news, "Shard %lld on %s ended unfinished, with %lld result%s; %s.\n", index,
                array->words.items[0], (long long)shard->results, ug_plural(shard->results),
                shard->stage == DUE ? "it goes on from there" : "it is given up");
    if (shard->stage == GIVEN_UP && !w->first_loss)
        w->first_loss = read ? ug_campaign_last_words(array, index) : ug_copy(error.message);
}

/* A new string, or NULL if there are none. */
static char *shards_at(const watch *w, int64_t array, shard_stage stage)
{
    const shard_state *shards = &w->shards[array * w->s->num_shards];
    char *list = NULL;
    for (int64_t first = 0, end = 0; first < w->s->num_shards; first = ++end) {
        while (end < w->s->num_shards && shards[end].stage == stage)
            end++;
        ug_append_range(&list, first, end - 1);
    }
    return list;
}

static bool asks_for_gpus(const ug_names *arguments)
{
    for (int64_t i = 0; i < arguments->count; i++)
        if (ug_glob("--gpus*", arguments->items[i]) || ug_glob("-G*", arguments->items[i]) ||
            ug_glob("--gres=*", arguments->items[i]) || ug_glob("--gres", arguments->items[i]))
            return true;
    return false;
}

/* Of two settings sbatch takes the later. So the user's come after our defaults, and before what we depend on. */
static ug_names sbatch_arguments(const watch *w, const ug_job_array *array, const char *indices)
{
    ug_names words = {0};
    if (w->s->cpus > 0)
        *UG_PUSH(words.items, words.count) = ug_format("--cpus-per-task=%d", w->s->cpus);
    for (int64_t i = 0; i < w->s->sbatch->count; i++)
        ug_names_add(&words, w->s->sbatch->items[i]);
    for (int64_t i = 1; i < array->words.count; i++)
        ug_names_add(&words, array->words.items[i]);
    if (w->s->needs_gpu && !asks_for_gpus(&words))
        ug_names_add(&words, "--gres=gpu:1");
    char *log = ug_copy("--output=");
    for (const char *letter = array->folder; *letter; letter++)
        ug_append(&log, "", *letter == '%' ? "%%%c" : "%c", *letter);
    ug_append(&log, "", "/%%a.log");
    *UG_PUSH(words.items, words.count) = log;
    *UG_PUSH(words.items, words.count) = ug_format("--partition=%s", array->words.items[0]);
    *UG_PUSH(words.items, words.count) = ug_format("--job-name=%s", array->name);
    *UG_PUSH(words.items, words.count) = ug_format("--array=%s", indices);
    ug_names_add(&words, "--open-mode=append");
    ug_names_add(&words, w->campaign.script);
    ug_names_add(&words, array->folder);
    return words;
}

static bool submit_due(watch *w, int64_t a, ug_error *error)
{
    const ug_job_array *array = &w->campaign.arrays[a];
    char *indices = shards_at(w, a, DUE);
    if (!indices)
        return true;
    ug_names arguments = sbatch_arguments(w, array, indices);
    char *job = ug_slurm_submit(&arguments, error);
    const bool ok = job || ug_fail(error, "on %s: %s", array->words.items[0], error->message);
    if (ok)
        fprintf(w->s->news, "Job %s on %s has the shards %s of %lld.\n", job, array->words.items[0], indices,
                (long long)w->s->num_shards);
    for (int64_t i = a * w->s->num_shards; ok && i < (a + 1) * w->s->num_shards; i++)
        w->shards[i].stage = w->shards[i].stage == DUE ? QUEUED : w->shards[i].stage;
    ug_names_free(&arguments);
    free(indices);
    free(job);
    return ok;
}

/* Takes over `line`, and prints it unless it is the last again. */
static void tell(watch *w, char *line)
{
    if (!ug_same_text(line, w->status))
        fprintf(w->s->news, "%s\n", line);
    free(w->status);
    w->status = line;
}

static void tell_status(watch *w)
{
    long long running = 0;
    for (int64_t i = 0; i < w->count; i++)
        running += w->shards[i].running;
    char *line =
        ug_format("%lld of %lld shards done, %lld running", (long long)count_at(w, DONE), (long long)w->count, running);
    if (w->waits_for)
        ug_append(&line, ", ", "others waiting (%s)", w->waits_for);
    tell(w, line);
}

/* A shard that sbatch took in spite of an error turns up in the queue, and is not sent twice. */
static bool take_turn(watch *w, ug_error *error)
{
    if (!look(w, error))
        return false;
    for (int64_t i = 0; i < w->count; i++) {
        shard_state *shard = &w->shards[i];
        if (shard->in_queue)
            shard->stage = QUEUED;
        else if (shard->stage == UNSEEN || shard->stage == QUEUED)
            examine(w, i);
    }
    for (int64_t a = 0; a < w->campaign.num_arrays; a++)
        if (!submit_due(w, a, error))
            return false;
    tell_status(w);
    return true;
}

static void pause_for(const watch *w, double seconds)
{
    for (const double end = ug_seconds() + seconds; ug_seconds() < end && !interrupted(w);)
        usleep(50000);
}

/* Gives whether all jobs have ended. */
static bool cancel_all(watch *w)
{
    ug_error error;
    bool ok = true, busy = true;
    for (int64_t a = 0; ok && a < w->campaign.num_arrays; a++)
        ok = ug_slurm_cancel(w->campaign.arrays[a].name, &error);
    for (const double end = ug_seconds() + DRAIN_SECONDS; ok && busy && ug_seconds() < end;) {
        ok = look(w, &error);
        busy = false;
        for (int64_t i = 0; i < w->count; i++)
            busy |= w->shards[i].in_queue;
        if (ok && busy)
            sleep(1);
    }
    if (!ok)
        fprintf(w->s->news, "Jobs may still be running: %s\n", error.message);
    return ok && !busy;
}

static bool follow(watch *w, ug_error *error)
{
    const double start = ug_seconds();
    for (double last_answer = start; count_at(w, DONE) + count_at(w, GIVEN_UP) < w->count;) {
        pause_for(w, UG_MIN(UG_MAX((ug_seconds() - start) / 10, LEAST_PAUSE_SECONDS), MOST_PAUSE_SECONDS));
        if (interrupted(w))
            break;
        if (take_turn(w, error))
            last_answer = ug_seconds();
        else if (ug_seconds() - last_answer > OUTAGE_SECONDS)
            return ug_fail(error, "%s\nThe jobs were left as they are, and --resume goes on.", error->message);
        else
            tell(w, ug_format("%s; trying again", error->message));
    }
    return true;
}

static bool fail_given_up(const watch *w, ug_error *error)
{
    char *text = NULL;
    for (int64_t a = 0; a < w->campaign.num_arrays; a++) {
        char *indices = shards_at(w, a, GIVEN_UP);
        if (indices)
            ug_append(&text, "; ", "%s on %s", indices, w->campaign.arrays[a].words.items[0]);
        free(indices);
    }
    ug_fail(error, "gave up on the shards %s, which --resume tries again. %s", text, w->first_loss);
    free(text);
    return false;
}

static bool gather(watch *w, ug_journal *journal, ug_records *records, ug_error *error)
{
    const bool whole = count_at(w, DONE) == w->count, stopped = !whole && interrupted(w);
    if (stopped && !cancel_all(w))
        return ug_fail(error, "interrupted; --resume goes on");
    ug_merge_notes notes;
    bool ok = ug_pieces_merge(&w->campaign.paths, records, &notes, error) &&
              (records->num_results == 0 || ug_journal_commit(journal, records, error));
    if (ok && stopped)
        ok = ug_fail(error, "interrupted after %lld results, and the jobs are cancelled; --resume goes on",
                     (long long)records->num_results);
    if (ok && !whole)
        ok = fail_given_up(w, error);
    if (ok && notes.gaps)
        ok = ug_fail(error, "%s\nEvery shard ended, so a partition has several models of device, or the suite changed.",
                     notes.gaps);
    free(notes.gaps);
    return ok && ug_campaign_mark_merged(&w->campaign, error);
}

/* If the first round is refused, as for a partition that does not exist, nothing that it sent stays in the queue. */
static bool see_through(watch *w, ug_journal *journal, ug_records *records, ug_error *error)
{
    w->count = w->campaign.paths.count;
    w->shards = ug_alloc((size_t)w->count, sizeof *w->shards);
    if (take_turn(w, error))
        return follow(w, error) && gather(w, journal, records, error);
    if (!w->s->resume || interrupted(w))
        cancel_all(w);
    return false;
}

bool ug_submit(const ug_submission *submission, ug_records *records, ug_error *error)
{
    watch w = {submission};
    *records = (ug_records){0};
    ug_journal *journal = ug_journal_open(submission->output, NULL, error); /* for its lock */
    const bool ok =
        journal && ug_campaign_open(&w.campaign, submission, error) && see_through(&w, journal, records, error);
    ug_journal_close(journal);
    ug_campaign_close(&w.campaign);
    free(w.shards);
    free(w.waits_for);
    free(w.first_loss);
    free(w.status);
    return ok;
}
