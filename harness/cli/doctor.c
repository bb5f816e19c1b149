#include "analysis/gnuplot.h"
#include "cli/command.h"
#include "core/parallel.h"
#include "run/provenance.h"
#include "worker/memory_file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const cli_option options[] = {PLUGIN_OPTIONS, {0}};

static void show_gnuplot(void)
{
    ug_error error;
    char *version = ug_gnuplot_version(&error);
    printf("Plots: %s%s\n", version ? "" : "none, since ", version ? version : error.message);
    free(version);
}

static void show_harness(const ug_run *run)
{
    printf("ulpgate %s, built by %s\nLibraries: %s\n", ug_version(), run->compiler, run->libraries);
    show_gnuplot();
    printf("Host: %s, %d cores, %s of memory available\n\nPlugins:\n", run->cpu ? run->cpu : "a processor of no name",
           ug_num_cores(), ug_show_bytes((double)ug_available_memory()).text);
    for (int64_t i = 0; i < run->num_plugins; i++)
        printf("  %s\n", run->plugins[i].path);
}

static bool serves(const ug_kernel_info *kernel, const ug_device_info *device)
{
    ug_names archs = ug_names_split(kernel->archs);
    const bool fits = archs.count == 0 || ug_names_find(&archs, device->arch) >= 0;
    ug_names_free(&archs);
    return fits && strcmp(kernel->backend, device->backend) == 0;
}

static void show_device(ug_catalog *catalog)
{
    const ug_device_info *device = &catalog->client.device;
    const bool gpu = device->gpu;
    const bool hip = strcmp(device->backend, "hip") == 0;
    int kernels = 0;
    for (int64_t i = 0; i < catalog->num_entries; i++)
        kernels += serves(catalog->entries[i].info, device);
    if (gpu)
        printf("  %s (%s), %s free, driver %s\n  built for %s\n", device->name, device->arch,
               ug_show_bytes((double)device->free_bytes).text, device->driver, device->built_for);
    if (device->advice.message[0])
        printf("  %s\n", device->advice.message);
    printf("  %d kernels%s\n", kernels, gpu ? "" : "; GPU code is emulated here, so its times say nothing of a GPU");
    if (gpu && !device->can_trace)
        printf("  lacks %s: no busy time or launch counts, and kernels that synchronise cannot be timed\n",
               hip ? "roctracer" : "CUPTI");

    ug_ceilings ceilings;
    ug_error error;
    if (!ug_client_ceilings(&catalog->client, &ceilings, &error)) {
        printf("  cannot be timed: %s\n", error.message);
        return;
    }
    printf("  copies %.4g GB/s, read plus written\n", ceilings.copy_bytes_per_s / 1e9);
    if (isnan(ceilings.gemm_flops_per_s))
        printf("  lacks %s: floors count bytes alone\n", hip ? "hipBLAS" : gpu ? "cuBLAS" : "OpenBLAS");
    else
        printf("  multiplies at %.3g TFLOP/s\n", ceilings.gemm_flops_per_s / 1e12);
}

static int run(const cli_args *args, ug_error *error)
{
    static const char *const backends[] = {"host", "cuda", "hip"};
    ug_catalog_options o = cli_catalog_options(args);
    ug_catalog catalog;
    ug_run about = ug_run_blank();
    const bool ok = ug_catalog_open(&catalog, &o, error) && ug_run_describe(&about, &catalog, false, error);
    if (ok)
        show_harness(&about);
    ug_run_free(&about);
    ug_catalog_close(&catalog);

    for (int i = 0; ok && i < UG_COUNT(backends); i++) {
        o.backend = backends[i];
        printf("\nBackend %s:\n", o.backend);
        if (ug_catalog_open(&catalog, &o, error))
            show_device(&catalog);
        else
            printf("  %s\n", error->message);
        ug_catalog_close(&catalog);
    }
    return ok ? EXIT_PASSED : EXIT_USAGE;
}

const cli_command cli_doctor = {"doctor", "Show what this machine can run, and what it lacks", "", 0, 0, options, NULL,
                                run};
