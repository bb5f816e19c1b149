/* add. Both gradients are d_y itself, so the backward has nothing to do. */
#include "glue/packs.h"

namespace glue
{
namespace
{

template <class T>
void add(Call &call)
{
    const Matrix<T> a = call.matrix<T>("a"), b = call.matrix<T>("b"), y = call.matrix<T>("y");
    for_packs(call, y, [=] SIMT_LAMBDA(int64_t row_idx, int col) {
        y.row(row_idx).store(col, a.row(row_idx).load(col) + b.row(row_idx).load(col));
    });
}

void forward(Call &call)
{
    call.dispatch("a", [&](auto zero) { add<decltype(zero)>(call); });
}

const Registration portable({
    .op = "add",
    .name = "portable",
    .in_place = "d_a=d_y",
    .forward = entry<forward>,
    .backward = [](ug_call *) { return UG_OK; },
    .views = "d_b=d_a",
});

} // namespace
} // namespace glue
