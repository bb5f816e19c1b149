/* swiglu for Hopper. The op only streams, and with one pack a thread and plain accesses it does so at the rate of a
 * copy. Hints to evict early make it slower. */
#include "layers/swiglu.h"
#include "simt/sm90.h"

static const simt::Registration tuned{layers::swiglu_kernel<1>("sm90", simt::sm90::archs)};
