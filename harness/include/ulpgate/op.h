/* How an op is described: its signature, contracts, input patterns and floor. Its mathematics is written against
 * ulpgate/reference.h. Params, tensors and rounding points are named by their index, from enums of the op's own.
 * Every list ends with an entry whose name is NULL. */
#ifndef ULPGATE_OP_H
#define ULPGATE_OP_H

#include <ulpgate/types.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { UG_MAX_PARAMS = 24, UG_MAX_TENSORS = 24, UG_MAX_POINTS = 24, UG_NO_AXIS = -1, UG_AUTOMATIC = -1 };

typedef struct ug_op ug_op;
typedef struct ug_pattern ug_pattern;
typedef struct ug_inputs ug_inputs;
typedef struct ug_ref ug_ref;

/* How a kernel's buffers lay out rows. Under the middle two, every matrix has a pitch of its own. */
typedef enum ug_strides {
    UG_DENSE,
    UG_PADDED, /* rows start on multiples of 64 elements */
    UG_ODD,    /* rows are an odd number of elements longer than their contents */
    UG_ONE_ODD /* those of `odd_tensor` are one element longer, and the others are dense */
} ug_strides;

/* An op with params, a dtype and inputs. A plain value: it owns nothing. */
typedef struct ug_case {
    const ug_op *op;
    ug_dtype dtype;
    ug_strides strides;
    const ug_pattern *pattern;    /* NULL if the inputs are saved tensors */
    const char *file;             /* where those are saved */
    double params[UG_MAX_PARAMS]; /* a choice is its index, and a bool is 0 or 1 */
    int odd_tensor;
} ug_case;

static inline int64_t ug_int(const ug_case *c, int param)
{
    return (int64_t)c->params[param];
}

/* A float param as kernels take it: rounded to f32. */
static inline double ug_float(const ug_case *c, int param)
{
    return (double)(float)c->params[param];
}

typedef enum ug_param_kind {
    UG_DIM, /* an extent of at least 1; it has no default, and saved tensors give it by their shapes */
    UG_INT,
    UG_FLOAT,
    UG_CHOICE,
    UG_BOOL
} ug_param_kind;

typedef struct ug_param {
    const char *name;
    ug_param_kind kind;
    double fallback;
    const char *doc;
    const char *const *choices; /* ends with NULL */
} ug_param;

typedef enum ug_role {
    UG_INPUT,
    UG_UPSTREAM, /* an input that only the backward reads: d_X, for an output X */
    UG_OUTPUT,
    UG_GRADIENT /* an output of the backward: d_X, for an input X */
} ug_role;

typedef struct ug_tensor_spec {
    const char *name;
    ug_role role;
    ug_dtype dtype;
    const char *shape;   /* "rows vocab": each axis is a param, or a name that the op's `extent` knows */
    bool ones_if_absent; /* saved tensors may leave it out */
    bool zero_if_absent; /* likewise; it then has no data, which the reference must read as 0 */
} ug_tensor_spec;

static inline bool ug_is_input(const ug_tensor_spec *spec)
{
    return spec->role == UG_INPUT || spec->role == UG_UPSTREAM;
}

typedef enum ug_link_kind {
    UG_SETS_PRESENCE, /* a bool or an integer: where it is 0, the case lacks the tensors */
    UG_SETS_DTYPE,    /* a choice among dtypes' names, "T" included; the tensors' own dtype is UG_NO_DTYPE */
    UG_SETS_CONTENTS  /* a choice or an integer that tells patterns how to fill them; kernels need not know it */
} ug_link_kind;

/* A param that governs tensors. Saved tensors set it, by being there and by their dtype. */
typedef struct ug_link {
    const char *name;    /* of the param */
    const char *tensors; /* "bias d_bias" */
    ug_link_kind kind;
} ug_link;

/* A place in the formula where some contract lets a kernel round. */
typedef struct ug_point {
    const char *name;
    const char *doc;
} ug_point;

typedef struct ug_contract {
    const char *name;
    const char *doc;
    ug_dtype points[UG_MAX_POINTS];         /* the format that each point may round to; unset: none */
    const char *(*unfit)(const ug_case *c); /* optional: why it says nothing of this case, or NULL */
} ug_contract;

struct ug_pattern {
    const char *name;
    const char *doc;
    void (*fill)(ug_inputs *in, const ug_case *c); /* the inputs start as zeros */
    bool random;                                   /* roundings are independent, so the spread test applies */
    const char *(*unfit)(const ug_case *c);        /* optional: why it cannot be made for this case, or NULL */
};

/* The least work of forward and backward together, fused where they can be. */
typedef struct ug_work {
    double bytes;
    double flops;
} ug_work;

/* In the callbacks, `tensors` is indexed like the signature, and only the inputs hold data. */
struct ug_op {
    uint32_t size; /* sizeof(ug_op) */
    const char *name;
    const char *doc;
    const ug_param *params;
    const ug_tensor_spec *tensors;
    const ug_point *points;
    const ug_contract *contracts; /* the first is the default */
    const ug_pattern *patterns;   /* the first is the default: random, and fit for every case */

    int64_t (*extent)(const ug_case *c, const char *axis);   /* optional; UG_NO_AXIS drops the axis */
    bool (*check_params)(const ug_case *c, ug_error *error); /* optional */
    bool (*check_inputs)(const ug_case *c, const ug_tensor *tensors, ug_error *error); /* optional */
    ug_work (*floor)(const ug_case *c, const ug_tensor *tensors);
    void (*reference)(ug_ref *r, const ug_case *c);

    const ug_link *links; /* optional */

    /* Optional, where judging costs more than the size of the outputs suggests: as much as this many elements of an
     * element-wise op, or a hundred times as many multiply-adds. It decides what is left to MPFR. */
    double (*effort)(const ug_case *c);

    /* Optional: true where propagated budgets would be too wide to say anything, as over many steps of a recurrence.
     * Each output is then judged whole and statistically, against noisy reruns of the reference. */
    bool (*by_norm)(const ug_case *c);

    /* Optional, where links are too simple: a tensor's dtype, or UG_NO_DTYPE if the case lacks it. Dims may be unset.
     */
    ug_dtype (*dtype_of)(const ug_case *c, int tensor);

    /* Optional: sets params that saved tensors imply, unless the user has `stated` them. Both arrays are indexed like
     * the signature; the tensors are as they were saved, or absent. */
    void (*infer)(ug_case *c, const ug_tensor *saved, const bool *stated);

    /* Needed if a bool's fallback is UG_AUTOMATIC: what that means in this case. */
    double (*automatic)(const ug_case *c, int param);

    /* Optional: how many of an output's elements, in whole rows from the first, are written. The rest must keep their
     * bytes, and the reference does not expect them. */
    int64_t (*written)(const ug_case *c, const ug_tensor *tensors, int tensor);

    /* Optional: the input that seeds a kernel's own generator, if another seed must change its outputs; or -1. */
    int (*random_state)(const ug_case *c, const ug_contract *contract);

    /* Optional, for `describe`: the shapes and presence of tensors, where callbacks decide them. Lines end in "\n". */
    const char *shapes;
};

/* A param, with what the op makes of "auto" in its place. */
double ug_param_value(const ug_case *c, int param);

/* For patterns. Values are rounded to the tensor's format. The bits depend on the seed, the case's id and the order of
 * the calls, and on nothing else. Filling an absent tensor does nothing. */
void ug_fill_normal(ug_inputs *in, int tensor, double mean, double deviation);
void ug_fill_uniform(ug_inputs *in, int tensor, double low, double high);
void ug_fill_integers(ug_inputs *in, int tensor, int64_t low, int64_t high); /* both ends included */
void ug_fill_constant(ug_inputs *in, int tensor, double value);
void ug_fill_scaled(ug_inputs *in, int tensor, int source, double factor); /* from one with as many elements */

/* One element, with the tensor as a matrix; a vector is one row. */
void ug_put(ug_inputs *in, int tensor, int64_t row, int64_t col, double value);
double ug_get(const ug_inputs *in, int tensor, int64_t row, int64_t col);

/* An element's very bits, such as a NaN's, by flat index; and the whole tensor. */
void ug_put_bits(ug_inputs *in, int tensor, int64_t index, uint64_t bits);
const ug_tensor *ug_filling(const ug_inputs *in, int tensor);

/* A seeded integer in [0, count). */
int64_t ug_draw(ug_inputs *in, int64_t count);

/* The turn-th of the places in [0, count) where kernels go wrong: last, first, either side of each power of two, the
 * start of the last tile of each such size, then seeded places. It starts over after a while. */
int64_t ug_edge(ug_inputs *in, int64_t count, int64_t turn);

#ifdef __cplusplus
}
#endif
#endif
