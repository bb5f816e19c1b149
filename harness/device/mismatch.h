/* Says why a build cannot use a GPU, and what to do about it. It asks no runtime, so it is tested without one. */
#ifndef UG_DEVICE_MISMATCH_H
#define UG_DEVICE_MISMATCH_H

#include <ulpgate/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ug_release {
    int major, minor;
} ug_release;

typedef struct ug_gpu_setup {
    const char *arch;      /* the card's: "sm_86" */
    const char *built_for; /* "sm_80 sm_90" */
    ug_release toolkit;    /* that built it */
    ug_release driver;     /* the newest CUDA that the driver serves, or the HIP runtime's own release */
} ug_gpu_setup;

/* What the driver made of a kernel of this build. */
typedef enum ug_loading { UG_LOADS, UG_NO_CODE, UG_CODE_TOO_NEW } ug_loading;

/* A driver of release 0 is absent. */
bool ug_cuda_driver_fits(ug_release driver, ug_release toolkit, ug_error *error);

/* Where the build runs, but one for this card would run better, `advice` says so. Otherwise it is left empty. */
bool ug_cuda_build_fits(ug_gpu_setup setup, ug_loading loading, ug_error *advice, ug_error *error);

bool ug_hip_build_fits(ug_gpu_setup setup, ug_error *error);

/* Always false. `node` is the driver's device file. */
bool ug_hip_lacks_device(const char *node, ug_release runtime, ug_error *error);

#ifdef __cplusplus
}
#endif
#endif
