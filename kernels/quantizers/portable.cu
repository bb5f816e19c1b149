/* The quantizers with software casts, for any GPU and the host. */
#include "quantizers/family.h"

static const quantizers::Family<quantizers::SoftwareCasts> portable("portable");
