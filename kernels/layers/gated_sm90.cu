/* swiglu and geglu for Hopper. They only stream, and with one pack a thread and plain accesses they do so at the rate
 * of a copy. Hints to evict early make that slower. */
#include "layers/geglu.h"
#include "layers/swiglu.h"
#include "simt/sm90.h"

static const simt::Registration tuned[] = {layers::swiglu_kernel<1>("sm90", simt::sm90::archs),
                                           layers::geglu_kernel<1>("sm90", simt::sm90::archs)};
