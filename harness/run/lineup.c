#include "run/lineup.h"

#include <string.h>

static bool is_named(const ug_entry *entry, const char *name)
{
    const size_t length = strlen(entry->op->name);
    const bool with_op = strncmp(name, entry->op->name, length) == 0 && name[length] == '/';
    return strcmp(with_op ? name + length + 1 : name, entry->info->name) == 0;
}

static bool runs_here(const ug_entry *entry, const ug_device_info *device)
{
    ug_names archs = ug_names_split(entry->info->archs);
    const bool fits = archs.count == 0 || ug_names_find(&archs, device->arch) >= 0;
    ug_names_free(&archs);
    return fits && strcmp(entry->info->backend, device->backend) == 0;
}

static const ug_entry *find(const ug_catalog *catalog, const char *name, const ug_op *op)
{
    for (const ug_entry *entry = catalog->entries; entry < catalog->entries + catalog->num_entries; entry++)
        if (entry->op == op && is_named(entry, name) && runs_here(entry, &catalog->client.device))
            return entry;
    return NULL;
}

const ug_entry *ug_variant_kernel(const ug_catalog *catalog, const ug_variant *variant, const ug_op *op)
{
    const ug_entry *entry = NULL;
    for (int64_t i = 0; !entry && i < variant->kernels.count; i++)
        entry = find(catalog, variant->kernels.items[i], op);
    return entry;
}

/* The layers' ops, then the optimizer's, then the sum's; NULL after those. */
static const ug_op *op_at(const ug_model *model, int64_t i)
{
    if (i < model->num_layers)
        return model->layers[i].c.op;
    return i == model->num_layers ? model->optimizer.op : i == model->num_layers + 1 ? model->sum : NULL;
}

/* Only the loss knows its upstream gradient during the forward. */
static bool needs_upstream_early(const ug_entry *entry)
{
    const ug_tensor_spec *specs = entry->op->tensors;
    for (int t = 0; specs[t].name; t++) {
        const ug_role home = specs[entry->home[t]].role;
        if (specs[t].role == UG_OUTPUT && (home == UG_UPSTREAM || home == UG_GRADIENT))
            return true;
    }
    return entry->info->fused && ug_nth_tensor(entry->op, UG_UPSTREAM, 0) >= 0;
}

bool ug_check_lineup(const ug_catalog *catalog, const ug_variant *variant, const ug_model *model, ug_error *why_not)
{
    const char *arch = catalog->client.device.arch;
    for (int64_t k = 0; k < variant->kernels.count; k++) {
        bool serves = false;
        for (int64_t i = 0; op_at(model, i); i++)
            serves |= find(catalog, variant->kernels.items[k], op_at(model, i)) != NULL;
        if (!serves)
            return ug_fail(why_not, "no kernel %s is loaded for %s and an op of the model", variant->kernels.items[k],
                           arch);
    }
    for (int64_t i = 0; op_at(model, i); i++) {
        const ug_entry *entry = ug_variant_kernel(catalog, variant, op_at(model, i));
        if (!entry)
            return ug_fail(why_not, "none of its kernels has %s on %s", op_at(model, i)->name, arch);
        if (i < model->num_layers - 1 && needs_upstream_early(entry))
            return ug_fail(why_not, "%s/%s needs its upstream gradient in the forward, which only the loss has",
                           entry->op->name, entry->info->name);
    }
    return true;
}
