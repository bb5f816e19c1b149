/* The portable swiglu and geglu. Two packs a thread keep memory busy on GPUs that hold fewer threads. */
#include "layers/geglu.h"
#include "layers/swiglu.h"

static const simt::Registration portable[] = {layers::swiglu_kernel<2>("portable", nullptr),
                                              layers::geglu_kernel<2>("portable", nullptr)};
