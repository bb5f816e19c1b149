/* ug_computed: a matrix whose strips come from the reference's own C. */
#include "oracle/ref.h"

#include <ulpgate/products.h>

static void read_source(const ug_node *node, ug_place at, const ug_strip *out)
{
    const ug_source *source = node->data;
    source->read(source->context, at.row, at.col, at.count, out->value);
    ug_strip_adopt(out, at.count);
}

ug_val ug_computed(ug_ref *r, ug_source source)
{
    if (source.rows < 1 || source.cols < 1 || !source.read)
        return ug_mistake(r, "a computed matrix needs rows, columns and a function to read them");
    ug_source *kept = ug_arena_take(&r->arena, sizeof *kept);
    *kept = source;
    if (source.context_bytes > 0)
        kept->context = memcpy(ug_arena_take(&r->arena, source.context_bytes), source.context, source.context_bytes);
    const ug_node plan = {.rows = source.rows, .cols = source.cols, .read = read_source, .data = kept};
    return ug_node_readable(r, plan, false, false);
}
