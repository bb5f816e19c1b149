/* The quantizers with Hopper's FP8 casts. */
#include "quantizers/family.h"
#include "quantizers/hardware_casts.h"

static const quantizers::Family<quantizers::HopperCasts> tuned("sm90");
