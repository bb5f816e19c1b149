/* The quantizers with Blackwell's FP8 and FP4 casts. They are compiled, and have never run. */
#include "quantizers/family.h"
#include "quantizers/hardware_casts.h"

static const quantizers::Family<quantizers::BlackwellCasts> tuned("sm100");
