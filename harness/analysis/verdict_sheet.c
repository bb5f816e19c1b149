#include "analysis/figures.h"
#include "analysis/formats.h"

ug_tone ug_verdict_tone(ug_verdict verdict)
{
    if (ug_verdict_is_bad(verdict))
        return UG_BAD;
    return verdict == UG_PASS ? UG_GOOD : verdict == UG_KNOWN ? UG_DOUBTFUL : UG_FAINT;
}

static void add_row(ug_sheet *sheet, const ug_group *group, ug_varying varies)
{
    double counts[UG_NUM_VERDICTS] = {0};
    double worst_used = NAN, least_coverage = NAN; /* fmax and fmin pass over NaN */
    for (int64_t i = 0; i < group->count; i++) {
        const ug_result *result = group->results[i];
        counts[result->verdict]++;
        worst_used = fmax(worst_used, result->budget_used);
        least_coverage = fmin(least_coverage, result->coverage);
    }
    const ug_result *first = group->results[0];
    ug_sheet_add(sheet, "op", UG_LEFT, first->op);
    ug_sheet_add(sheet, "kernel", UG_LEFT, first->kernel);
    ug_sheet_add(sheet, "device", UG_LEFT, varies.device ? ug_short_device(first) : "");
    for (ug_verdict v = UG_PASS; v < UG_NUM_VERDICTS; v++)
        ug_sheet_figure(sheet, ug_verdict_name(v), counts[v] > 0 ? counts[v] : NAN, ug_show_count)->tone =
            ug_verdict_tone(v);
    ug_sheet_figure(sheet, "worst budget used", worst_used, ug_show_used);
    ug_sheet_figure(sheet, "least coverage", least_coverage, ug_show_share);
}

ug_sheet ug_verdict_sheet(const ug_group *results)
{
    const ug_varying varies = ug_what_varies(results);
    ug_sheet sheet = {0};
    ug_groups ops = ug_group_split(results, ug_op_key);
    for (int64_t i = 0; i < ops.count; i++) {
        ug_groups kernels = ug_split_by_kernel(&ops.items[i]);
        for (int64_t k = 0; k < kernels.count; k++)
            add_row(&sheet, &kernels.items[k], varies);
        ug_groups_free(&kernels);
    }
    ug_groups_free(&ops);
    return sheet;
}
