/* Packed batches. Sequences lie end to end in a batch of 1, and cu_seqlens holds where each starts and then their total
 * length. A case without cu_seqlens is dense: each batch entry is one sequence. */
#ifndef REFERENCES_SEQUENCES_H
#define REFERENCES_SEQUENCES_H

#include <ulpgate/reference.h>

enum { EVEN_LENGTHS, UNEVEN_LENGTHS, TINY_LENGTHS, LENGTHS_AT_TILES };
extern const char *const sequence_lengths[];

/* An op lists these params in this order; the functions below take the index of the first. Its cu_seqlens is an input
 * of UG_I32 with the shape "boundaries", and it lists the links too. */
// clang-format off
#define SEQUENCE_PARAMS                                                                                                \
    {"sequences", UG_INT, 0, "how many are packed end to end; 0 is a dense batch, with no cu_seqlens"},                \
    {"lengths", UG_CHOICE, UNEVEN_LENGTHS,                                                                             \
     "of generated sequences: equal; seeded; 1, 0, 2, 3, ... and one long; ending on and beside powers of two",        \
     sequence_lengths}
#define SEQUENCE_LINKS {"sequences", "cu_seqlens", UG_SETS_PRESENCE}, {"lengths", "cu_seqlens", UG_SETS_CONTENTS}
// clang-format on

/* For `extent`: the axis "boundaries". */
int64_t num_boundaries(const ug_case *c, int sequences_param);

/* For `infer`: counts the sequences of a saved cu_seqlens, unless the user has. */
void infer_sequences(ug_case *c, int sequences_param, const ug_tensor *saved, const bool *stated);

/* For `check_params` and `check_inputs`. */
bool check_packing(const ug_case *c, int sequences_param, int64_t batch, int64_t seq, ug_error *error);
bool check_boundaries(const ug_tensor *cu_seqlens, int64_t seq, ug_error *error);

/* For every pattern. It does nothing in a dense case. */
void fill_boundaries(ug_inputs *in, const ug_case *c, int sequences_param, int tensor, int64_t seq);

/* The tokens of a sequence, which may be none; and of the one that holds a token. In a dense case, all of seq. */
ug_span sequence_number(const ug_tensor *cu_seqlens, int64_t seq, int64_t index);
ug_span sequence_around(const ug_tensor *cu_seqlens, int64_t seq, int64_t token);

#endif
