/* All that a portable kernel includes. One source then builds for a GPU and for the host's emulator. */
#pragma once

#include "simt/call.h"
#include "simt/numbers.h"
#include "simt/span.h"
#include "simt/team.h"
