/* The input patterns that the quantizers share. Each fills x and whatever other inputs the case has. */
#ifndef REFERENCES_QUANTIZER_INPUTS_H
#define REFERENCES_QUANTIZER_INPUTS_H

#include "common/blocking.h"

void fill_normal(ug_inputs *in, const ug_case *c);
void fill_spread(ug_inputs *in, const ug_case *c);
void fill_unit(ug_inputs *in, const ug_case *c);
void fill_peaks(ug_inputs *in, const ug_case *c);
void fill_ties(ug_inputs *in, const ug_case *c);
void fill_thresholds(ug_inputs *in, const ug_case *c);
void fill_all_values(ug_inputs *in, const ug_case *c);
void fill_zeros(ug_inputs *in, const ug_case *c);
void fill_tiny(ug_inputs *in, const ug_case *c);
void fill_nans(ug_inputs *in, const ug_case *c);
void fill_specials(ug_inputs *in, const ug_case *c);
void fill_noop_1(ug_inputs *in, const ug_case *c);
void fill_noop_2(ug_inputs *in, const ug_case *c);
void fill_between(ug_inputs *in, const ug_case *c);

const char *unfit_under_rht(const ug_case *c);
const char *unfit_for_all_values(const ug_case *c);
const char *unfit_without_noop(const ug_case *c);

// clang-format off
#define QUANTIZER_PATTERNS \
    {"normal", "x of deviation 1", fill_normal, true}, \
    {"spread", "blocks whose sizes range over 2^24", fill_spread, false, unfit_under_rht}, \
    {"unit", "an amax of exactly 1, which also stands in for a missing one", fill_unit, false, unfit_under_rht}, \
    {"peaks", "an amax of either sign at each place of a block; the tensor's is last, and negative", \
     fill_peaks, false, unfit_under_rht}, \
    {"ties", "at a scale of 1: every code, every midpoint between two, and its neighbours in T", \
     fill_ties, false, unfit_under_rht}, \
    {"thresholds", "amaxes at which the scale changes, and their neighbours in T", \
     fill_thresholds, false, unfit_under_rht}, \
    {"all_values", "every 16-bit pattern in order; in f32, as the high half", \
     fill_all_values, false, unfit_for_all_values}, \
    {"zeros", "+0 and -0", fill_zeros}, \
    {"tiny", "subnormals under an amax of T's least normal value", fill_tiny, false, unfit_under_rht}, \
    {"nans", "blocks of zeros, of subnormals, with a NaN, and of NaNs", fill_nans, false, unfit_under_rht}, \
    {"specials", "those, and blocks with an infinity or T's largest value", fill_specials, false, unfit_under_rht}, \
    {"noop_1", "noop holds 1, so nothing may be written", fill_noop_1, false, unfit_without_noop}, \
    {"noop_2", "noop holds 2, so the op runs", fill_noop_2, false, unfit_without_noop}
// clang-format on

#endif
