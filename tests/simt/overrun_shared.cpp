/* Writes one element past a block's shared memory, which ASan must report. */
#include "emulated.h"

int main()
{
    using namespace simt;
    const auto kernel = [] {
        barrier();
        static_cast<volatile float *>(shared_memory())[thread_idx() + 1] = 0;
    };
    return int(emulate({1, 32, 32 * sizeof(float)}, 32, 0, kernel).size());
}
