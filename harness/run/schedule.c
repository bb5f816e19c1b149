/* One step is the forwards in order, the backwards in reverse, and an update for each weight. A lease lives from the
 * first action that uses it to the last. A kernel does not say what its backward reads, so that uses all of its layer's
 * tensors. */
#include "run/schedule.h"

#include "run/lineup.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { UNUSED = -2, ALIGNMENT = 64 };

typedef struct note {
    int readers;        /* of an activation, all; of a gradient, those that are still to come */
    int64_t stands_for; /* of a copy that is the harness's own: what counts for as long as it lives */
} note;

typedef struct planner {
    ug_schedule *s;
    const ug_catalog *catalog;
    const ug_schedule_options *options;
    const ug_model *model;
    note *notes;                 /* by lease */
    int64_t *values, *gradients; /* the leases that hold them, by tensor of the model */
    int64_t *sites;              /* by layer: its latest forward */
} planner;

static int64_t reserve(int64_t *end, int64_t bytes)
{
    const int64_t start = *end;
    *end += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return start;
}

static int64_t add_lease(planner *p, ug_tensor shape, bool counted)
{
    const int64_t lease = p->s->program.num_leases;
    p->notes = ug_grow(p->notes, lease, sizeof *p->notes);
    p->notes[lease] = (note){0, UG_NOWHERE};
    *UG_PUSH(p->s->leases, p->s->program.num_leases) = (ug_lease){shape, UNUSED, UNUSED, UG_NOWHERE, 0, counted};
    return lease;
}

static int64_t add_lasting(planner *p, ug_tensor shape)
{
    const int64_t lease = add_lease(p, shape, false);
    p->s->leases[lease].first = p->s->leases[lease].last = UG_NOWHERE;
    p->s->lasting_bytes += ug_tensor_bytes(&shape);
    return lease;
}

static void give_start(planner *p, ug_start start, bool each_step)
{
    ug_lease *lease = &p->s->leases[start.lease];
    const int64_t bytes = ug_tensor_bytes(&lease->shape);
    lease->source = reserve(&p->s->input_bytes, each_step ? bytes * p->model->steps : bytes);
    lease->step_bytes = each_step ? bytes : 0;
    *UG_PUSH(p->s->starts, p->s->num_starts) = start;
}

/* By the action that comes next. */
static void use(planner *p, int64_t lease)
{
    for (; lease != UG_NOWHERE && p->s->leases[lease].first != UG_NOWHERE; lease = p->notes[lease].stands_for) {
        ug_lease *l = &p->s->leases[lease];
        l->last = p->s->program.num_actions;
        l->first = l->first == UNUSED ? l->last : l->first;
    }
}

static void add_move(planner *p, enum ug_action_kind kind, int64_t to, int64_t from, bool counted)
{
    use(p, to);
    use(p, from);
    *UG_PUSH(p->s->actions, p->s->program.num_actions) = (ug_action){kind, UG_NOWHERE, to, from, counted};
}

/* It uses the tensors that are bound so far. */
static void add_pass(planner *p, enum ug_action_kind kind, int64_t site)
{
    for (int t = 0; t < UG_MAX_TENSORS; t++)
        use(p, p->s->sites[site].leases[t]);
    *UG_PUSH(p->s->actions, p->s->program.num_actions) = (ug_action){kind, site, UG_NOWHERE, UG_NOWHERE};
}

/* For a kernel to overwrite. Unless another needs the original, no training loop would make this copy. */
static int64_t add_copy(planner *p, int64_t original, bool needed)
{
    const int64_t copy = add_lease(p, p->s->leases[original].shape, needed);
    p->notes[copy].stands_for = needed ? UG_NOWHERE : original;
    add_move(p, UG_COPY, copy, original, needed);
    return copy;
}

static int64_t add_site(planner *p, ug_post post, bool forward_only)
{
    const int64_t index = p->s->program.num_sites;
    post.entry = ug_variant_kernel(p->catalog, p->options->variant, post.c.op);
    post.redone_by = UG_NOWHERE;
    ug_site *site = UG_PUSH(p->s->sites, p->s->program.num_sites);
    *site = (ug_site){ug_job_for(&post.c, post.entry), .forward_only = forward_only};
    site->job.method = p->options->method;
    site->job.seed = p->options->seed;
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        ug_job_tensor *tensor = &site->job.tensors[t];
        site->leases[t] = UG_NOWHERE;
        if (t < site->job.num_tensors && !(forward_only && tensor->role == UG_GRADIENT))
            tensor->offset = reserve(&post.snapshot_bytes, ug_tensor_bytes(&tensor->shape));
    }
    p->s->posts = ug_grow(p->s->posts, index, sizeof post);
    p->s->posts[index] = post;
    return index;
}

static bool has_role(const ug_site *site, int t, ug_role role)
{
    return t < site->job.num_tensors && site->job.tensors[t].role == role && !site->job.tensors[t].absent;
}

/* Gives new leases to the tensors of a role, or else those of their homes. */
static void bind_new(planner *p, ug_site *site, ug_role role, bool counted)
{
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        if (!has_role(site, t, role))
            continue;
        const int home = site->job.tensors[t].home;
        if (site->leases[home] == UG_NOWHERE)
            site->leases[home] = add_lease(p, site->job.tensors[home].shape, counted);
        site->leases[t] = site->leases[home];
    }
}

/* The backward's tensors must exist even if it never runs. */
static void add_lone_forward(planner *p, int64_t index, bool outputs_count)
{
    ug_site *site = &p->s->sites[index];
    bind_new(p, site, UG_OUTPUT, outputs_count);
    bind_new(p, site, UG_UPSTREAM, false);
    bind_new(p, site, UG_GRADIENT, false);
    add_pass(p, UG_FORWARD, index);
}

/* The site is about to read these gradients, indexed like its tensors. */
static void consume(planner *p, ug_site *site, const int64_t *leases)
{
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        const bool shared = leases[t] != UG_NOWHERE && p->notes[leases[t]].readers > 1;
        if (leases[t] != UG_NOWHERE)
            site->leases[t] = shared && site->job.tensors[t].overwritten ? add_copy(p, leases[t], true) : leases[t];
    }
    for (int t = 0; t < UG_MAX_TENSORS; t++)
        if (leases[t] != UG_NOWHERE)
            p->notes[leases[t]].readers--;
}

static void clear(int64_t *leases, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        leases[i] = UG_NOWHERE;
}

static int64_t count_posts(const planner *p, const ug_post *like)
{
    int64_t count = 0;
    for (const ug_post *post = p->s->posts; post < p->s->posts + p->s->program.num_sites; post++)
        count += post->kind == like->kind && post->c.op == like->c.op && post->redone_by == UG_NOWHERE;
    return count;
}

static int64_t add_sum(planner *p, int64_t tensor, int64_t first, int64_t second)
{
    ug_post post = {.kind = UG_SUM_POST};
    ug_error error;
    const ug_tensor shape = ug_model_shape(p->model, tensor, p->options->dtype);
    ug_sum_case(p->model, &shape, &post.c, &error); /* the suite has checked it */
    post.turn = count_posts(p, &post);
    post.name = ug_format("sum%lld(%s)", (long long)post.turn + 1, p->model->tensors[tensor].name);
    const int64_t site = add_site(p, post, true);
    int64_t terms[UG_MAX_TENSORS];
    clear(terms, UG_MAX_TENSORS);
    terms[ug_nth_tensor(post.c.op, UG_INPUT, 0)] = first;
    terms[ug_nth_tensor(post.c.op, UG_INPUT, 1)] = second;
    consume(p, &p->s->sites[site], terms);
    add_lone_forward(p, site, true);
    const int64_t sum = p->s->sites[site].leases[ug_nth_tensor(post.c.op, UG_OUTPUT, 0)];
    p->notes[sum].readers++;
    return sum;
}

/* The model's tensor X, for a layer's d_X. */
static int64_t subject_of(const ug_layer *layer, int t)
{
    const int place = ug_tensor_named(layer->c.op, "", layer->c.op->tensors[t].name + strlen("d_"));
    return place < 0 ? UG_NOWHERE : layer->tensors[place];
}

/* An output that nothing reads has a gradient of zeros. */
static int64_t upstream_of(planner *p, int64_t tensor, ug_tensor shape)
{
    if (tensor != UG_NOWHERE && p->gradients[tensor] != UG_NOWHERE)
        return p->gradients[tensor];
    const int64_t lease = add_lease(p, shape, true);
    if (tensor == p->model->loss)
        give_start(p, (ug_start){lease, UG_NOWHERE}, false);
    add_move(p, UG_LOAD, lease, UG_NOWHERE, false);
    p->notes[lease].readers++;
    return lease;
}

static void bind_backward(planner *p, int64_t layer)
{
    ug_site *site = &p->s->sites[p->sites[layer]];
    int64_t upstream[UG_MAX_TENSORS];
    for (int t = 0; t < UG_MAX_TENSORS; t++)
        upstream[t] = has_role(site, t, UG_UPSTREAM)
                          ? upstream_of(p, subject_of(&p->model->layers[layer], t), site->job.tensors[t].shape)
                          : UG_NOWHERE;
    consume(p, site, upstream);
    bind_new(p, site, UG_GRADIENT, true);
}

static void pass_gradients_on(planner *p, int64_t layer)
{
    const ug_site site = p->s->sites[p->sites[layer]]; /* a copy, since sums add to the list */
    int64_t subjects[UG_MAX_TENSORS];
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        subjects[t] = has_role(&site, t, UG_GRADIENT) ? subject_of(&p->model->layers[layer], t) : UG_NOWHERE;
        if (subjects[t] != UG_NOWHERE && p->model->tensors[subjects[t]].kind == UG_DATA)
            subjects[t] = UG_NOWHERE;
        if (subjects[t] != UG_NOWHERE)
            p->notes[site.leases[t]].readers++;
    }
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        if (subjects[t] == UG_NOWHERE)
            continue;
        const int64_t earlier = p->gradients[subjects[t]];
        p->gradients[subjects[t]] =
            earlier == UG_NOWHERE ? site.leases[t] : add_sum(p, subjects[t], earlier, site.leases[t]);
    }
}

static void bind_inputs(planner *p, int64_t layer, bool redone_later)
{
    ug_site *site = &p->s->sites[p->sites[layer]];
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        if (!has_role(site, t, UG_INPUT))
            continue;
        const int64_t index = p->model->layers[layer].tensors[t], lease = p->values[index];
        const ug_model_tensor *tensor = &p->model->tensors[index];
        const bool needed = tensor->kind == UG_WEIGHT || p->notes[lease].readers > 1 ||
                            (redone_later && tensor->layer < ug_block_start(p->model, layer));
        site->leases[t] = site->job.tensors[t].overwritten ? add_copy(p, lease, needed) : lease;
    }
}

/* A loss in C may make its gradients in the forward. One with its own memory makes them there. */
static bool binds_early(const planner *p, int64_t layer)
{
    const ug_kernel_info *info = p->s->posts[p->sites[layer]].entry->info;
    return layer == p->model->num_layers - 1 && (info->fused || !(info->flags & UG_OWN_MEMORY));
}

static void add_forward(planner *p, int64_t index, bool redone_later)
{
    const ug_layer *layer = &p->model->layers[index];
    ug_post post = {ug_format("%s%s", layer->name, redone_later ? "(unsaved)" : ""),
                    ug_layer_case(layer, p->options->dtype)};
    for (const ug_layer *earlier = p->model->layers; earlier < layer; earlier++)
        post.turn += earlier->c.op == layer->c.op;
    const int64_t site = add_site(p, post, redone_later || ug_nth_tensor(layer->c.op, UG_GRADIENT, 0) < 0);
    if (p->sites[index] != UG_NOWHERE)
        p->s->posts[p->sites[index]].redone_by = site;
    p->sites[index] = site;

    bind_inputs(p, index, redone_later);
    if (p->s->sites[site].forward_only) {
        add_lone_forward(p, site, true);
    } else {
        if (binds_early(p, index))
            bind_backward(p, index);
        bind_new(p, &p->s->sites[site], UG_OUTPUT, true);
        add_pass(p, UG_FORWARD, site);
    }
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        if (has_role(&p->s->sites[site], t, UG_OUTPUT)) {
            p->values[layer->tensors[t]] = p->s->sites[site].leases[t];
            p->notes[p->values[layer->tensors[t]]].readers += p->model->tensors[layer->tensors[t]].readers;
        }
    }
}

/* The last block would be redone at once, for nothing. */
static bool is_recomputed(const planner *p, int64_t layer)
{
    const int64_t start = ug_block_start(p->model, layer);
    return p->options->variant->recompute && start >= 0 && start != ug_block_start(p->model, p->model->num_layers - 1);
}

static void add_backward(planner *p, int64_t layer)
{
    const int64_t start = ug_block_start(p->model, layer);
    if (is_recomputed(p, layer) && ug_block_start(p->model, layer + 1) != start)
        for (int64_t i = start; i <= layer; i++)
            add_forward(p, i, false);
    const int64_t site = p->sites[layer];
    if (p->s->sites[site].forward_only)
        return;
    if (!binds_early(p, layer))
        bind_backward(p, layer);
    if (!p->s->posts[site].entry->info->fused)
        add_pass(p, UG_BACKWARD, site);
    pass_gradients_on(p, layer);
}

static void bind_state(planner *p, ug_site *site, int64_t weight)
{
    int64_t gradient[UG_MAX_TENSORS];
    clear(gradient, UG_MAX_TENSORS);
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        const ug_job_tensor *tensor = &site->job.tensors[t];
        if (!has_role(site, t, UG_INPUT))
            continue;
        if (strcmp(tensor->name, "grad") == 0)
            gradient[t] = p->gradients[weight];
        else
            site->leases[t] = strcmp(tensor->name, "param") == 0 ? p->values[weight] : add_lasting(p, tensor->shape);
        if (strcmp(tensor->name, "master") == 0)
            give_start(p, (ug_start){site->leases[t], weight, true}, false);
    }
    consume(p, site, gradient);
}

/* State that is not updated in place is copied back. A training loop would swap pointers, so that does not count. */
static void add_update(planner *p, int64_t weight)
{
    ug_post post = {ug_copy(p->model->tensors[weight].name), .kind = UG_UPDATE_POST};
    ug_error error;
    const ug_tensor shape = ug_model_shape(p->model, weight, p->options->dtype);
    ug_update_case(p->model, &shape, &post.c, &error); /* the suite has checked it */
    post.turn = count_posts(p, &post);
    const int64_t index = add_site(p, post, true);
    ug_site *site = &p->s->sites[index];
    for (int i = 0; i < UG_MAX_PARAMS; i++) {
        site->scheduled[i] = p->model->scheduled[i];
        site->job.params[i].at_default &= !site->scheduled[i];
    }
    bind_state(p, site, weight);
    add_lone_forward(p, index, !(p->s->posts[index].entry->info->flags & UG_OWN_MEMORY));
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        const int next =
            has_role(site, t, UG_INPUT) ? ug_tensor_named(post.c.op, "new_", site->job.tensors[t].name) : -1;
        if (next >= 0 && site->leases[next] != site->leases[t])
            add_move(p, UG_COPY, site->leases[t], site->leases[next], false);
    }
}

static void add_sources(planner *p)
{
    for (int64_t i = 0; i < p->model->num_tensors; i++) {
        const ug_model_tensor *tensor = &p->model->tensors[i];
        if (tensor->kind == UG_ACTIVATION || tensor->readers == 0)
            continue;
        p->values[i] = add_lasting(p, ug_model_shape(p->model, i, p->options->dtype));
        p->notes[p->values[i]].readers = tensor->readers;
        give_start(p, (ug_start){p->values[i], i}, tensor->kind == UG_DATA);
        if (tensor->kind == UG_DATA)
            add_move(p, UG_LOAD, p->values[i], UG_NOWHERE, false);
    }
}

static bool is_trained(const planner *p, int64_t tensor)
{
    return p->model->tensors[tensor].kind == UG_WEIGHT && p->gradients[tensor] != UG_NOWHERE;
}

static void add_step(planner *p)
{
    const ug_model *model = p->model;
    add_sources(p);
    for (int64_t i = 0; i < model->num_layers; i++)
        add_forward(p, i, is_recomputed(p, i));
    assert(p->s->leases && p->s->sites); /* a model has a layer */
    add_move(p, UG_READ_LOSS, UG_NOWHERE, p->values[model->loss], false);
    for (int64_t i = model->num_layers - 1; i >= 0; i--)
        add_backward(p, i);
    for (int64_t i = 0; i < model->num_tensors && p->options->judged; i++) {
        if (is_trained(p, i)) {
            add_move(p, UG_READ_GRADIENT, UG_NOWHERE, p->gradients[i], false);
            ug_names_add(&p->s->gradients, model->tensors[i].name);
        }
    }
    for (int64_t i = 0; i < model->num_tensors; i++)
        if (is_trained(p, i))
            add_update(p, i);
}

/* If not every layer is, then of each op the first, the middle and the last, one at each audit. */
static bool is_judged(const planner *p, const ug_post *post, int audit)
{
    if (!p->options->judged || (p->options->briefly && audit != UG_NUM_AUDITS / 2))
        return false;
    return p->options->training->every_layer || post->turn == audit * (count_posts(p, post) - 1) / (UG_NUM_AUDITS - 1);
}

static void lay_out_files(planner *p)
{
    ug_schedule *s = p->s;
    const int64_t steps = p->model->steps;
    s->program.num_gradients = s->gradients.count;
    s->program.schedule = reserve(&s->input_bytes, steps * (int64_t)sizeof *p->model->schedule);
    const int64_t step_bytes = (int64_t)sizeof(ug_step_log) + s->gradients.count * (int64_t)sizeof(ug_gradient_log);
    reserve(&s->output_bytes, (int64_t)sizeof(ug_logbook) + steps * step_bytes);
    for (int64_t i = 0; i < s->program.num_sites; i++)
        for (int audit = 0; audit < UG_NUM_AUDITS; audit++)
            s->sites[i].snapshots[audit] =
                is_judged(p, &s->posts[i], audit) ? reserve(&s->output_bytes, s->posts[i].snapshot_bytes) : UG_NOWHERE;
}

static int64_t *new_places(int64_t count)
{
    int64_t *places = ug_alloc((size_t)count, sizeof *places);
    clear(places, count);
    return places;
}

bool ug_schedule_make(ug_schedule *schedule, const ug_catalog *catalog, const ug_schedule_options *options,
                      ug_error *why_not)
{
    const ug_model *model = &options->training->model;
    *schedule = (ug_schedule){
        {.num_steps = model->steps, .audits = {1, (model->steps + 1) / 2, model->steps}, .method = options->method}};
    if (!ug_check_lineup(catalog, options->variant, model, why_not))
        return false;
    planner p = {schedule, catalog, options, model, ug_grow(NULL, 0, sizeof(note))};
    p.values = new_places(model->num_tensors);
    p.gradients = new_places(model->num_tensors);
    p.sites = new_places(model->num_layers);
    add_step(&p);
    lay_out_files(&p);
    free(p.notes);
    free(p.values);
    free(p.gradients);
    free(p.sites);
    for (const ug_post *post = schedule->posts; post < schedule->posts + schedule->program.num_sites; post++)
        if (ug_terms_unfit(post->entry->terms, &post->c))
            return ug_fail(why_not, "%s: %s", post->name, ug_terms_unfit(post->entry->terms, &post->c));
    return true;
}

void ug_schedule_free(ug_schedule *schedule)
{
    for (int64_t i = 0; i < schedule->program.num_sites; i++)
        free(schedule->posts[i].name);
    free(schedule->leases);
    free(schedule->sites);
    free(schedule->actions);
    free(schedule->posts);
    free(schedule->starts);
    ug_names_free(&schedule->gradients);
}
