/* Lua in, cases out. */
#ifndef UG_SUITE_SUITE_H
#define UG_SUITE_SUITE_H

#include "suite/training.h"

/* One case, as one sweep asked for it. Sweeps may repeat a case. */
typedef struct ug_suite_case {
    ug_case c;        /* checked, and its pattern fits; the suite owns `file` */
    ug_names kernels; /* names or globs; empty: every kernel loaded */
    ug_names archs;   /* empty: any */
    bool timed;
} ug_suite_case;

/* On every case of the op that they both run, these kernels give the same bits. */
typedef struct ug_same_bits {
    const ug_op *op;
    ug_names kernels; /* two or more */
    ug_names outputs; /* empty: all */
} ug_same_bits;

/* Results whose id matches are expected to be wrong. */
typedef struct ug_known {
    char *glob;
    char *reason;
    char *place; /* "edges.lua:12" */
    char *twin;  /* if they are a planted fault's: the kernel without it */
} ug_known;

/* torch.testing.assert_close, for comparison, on the results whose id matches. */
typedef struct ug_tolerance {
    char *name;
    char *glob;
    char *outputs;     /* a glob too */
    double atol, rtol; /* both NaN: PyTorch's defaults */
} ug_tolerance;

typedef struct ug_suite {
    char *text;
    uint64_t configs_digest; /* of what hf_config and include gave; 0 if neither was called */
    ug_suite_case *cases;
    int64_t num_cases;
    ug_training *trainings;
    int64_t num_trainings;
    ug_same_bits *same_bits;
    int64_t num_same_bits;
    ug_known *known;
    int64_t num_known;
    ug_tolerance *tolerances;
    int64_t num_tolerances;
    ug_names *lists; /* own the kernels, archs and files that the cases share */
    int64_t num_lists;
} ug_suite;

/* The words that a suite may use. */
typedef struct ug_vocabulary {
    const ug_ops *ops;
    const ug_names *kernels; /* "OP/KERNEL", of every backend */
    const char *models_path; /* the Lua file that returns the model presets; the shipped suites lie beside it */
} ug_vocabulary;

bool ug_suite_load(ug_suite *suite, const char *path, const ug_vocabulary *words, ug_error *error);
void ug_suite_free(ug_suite *suite); /* also safe on all zeros, and after a failed load */

const char *ug_lua_version(void);

#endif
