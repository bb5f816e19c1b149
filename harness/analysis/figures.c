#include "analysis/figures.h"

#include "analysis/runs.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool starts_character(char byte)
{
    return ((unsigned char)byte & 0xC0) != 0x80;
}

int64_t ug_count_characters(const char *text)
{
    int64_t count = 0;
    for (; *text; text++)
        count += starts_character(*text);
    return count;
}

char *ug_clip(const char *text, int64_t most_characters)
{
    if (ug_count_characters(text) <= most_characters)
        return ug_copy(text);
    int length = 0;
    for (int64_t left = most_characters - 3; left > 0 || !starts_character(text[length]); length++)
        left -= starts_character(text[length]);
    return ug_format("%.*s...", length, text);
}

FILE *ug_open_text(char **text, size_t *size)
{
    FILE *out = open_memstream(text, size);
    if (!out)
        abort();
    return out;
}

bool ug_result_is_timed(const ug_result *result)
{
    return !isnan(result->time_ns);
}

bool ug_result_is_emulated(const ug_result *result)
{
    return strcmp(ug_or_empty(result->method), "emulated") == 0;
}

char *ug_result_case(const ug_result *result)
{
    char *id = ug_copy(ug_or_empty(result->id));
    const char *kernel = ug_or_empty(result->kernel);
    if (strlen(id) > strlen(kernel)) {
        char *slash = id + strlen(id) - strlen(kernel) - 1;
        if (*slash == '/' && strcmp(slash + 1, kernel) == 0)
            *slash = '\0';
    }
    return id;
}

char *ug_result_case_key(const ug_result *result)
{
    char *key = ug_result_case(result);
    ug_append(&key, "\n", "%s\n%lld", ug_or_empty(result->device), (long long)result->seed);
    return key;
}

const char *ug_short_device(const ug_result *result)
{
    static const char maker[] = "NVIDIA ";
    const char *name = ug_or_empty(result->device);
    return strncmp(name, maker, strlen(maker)) == 0 ? name + strlen(maker) : name;
}

double ug_share_rounded(const ug_result *result)
{
    double rounded = 0, judged = 0;
    for (int64_t i = 0; i < result->num_outputs; i++) {
        const ug_output *output = &result->outputs[i];
        if (output->judged > 0) {
            rounded += output->share_rounded * (double)output->judged;
            judged += (double)output->judged;
        }
    }
    return judged > 0 ? rounded / judged : NAN;
}

double ug_time_over_floor(const ug_result *result)
{
    return result->floor_ns > 0 && !ug_result_is_emulated(result) ? result->time_ns / result->floor_ns : NAN;
}

static double speedup(const ug_result *result, const ug_result *baseline)
{
    const bool alike = strcmp(ug_or_empty(result->method), ug_or_empty(baseline->method)) == 0;
    return alike && !ug_result_is_emulated(result) && result->time_ns > 0 ? baseline->time_ns / result->time_ns : NAN;
}

static const ug_result *nearest_in_time(const ug_records *records, const ug_group *candidates, const ug_result *to)
{
    for (int64_t i = 0; i < candidates->count; i++)
        if (candidates->results[i]->run == to->run)
            return candidates->results[i];
    return ug_latest_of(records, candidates);
}

static void fail_unknown_kernel(const ug_records *records, const char *baseline, ug_error *error)
{
    ug_names kernels = {0};
    for (int64_t i = 0; i < records->num_results; i++)
        if (records->results[i].kernel && ug_names_find(&kernels, records->results[i].kernel) < 0)
            ug_names_add(&kernels, records->results[i].kernel);
    ug_fail_unknown(error, "baseline kernel", baseline, &kernels);
    ug_names_free(&kernels);
}

double *ug_speedups(const ug_records *records, const char *baseline, ug_error *error)
{
    ug_group of_baseline = {0};
    for (int64_t i = 0; i < records->num_results; i++)
        if (strcmp(ug_or_empty(records->results[i].kernel), baseline) == 0)
            ug_group_add(&of_baseline, &records->results[i]);
    if (of_baseline.count == 0) {
        fail_unknown_kernel(records, baseline, error);
        return NULL;
    }
    ug_groups cases = ug_group_split(&of_baseline, ug_result_case_key);
    double *speedups = ug_alloc((size_t)records->num_results, sizeof *speedups);
    for (int64_t i = 0; i < records->num_results; i++) {
        const ug_result *result = &records->results[i];
        char *key = ug_result_case_key(result);
        const ug_group *same_case = ug_groups_find(&cases, key);
        speedups[i] = same_case ? speedup(result, nearest_in_time(records, same_case, result)) : NAN;
        free(key);
    }
    ug_groups_free(&cases);
    ug_group_free(&of_baseline);
    return speedups;
}

ug_label ug_show_used(double used)
{
    ug_label label = {""};
    if (used == 0 || used >= 1000)
        snprintf(label.text, sizeof label.text, "%.3g", used);
    else if (!isnan(used))
        snprintf(label.text, sizeof label.text, "%.2f", fmax(used, used > 1 ? 1.01 : 0.01));
    return label;
}

ug_label ug_show_share(double share)
{
    ug_label label = {""};
    if (share <= 0 || share >= 1)
        snprintf(label.text, sizeof label.text, "%.0f%%", 100 * share);
    else if (!isnan(share))
        snprintf(label.text, sizeof label.text, "%.1f%%", fmin(fmax(100 * share, 0.1), 99.9));
    return label;
}

ug_label ug_show_ratio(double ratio)
{
    ug_label label = {""};
    if (!isnan(ratio))
        snprintf(label.text, sizeof label.text, ratio < 0.1 ? "%.2gx" : "%.2fx", ratio);
    return label;
}

ug_label ug_show_measured_time(double ns)
{
    return isnan(ns) ? (ug_label){""} : ug_show_time(ns);
}

ug_label ug_show_result_time(const ug_result *result)
{
    ug_label label;
    snprintf(label.text, sizeof label.text, "%.80s%s", ug_show_measured_time(result->time_ns).text,
             ug_result_is_emulated(result) ? " emulated" : "");
    return label;
}

ug_label ug_show_floor_share(double share)
{
    ug_label label = {""};
    if (!isnan(share))
        snprintf(label.text, sizeof label.text, share < 0.095 ? "%.2g%%" : "%.0f%%", 100 * share);
    return label;
}

ug_label ug_show_count(double count)
{
    ug_label label = {""};
    if (!isnan(count))
        snprintf(label.text, sizeof label.text, "%.0f", count);
    return label;
}

static ug_label show_rate(double per_second, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
    int prefix = 0;
    for (; per_second >= 999.5 && prefix + 1 < UG_COUNT(prefixes); prefix++) /* or three digits would be 1e+03 */
        per_second /= 1000;
    ug_label label = {""};
    if (!isnan(per_second))
        snprintf(label.text, sizeof label.text, "%.3g %s%s/s", per_second, prefixes[prefix], unit);
    return label;
}

ug_label ug_show_byte_rate(double bytes_per_s)
{
    return show_rate(bytes_per_s, "B");
}

ug_label ug_show_flop_rate(double flops_per_s)
{
    return show_rate(flops_per_s, "FLOP");
}
