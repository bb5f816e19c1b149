#include "analysis/report.h"

#include "analysis/charts.h"
#include "analysis/figures.h"
#include "analysis/formats.h"
#include "analysis/runs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct writer {
    const char *name;
    void (*write)(FILE *out, const ug_report_data *data);
} writer;

static const writer writers[] = {{"md", ug_report_md},
                                 {"html", ug_report_html},
                                 {"junit", ug_report_junit},
                                 {"csv", ug_report_csv},
                                 {"json", ug_report_json}};

static const writer *find_writer(const char *name, ug_error *error)
{
    for (int i = 0; i < UG_COUNT(writers); i++)
        if (strcmp(name, writers[i].name) == 0)
            return &writers[i];
    ug_names names = {0};
    for (int i = 0; i < UG_COUNT(writers); i++)
        ug_names_add(&names, writers[i].name);
    ug_fail_unknown(error, "format", name, &names);
    ug_names_free(&names);
    return NULL;
}

bool ug_report_check_format(const char *format, ug_error *error)
{
    return find_writer(format, error) != NULL;
}

static bool save_plots(const ug_report_data *data, const char *folder, ug_error *error)
{
    ug_charts charts = ug_charts_of(data);
    const bool ok = charts.count > 0 ? ug_plots_save(charts.plots, charts.count, folder, error)
                                     : ug_fail(error, "no result has a time, a peak of memory or an error to plot");
    ug_charts_free(&charts);
    return ok;
}

bool ug_report(FILE *out, const ug_records *records, const ug_report_options *options, ug_error *error)
{
    const writer *chosen = find_writer(options->format, error);
    if (!chosen)
        return false;
    double *speedups = options->baseline ? ug_speedups(records, options->baseline, error) : NULL;
    if (options->baseline && !speedups)
        return false;
    ug_report_data data = {records, options->baseline, speedups, ug_latest_results(records)};
    const bool ok = !options->plots || save_plots(&data, options->plots, error);
    if (ok)
        chosen->write(out, &data);
    ug_group_free(&data.latest);
    free(speedups);
    return ok && ((fflush(out) == 0 && !ferror(out)) || ug_fail(error, "cannot write the report: %s", strerror(errno)));
}

void ug_report_result(FILE *out, const ug_result *result)
{
    char *text = ug_describe_result(result);
    fputs(text, out);
    free(text);
}
