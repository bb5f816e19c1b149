#include "device/mismatch.h"

#include "core/base.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OLDEST_SM = 80, OLDEST_CUDA = 12 };

/* The first toolkit for each card that is newer than the oldest toolkit that builds ulpgate. */
static const struct {
    const char *arch;
    ug_release toolkit;
} debuts[] = {
    {"sm_100", {12, 8}}, {"sm_103", {12, 9}}, {"sm_110", {13, 0}}, {"sm_120", {12, 8}},
    {"sm_121", {12, 9}}, {"gfx942", {6, 0}},  {"gfx950", {7, 0}},
};

static bool is_before(ug_release a, ug_release b)
{
    return a.major != b.major ? a.major < b.major : a.minor < b.minor;
}

static ug_release debut_of(const char *arch)
{
    for (int i = 0; i < UG_COUNT(debuts); i++)
        if (strcmp(debuts[i].arch, arch) == 0)
            return debuts[i].toolkit;
    return (ug_release){0, 0};
}

static bool is_built_for_card(ug_gpu_setup setup)
{
    ug_names archs = ug_names_split(setup.built_for);
    const bool found = ug_names_find(&archs, setup.arch) >= 0;
    ug_names_free(&archs);
    return found;
}

/* Always false. */
static bool ask_for_rebuild(ug_gpu_setup setup, const char *consequence, ug_error *error)
{
    const bool cuda = strncmp(setup.arch, "sm_", 3) == 0;
    const ug_release debut = debut_of(setup.arch);
    char *toolkit = is_before(setup.toolkit, debut)
                        ? ug_format(" and %s %d.%d or later, not %d.%d", cuda ? "CUDA" : "ROCm", debut.major,
                                    debut.minor, setup.toolkit.major, setup.toolkit.minor)
                        : ug_copy("");
    ug_fail(error, "this GPU is %s, but ulpgate was built for %s%s; build it with -D%s=%s%s", setup.arch,
            setup.built_for, consequence, cuda ? "CMAKE_CUDA_ARCHITECTURES" : "ULPGATE_HIP_ARCHITECTURES",
            setup.arch + (cuda ? 3 : 0), toolkit);
    free(toolkit);
    return false;
}

bool ug_cuda_driver_fits(ug_release driver, ug_release toolkit, ug_error *error)
{
    if (driver.major == 0)
        return ug_fail(error, "no NVIDIA driver");
    if (driver.major >= toolkit.major)
        return true;
    ug_fail(error, "the NVIDIA driver is for CUDA %d.%d, but ulpgate was built with CUDA %d.%d; update the driver",
            driver.major, driver.minor, toolkit.major, toolkit.minor);
    if (driver.major >= OLDEST_CUDA)
        ug_fail(error, "%s, or build with CUDA %d", error->message, driver.major);
    return false;
}

bool ug_cuda_build_fits(ug_gpu_setup setup, ug_loading loading, ug_error *advice, ug_error *error)
{
    advice->message[0] = '\0';
    if (strtol(setup.arch + strlen("sm_"), NULL, 10) < OLDEST_SM)
        return ug_fail(error, "this GPU is %s, and ulpgate needs sm_%d or later", setup.arch, OLDEST_SM);
    if (loading == UG_NO_CODE)
        return ask_for_rebuild(setup, "", error);
    if (loading == UG_CODE_TOO_NEW) {
        char *why = ug_format(", and a driver for CUDA %d.%d cannot compile the PTX of CUDA %d.%d", setup.driver.major,
                              setup.driver.minor, setup.toolkit.major, setup.toolkit.minor);
        ask_for_rebuild(setup, why, error);
        free(why);
        return false;
    }
    if (!is_built_for_card(setup))
        ask_for_rebuild(setup, ", so its kernels were not compiled for this one", advice);
    return true;
}

/* AMD's code objects run on one architecture only, and the runtime may abort at a launch that has none. */
bool ug_hip_build_fits(ug_gpu_setup setup, ug_error *error)
{
    return is_built_for_card(setup) || ask_for_rebuild(setup, "", error);
}

bool ug_hip_lacks_device(const char *node, ug_release runtime, ug_error *error)
{
    if (access(node, F_OK) != 0)
        return ug_fail(error, "no AMD driver, as there is no %s", node);
    if (access(node, R_OK | W_OK) != 0)
        return ug_fail(error, "this user may not open %s; join its group, which is usually render", node);
    return ug_fail(error,
                   "HIP %d.%d finds no GPU; it may be older than the card, or HIP_VISIBLE_DEVICES or "
                   "ROCR_VISIBLE_DEVICES may hide it",
                   runtime.major, runtime.minor);
}
